"""Take a tool call through policy, limits and validation, then run it.

Models and tool nodes call tools by this same path.
"""

from collections.abc import Callable

from callsheet.compiler.graph import ModelNode, Profile
from callsheet.core import tools
from callsheet.core.errors import CallsheetError, ToolError
from callsheet.core.events import Fact
from callsheet.core.facts import (
    PlanPolicyViolation,
    ProfileSwitchDenied,
    ToolCallAwaitingApproval,
    ToolCallCompleted,
    ToolCallFailed,
    ToolCallRequested,
    ToolCallStarted,
)
from callsheet.core.records import Json
from callsheet.core.spelling import suggest
from callsheet.core.tools import ToolSpec
from callsheet.engine import steering
from callsheet.engine.commits import commit
from callsheet.engine.conversation import Call
from callsheet.engine.endings import checkpoint, fail
from callsheet.engine.results import finish
from callsheet.engine.scopes import view_of
from callsheet.engine.shelves import must_take_turns
from callsheet.engine.state import Execution, RunState
from callsheet.expressions import validator_for
from callsheet.tools.files import FILE_TOOLS
from callsheet.tools.outcome import Outcome

_QUOTED_CHARS = 120

_CONTROL_TOOLS: dict[str, Callable[[RunState, Execution, Call], list[Fact]]] = {
    tools.COMMIT: commit,
    tools.FINISH: finish,
    tools.RETURN: finish,
    tools.UPDATE_PLAN: steering.update_plan,
    tools.SWITCH: steering.switch,
    tools.HANDOFF: steering.hand_off,
    tools.DELEGATE: steering.delegate,
    tools.AWAIT: steering.await_tasks,
    tools.LIST_AGENTS: steering.list_agents,
}
# Each of these waits for the node's subagents, whose work it would otherwise miss.
_AFTER_SUBAGENTS = (tools.COMMIT, tools.FINISH)


def advance_call(state: RunState, at: Execution) -> list[Fact]:
    call = at.calls[0]
    if not call.requested:
        return [ToolCallRequested(at.key, call.tool, call.id, _shortened(call.args))]
    if call.is_in_doubt:
        return [ToolCallAwaitingApproval(at.key, call.tool, call.id, call.args, True)]
    try:
        return _attempt(state, at, call)
    except CallsheetError as error:
        is_switch = call.tool in (tools.SWITCH, tools.HANDOFF)
        denied = [ProfileSwitchDenied(at.key, error.message)] if is_switch else []
        if isinstance(error, ToolError):
            return [*denied, ToolCallFailed(at.key, call.tool, call.id, error.failure)]
        if error.code != "plan.policy_violation":
            raise
        violation = PlanPolicyViolation(at.key, call.tool, error.message)
        return fail(state, at, error.failure, before=[*denied, violation])


def answered(at: Execution, outcome: Outcome) -> Fact:
    call = at.calls[0]
    # Each caller reads one form of the result, and the journal need not hold a file twice.
    text, value = (outcome.text, None) if at.conversation else ("", outcome.value)
    return ToolCallCompleted(
        at.key, call.tool, call.id, text, value, outcome.shown, outcome.skill_chars, outcome.files
    )


def _attempt(state: RunState, at: Execution, call: Call) -> list[Fact]:
    _vet(state, at, call)
    if (at.children and call.tool in _AFTER_SUBAGENTS) or must_take_turns(state, call.tool):
        return []
    # Both of these only name facts, so a call that would fail does so before a person is asked.
    if control := _CONTROL_TOOLS.get(call.tool):
        decided = control(state, at, call)
    elif tool := FILE_TOOLS.get(call.tool):
        outcome = tool(view_of(state, at), at.key, call.args)
        changed = [outcome.change, checkpoint(state, at.key)] if outcome.change else []
        decided = [*changed, answered(at, outcome)]
    else:
        decided = [ToolCallStarted(at.key, call.tool)]
    if not call.approved and _is_guarded(state.tools[call.tool], at):
        return [ToolCallAwaitingApproval(at.key, call.tool, call.id, call.args)]
    return decided


def _is_guarded(spec: ToolSpec, at: Execution) -> bool:
    lists = (profile.tools.require_approval for profile in at.profiles)
    return spec.needs_approval or any(tools.names_tool(names, spec.name) for names in lists)


def _vet(state: RunState, at: Execution, call: Call) -> None:
    if call.tool not in at.grant.tools or call.tool in state.denied_tools:
        raise _refusal(state, at, call.tool)
    spec = state.tools[call.tool]
    is_unplanned = isinstance(at.node, ModelNode) and at.node.must_plan and not at.has_planned
    if is_unplanned and spec.permission != "read" and spec.name != tools.UPDATE_PLAN:
        raise ToolError("plan.required", "There is no plan yet.", "Call plan_update first.")
    # A call that is made again was counted the first time.
    for profile in () if call.was_started else at.profiles:
        _check_limits(state, at, profile, spec)
    if problem := call.unparsed or validator_for(spec.input_schema).problem(call.args):
        raise ToolError(
            "tool.invalid_arguments",
            f"The arguments of {spec.alias} are not valid. {problem}",
            "Send one JSON object that fits the tool's schema.",
        )


def _refusal(state: RunState, at: Execution, name: str) -> CallsheetError:
    offered = [state.tools[each].alias for each in state.allowed(at.grant)]
    hint = f"You may call: {', '.join(offered)}." if offered else "Reply with no tool call."
    if name not in state.real_names:
        near = suggest(name, offered)
        message = f"There is no tool {_shortened(name)!r}."
        return ToolError("tool.unknown", message, f"Did you mean {near}?" if near else hint)
    is_denied = name in state.denied_tools
    reason = f"The host's policy denies {name}." if is_denied else f"{name} is not allowed here."
    if at.node.locked:
        details = {"tool": name}
        return CallsheetError("plan.policy_violation", reason, fixer="model", details=details)
    return ToolError("tool.policy_denied", reason, hint)


def _check_limits(state: RunState, at: Execution, profile: Profile, spec: ToolSpec) -> None:
    rules = profile.tools
    most = rules.max_calls_per_tool.get(spec.name, spec.budget)
    if most is not None and state.tool_calls[profile.id, spec.name] >= most:
        message = f"{spec.alias} may be called {most} times in a run, and has been."
        raise ToolError("tool.budget_exhausted", message, "Go on without it.")
    # A model that has used up its calls can still commit and finish.
    is_counted = at.conversation is not None and spec.permission != "control"
    if is_counted and state.tool_calls[profile.id, ""] >= rules.max_calls_per_run:
        message = f"The run's {rules.max_calls_per_run} tool calls are used up."
        raise ToolError("tool.budget_exhausted", message, "Finish with what you have.")


def _shortened(value: Json, depth: int = 4) -> Json:
    if isinstance(value, str):
        return value if len(value) <= _QUOTED_CHARS else value[:_QUOTED_CHARS] + "..."
    if isinstance(value, dict):
        return {k: _shortened(item, depth - 1) for k, item in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_shortened(item, depth - 1) for item in value] if depth else "..."
    return value
