"""What a waiting run asks of a person, and the facts that follow from the answer."""

from collections.abc import Mapping
from contextlib import suppress

from callsheet.compiler.graph import ModelNode, ToolNode
from callsheet.core import facts
from callsheet.core.errors import CallsheetError, Failure, ToolError, UsageError
from callsheet.core.events import Fact
from callsheet.core.paths import clean_path, is_read_only
from callsheet.core.ports import Command
from callsheet.core.records import Json, Record
from callsheet.core.tools import COMMIT
from callsheet.engine.endings import checkpoint
from callsheet.engine.scopes import scope_of
from callsheet.engine.state import Execution, RunState
from callsheet.expressions import render, render_value
from callsheet.tools.outcome import outcome_unknown
from callsheet.workspace.artifacts import assemble
from callsheet.workspace.files import Workspace

_INTERRUPTED = Failure(
    "model.interrupted", "The run's process ended before the reply came.", retryable=True
)


class Question(Record, frozen=True, omit_defaults=False):
    seq: int
    """The event that asked it."""
    node_id: str
    title: str
    tool: str | None = None
    args: Json = None
    prompt: str | None = None
    """What a model node is about to be asked."""
    reply: str | None = None
    """What a commit would publish."""
    outcome_unknown: bool = False
    """The call was made before, and may have taken effect. To approve is to make it again."""


def questions(state: RunState) -> list[Question]:
    return [_question(state, at, at.awaiting) for at in state.active.values() if at.awaiting]


def decide(state: RunState, command: Command) -> list[Fact]:
    """Nothing follows from the answer to a question that is no longer open."""
    at = next((at for at in state.active.values() if at.awaiting == command.seq), None)
    if at is None:
        return []
    call, reason = at.calls[0] if at.calls else None, command.reason
    if command.action == "reject":
        if call is None:
            return [facts.PlanNodeRejected(at.key, reason)]
        message = f"A person refused this call. {reason}".strip()
        error = ToolError("approval.rejected", message, "Do not repeat it unchanged.")
        if call.is_in_doubt:
            remark = f"A person chose not to make it again. {reason}"
            error = outcome_unknown(f"The call of {call.tool} was never answered", remark)
        denied = facts.ToolCallDenied(at.key, call.tool, reason)
        return [denied, facts.ToolCallFailed(at.key, call.tool, call.id, error.failure)]
    edits: list[Fact] = [facts.WorkspaceFileEdited(at.key, *edit) for edit in command.edits.items()]
    approved = facts.ToolCallApproved(at.key, call.tool) if call else facts.PlanNodeApproved(at.key)
    return [*edits, checkpoint(state, at.key), approved] if edits else [approved]


def checked_edits(state: RunState, edits: Mapping[str, str]) -> dict[str, str]:
    trial, clean = Workspace({p: file.text for p, file in state.workspace.files.items()}), {}
    for spelt, text in edits.items():
        try:
            if is_read_only(path := clean_path(spelt)):
                raise ToolError("workspace.path_not_writable", f"{path} is read-only.")
            trial.check_room(path, len(text))
        except ToolError as error:
            raise UsageError(error.code, error.message) from None
        trial.restore(path, text)
        clean[path] = text
    return clean


def resumption(state: RunState, denied_tools: tuple[str, ...]) -> list[Fact]:
    return [facts.RunResumed(denied_tools), *lost_requests(state)]


def lost_requests(state: RunState) -> list[Fact]:
    """A model call that was never answered is charged, and asked again."""
    asked = [at.key for at in state.active.values() if at.request]
    return [facts.ModelFailed(key, _INTERRUPTED, retry_after=0.0) for key in asked]


def _question(state: RunState, at: Execution, seq: int) -> Question:
    node, tool, args, prompt = at.node, None, None, None
    # A template that cannot be rendered fails the node once it is approved, with the reason.
    with suppress(CallsheetError):
        if at.calls:
            tool, args = at.calls[0].tool, at.calls[0].args
        elif isinstance(node, ToolNode):
            tool = node.tool
            args = render_value(node.args, scope_of(state, at))
        elif isinstance(node, ModelNode):
            prompt = node.prompt if node.literal else render(node.prompt, scope_of(state, at))
    artifacts = state.plan.profile.artifacts
    reply = assemble(artifacts, state.workspace).shown if tool == COMMIT else None
    is_in_doubt = bool(at.calls) and at.calls[0].is_in_doubt
    return Question(seq, at.key, node.title, tool, args, prompt, reply, is_in_doubt)
