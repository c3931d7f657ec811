"""What every route shares: the host, the served plans, and the runs under way.

From just before the server takes a run on, an empty file in the home folder bears its id. By that
the next server tells the interrupted runs that are its to resume from those stopped elsewhere.
A server in front of workers drives nothing, so it leaves no mark, and its limit counts every run
that the workers have to do.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Annotated, Unpack

from fastapi import Depends, Request

from callsheet.core import limits
from callsheet.core.errors import CallsheetError, UsageError
from callsheet.host.host import Host
from callsheet.host.runs import LiveRun, Run
from callsheet.host.starting.requests import RunOptions
from callsheet.server.plans import Plans

_log = logging.getLogger(__name__)


class Site:
    def __init__(
        self, host: Host, plans: Plans, url: str, max_runs: int = limits.SERVER_RUNS
    ) -> None:
        self.host = host
        self.plans = plans
        self.url = url
        self._max_runs = max_runs
        self._marks = host.home / "serving"
        self._starting: set[asyncio.Timeout] = set()
        self._under_way: set[Run] = set()
        self._chores: set[asyncio.Task[None]] = set()
        self._is_stopping = False
        self._streams = 0
        host.before_driving(self._mark)

    @property
    def is_stopping(self) -> bool:
        return self._is_stopping

    @property
    def runs_under_way(self) -> int:
        return len(self._starting) + len(self._under_way)

    async def start(self, name: str, **options: Unpack[RunOptions]) -> Run:
        plan = await self.plans.get(name)
        return await self.admit(lambda: self.host.start(plan, **options))

    async def admit(self, begin: Callable[[], Awaitable[Run]]) -> Run:
        """Whatever sets a run going comes through here. It counts until the run ends or waits."""
        with_workers = await self.host.workers.backlog()
        if self._is_stopping:
            raise _stopping()
        if self.runs_under_way + with_workers >= self._max_runs:
            message = f"The server has {self._max_runs:,} runs under way, which is its limit."
            raise UsageError("server.busy", message, retryable=True)
        try:
            async with asyncio.timeout(None) as start:
                self._starting.add(start)
                try:
                    run = await begin()
                finally:
                    self._starting.discard(start)
        except TimeoutError:
            if start.expired():
                raise _stopping() from None
            raise
        if isinstance(run, LiveRun) and run not in self._under_way:
            self._under_way.add(run)
            self._see_to(self._attend(run))
        return run

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """A stream outlasts its run's waits, so the limit on runs does not bound streams."""
        if self._streams >= limits.SERVER_STREAMS:
            message = f"The server has {limits.SERVER_STREAMS:,} streams open, which is its limit."
            raise UsageError("server.busy", message, retryable=True)
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1

    def resume_interrupted(self) -> None:
        """In the background, since one may have to wait for its chat or its model."""
        for mark in self._marks.glob("run_*"):
            self._see_to(self._resume(mark.name))

    async def stop(self, patience: float) -> None:
        """Admit no more runs, and leave those under way as `Host.suspend` does."""
        self._is_stopping = True
        # One that waits for its chat must not go ahead of the run that is giving the chat up.
        for start in self._starting:
            if not start.expired():
                start.reschedule(0)
        await self.host.suspend(patience)
        if self._chores:
            await asyncio.wait(self._chores)

    def _mark(self, run_id: str) -> None:
        with suppress(OSError):
            self._marks.mkdir(parents=True, exist_ok=True)
            (self._marks / run_id).touch()

    def _see_to(self, chore: Coroutine[None, None, None]) -> None:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)

    async def _attend(self, run: LiveRun) -> None:
        try:
            if self._is_stopping:
                await run.suspend(0)
            await run.result()
        finally:
            self._under_way.remove(run)
        with suppress(CallsheetError):
            await self._review_mark(run.id)

    async def _resume(self, run_id: str) -> None:
        try:
            if await self._review_mark(run_id) == "interrupted":
                await self.admit(lambda: self.host.resume(run_id))
                _log.info("Resumed %s.", run_id)
        except CallsheetError as error:
            _log.warning("%s was not resumed. %s", run_id, error.message)

    async def _review_mark(self, run_id: str) -> str | None:
        """Gives the run's status, and removes its mark if it has come to rest or is gone."""
        status = None
        with suppress(UsageError):
            status = (await self.host.find(run_id)).status
        if status not in ("running", "interrupted"):
            with suppress(OSError):
                (self._marks / run_id).unlink()
        return status


def _stopping() -> UsageError:
    return UsageError("server.stopping", "The server is stopping.", retryable=True)


async def _site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _after_response() -> AsyncIterator[AsyncExitStack]:
    """It unwinds however the response ends, even if a stream's first item was never asked for."""
    async with AsyncExitStack() as stack:
        yield stack


SiteDep = Annotated[Site, Depends(_site_of)]
Afterwards = Annotated[AsyncExitStack, Depends(_after_response)]
