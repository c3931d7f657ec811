"""What a person is shown before approving."""

from collections.abc import Sequence

import msgspec

from callsheet.core.errors import ToolError, UsageError
from callsheet.core.events import Event
from callsheet.core.facts import FileChange
from callsheet.core.records import JsonObject
from callsheet.engine.approvals import Question, questions
from callsheet.engine.fold import fold, replay
from callsheet.engine.scopes import view_of
from callsheet.engine.state import RunState
from callsheet.expressions import validator_for
from callsheet.tools.files import FILE_TOOLS
from callsheet.workspace.diffs import diff_of
from callsheet.workspace.files import Workspace


class Approval(Question, frozen=True, kw_only=True):
    diff: str
    """What the call would change; otherwise, what the last node to write any file changed."""

    def as_json(self) -> JsonObject:
        value: JsonObject = msgspec.to_builtins(self)
        return value


def pending_approvals(events: Sequence[Event]) -> list[Approval]:
    state, writer = replay(events[:1]), None
    before: dict[str, str | None] = {}
    for event in events[1:]:
        if isinstance(change := event.fact, FileChange):
            before = before if change.node_id == writer else {}
            writer = change.node_id
            if change.path not in before:
                before[change.path] = state.workspace.text(change.path)
        fold(state, event)
    latest = diff_of(before, state.workspace)
    return [
        Approval(**msgspec.structs.asdict(asked), diff=_proposed(state, asked) or latest)
        for asked in questions(state)
    ]


def question_for(state: RunState, node: str | None, seq: int | None) -> Question:
    asked = questions(state)
    meant = [q for q in asked if node in (None, q.node_id) and seq in (None, q.seq)]
    if len(meant) == 1:
        return meant[0]
    if not asked:
        message = f"{state.run_id} is {state.status}, and is not waiting for approval."
        raise UsageError("approval.none_pending", message)
    waiting = ", ".join(question.node_id for question in asked)
    if meant:
        raise UsageError("approval.ambiguous", f"Name the node that you mean: {waiting}.")
    raise UsageError("approval.none_pending", f"That is not waiting. What is: {waiting}.")


def _proposed(state: RunState, asked: Question) -> str:
    if (tool := FILE_TOOLS.get(asked.tool or "")) is None:
        return ""
    if validator_for(state.tools[asked.tool or ""].input_schema).problem(asked.args):
        return ""
    try:
        change = tool(view_of(state, state.active[asked.node_id]), "", asked.args).change
    except ToolError:
        return ""
    if change is None:
        return ""
    text = state.workspace.text(change.path)
    trial = Workspace({change.path: text or ""})
    trial.apply(change)
    return diff_of({change.path: text}, trial)
