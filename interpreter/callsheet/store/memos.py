"""Values that outlive their run, kept by key in a chat's workspace."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec

from callsheet.core.ports import Memo
from callsheet.store.database import Database, Query, Transaction
from callsheet.store.texts import pack, unpack

T = TypeVar("T")
_PAST_ANY_KEY = "\U0010ffff"


class Memos:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def first(self, workspace_id: str, keys: Sequence[str]) -> Memo | None:
        """The memo of the earliest of these keys that has one."""

        def find(query: Query) -> Memo | None:
            sql = "SELECT version, value FROM memos WHERE workspace_id = ? AND key = ?"
            for key in keys:
                for version, packed in query(sql, [workspace_id, key]):
                    (whole,) = unpack(query, workspace_id, [packed])
                    return Memo(key, msgspec.json.decode(whole), version)
            return None

        return await self._database.look(find)

    async def put(self, workspace_id: str, memos: Sequence[Memo]) -> bool:
        return await self._database.write(
            lambda transaction: put_memos(transaction, workspace_id, memos),
            alone=memo_names(workspace_id, (memo.key for memo in memos)),
            shared=[workspace_id],
        )

    async def any_after(self, workspace_id: str, prefix: str) -> bool:
        """Whether some key begins with the prefix and goes on."""
        sql = "SELECT 1 FROM memos WHERE workspace_id = ? AND key > ? AND key < ? LIMIT 1"
        return bool(await self._database.read(sql, [workspace_id, prefix, prefix + _PAST_ANY_KEY]))

    async def under(self, workspace_id: str, prefix: str, kind: type[T]) -> list[T]:
        """The values of those keys."""

        def find(query: Query) -> list[bytes]:
            sql = "SELECT value FROM memos WHERE workspace_id = ? AND key > ? AND key < ?"
            rows = query(f"{sql} ORDER BY key", [workspace_id, prefix, prefix + _PAST_ANY_KEY])
            return unpack(query, workspace_id, [packed for (packed,) in rows])

        return [msgspec.json.decode(each, type=kind) for each in await self._database.look(find)]


def memo_names(workspace_id: str, keys: Iterable[str]) -> list[str]:
    """For a job to take turns on. Many chats may share a workspace, so that is too wide a name."""
    return [f"{workspace_id} {key}" for key in keys]


def put_memos(transaction: Transaction, workspace_id: str, memos: Sequence[Memo]) -> bool:
    """Stores all of them, or none if one expects another version."""
    for memo in (memo for memo in memos if memo.version is not None):
        sql = "SELECT version FROM memos WHERE workspace_id = ? AND key = ?"
        (stored,) = transaction.execute(sql, [workspace_id, memo.key]).fetchone() or (0,)
        if memo.version != stored:
            return False
    for memo in memos:
        transaction.execute(
            "INSERT INTO memos VALUES (?, ?, 1, ?) ON CONFLICT (workspace_id, key) "
            "DO UPDATE SET version = memos.version + 1, value = excluded.value",
            [
                workspace_id,
                memo.key,
                pack(transaction, workspace_id, msgspec.json.encode(memo.value)),
            ],
        )
    return True
