"""The parts of the store, over one database."""

from pathlib import Path

from callsheet.store.amendments import Amendments
from callsheet.store.chats import Chats
from callsheet.store.database import Database
from callsheet.store.handovers import Handovers
from callsheet.store.leases import Leases
from callsheet.store.memos import Memos
from callsheet.store.pruning import Pruner
from callsheet.store.runs import Runs
from callsheet.store.shelf import Shelf
from callsheet.store.skills import Skills
from callsheet.store.sqlite import Sqlite

STORE_FILE = "store.sqlite"


class Store:
    def __init__(self, home: Path, database: Database | None = None) -> None:
        """Without a `database`, it is the SQLite file in the home folder."""
        self.path = home / STORE_FILE
        self._database = database or Sqlite(self.path)
        self.leases = Leases(self._database)
        self.runs = Runs(self._database, self.leases)
        self.handovers = Handovers(self._database, self.leases)
        self.chats = Chats(self._database, self.runs)
        self.shelf = Shelf(self._database, self.leases, self.runs)
        self.memos = Memos(self._database)
        self.skills = Skills(self._database)
        self.amendments = Amendments(self._database, self.runs)

    def pruner(self, dry_run: bool) -> Pruner:
        return Pruner(self._database, dry_run)

    async def aclose(self) -> None:
        await self.runs.aclose()
        await self._database.aclose()
