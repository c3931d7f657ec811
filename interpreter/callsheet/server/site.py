"""What every route shares: the host, the served plans, and the count of runs under way."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Unpack

from fastapi import Depends, Request

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.host.host import Host
from callsheet.host.requests import RunOptions
from callsheet.host.runs import Run
from callsheet.server.plans import Plans


class Site:
    def __init__(
        self, host: Host, plans: Plans, url: str, max_runs: int = limits.SERVER_RUNS
    ) -> None:
        self.host = host
        self.plans = plans
        self.url = url
        self._max_runs = max_runs
        self._starting = 0
        self._under_way: dict[Run, asyncio.Task[None]] = {}

    async def start(self, name: str, **options: Unpack[RunOptions]) -> Run:
        plan = await self.plans.get(name)
        return await self.admit(lambda: self.host.start(plan, **options))

    async def admit(self, begin: Callable[[], Awaitable[Run]]) -> Run:
        """Whatever sets a run going comes through here. It counts until the run ends or waits."""
        if self._starting + len(self._under_way) >= self._max_runs:
            message = f"The server has {self._max_runs:,} runs under way, which is its limit."
            raise UsageError("server.busy", message, retryable=True)
        self._starting += 1
        try:
            run = await begin()
        finally:
            self._starting -= 1
        if run not in self._under_way:
            self._under_way[run] = asyncio.create_task(self._attend(run))
        return run

    async def _attend(self, run: Run) -> None:
        try:
            await run.result()
        finally:
            del self._under_way[run]


async def _site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


SiteDep = Annotated[Site, Depends(_site_of)]
