"""Remove old runs, then the memory and the shared texts that nothing refers to.

What can go is found by reading, which holds nobody up. Each removal then looks again, within its
own short transaction, at whatever could have changed meanwhile.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from callsheet.core.chat import ChatInfo
from callsheet.core.inputs import memory_key
from callsheet.core.records import Record
from callsheet.store.database import Database, Query, Transaction
from callsheet.store.texts import DIGESTS_AT_ONCE, among, references

_TRANSACTION_SECONDS = 0.02
# Longer than the interval at which another process asks for the database.
_PAUSE_SECONDS = 0.003
_REMOVALS_AT_ONCE = 100
_UNENDED = "status IN ('running', 'waiting')"


class _Removal(NamedTuple):
    workspace: str
    name: str
    """The id of the run, or the key of the memo."""
    work: Callable[[Query], Counter[str]]
    """Gives the rows removed by table, and their `bytes`."""


class Pruned(Record, frozen=True, omit_defaults=False):
    runs: list[str]
    memories: int
    texts: int
    freed_bytes: int
    dry_run: bool


class Pruner:
    """Good for one pruning. A dry run takes the same path, and only leaves the deletes out."""

    def __init__(self, database: Database, dry_run: bool) -> None:
        self._database = database
        self._dry_run = dry_run
        self._runs: dict[str, None] = {}
        self._memos: set[tuple[str, str]] = set()
        self._rows: Counter[str] = Counter()

    async def prune(self, idle_since: float, keep: int) -> Pruned:
        for found in (self._old_runs(idle_since, keep), self._lost_memory(), self._loose_texts()):
            ready: deque[_Removal] = deque()
            async for removal in found:
                ready.append(removal)
                if len(ready) == _REMOVALS_AT_ONCE:
                    await self._perform_some(ready)
            while ready:
                await self._perform_some(ready)
        rows = self._rows
        return Pruned(list(self._runs), rows["memos"], rows["texts"], rows["bytes"], self._dry_run)

    async def _old_runs(self, idle_since: float, keep: int) -> AsyncIterator[_Removal]:
        is_old = (
            f"NOT {_UNENDED} AND "
            "(SELECT time FROM events WHERE run = runs.id ORDER BY seq DESC LIMIT 1) <= ?"
        )

        def remove(run_id: str, query: Query) -> Counter[str]:
            sql = f"SELECT id FROM runs WHERE run_id = ? AND {is_old}"
            for (row,) in query(sql, [run_id, idle_since]):
                return (
                    self._remove(query, "events", "payload", "run = ?", [row])
                    + self._remove(query, "inbox", "command", "run = ?", [row])
                    + self._remove(query, "runs", "run_id", "id = ?", [row])
                )
            return Counter()

        for workspace, run_id in await self._database.read(
            "SELECT workspace_id, run_id FROM runs "
            "WHERE id <= (SELECT id FROM runs ORDER BY id DESC LIMIT 1 OFFSET ?) "
            f"AND {is_old} ORDER BY id",
            [keep, idle_since],
        ):
            yield _Removal(workspace, run_id, partial(remove, run_id))

    async def _lost_memory(self) -> AsyncIterator[_Removal]:
        """Only in Callsheet's own chats: it cannot know which replies a host's store holds."""

        def remove(workspace: str, key: str, query: Query) -> Counter[str]:
            # A run that has not ended may yet hand its notes to the memory that it started from.
            if query(f"SELECT 1 FROM runs WHERE workspace_id = ? AND {_UNENDED}", [workspace]):
                return Counter()
            where = "workspace_id = ? AND key = ?"
            return self._remove(query, "memos", "value", where, [workspace, key])

        read, prefix = self._database.read, memory_key("")
        for chat, stable_id in await read("SELECT id, stable_id FROM chats WHERE name IS NOT NULL"):
            workspace = ChatInfo(stable_id, "", 0, 0).workspace_id
            # In this order: a message is saved before its memory, and its id never comes back.
            keys = await read("SELECT key FROM memos WHERE workspace_id = ?", [workspace])
            messages = await read("SELECT message_id FROM messages WHERE chat = ?", [chat])
            held = {memory_key(message_id) for (message_id,) in messages}
            for (key,) in keys:
                if key.startswith(prefix) and key != prefix and key.rpartition(".")[0] not in held:
                    yield _Removal(workspace, key, partial(remove, workspace, key))

    async def _loose_texts(self) -> AsyncIterator[_Removal]:
        def remove(marks: _Marks, digests: list[str], query: Query) -> Counter[str]:
            # A run that has started since may share any text. It stores them with its events.
            marks.catch_up(query, is_durable=False)
            if not (loose := [digest for digest in digests if digest not in marks.used]):
                return Counter()
            return self._remove(query, "texts", "literal", among(loose), [marks.workspace, *loose])

        read = self._database.read
        for (workspace,) in await read("SELECT DISTINCT workspace_id FROM texts"):
            marks = _Marks(
                workspace, *((self._runs, self._memos) if self._dry_run else ({}, set()))
            )
            await self._database.look(marks.catch_up)
            rows = await read("SELECT digest FROM texts WHERE workspace_id = ?", [workspace])
            loose = [digest for (digest,) in rows if digest not in marks.used]
            for start in range(0, len(loose), DIGESTS_AT_ONCE):
                some = loose[start : start + DIGESTS_AT_ONCE]
                yield _Removal(workspace, "", partial(remove, marks, some))

    def _remove(
        self, query: Query, table: str, content: str, where: str, values: Sequence[object]
    ) -> Counter[str]:
        sql = f"SELECT count(*), coalesce(sum(length({content})), 0) FROM {table} WHERE {where}"
        ((rows, size),) = query(sql, values)
        if not self._dry_run:
            query(f"DELETE FROM {table} WHERE {where}", values)
        return Counter({table: rows, "bytes": size})

    async def _perform_some(self, ready: deque[_Removal]) -> None:
        def some(query: Query) -> list[Counter[str]]:
            stop = time.monotonic() + _TRANSACTION_SECONDS
            tallies = [ready[0].work(query)]
            for removal in islice(ready, 1, None):
                if time.monotonic() > stop:
                    break
                tallies.append(removal.work(query))
            return tallies

        def written(transaction: Transaction) -> list[Counter[str]]:
            return some(lambda sql, values: transaction.execute(sql, values).fetchall())

        if self._dry_run:
            tallies = await self._database.look(some)
        else:
            tallies = await self._database.write(written, alone=[r.workspace for r in ready])
        for tally in tallies:
            removal = ready.popleft()
            self._rows += tally
            if tally["runs"]:
                self._runs[removal.name] = None
            if tally["memos"]:
                self._memos.add((removal.workspace, removal.name))
        await asyncio.sleep(_PAUSE_SECONDS)


class _Marks:
    """The texts that a workspace's events and memos use, directly or through other texts."""

    def __init__(
        self, workspace: str, gone_runs: dict[str, None], gone_memos: set[tuple[str, str]]
    ) -> None:
        self.workspace = workspace
        self.used: set[str] = set()
        self._gone_runs = gone_runs
        self._gone_memos = gone_memos
        self._read_up_to: dict[str, int] = {}

    def catch_up(self, query: Query, is_durable: bool = True) -> None:
        """A journal only grows, so no durable event is read twice."""
        for row, run_id, last in query(
            "SELECT id, run_id, (SELECT max(seq) FROM events WHERE run = runs.id) "
            "FROM runs WHERE workspace_id = ?",
            [self.workspace],
        ):
            if run_id not in self._gone_runs and last > (seen := self._read_up_to.get(run_id, 0)):
                sql = "SELECT payload FROM events WHERE run = ? AND seq > ?"
                self._mark(query, (payload for (payload,) in query(sql, [row, seen])))
                if is_durable:
                    self._read_up_to[run_id] = last
        memos = query("SELECT key, value FROM memos WHERE workspace_id = ?", [self.workspace])
        self._mark(query, (v for key, v in memos if (self.workspace, key) not in self._gone_memos))

    def _mark(self, query: Query, values: Iterable[bytes]) -> None:
        sql = "SELECT literal FROM texts WHERE workspace_id = ? AND digest = ?"
        for value in values:
            for digest in references(value):
                if digest not in self.used:
                    self._mark(query, (text for (text,) in query(sql, [self.workspace, digest])))
                    # Last, so that a read that fails is made again.
                    self.used.add(digest)
