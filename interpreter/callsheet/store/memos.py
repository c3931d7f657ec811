"""Values that outlive their run, kept by key in a chat's workspace."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

import msgspec

from callsheet.core.ports import Memo
from callsheet.store.database import Database, Query, Transaction
from callsheet.store.texts import pack, unpack

T = TypeVar("T")
_PAST_ANY_KEY = "\U0010ffff"
_UNDER = "FROM memos WHERE workspace_id = ? AND key > ? AND key < ?"
_PREFIXES_AT_ONCE = 50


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
        sql = f"SELECT 1 {_UNDER} LIMIT 1"
        return bool(await self._database.read(sql, [workspace_id, prefix, prefix + _PAST_ANY_KEY]))

    async def under(
        self, workspace_id: str, prefixes: Sequence[str], kind: type[T]
    ) -> list[list[T]]:
        """For each prefix, the values of those keys, in the order of the keys."""

        def find(query: Query) -> list[list[T]]:
            rows = []
            for start in range(0, len(prefixes), _PREFIXES_AT_ONCE):
                some = list(enumerate(prefixes[start : start + _PREFIXES_AT_ONCE], start))
                # Joined by OR, the ranges might be planned as a scan of the whole workspace.
                sql = " UNION ALL ".join([f"SELECT 0 + ?, key, value {_UNDER}"] * len(some))
                ranges = ((at, workspace_id, low, low + _PAST_ANY_KEY) for at, low in some)
                rows += sorted(query(sql, [*chain.from_iterable(ranges)]))
            found: list[list[T]] = [[] for _ in prefixes]
            values = unpack(query, workspace_id, [packed for *_, packed in rows])
            for (at, *_), whole in zip(rows, values, strict=True):
                found[at].append(msgspec.json.decode(whole, type=kind))
            return found

        return await self._database.look(find)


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
