"""Runs that have been handed to workers.

The store is told before the workers are, so it always knows of every run that needs one. A run
that is handed over with its chat keeps that chat until it ends or waits, whichever process drives
it and while none does.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache

import msgspec

from callsheet.core.ports import Command
from callsheet.store.database import Database, Transaction
from callsheet.store.leases import Leases
from callsheet.store.run_log import StoredLog, lease_lost

_UNFINISHED = "status = 'running' AND handovers > 0"
_WITH_CHAT = "SELECT run_id FROM runs WHERE status = 'running' AND holds_chat = 1"


class Handovers:
    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases

    def record(self, transaction: Transaction, log: StoredLog, holds_chat: bool) -> int:
        """Give up a run that this process has claimed. Returns the number of the handover."""
        row = transaction.execute(
            "UPDATE runs SET owner = NULL, handovers = handovers + 1, holds_chat = ? "
            "WHERE id = ? AND owner = ? RETURNING handovers",
            [int(holds_chat), log.row, self._leases.owner],
        ).fetchone()
        if row is None:
            raise lease_lost()
        return int(row[0])

    async def add(self, log: StoredLog, holds_chat: bool) -> int:
        return await self._database.write(
            lambda transaction: self.record(transaction, log, holds_chat),
            alone=[log.run_id],
            shared=[log.workspace_id],
            tells=[log.run_id],
        )

    async def holds_chat(self, run_id: str) -> bool:
        return bool(await self._database.read(f"{_WITH_CHAT} AND run_id = ?", [run_id]))

    @asynccontextmanager
    async def hold_chat(
        self, workspace_id: str, on_wait: Callable[[], None] | None
    ) -> AsyncIterator[None]:
        """A run is handed over under its chat's lease, so none can come to have it meanwhile."""
        sql, tell_once = f"{_WITH_CHAT} AND workspace_id = ?", cache(on_wait or (lambda: None))
        async with self._leases.hold(workspace_id, tell_once):
            for (run_id,) in await self._database.read(sql, [workspace_id]):
                tell_once()
                with self._database.watch(run_id) as changed:
                    while await self.holds_chat(run_id):
                        await changed()
            yield

    async def answered(self, run_id: str) -> set[int]:
        """The questions whose answers wait in the inbox for a driver."""
        sql = "SELECT command FROM inbox WHERE run = (SELECT id FROM runs WHERE run_id = ?)"
        rows = await self._database.read(sql, [run_id])
        return {msgspec.json.decode(command, type=Command).seq for (command,) in rows}

    async def count(self) -> int:
        ((count,),) = await self._database.read(f"SELECT count(*) FROM runs WHERE {_UNFINISHED}")
        return int(count)

    async def unfinished(self, after: int, limit: int) -> list[tuple[int, str, int]]:
        """The row, id and handover of each, oldest first, from after that row."""
        return await self._database.read(
            f"SELECT id, run_id, handovers FROM runs WHERE {_UNFINISHED} AND id > ? "
            "ORDER BY id LIMIT ?",
            [after, limit],
        )
