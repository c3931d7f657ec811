"""A process that drives the runs which other hosts start."""

import asyncio
import logging
from datetime import timedelta
from importlib.metadata import version

import temporalio.worker

from callsheet.cluster.activity import Driving
from callsheet.cluster.workflow import RunWorkflow
from callsheet.core import limits
from callsheet.core.errors import CallsheetError
from callsheet.host.host import Host

_LAST_WRITES_SECONDS = 10
_HEARTBEATS_IN_A_SWEEP = 2

_log = logging.getLogger(__name__)


class Worker:
    """It drives at most `concurrency` runs at once, with the host's tools, keys and chat store.

    When it drains, calls under way get `patience` seconds to end.
    """

    def __init__(
        self, host: Host, *, concurrency: int = limits.WORKER_RUNS, patience: float = 30
    ) -> None:
        self._host = host
        self._concurrency = concurrency
        self._patience = patience
        self._driving = Driving(host, patience)
        self._dispatcher = host.workers.dispatcher

    @property
    def is_draining(self) -> bool:
        return self._driving.is_draining.is_set()

    def drain(self) -> None:
        """Take nothing new, and hand each run back once its calls have been journaled."""
        self._driving.is_draining.set()

    async def run(self) -> None:
        """Returns when it has drained."""
        settings = self._dispatcher.settings
        async with temporalio.worker.Worker(
            await self._dispatcher.connect(),
            task_queue=settings.task_queue,
            workflows=[RunWorkflow],
            activities=[self._driving.drive],
            max_concurrent_activities=self._concurrency,
            # A history this short costs less to replay than to wait for a dead worker's cache.
            max_cached_workflows=0,
            max_heartbeat_throttle_interval=timedelta(seconds=settings.heartbeat_seconds / 4),
            graceful_shutdown_timeout=timedelta(seconds=self._patience + _LAST_WRITES_SECONDS),
            build_id=f"callsheet-{version('callsheet')}",
        ):
            sweeping = asyncio.create_task(self._sweep())
            try:
                await self._driving.is_draining.wait()
            finally:
                self.drain()
                sweeping.cancel()

    async def _sweep(self) -> None:
        """For the runs that Temporal never heard of, because it or their host was down."""
        after = 0
        while True:
            try:
                after = await self._host.workers.dispatch_again(after)
            except CallsheetError as error:
                _log.warning("Unfinished runs could not be looked over. %s", error.message)
            await asyncio.sleep(
                self._dispatcher.settings.heartbeat_seconds * _HEARTBEATS_IN_A_SWEEP
            )
