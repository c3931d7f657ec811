"""Callsheet's own `ChatStore`. A chat's cursor is the count of its changes."""

from collections.abc import AsyncIterator, Sequence
from uuid import uuid4

from callsheet.core.chat import ChatInfo, ChatMessage, Reply, SavedReply, Speaker, Swipe
from callsheet.core.errors import UsageError
from callsheet.core.records import JsonObject
from callsheet.core.spelling import suggest
from callsheet.store import lines, search
from callsheet.store.database import Database, Transaction
from callsheet.store.runs import Runs


class Chats:
    def __init__(self, database: Database, runs: Runs) -> None:
        self._runs = runs
        self._database = database

    async def open(self, name: str) -> ChatInfo:
        if info := await self._named(name):
            return info
        stable_id = str(uuid4())
        await self._database.write(
            lambda transaction: transaction.execute(
                "INSERT INTO chats (stable_id, name, header) VALUES (?, ?, ?) "
                "ON CONFLICT DO NOTHING",
                [stable_id, name, lines.new_header(stable_id)],
            ),
            alone=[title(name)],
        )
        return await self.open(name)

    async def find(self, name: str) -> ChatInfo:
        """As `open`, but a chat that does not exist is an error."""
        if info := await self._named(name):
            return info
        names = await self._database.read("SELECT name FROM chats WHERE name IS NOT NULL")
        near = suggest(name, (row[0] for row in names))
        hint = f" Did you mean {near!r}?" if near else ""
        raise UsageError("chat.not_found", f"There is no chat {name!r}.{hint}")

    async def read(self, stable_id: str, start: int, stop: int) -> Sequence[ChatMessage]:
        rows = await self._database.read(
            "SELECT message_id, line FROM messages JOIN chats ON chat = chats.id "
            "WHERE stable_id = ? AND position >= ? AND position < ? ORDER BY position",
            [stable_id, start, stop],
        )
        return [lines.as_message(name, lines.from_row(row)) for name, row in rows]

    async def search(
        self, stable_id: str, query: str, stop: int, role: Speaker | None, limit: int
    ) -> Sequence[int]:
        sql = "SELECT id FROM chats WHERE stable_id = ?"
        for (chat,) in await self._database.read(sql, [stable_id]):
            return await search.find(self._database, chat, query, stop, role, limit)
        return []

    async def written_by_runs(
        self, stable_id: str, stop: int
    ) -> AsyncIterator[Sequence[ChatMessage]]:
        """The messages that can have a memory, newest first. Imported ones are never read."""
        sql = (
            "SELECT position FROM commits JOIN chats ON chat = chats.id "
            "WHERE stable_id = ? AND position < ? ORDER BY position DESC LIMIT 1"
        )
        while found := await self._database.read(sql, [stable_id, stop]):
            stop = found[0][0]
            yield await self.read(stable_id, stop, stop + 1)

    async def add(
        self, stable_id: str, role: Speaker, name: str, text: str, other_swipes: Sequence[str] = ()
    ) -> None:
        def work(transaction: Transaction) -> None:
            chat = _Chat(self._database, transaction, stable_id)
            line = lines.new_line(role, name, text)
            if other_swipes:
                line = lines.with_swipe(line | {"swipes": [text, *other_swipes]}, 0)
            chat.append(uuid4().hex, line)

        await self._database.write(work, alone=[stable_id])

    async def save_reply(self, stable_id: str, reply: Reply) -> SavedReply | None:
        require_run = self._runs.fence(reply.run_id)

        def work(transaction: Transaction) -> SavedReply | None:
            require_run(transaction)
            return _save_reply(self._database, transaction, stable_id, reply)

        return await self._database.write(work, alone=[stable_id], shared=[reply.run_id])

    async def take_back(self, stable_id: str, message_id: str, cursor: str) -> bool:
        def work(transaction: Transaction) -> bool:
            chat = _Chat(self._database, transaction, stable_id)
            if str(chat.revision) != cursor or lines.swipe_id(*chat.last()) != message_id:
                return False
            name, line = chat.last()
            if lines.swipe_count(line) == 1:
                chat.pop()
            else:
                chat.rewrite(name, lines.without_last_swipe(line))
            return True

        return await self._database.write(work, alone=[stable_id])

    async def undo(self, stable_id: str) -> list[ChatMessage]:
        def work(transaction: Transaction) -> list[ChatMessage]:
            chat = _Chat(self._database, transaction, stable_id)
            if not chat.length:
                raise UsageError("chat.nothing_to_undo", "The chat has no messages.")
            removed = [chat.pop()]
            if removed[0].role != "user" and chat.length and chat.last()[1].get("is_user"):
                removed.insert(0, chat.pop())
            return removed

        return await self._database.write(work, alone=[stable_id])

    async def choose_swipe(self, stable_id: str, number: int | None, step: int) -> Swipe:
        def work(transaction: Transaction) -> Swipe:
            chat = _Chat(self._database, transaction, stable_id)
            message_id, line = chat.last() if chat.length else ("", {})
            if not line or line.get("is_user"):
                raise UsageError("chat.nothing_to_swipe", "The chat does not end with a reply.")
            count, current = lines.swipe_count(line), lines.slot_of(line) + 1
            wanted = (current if number is None else number) + step
            if not 1 <= wanted <= count:
                message = f"There is no swipe {wanted}: the last reply has {count}."
                raise UsageError("chat.no_such_swipe", message)
            if wanted != current:
                chat.rewrite(message_id, line := lines.with_swipe(line, wanted - 1))
            return Swipe(wanted, count, lines.as_message(message_id, line))

        return await self._database.write(work, alone=[stable_id])

    async def _named(self, name: str) -> ChatInfo | None:
        sql = "SELECT stable_id, revision, length, turns FROM chats WHERE name = ?"
        for stable_id, revision, length, turns in await self._database.read(sql, [name]):
            return ChatInfo(stable_id, str(revision), length, turns)
        return None


class _Chat:
    """A chat within one transaction. Each change keeps its index, counts and cursor in step."""

    def __init__(self, database: Database, transaction: Transaction, stable_id: str) -> None:
        self._database = database
        self._transaction = transaction
        sql = "SELECT id, revision, length FROM chats WHERE stable_id = ? AND name IS NOT NULL"
        if not (found := transaction.execute(sql, [stable_id]).fetchone()):
            raise UsageError("chat.not_found", "The chat has been deleted.")
        self.row, self.revision, self.length = found

    def last(self) -> tuple[str, JsonObject]:
        sql = "SELECT message_id, line FROM messages WHERE chat = ? AND position = ?"
        message_id, row = self._transaction.execute(sql, [self.row, self.length - 1]).fetchone()
        return message_id, lines.from_row(row)

    def append(self, message_id: str, line: JsonObject) -> None:
        self._put(self.length, message_id, line)
        self._changed(1, 1 if line["is_user"] else 0)

    def rewrite(self, message_id: str, line: JsonObject) -> None:
        search.forget_from(self._database, self._transaction, self.row, self.length - 1)
        self._put(self.length - 1, message_id, line)
        self._changed(0, 0)

    def pop(self) -> ChatMessage:
        message = lines.as_message(*self.last())
        cut_from(self._database, self._transaction, self.row, self.length - 1)
        self._changed(-1, -(message.role == "user"))
        return message

    def _put(self, position: int, message_id: str, line: JsonObject) -> None:
        values = [self.row, position, message_id, lines.to_row(line)]
        self._transaction.execute(
            "INSERT INTO messages VALUES (?, ?, ?, ?) ON CONFLICT (chat, position) "
            "DO UPDATE SET message_id = excluded.message_id, line = excluded.line",
            values,
        )
        entry = search.entry_for(lines.as_message(message_id, line))
        search.index(self._transaction, self.row, position, [entry])

    def _changed(self, messages: int, turns: int) -> None:
        self.revision += 1
        self.length += messages
        self._transaction.execute(
            "UPDATE chats SET revision = ?, length = ?, turns = turns + ? WHERE id = ?",
            [self.revision, self.length, turns, self.row],
        )


def title(name: str) -> str:
    """For the jobs that may give a chat this name to take turns on."""
    return f"title {name}"


def cut_from(database: Database, transaction: Transaction, chat: int, start: int) -> None:
    search.forget_from(database, transaction, chat, start)
    for table in ("messages", "commits"):
        transaction.execute(f"DELETE FROM {table} WHERE chat = ? AND position >= ?", [chat, start])


def _save_reply(
    database: Database, transaction: Transaction, stable_id: str, reply: Reply
) -> SavedReply | None:
    sql = "SELECT message_id, cursor FROM commits WHERE commit_id = ?"
    if done := transaction.execute(sql, [reply.commit_id]).fetchone():
        return SavedReply(*done)
    chat = _Chat(database, transaction, stable_id)
    if str(chat.revision) != reply.cursor:
        return None
    # A replacement has a new id, so that it cannot inherit the memory of what it replaces.
    message_id, last = (
        chat.last() if reply.placement in ("swipe", "update") else (uuid4().hex, None)
    )
    line = lines.with_reply(last, reply)
    (chat.append if reply.placement == "append" else chat.rewrite)(message_id, line)
    saved = SavedReply(lines.swipe_id(message_id, line), str(chat.revision))
    values = [reply.commit_id, chat.row, chat.length - 1, saved.message_id, saved.cursor]
    transaction.execute("INSERT INTO commits VALUES (?, ?, ?, ?, ?)", values)
    return saved
