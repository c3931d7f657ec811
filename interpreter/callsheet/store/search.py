"""The index of what chats say. Terms are cut by `core.words`; the database splits at spaces."""

from callsheet.core.chat import ChatMessage, Speaker
from callsheet.core.words import Phrase, phrases_of, terms_of
from callsheet.store import lines
from callsheet.store.database import Database, Transaction

# An entry's number is its chat's and its position, so a chat is one range, in order.
_POSITIONS = 2**32


def entry_for(message: ChatMessage) -> str:
    return "" if message.hidden else " ".join([_role_term(message.role), *terms_of(message.text)])


def stored_entry(chat: int, position: int, row: str) -> tuple[int, str]:
    return chat * _POSITIONS + position, entry_for(lines.as_message("", lines.from_row(row)))


def index(transaction: Transaction, chat: int, start: int, entries: list[str]) -> None:
    sql = "INSERT INTO search (rowid, terms) VALUES (?, ?)"
    transaction.executemany(sql, enumerate(entries, chat * _POSITIONS + start))


def forget_from(database: Database, transaction: Transaction, chat: int, start: int) -> None:
    """SQLite's index keeps no copy of the text, so this must come before the messages change."""
    sql = "SELECT position, line FROM messages WHERE chat = ? AND position >= ? ORDER BY position"
    entries = [stored_entry(chat, *found) for found in transaction.execute(sql, [chat, start])]
    transaction.executemany(database.unindex, entries)


async def find(
    database: Database, chat: int, query: str, stop: int, role: Speaker | None, limit: int
) -> list[int]:
    """Positions, newest first."""
    if not (phrases := phrases_of(query)):
        return []
    holds, values = database.matching([*phrases, Phrase((_role_term(role),))] if role else phrases)
    first = chat * _POSITIONS
    rows = await database.read(
        f"SELECT rowid FROM search WHERE {holds} AND rowid >= ? AND rowid < ? "
        "ORDER BY rowid DESC LIMIT ?",
        [*values, first, first + stop, limit],
    )
    return [number - first for (number,) in rows]


def _role_term(role: Speaker) -> str:
    """No text gives a term with this sign in it."""
    return f"§{role}"
