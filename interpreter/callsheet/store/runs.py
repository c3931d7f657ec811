"""Create, find and read runs, and carry commands to the processes that drive them."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

import msgspec

from callsheet.core.errors import StoreError, UsageError
from callsheet.core.events import Event, Fact, iso_time
from callsheet.core.facts import FACTS, RunCreated, RunForked
from callsheet.core.ports import Command
from callsheet.core.records import Record
from callsheet.store.database import Changed, Database, Query, Transaction
from callsheet.store.leases import Leases
from callsheet.store.run_log import OWNED, StoredLog, lease_lost
from callsheet.store.texts import unpack

Claimed = TypeVar("Claimed", StoredLog, StoredLog | None)

UNDER_WAY = ("queued", "running")
"""Of a run that will go on with nobody's asking."""

_INBOX = "inbox"
_EVERYTHING = 2**62
_PAGE_EVENTS = 200
_RETRY = "SELECT run_id FROM runs WHERE retry_of = ?"


class RunInfo(Record, frozen=True, omit_defaults=False):
    run_id: str
    status: str
    """As the journal has it. With no process, `queued` for a worker, or else `interrupted`."""
    plan_id: str
    chat: str | None
    workspace_id: str
    created_at: str
    parent: str | None = None
    """The run that it retries, or is a fork of."""

    def unsettled(self, reply: str) -> UsageError:
        """For a run that has halted between its commit and its end."""
        remedy = "Approve, reject" if self.status == "waiting" else "Resume"
        return UsageError(
            "chat.busy",
            f"{reply} comes from {self.run_id}, which is {self.status}, and has not handed its "
            f"state on. {remedy} or cancel that run first.",
            details={"runId": self.run_id},
        )


class Runs:
    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases
        self._driven: dict[int, StoredLog] = {}
        self._claims = threading.Lock()
        self._watcher: asyncio.Task[None] | None = None

    async def create(
        self,
        first: Event,
        rest: Sequence[Event] = (),
        then: Callable[[Transaction, StoredLog], object] | None = None,
    ) -> StoredLog:
        """`then` is done in the same transaction. A run can have only one retry."""
        created = first.fact
        assert isinstance(created, RunCreated)
        chat = created.chat.name if created.chat else None
        values = [first.run_id, created.workspace_id, chat, created.plan_id]
        forked = next((e.fact for e in reversed(rest) if isinstance(e.fact, RunForked)), None)
        parent = forked.parent if forked else None
        retry_of = parent if forked and forked.is_retry else None
        values_of_origin = [(rest or [first])[-1].time, parent, retry_of]

        def work(transaction: Transaction) -> StoredLog:
            if retry_of and transaction.execute(_RETRY, [retry_of]).fetchone():
                raise UsageError("run.already_retried", f"{retry_of} has been retried already.")
            (row,) = transaction.execute(
                "INSERT INTO runs "
                "(run_id, workspace_id, chat, plan_id, created, parent, retry_of, status, owner) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, 'running', ?) RETURNING id",
                [*values, *values_of_origin, self._leases.owner],
            ).fetchone()
            log = StoredLog(self._database, row, first.run_id, created.workspace_id)
            log.insert(transaction, [first, *rest])
            if then:
                then(transaction, log)
            return log

        alone = [retry_of] if retry_of else []
        return await self._claiming(work, alone=alone, shared=[created.workspace_id])

    async def retry_of(self, run_id: str) -> str | None:
        rows = await self._database.read(_RETRY, [run_id])
        return next((retry for (retry,) in rows), None)

    async def latest_retry(self, run_id: str) -> str:
        """The run itself, if it has none."""
        while retry := await self.retry_of(run_id):
            run_id = retry
        return run_id

    async def steer(self, run_id: str, command: Command | None) -> StoredLog | None:
        """Put the command in the run's inbox, and take the run over if no process drives it.

        Both happen in one transaction, so a command is never left for a process that has gone.
        """
        row, workspace_id = await self.locate(run_id)

        def work(transaction: Transaction) -> StoredLog | None:
            sql = f"SELECT status, {self._leases.owner_column} FROM runs WHERE id = ?"
            status, owner = transaction.execute(sql, [row]).fetchone() or ("pruned", None)
            if status not in ("running", "waiting"):
                return None
            if command:
                sql = "INSERT INTO inbox (run, command) VALUES (?, ?)"
                transaction.execute(sql, [row, msgspec.json.encode(command)])
            if status == "running" and self._is_driven(row, owner):
                return None
            # A run gives its chat up when it waits.
            chat = ", holds_chat = 0" if status == "waiting" else ""
            sql = f"UPDATE runs SET status = 'running', owner = ?{chat} WHERE id = ?"
            transaction.execute(sql, [self._leases.owner, row])
            return StoredLog(self._database, row, run_id, workspace_id)

        tells = [run_id, _INBOX]
        return await self._claiming(work, alone=[run_id], shared=[workspace_id], tells=tells)

    def release(self, log: StoredLog) -> None:
        """This process has stopped driving the run."""

        def disown(transaction: Transaction) -> None:
            if log.row not in self._driven:
                sql = "UPDATE runs SET owner = NULL WHERE id = ? AND owner = ?"
                transaction.execute(sql, [log.row, self._leases.owner])

        if self._forget(log) and not log.is_at_rest:
            # Or other processes would wait on the run for as long as this one lives.
            self._database.write_eventually(
                disown, alone=[log.run_id], shared=[log.workspace_id], tells=[log.run_id]
            )

    def fence(self, run_id: str) -> Callable[[Transaction], None]:
        """For a job done for a run: raises if this process drives it, and has lost it."""
        with self._claims:
            rows = [log.row for log in self._driven.values() if log.run_id == run_id]

        def check(transaction: Transaction) -> None:
            for row in rows:
                if not transaction.execute(OWNED, [row, self._leases.owner]).fetchone():
                    raise lease_lost()

        return check

    def watch(self, run_id: str) -> AbstractContextManager[Changed]:
        return self._database.watch(run_id)

    async def halted_in(self, workspace_id: str, after: type[Fact]) -> list[RunInfo]:
        """The waiting and interrupted runs of a chat that have such a fact in their journal."""
        unfinished = await self._describe(
            "workspace_id = ? AND status IN ('waiting', 'running') "
            "AND EXISTS (SELECT 1 FROM events WHERE run = runs.id AND type = ?)",
            workspace_id,
            after.type,
        )
        return [run for run in unfinished if run.status not in UNDER_WAY]

    def active_in(self, transaction: Transaction, workspace_id: str) -> list[tuple[str, str]]:
        """The id and status of each run of a chat that is driven, queued or waiting."""
        rows = transaction.execute(
            f"SELECT id, {self._leases.owner_column}, run_id, status, handovers FROM runs "
            "WHERE workspace_id = ? AND status IN ('running', 'waiting')",
            [workspace_id],
        )
        shown = ((run_id, self._status(row, owner, *rest)) for row, owner, run_id, *rest in rows)
        return [(run_id, status) for run_id, status in shown if status != "interrupted"]

    async def wait_for(self, run_id: str) -> None:
        """Until no process drives the run, or is to."""
        with self.watch(run_id) as changed:
            while (await self.find(run_id)).status in UNDER_WAY:
                await changed()

    async def follow(self, run_id: str, after: int) -> AsyncIterator[Event]:
        """The events after that one, as they come, until the run is no longer under way."""
        with self.watch(run_id) as changed:
            while True:
                is_driven = (await self.find(run_id)).status in UNDER_WAY
                async for page in self.pages(run_id, after):
                    for event in page:
                        after = event.seq
                        yield event
                if not is_driven:
                    return
                await changed()

    async def newest(self, limit: int | None = None, before: str | None = None) -> list[RunInfo]:
        below = (await self.locate((await self.find(before)).run_id))[0] if before else _EVERYTHING
        most = _EVERYTHING if limit is None else limit
        return await self._describe("id < ? ORDER BY id DESC LIMIT ?", below, most)

    async def find(self, name: str) -> RunInfo:
        """The run with this id, or the only one whose id begins so; `last` is the newest."""
        prefix = name if name.startswith("run_") else f"run_{name}"
        if name == "last":
            found = await self.newest(1)
        else:
            found = await self._describe("run_id >= ? AND run_id < ? LIMIT 2", prefix, prefix + "~")
        if len(found) > 1:
            raise UsageError(
                "run.ambiguous", f"More than one run begins {prefix}. Give more of it."
            )
        if not found or not name:
            raise _no_such_run(name)
        return found[0]

    async def events(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return [event async for page in self.pages(run_id, after, limit) for event in page]

    async def pages(
        self, run_id: str, after: int = 0, limit: int | None = None
    ) -> AsyncIterator[list[Event]]:
        """Between pages, the runs under way get their turn."""
        left = _EVERYTHING if limit is None else limit
        while page := await self._page(run_id, after, min(left, _PAGE_EVENTS)):
            yield page
            if len(page) < _PAGE_EVENTS:
                return
            after, left = page[-1].seq, left - len(page)
            await asyncio.sleep(0)

    async def _page(self, run_id: str, after: int, limit: int) -> list[Event]:
        row, workspace_id = await self.locate(run_id)

        def fetch(query: Query) -> list[tuple[Any, bytes]]:
            rows = query(
                "SELECT seq, time, type, payload FROM events WHERE run = ? AND seq > ? "
                "ORDER BY seq LIMIT ?",
                [row, after, limit],
            )
            # SQLite lets a damaged payload be of any type.
            packed = [each[3] if isinstance(each[3], bytes) else b"" for each in rows]
            return list(zip(rows, unpack(query, workspace_id, packed), strict=True))

        events = []
        for (seq, time, kind, _), whole in await self._database.look(fetch):
            try:
                events.append(
                    Event(seq, run_id, time, msgspec.json.decode(whole, type=FACTS[kind]))
                )
            except (KeyError, TypeError, msgspec.DecodeError) as error:
                message = f"Event {seq} of {run_id} cannot be read: {error}."
                raise StoreError("store.damaged", message) from None
        return events

    async def aclose(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _claiming(
        self, work: Callable[[Transaction], Claimed], **names: Sequence[str]
    ) -> Claimed:
        """A run counts as driven from within its transaction, so that no other claim slips in."""
        claimed: list[StoredLog] = []

        def noting(transaction: Transaction) -> Claimed:
            for undone in claimed:
                self._forget(undone)
            log = work(transaction)
            with self._claims:
                if written.cancelled():
                    raise StoreError("store.abandoned", "Nobody is left to drive the run.")
                if log:
                    claimed.append(log)
                    self._driven[log.row] = log
            return log

        written: asyncio.Future[Claimed] = self._database.write(noting, **names)
        try:
            log = await written
        except BaseException:
            with self._claims:
                abandoned = list(claimed)
            for each in abandoned:
                self.release(each)
            raise
        if log and (self._watcher is None or self._watcher.done()):
            self._watcher = asyncio.create_task(self._deliver())
        return log

    async def locate(self, run_id: str) -> tuple[int, str]:
        sql = "SELECT id, workspace_id FROM runs WHERE run_id = ?"
        for row, workspace_id in await self._database.read(sql, [run_id]):
            return row, workspace_id
        raise _no_such_run(run_id)

    async def _describe(self, where: str, *parameters: object) -> list[RunInfo]:
        rows = await self._database.read(
            f"SELECT id, {self._leases.owner_column}, status, handovers, run_id, plan_id, chat, "
            f"workspace_id, created, parent FROM runs WHERE {where}",
            parameters,
        )
        return [
            RunInfo(run_id, self._status(*held), plan_id, chat, space, iso_time(created), parent)
            for *held, run_id, plan_id, chat, space, created, parent in rows
        ]

    def _status(self, row: int, owner: str | None, status: str, handovers: int) -> str:
        if status != "running" or self._is_driven(row, owner):
            return status
        return "queued" if handovers else "interrupted"

    def _is_driven(self, row: int, owner: str | None) -> bool:
        return row in self._driven if self._leases.is_me(owner) else self._leases.is_alive(owner)

    def _forget(self, log: StoredLog) -> bool:
        with self._claims:
            return self._driven.get(log.row) is log and self._driven.pop(log.row) is log

    async def _deliver(self) -> None:
        with self._database.watch(_INBOX) as changed:
            while self._driven:
                await changed()
                # A store that cannot be read stops each run at its next append, with the reason.
                with suppress(StoreError):
                    for (row,) in await self._database.read("SELECT DISTINCT run FROM inbox"):
                        if log := self._driven.get(row):
                            log.wake()


def _no_such_run(name: str) -> UsageError:
    return UsageError("run.not_found", f"There is no run {name!r}. `callsheet runs` lists them.")
