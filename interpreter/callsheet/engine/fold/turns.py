"""Conversations: requests, replies, and the tool calls in them."""

from collections import deque

from callsheet.context.components import quote_file
from callsheet.context.pieces import PastCall
from callsheet.core import facts
from callsheet.core.model import Message, Usage
from callsheet.core.tools import FINISH, HANDOFF, RETURN, SWITCH, is_mcp
from callsheet.engine.conversation import Call, Conversation
from callsheet.engine.fold.changes import keep_result
from callsheet.engine.fold.table import Transitions
from callsheet.engine.state import Execution, RunState

on = Transitions()

# These end the conversation, so they run last, or the calls after them would be lost.
_LATENESS = {SWITCH: 1, HANDOFF: 1, FINISH: 2, RETURN: 2}


@on(facts.ContextAssembled)
def _opened(state: RunState, at: Execution, fact: facts.ContextAssembled) -> None:
    model, tools = state.created.models[fact.role], state.offered(at.profile, fact.tools)
    scale = state.token_scales.get(model.model_id, 1.0)
    at.conversation = Conversation(at.profile, model, tools, scale, opening=len(fact.messages))
    at.conversation.cache_points = fact.cache_points
    changed = state.variables | fact.variables
    state.variables = {name: value for name, value in changed.items() if value is not None}
    for message in fact.messages:
        at.conversation.add(message)
    for path in fact.files:
        at.conversation.sight.see(path, state.workspace.files[path])


@on(facts.ContextCompacted, facts.ModelRebound)
def _closed(state: RunState, at: Execution, _: facts.NodeFact) -> None:
    assert at.conversation
    at.carried += at.conversation.transcript()
    at.conversation = None


@on(facts.ModelSwitched)
def _fell_back(state: RunState, at: Execution, fact: facts.ModelSwitched) -> None:
    at.spent_roles.add(at.role)
    at.role, at.attempts, at.model_error = fact.role, 0, None
    if at.stretch:
        # The round was never answered, and is about to be asked for again.
        at.stretch.rounds_left += 1
    _closed(state, at, fact)


@on(facts.SummariesConsulted)
def _summaries_consulted(state: RunState, at: Execution, fact: facts.SummariesConsulted) -> None:
    at.intent = fact


@on(facts.SummariesFound)
def _summaries_found(state: RunState, at: Execution, fact: facts.SummariesFound) -> None:
    assert isinstance(at.intent, facts.SummariesConsulted)
    state.summaries = dict.fromkeys(at.intent.keys) | state.summaries | fact.summaries
    at.intent = None


@on(facts.ModelRequestCreated)
def _asked(state: RunState, at: Execution, fact: facts.ModelRequestCreated) -> None:
    assert at.conversation
    if at.stretch and at.model_error is None:
        at.stretch.rounds_left -= 1
    at.request, at.model_error = fact, None
    for account in at.accounts:
        account.reserve(fact.reserved, at.conversation.model.price)


@on(facts.ModelCompleted)
def _answered(state: RunState, at: Execution, fact: facts.ModelCompleted) -> None:
    conversation = _settle(at, fact.usage)
    conversation.add_reply(fact.message, fact.usage)
    state.token_scales[conversation.model.model_id] = conversation.scale
    at.rounds += 1
    at.attempts = 0
    at.turn = [
        Call.made_by_model(call, state.real_names.get(call.name, call.name))
        for call in fact.message.calls
    ]
    at.calls = deque(sorted(at.turn, key=lambda call: _LATENESS.get(call.tool, 0)))
    at.reply = None if at.turn else fact.message


@on(facts.ModelFailed)
def _not_answered(state: RunState, at: Execution, fact: facts.ModelFailed) -> None:
    _settle(at, fact.usage)
    at.attempts += fact.error.code != "model.interrupted"
    at.model_error = fact.error
    interval = at.profile.run.model_retry.interval_ms / 1000
    at.retry_at = state.elapsed + (interval if fact.retry_after is None else fact.retry_after)


@on(facts.FeedbackGiven)
def _told(state: RunState, at: Execution, fact: facts.FeedbackGiven) -> None:
    assert at.conversation
    at.reply = None
    at.feedback[fact.reason] += 1
    at.conversation.add(Message.of("user", fact.text))


@on(facts.ContextToolResultHydrated)
def _hydrated(state: RunState, at: Execution, fact: facts.ContextToolResultHydrated) -> None:
    assert at.conversation
    file = state.workspace.files[fact.path]
    del at.to_hydrate[fact.path]
    at.conversation.add(Message.of("user", f"It now reads:\n{quote_file(fact.path, file.text)}"))
    at.conversation.sight.see(fact.path, file)


def _settle(at: Execution, spent: Usage | None) -> Conversation:
    assert at.request and at.conversation
    worst, at.request = at.request.reserved, None
    for account in at.accounts:
        account.settle(worst, spent, at.conversation.model.price)
    return at.conversation


@on(facts.ToolCallRequested)
def _call_requested(state: RunState, at: Execution, fact: facts.ToolCallRequested) -> None:
    if at.conversation is None:
        # A person who approved the node was shown this call, though its templates may have
        # changed since. That is enough for a plan's own guard, but not for the host's.
        is_approved = at.approved and not state.tools[fact.tool].needs_approval
        at.turn = [Call(fact.tool, fact.args, approved=is_approved)]
        at.calls = deque(at.turn)
    at.calls[0].requested, at.calls[0].seq = True, state.seq


@on(facts.ToolCallStarted)
def _call_started(state: RunState, at: Execution, fact: facts.ToolCallStarted) -> None:
    at.intent, call = fact, at.calls[0]
    if not call.was_started:
        call.was_started = True
        _count(state, at, fact.tool)


def doubt_open_calls(state: RunState) -> None:
    """After a break, the driver makes each open call again. These it must not."""
    for at in state.active.values():
        intent = at.intent
        if isinstance(intent, facts.ToolCallStarted) and not state.tools[intent.tool].is_repeatable:
            at.intent, at.calls[0].is_in_doubt = None, True


@on(facts.ToolCallCompleted)
def _call_completed(state: RunState, at: Execution, fact: facts.ToolCallCompleted) -> None:
    call = at.calls.popleft()
    call.text, call.value = fact.text, fact.value
    if not isinstance(at.intent, facts.ToolCallStarted):
        _count(state, at, fact.tool)
    if state.tools[fact.tool].permission == "read" or is_mcp(fact.tool):
        result = fact.text if at.conversation else fact.value
        state.past_calls.append(PastCall(at.key, fact.tool, call.args, result))
    for path, text in fact.files.items():
        keep_result(state, at, path, text)
    if fact.skill_chars:
        state.skill_chars.update({profile.id: fact.skill_chars for profile in at.profiles})
    if at.conversation and (span := fact.shown):
        file = state.workspace.files[span.path]
        at.conversation.sight.read(span.path, file, span.start, span.end)
    _after_call(at)


@on(facts.ToolCallFailed)
def _call_failed(state: RunState, at: Execution, fact: facts.ToolCallFailed) -> None:
    call, error = at.calls.popleft(), fact.error
    call.error = error
    call.text = f"Error ({error.code}): {error.message} {error.details.get('hint', '')}".strip()
    if error.code == "node.check_failed":
        at.feedback["result"] += 1
    _after_call(at)


def _count(state: RunState, at: Execution, tool: str) -> None:
    # Against every profile in the chain, so that switching or delegating escapes no limit.
    for profile_id in {profile.id for profile in at.profiles}:
        state.tool_calls[profile_id, tool] += 1
        if at.conversation and state.tools[tool].permission != "control":
            state.tool_calls[profile_id, ""] += 1


def _after_call(at: Execution) -> None:
    at.intent = None
    if at.calls or at.conversation is None:
        return
    at.conversation.add_results(at.turn)
    # A turn that achieved anything is progress. Failed checks have `retries` as their own limit.
    errors = [call.error for call in at.turn if call.error]
    stuck = errors if len(errors) == len(at.turn) else []
    keys = [(e.code, e.message) for e in stuck if e.code != "node.check_failed"]
    at.streaks = {key: at.streaks.get(key, 0) + 1 for key in keys}
