"""The journal of one run, for the process that drives it.

Every event is stored on condition that the run still has this owner, and that its number is free.
So an owner that was thought dead can write nothing more, from the moment that its run is taken.
"""

from collections.abc import Callable, Sequence

import msgspec

from callsheet.core.errors import StoreError
from callsheet.core.events import Event
from callsheet.core.facts import status_after
from callsheet.core.ports import Command, Memo
from callsheet.store.database import Database, Transaction, ViolationError
from callsheet.store.memos import memo_names, put_memos
from callsheet.store.texts import pack

OWNED = "SELECT id FROM runs WHERE id = ? AND owner = ?"
_encode = msgspec.json.Encoder().encode


class StoredLog:
    def __init__(self, database: Database, row: int, run_id: str, workspace_id: str) -> None:
        self._database = database
        self.row = row
        self.run_id = run_id
        self.workspace_id = workspace_id
        self._read: list[int] = []
        self.wake: Callable[[], None] = lambda: None
        self.is_at_rest = False
        """Whether the stored run has ended or waits, and so needs no process."""

    async def append(self, events: Sequence[Event], memos: Sequence[Memo] = ()) -> bool:
        status, read = status_after(events[-1].fact), list(self._read)

        def work(transaction: Transaction) -> bool:
            if status == "waiting" and self._has_unread(transaction):
                return False
            if not put_memos(transaction, self.workspace_id, memos):
                return False
            self.insert(transaction, events, self._database.presence.name)
            for command in read:
                transaction.execute("DELETE FROM inbox WHERE id = ?", [command])
            return True

        try:
            is_stored = await self._database.write(
                work,
                alone=[self.run_id, *memo_names(self.workspace_id, (memo.key for memo in memos))],
                shared=[self.workspace_id],
                tells=[self.run_id],
            )
        except ViolationError:
            raise lease_lost() from None
        if is_stored:
            del self._read[: len(read)]
            self.is_at_rest = status not in (None, "running")
        elif not await self._database.read(OWNED, [self.row, self._database.presence.name]):
            raise lease_lost()
        return is_stored

    def insert(
        self, transaction: Transaction, events: Sequence[Event], owner: str | None = None
    ) -> None:
        """If the run has not that `owner`, the events have no run, and the table refuses them."""
        run, values = (f"({OWNED})", [self.row, owner]) if owner else ("?", [self.row])
        rows = [
            (
                *values,
                e.seq,
                e.time,
                e.fact.type,
                pack(transaction, self.workspace_id, _encode(e.fact)),
            )
            for e in events
        ]
        transaction.executemany(f"INSERT INTO events VALUES ({run}, ?, ?, ?, ?)", rows)
        if status := status_after(events[-1].fact):
            transaction.execute("UPDATE runs SET status = ? WHERE id = ?", [status, self.row])

    def _has_unread(self, transaction: Transaction) -> bool:
        rows = transaction.execute("SELECT id FROM inbox WHERE run = ?", [self.row])
        return any(number not in self._read for (number,) in rows)

    async def inbox(self) -> Sequence[Command]:
        sql = "SELECT id, command FROM inbox WHERE run = ? ORDER BY id"
        rows = [
            row for row in await self._database.read(sql, [self.row]) if row[0] not in self._read
        ]
        self._read += [number for number, _ in rows]
        return [msgspec.json.decode(command, type=Command) for _, command in rows]

    def on_command(self, wake: Callable[[], None]) -> None:
        self.wake = wake


def lease_lost() -> StoreError:
    return StoreError("store.lease_lost", "Another process has taken this run over.")
