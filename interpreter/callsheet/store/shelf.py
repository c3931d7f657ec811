"""Whole chats: list, import, export, rename and delete them.

A long chat is written and removed in short transactions, so that others get their turn. Meanwhile
it has no name, and nothing can find it. If its owner dies, the next import or delete clears it.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from callsheet.core.chat import ChatInfo, ChatSummary, FileLine
from callsheet.core.errors import StoreError, UsageError
from callsheet.store import lines, search
from callsheet.store.chats import cut_from, title
from callsheet.store.database import Database, Transaction
from callsheet.store.leases import Leases
from callsheet.store.runs import Runs

_BATCH_MESSAGES = 500
_BATCH_CHARS = 1_000_000
# Longer than the interval at which another process asks for the database.
_PAUSE_SECONDS = 0.003


class _Batch(NamedTuple):
    rows: list[str]
    entries: list[str]
    turns: int


class Shelf:
    def __init__(self, database: Database, leases: Leases, runs: Runs) -> None:
        self._database = database
        self._leases = leases
        self._runs = runs

    async def summaries(self) -> list[ChatSummary]:
        sql = (
            "SELECT name, stable_id, length, turns FROM chats WHERE name IS NOT NULL ORDER BY name"
        )
        return [ChatSummary(*row) for row in await self._database.read(sql)]

    async def export(self, info: ChatInfo) -> AsyncIterator[str]:
        """The lines of the chat's SillyTavern file."""
        sql = "SELECT header FROM chats WHERE stable_id = ? AND header != ''"
        for (header,) in await self._database.read(sql, [info.stable_id]):
            yield header
        sql = (
            "SELECT line FROM messages JOIN chats ON chat = chats.id "
            "WHERE stable_id = ? AND position >= ? ORDER BY position LIMIT ?"
        )
        for start in range(0, info.length, _BATCH_MESSAGES):
            count = min(_BATCH_MESSAGES, info.length - start)
            if len(rows := await self._database.read(sql, [info.stable_id, start, count])) < count:
                message = "Messages were removed during the export, so it is not whole."
                raise StoreError("chat.changed", message, retryable=True)
            for (row,) in rows:
                yield lines.exported(row)

    async def add(self, name: str, header: str, source: Iterator[FileLine]) -> ChatSummary:
        """All of the lines become a new chat, or none does."""
        stable_id, length, turns = str(uuid4()), 0, 0

        def begin(transaction: Transaction) -> int:
            _require_free(transaction, name)
            sql = "INSERT INTO chats (stable_id, header, owner) VALUES (?, ?, ?) RETURNING id"
            values = [stable_id, header, self._leases.owner]
            return int(transaction.execute(sql, values).fetchone()[0])

        def require_ours(transaction: Transaction) -> None:
            sql = "SELECT 1 FROM chats WHERE stable_id = ? AND owner = ?"
            if not transaction.execute(sql, [stable_id, self._leases.owner]).fetchone():
                message = "The import stood still for so long that another process cleared it."
                raise StoreError("store.lease_lost", message, retryable=True)

        def insert(start: int, batch: _Batch, transaction: Transaction) -> None:
            require_ours(transaction)
            _insert(chat, start, batch, transaction)

        def publish(transaction: Transaction) -> None:
            require_ours(transaction)
            _require_free(transaction, name)
            sql = "UPDATE chats SET name = ?, owner = NULL, length = ?, turns = ? WHERE id = ?"
            transaction.execute(sql, [name, length, turns, chat])

        await self._clear_abandoned()
        chat = await self._database.write(begin)
        try:
            while (batch := await asyncio.to_thread(_next_batch, source)).rows:
                await self._database.write(partial(insert, length, batch), alone=[stable_id])
                length, turns = length + len(batch.rows), turns + batch.turns
            await self._database.write(publish, alone=[stable_id, title(name)])
        except BaseException:
            await self._clear(stable_id)
            raise
        return ChatSummary(name, stable_id, length, turns)

    async def rename(self, info: ChatInfo, name: str) -> None:
        def work(transaction: Transaction) -> None:
            _require_free(transaction, name)
            sql = "UPDATE chats SET name = ? WHERE stable_id = ? AND name IS NOT NULL"
            transaction.execute(sql, [name, info.stable_id])
            sql = "UPDATE runs SET chat = ? WHERE workspace_id = ?"
            transaction.execute(sql, [name, info.workspace_id])

        await self._database.write(work, alone=[info.stable_id, info.workspace_id, title(name)])

    async def delete(self, info: ChatInfo) -> None:
        workspace = info.workspace_id

        def detach(transaction: Transaction) -> None:
            self._require_idle(workspace, transaction)
            for table in ("events", "inbox"):
                runs = "SELECT id FROM runs WHERE workspace_id = ?"
                transaction.execute(f"DELETE FROM {table} WHERE run IN ({runs})", [workspace])
            for table in ("runs", "texts", "memos"):
                transaction.execute(f"DELETE FROM {table} WHERE workspace_id = ?", [workspace])
            sql = "UPDATE chats SET name = NULL, owner = ? WHERE stable_id = ?"
            transaction.execute(sql, [self._leases.owner, info.stable_id])

        # Asked first as well, since the lease would wait for a run, where this must refuse.
        await self._database.write(partial(self._require_idle, workspace))
        async with self._leases.hold(workspace):
            await self._database.write(detach, alone=[workspace, info.stable_id])
        await self._clear(info.stable_id)
        await self._clear_abandoned()

    def _require_idle(self, workspace: str, transaction: Transaction) -> None:
        for run_id, status in self._runs.active_in(transaction, workspace):
            message = f"The chat cannot be deleted while {run_id} is {status}. Cancel it first."
            raise UsageError("chat.busy", message, details={"runId": run_id})

    async def _clear_abandoned(self) -> None:
        sql = f"SELECT stable_id, {self._leases.owner_column} FROM chats WHERE name IS NULL"
        for stable_id, owner in await self._database.read(sql):
            if not (self._leases.is_me(owner) or self._leases.is_alive(owner)):
                await self._clear(stable_id)

    async def _clear(self, stable_id: str) -> None:
        def remove_some(transaction: Transaction) -> bool:
            sql = (
                "SELECT id, (SELECT max(position) FROM messages WHERE chat = chats.id) "
                "FROM chats WHERE stable_id = ? AND name IS NULL"
            )
            chat, last = transaction.execute(sql, [stable_id]).fetchone() or (0, None)
            if last is None:
                transaction.execute("DELETE FROM chats WHERE id = ?", [chat])
                return False
            transaction.execute("UPDATE chats SET owner = NULL WHERE id = ?", [chat])
            cut_from(self._database, transaction, chat, max(last - _BATCH_MESSAGES, 0))
            return True

        while await self._database.write(remove_some, alone=[stable_id]):  # noqa: ASYNC110 - a pause
            await asyncio.sleep(_PAUSE_SECONDS)


def _require_free(transaction: Transaction, name: str) -> None:
    if transaction.execute("SELECT 1 FROM chats WHERE name = ?", [name]).fetchone():
        raise UsageError("chat.exists", f"There is already a chat {name!r}. Choose another name.")


def _next_batch(source: Iterator[FileLine]) -> _Batch:
    rows, entries, turns, chars = [], [], 0, 0
    for row, line in source:
        message = lines.as_message("", line)
        rows.append(row)
        entries.append(search.entry_for(message))
        turns, chars = turns + (message.role == "user"), chars + len(row)
        if len(rows) == _BATCH_MESSAGES or chars > _BATCH_CHARS:
            break
    return _Batch(rows, entries, turns)


def _insert(chat: int, start: int, batch: _Batch, transaction: Transaction) -> None:
    rows = [(chat, at, uuid4().hex, row) for at, row in enumerate(batch.rows, start)]
    transaction.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
    search.index(transaction, chat, start, batch.entries)
