"""What the parts of a `Host` share: its services, and the way from a run's name to its journal."""

from pathlib import Path

from callsheet.core.events import Event
from callsheet.engine.state import RunState
from callsheet.host.services import Services
from callsheet.store import Store
from callsheet.store.runs import RunInfo


class HostBase:
    home: Path
    _services: Services

    async def find(self, run: str) -> RunInfo:
        """Wherever a run is named, its id may be cut short, or be `last`."""
        return await self._store.runs.find(run)

    async def events(self, run: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return await self._store.runs.events((await self.find(run)).run_id, after, limit)

    @property
    def _store(self) -> Store:
        return self._services.store

    async def _replay(self, run: str) -> RunState:
        return await self._services.standings.state((await self.find(run)).run_id)
