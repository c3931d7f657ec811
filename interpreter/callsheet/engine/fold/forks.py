"""Where a run stops being a copy of its parent, and goes its own way."""

from copy import copy

from msgspec.structs import replace

from callsheet.compiler.graph import ModelNode, ToolNode
from callsheet.core import facts
from callsheet.engine.fold.table import Transitions
from callsheet.engine.fold.turns import doubt_open_calls
from callsheet.engine.state import Commit, Deadline, Execution, RunState
from callsheet.tools.outcome import OUTCOME_UNKNOWN

on = Transitions()


@on(facts.RunForked)
def _forked(state: RunState, _: Execution, fact: facts.RunForked) -> None:
    state.inherited = copy(state.total), state.elapsed, state.is_priced
    state.created = replace(state.created, models=fact.models, shorthand=fact.shorthand)
    state.denied_tools.update(fact.denied_tools)
    state.saves, state.destination = fact.destination is not None, fact.destination
    doubt_open_calls(state)
    for call in (call for at in state.active.values() for call in at.turn if call.requested):
        call.first_run = call.first_run or fact.parent
    if fact.is_retry:
        for at in state.active.values():
            _renew(state, at)
    else:
        state.is_fork = True
        # What the parent saved stays the parent's.
        state.commits = [Commit(each.assembly, None, None) for each in state.commits]


def _renew(state: RunState, at: Execution) -> None:
    at.rejection = None
    at.deadlines = tuple(
        each
        if each.account
        else Deadline(state.elapsed, state.elapsed + each.at - each.since, None)
        for each in at.deadlines
    )
    if isinstance(at.node, ToolNode) and at.turn and (error := at.turn[0].error):
        if error.code == OUTCOME_UNKNOWN:
            at.calls.append(call := at.turn[0])
            call.error, call.is_in_doubt = None, True
        else:
            at.turn = []
    if not isinstance(at.node, ModelNode):
        return
    at.attempts = at.rounds = at.rounds_before_switch = 0
    at.model_error, at.streaks, at.spent_roles = None, {}, set()
    at.feedback.clear()
    if at.reply or at.calls:
        # A reply that is still to be judged was one of the parent's tries, and uses none of these.
        at.feedback["result"] = -1
    if at.stretch and at.node.stretch:
        at.stretch.rounds_left = at.place.plan.ceilings[at.node.stretch].max_rounds
