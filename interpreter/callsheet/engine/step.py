"""Name what a run does next. This is pure: it reads the state, and returns facts to journal.

No facts means that the run must wait, for an effect that is under way or for `next_deadline`.
"""

from typing import assert_never

from callsheet.compiler.graph import GroupNode, ModelNode, SetNode, SubPlanNode, ToolNode
from callsheet.core import facts
from callsheet.core.errors import CallsheetError
from callsheet.core.events import Fact
from callsheet.engine.caching import consult
from callsheet.engine.calls import advance_call
from callsheet.engine.commits import commit_inherited
from callsheet.engine.endings import checkpoint, fail
from callsheet.engine.fields import assigned
from callsheet.engine.groups import advance_group, advance_sub_plan
from callsheet.engine.model_nodes import advance_model_node
from callsheet.engine.scopes import scope_of
from callsheet.engine.state import Execution, RunState
from callsheet.engine.threads import announce_final
from callsheet.expressions import render_value


def step(state: RunState) -> list[Fact]:
    # While a reply is being saved nothing else moves, so nothing can end the run around it.
    if state.status != "running" or state.is_committing:
        return []
    if (
        decided := commit_inherited(state)
        or announce_final(state)
        or _step_within(state, state.root)
    ):
        return decided
    is_busy = any(at.request or at.intent or at.model_error for at in state.active.values())
    return [] if is_busy else [facts.StatusChanged("waiting")]


def next_deadline(state: RunState) -> float | None:
    """When, on the run's clock, a step will have something to do though nothing else happens."""
    times = [deadline.at for at in state.active.values() for deadline in at.deadlines]
    times += [at.retry_at for at in state.active.values() if at.model_error]
    return min((time for time in times if time > state.elapsed), default=None)


def _step_within(state: RunState, at: Execution) -> list[Fact]:
    try:
        _check_deadlines(state, at)
        for child in at.children.values():
            if decided := _step_within(state, child):
                return decided
        if at.request or at.intent or at.awaiting:
            return []
        return _before_work(state, at) or _work(state, at)
    except CallsheetError as error:
        return fail(state, at, error.failure)


def _check_deadlines(state: RunState, at: Execution) -> None:
    for deadline in at.deadlines:
        if state.elapsed < deadline.at:
            continue
        if (account := deadline.account) is None:
            message = f"It took longer than its timeoutSeconds, {at.node.timeout_seconds:g}."
            raise CallsheetError("node.timeout", message, retryable=True)
        used = account.seconds + state.elapsed - deadline.since
        raise account.exceeded("maxSeconds", account.limit.max_seconds or 0, used)


def _before_work(state: RunState, at: Execution) -> list[Fact]:
    """What any kind of node goes through first: its approval, then its cache."""
    node = at.node
    if at.rejection is not None:
        message = f"It was rejected. {at.rejection}".strip()
        raise CallsheetError("approval.rejected", message, fixer="user")
    if node.approval_required and not at.approved:
        return [facts.PlanNodeAwaitingApproval(at.key)]
    if node.cache_key is not None and at.cache_key is None and state.remembers:
        return [consult(state, at, node.cache_key)]
    if at.reused:
        done = facts.PlanNodeCompleted(at.key, at.place.results.get(node.id))
        return [checkpoint(state, at.key), done] if at.written else [done]
    return []


def _work(state: RunState, at: Execution) -> list[Fact]:
    match node := at.node:
        case ModelNode():
            return advance_model_node(state, at, node)
        case ToolNode():
            return _advance_tool_node(state, at, node)
        case SetNode():
            values = assigned(state.plan.state_fields, node.assignments, scope_of(state, at))
            return [facts.StateChanged(at.key, values), facts.PlanNodeCompleted(at.key)]
        case GroupNode():
            return advance_group(state, at, node)
        case SubPlanNode():
            return advance_sub_plan(state, at, node)
        case _:
            assert_never(node)


def _advance_tool_node(state: RunState, at: Execution, node: ToolNode) -> list[Fact]:
    if at.calls:
        return advance_call(state, at)
    if not at.turn:
        args = render_value(node.args, scope_of(state, at))
        return [facts.ToolCallRequested(at.key, node.tool, None, args)]
    if error := at.turn[0].error:
        raise CallsheetError(error.code, error.message)
    return [facts.PlanNodeCompleted(at.key, at.turn[0].value)]
