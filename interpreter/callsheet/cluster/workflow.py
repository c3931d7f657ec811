"""The one workflow: have a worker drive the run, however many workers that takes.

It knows the run's id and nothing else of it. What the run has done is in the journal.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from callsheet.host.dispatch import WORKFLOW

ACTIVITY = "drive"

_LONGEST_ATTEMPT = timedelta(days=30)
"""Temporal requires one. A run's own budget is what limits its time."""
_FOR_EVER = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=15))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.run
    async def run(self, run_id: str, heartbeat_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            run_id,
            start_to_close_timeout=_LONGEST_ATTEMPT,
            heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
            retry_policy=_FOR_EVER,
        )
