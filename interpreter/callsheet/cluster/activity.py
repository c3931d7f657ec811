"""The one activity: take a run over, and drive it until it ends or waits.

Temporal only says when to try. The store's lease says who may write, so an attempt that comes
twice, late, or while another worker lives does no harm. An attempt that leaves the run unfinished
fails, to be tried again, and tells Temporal no more than an error's code.
"""

import asyncio
import logging
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from callsheet.cluster.workflow import ACTIVITY
from callsheet.core.errors import CallsheetError
from callsheet.host.host import Host
from callsheet.host.runs import LiveRun

_HANDED_BACK = "run.handed_back"
_SOON = {
    _HANDED_BACK: timedelta(milliseconds=10),
    "run.busy": timedelta(seconds=1),
    "chat.busy": timedelta(seconds=1),
}
"""Nothing is wrong in these cases, so they are spared the growing pause."""
_BEATS_IN_A_TIMEOUT = 4

_log = logging.getLogger(__name__)


class Driving:
    def __init__(self, host: Host, patience: float) -> None:
        self._host = host
        self._patience = patience
        self.is_draining = asyncio.Event()

    @activity.defn(name=ACTIVITY)
    async def drive(self, run_id: str) -> None:
        beating = asyncio.create_task(_beat())
        try:
            code = await self._attempt(run_id)
        finally:
            beating.cancel()
        # Raised out here, it has no cause whose text would go into the history with it.
        if code:
            benign, other = ApplicationErrorCategory.BENIGN, ApplicationErrorCategory.UNSPECIFIED
            raise ApplicationError(
                code, next_retry_delay=_SOON.get(code), category=benign if code in _SOON else other
            )

    async def _attempt(self, run_id: str) -> str | None:
        """Gives the reason why the run still needs a worker, if it does."""
        try:
            if self.is_draining.is_set():
                return _HANDED_BACK
            if (run := await self._host.workers.take(run_id)) is None:
                return None
            await self._attend(run)
            if run.is_at_rest:
                return None
            if (failure := (await run.result()).error) is None:
                return _HANDED_BACK
        except CallsheetError as error:
            failure = error.failure
        except Exception:
            _log.exception("%s is left for another attempt.", run_id)
            return "internal.error"
        if failure.code == "run.not_found":
            _log.warning("%s is not in this store: it was pruned, or is another's.", run_id)
            return None
        if failure.code not in _SOON:
            _log.warning("%s is left for another attempt. %s", run_id, failure.message)
        return failure.code

    async def _attend(self, run: LiveRun) -> None:
        ends = [asyncio.create_task(run.result()), asyncio.create_task(self.is_draining.wait())]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in ends:
                each.cancel()
            # Temporal may have given this attempt up, but what is being paid for is worth keeping.
            await run.suspend(self._patience)


async def _beat() -> None:
    timeout = activity.info().heartbeat_timeout
    assert timeout
    while True:
        await asyncio.sleep(timeout.total_seconds() / _BEATS_IN_A_TIMEOUT)
        activity.heartbeat()
