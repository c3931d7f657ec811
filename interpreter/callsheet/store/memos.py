"""Values that outlive their run, kept by key in a chat's workspace."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from callsheet.core.ports import Memo
from callsheet.store.database import Database, Transaction
from callsheet.store.texts import pack, unpack

T = TypeVar("T")
_PAST_ANY_KEY = "\U0010ffff"


class Memos:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def first(self, workspace_id: str, keys: Sequence[str]) -> Memo | None:
        """The memo of the earliest of these keys that has one."""
        sql = "SELECT version, value FROM memos WHERE workspace_id = ? AND key = ?"
        for key in keys:
            for version, packed in self._database.read(sql, [workspace_id, key]):
                value = msgspec.json.decode(unpack(self._database, workspace_id, packed))
                return Memo(key, value, version)
        return None

    async def put(self, workspace_id: str, memos: Sequence[Memo]) -> bool:
        return await self._database.write(lambda t: put_memos(t, workspace_id, memos))

    async def any_after(self, workspace_id: str, prefix: str) -> bool:
        """Whether some key begins with the prefix and goes on."""
        sql = "SELECT 1 FROM memos WHERE workspace_id = ? AND key > ? AND key < ? LIMIT 1"
        return bool(self._database.read(sql, [workspace_id, prefix, prefix + _PAST_ANY_KEY]))

    async def under(self, workspace_id: str, prefix: str, kind: type[T]) -> list[T]:
        """The values of those keys."""
        sql = "SELECT value FROM memos WHERE workspace_id = ? AND key > ? AND key < ?"
        return [
            msgspec.json.decode(unpack(self._database, workspace_id, packed), type=kind)
            for (packed,) in self._database.read(
                sql, [workspace_id, prefix, prefix + _PAST_ANY_KEY]
            )
        ]


def put_memos(transaction: Transaction, workspace_id: str, memos: Sequence[Memo]) -> bool:
    """Stores all of them, or none if one expects another version."""
    for memo in memos:
        sql = "SELECT version FROM memos WHERE workspace_id = ? AND key = ?"
        (stored,) = transaction.execute(sql, [workspace_id, memo.key]).fetchone() or (0,)
        if memo.version not in (None, stored):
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
