"""Add events to the journal of a run that no process drives, without taking the run over.

A resume claims its run before it reads the journal. So either the claim comes first, and this
refuses, or these events do, and the resume starts from them.
"""

from collections.abc import Sequence

from callsheet.core.errors import UsageError
from callsheet.core.events import Event
from callsheet.store.database import Database, Transaction
from callsheet.store.memos import memo_names
from callsheet.store.run_log import StoredLog
from callsheet.store.runs import Runs


class Amendments:
    def __init__(self, database: Database, runs: Runs) -> None:
        self._database = database
        self._runs = runs

    async def append(self, events: Sequence[Event], forgetting: Sequence[str] = ()) -> None:
        """The memos with those keys go in the same transaction."""
        run_id = events[0].run_id
        row, workspace_id = await self._runs.locate(run_id)

        def work(transaction: Transaction) -> None:
            sql = "SELECT max(seq) FROM events WHERE run = ?"
            (last,) = transaction.execute(sql, [row]).fetchone()
            is_driven = (run_id, "running") in self._runs.active_in(transaction, workspace_id)
            if is_driven or last != events[0].seq - 1:
                raise run_busy(run_id)
            StoredLog(self._database, row, run_id, workspace_id).insert(transaction, events)
            sql = "DELETE FROM memos WHERE workspace_id = ? AND key = ?"
            transaction.executemany(sql, [(workspace_id, key) for key in forgetting])

        alone = [run_id, *memo_names(workspace_id, forgetting)]
        await self._database.write(work, alone=alone, shared=[workspace_id], tells=[run_id])


def run_busy(run_id: str) -> UsageError:
    message = f"A process is at work on {run_id}. Wait for it to stop, or cancel the run."
    return UsageError("run.busy", message, details={"runId": run_id})
