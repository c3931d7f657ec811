"""The facts that put a run's files back, and leave the nodes under way able to go on.

Nothing is run again: finished nodes, `state` and what has been spent all stand.
"""

from collections.abc import Iterator, Mapping

from callsheet.compiler.graph import ModelNode
from callsheet.core import facts
from callsheet.core.errors import CallsheetError, Failure, UsageError
from callsheet.core.events import Fact
from callsheet.engine.approvals import lost_requests
from callsheet.engine.endings import checkpoint
from callsheet.engine.model_nodes import rounds_remaining
from callsheet.engine.state import Execution, RunState

_NAMED_FILES = 20
_NOT_MADE = Failure("workspace.rolled_back", "The call was not made: the files were rolled back.")


def rollback(state: RunState, to: str, files: Mapping[str, str]) -> list[Fact]:
    """Nothing, if the files already stand so."""
    paths = sorted({*files, *state.workspace.files})
    changed = {p: files.get(p) for p in paths if files.get(p) != state.workspace.text(p)}
    if not changed:
        return []
    decided = [facts.RollbackCompleted(to, changed), checkpoint(state, "")]
    if state.status not in ("running", "waiting"):
        return decided
    decided += lost_requests(state)
    for at in state.active.values():
        if obstacle := _obstacle(at, changed):
            message = f"The run cannot be rolled back now: node `{at.key}` {obstacle} first."
            raise UsageError("rollback.unsafe", message, details={"nodeId": at.key})
        decided += _started_afresh(at, changed)
    return decided


def _obstacle(at: Execution, changed: Mapping[str, str | None]) -> str | None:
    if isinstance(at.intent, facts.CommitRequested | facts.ToolCallStarted):
        return "began a call whose outcome is not known. Resume or cancel the run"
    if at.calls and at.calls[0].is_in_doubt:
        return "made a call whose outcome is not known. Approve or reject it"
    if at.cache_key and at.footprint and not at.footprint.files.keys().isdisjoint(changed):
        return "would cache only part of its work. Let it finish, or cancel the run"
    if isinstance(at.node, ModelNode) and (at.calls or at.reply):
        try:
            rounds_remaining(at, at.node)
        except CallsheetError:
            return "has no round left in which to start again. Let it finish, or cancel the run"
    return None


def _started_afresh(at: Execution, changed: Mapping[str, str | None]) -> Iterator[Fact]:
    if at.conversation or at.carried:
        if at.awaiting and at.calls:
            yield facts.ToolCallDenied(at.key, at.calls[0].tool, "the files were rolled back")
        for call in at.calls:
            yield facts.ToolCallFailed(at.key, call.tool, call.id, _NOT_MADE)
        yield facts.ContextReopened(at.key, _note(at, changed))
    elif at.awaiting and at.calls:
        # Asked anew, so that an answer given for the old files does not count.
        call = at.calls[0]
        yield facts.ToolCallAwaitingApproval(at.key, call.tool, call.id, call.args)
    elif at.awaiting:
        yield facts.PlanNodeAwaitingApproval(at.key)


def _note(at: Execution, changed: Mapping[str, str | None]) -> str:
    named = [
        f"{path} is {'gone' if text is None else 'as it was earlier'}."
        for path, text in changed.items()
        if at.grant.visible.covers(path)
    ]
    more = ["Other files changed too."] if len(named) > _NAMED_FILES else []
    said = "[rolled back] A person put the files back, so what is said of them above may not hold."
    return " ".join([said, *named[:_NAMED_FILES], *more])
