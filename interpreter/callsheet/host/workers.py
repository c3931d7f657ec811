"""What a worker, or a server in front of workers, needs of a host."""

from typing import TYPE_CHECKING

from callsheet.core.errors import UsageError
from callsheet.host.launcher import Launcher
from callsheet.host.runs import LiveRun
from callsheet.host.services import Services

if TYPE_CHECKING:
    from callsheet.host.dispatch import Dispatcher

_PAGE = 200


class Workers:
    def __init__(self, services: Services, launcher: Launcher) -> None:
        self._services = services
        self._launcher = launcher

    @property
    def dispatcher(self) -> "Dispatcher":
        if (dispatcher := self._services.dispatcher) is None:
            message = "The configuration has no `temporal`, so no run is left to a worker."
            raise UsageError("cluster.not_configured", message, fixer="host")
        return dispatcher

    async def backlog(self) -> int:
        """The runs that workers drive or have yet to take, whichever host started them."""
        return await self._services.store.handovers.count() if self._services.dispatcher else 0

    async def take(self, run_id: str) -> LiveRun | None:
        """Drive a queued run here. None if it has ended or waits; `run.busy` if it is driven."""
        return await self._launcher.take(run_id)

    async def dispatch_again(self, after: int) -> int:
        """Name a page of the unfinished runs to Temporal, which ignores those that it has.

        Returns where the next page begins.
        """
        page = await self._services.store.handovers.unfinished(after, _PAGE)
        for _, run_id, handover in page:
            await self.dispatcher.dispatch(run_id, handover)
        return page[-1][0] if len(page) == _PAGE else 0
