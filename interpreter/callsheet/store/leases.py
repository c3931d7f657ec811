"""Who may act on a run or a chat."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from callsheet.core.errors import StoreError
from callsheet.store.database import Database, Transaction


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._presence = database.presence
        self._owner = database.presence.name
        self.owner_column = database.presence.owner_column
        """Select this in place of `owner`, for `is_alive` to judge."""
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._wanted: set[str] = set()

    @property
    def owner(self) -> str:
        """For jobs only, since the first use may wait for the database."""
        self._presence.prove()
        return self._owner

    def is_me(self, owner: str | None) -> bool:
        return owner == self._owner

    def is_alive(self, owner: str | None) -> bool:
        return owner is not None and self._presence.is_alive(owner)

    @asynccontextmanager
    async def hold(
        self, name: str, on_wait: Callable[[], None] | None = None
    ) -> AsyncIterator[None]:
        """Wait until nobody else has the name, in this process or another."""
        lease = f"lease {name}"

        def take(transaction: Transaction) -> bool:
            sql = f"SELECT {self.owner_column} FROM leases WHERE name = ?"
            held = transaction.execute(sql, [name]).fetchone()
            if held and not self.is_me(held[0]) and self.is_alive(held[0]):
                return False
            transaction.execute("DELETE FROM leases WHERE name = ?", [name])
            transaction.execute("INSERT INTO leases VALUES (?, ?)", [name, self.owner])
            return True

        def give_up(transaction: Transaction) -> None:
            sql = "DELETE FROM leases WHERE name = ? AND owner = ?"
            transaction.execute(sql, [name, self._owner])

        def give_up_late(transaction: Transaction) -> None:
            if name not in self._wanted:
                give_up(transaction)

        async with self._queues.setdefault(name, asyncio.Lock()):
            self._wanted.add(name)
            try:
                with self._database.watch(lease) as changed:
                    while not await self._database.write(take, alone=[lease]):
                        if on_wait:
                            on_wait()
                            on_wait = None
                        await changed()
                yield
            finally:
                self._wanted.remove(name)
                try:
                    await self._database.write(give_up, alone=[lease], tells=[lease])
                except StoreError:
                    self._database.write_eventually(give_up_late, alone=[lease], tells=[lease])
