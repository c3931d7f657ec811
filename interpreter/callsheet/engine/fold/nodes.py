"""The tree of nodes: starts and ends, passes, approvals, edits and delegation."""

from msgspec.structs import replace

from callsheet.compiler.ceilings import grant_under
from callsheet.compiler.graph import FileScope, Grant, GroupNode, ModelNode, Node, ToolNode, walk
from callsheet.core import facts
from callsheet.core.ports import Memo
from callsheet.engine.caching import cache_entry
from callsheet.engine.fold.changes import undo
from callsheet.engine.fold.table import Transitions
from callsheet.engine.fold.turns import doubt_open_calls
from callsheet.engine.state import Deadline, Execution, Footprint, Place, RunState, Stretch

on = Transitions()


@on(facts.RunResumed)
def _resumed(state: RunState, _: Execution, fact: facts.RunResumed) -> None:
    state.denied_tools.update(fact.denied_tools)
    doubt_open_calls(state)


@on(facts.RunCompleted)
def _run_completed(state: RunState, _: Execution, fact: facts.RunCompleted) -> None:
    state.outputs = fact.outputs


@on(facts.RunFailed, facts.RunPartialSuccess)
def _run_failed(state: RunState, _: Execution, fact: facts.RunFailed) -> None:
    state.error = fact.error


# Starts and ends


@on(facts.PlanNodeStarted)
def _started(state: RunState, _: Execution, fact: facts.PlanNodeStarted) -> None:
    parent = state.active[fact.parent]
    assert parent.inner
    node, stretch = _take_next(parent)
    at = Execution(fact.node_id, node, parent, parent.inner, state.plan.own_grant, parent.accounts)
    if isinstance(node, ModelNode | ToolNode):
        at.grant, at.profiles = node.grant, (*parent.profiles, state.plan.profiles[node.profile_id])
        at.charge_to(state.profile_accounts[node.profile_id], state.elapsed)
    if isinstance(node, ModelNode):
        at.role, at.stretch = node.model, parent.stretch if at.is_subagent else stretch
    if isinstance(node, GroupNode) and not (node.repeat or node.for_each):
        at.inner = at.place
        at.pending.extend(node.nodes)
    if node.on_failure == "skip" or node.cache_key is not None:
        at.footprint = Footprint()
    if not node.approval_required:
        _start_timeout(state, at)
    state.active[at.key] = parent.children[at.key] = at


@on(facts.PlanNodeCompleted)
def _completed(state: RunState, at: Execution, fact: facts.PlanNodeCompleted) -> None:
    assert at.parent
    if at.is_subagent:
        at.parent.tasks[at.node.id] = fact.result["text"]
    elif fact.result is not None and not isinstance(at.parent.node, ModelNode):
        at.place.results[at.node.id] = fact.result
    if at.items is not None:
        at.place.results.update({node.id: at.collected.get(node.id, []) for node in _within(at)})
    if at.cache_key is not None and not at.reused:
        state.cached.append(cache_entry(state, at))
    _ended(state, at, fact)


@on(facts.PlanNodeSkipped)
def _skipped(state: RunState, at: Execution, fact: facts.PlanNodeSkipped) -> None:
    parent = state.active[fact.parent]
    if fact.error is None:
        _take_next(parent)
        return
    if at.is_subagent:
        parent.tasks[at.node.id] = (
            f"It failed. Its writes are undone, except in files changed since. {fact.error.message}"
        )
    undo(state, at)
    _forget_results(at)
    _ended(state, at, fact)


@on(facts.PlanNodeFailed, facts.PlanNodeStopped)
def _ended(state: RunState, at: Execution, _: facts.NodeFact) -> None:
    assert at.parent
    del state.active[at.key], at.parent.children[at.key]
    for deadline in at.deadlines:
        if deadline.account:
            deadline.account.seconds += state.elapsed - deadline.since


def _take_next(parent: Execution) -> tuple[Node, Stretch | None]:
    parent.taken.append(node := parent.pending.popleft())
    if not isinstance(node, ModelNode) or node.stretch is None:
        return node, None
    assert parent.inner
    rounds = parent.inner.plan.ceilings[node.stretch].max_rounds
    return node, parent.stretches.setdefault(node.stretch, Stretch(rounds))


def _start_timeout(state: RunState, at: Execution) -> None:
    if (seconds := at.node.timeout_seconds) is not None:
        at.deadlines += (Deadline(state.elapsed, state.elapsed + seconds, None),)


def _within(at: Execution) -> list[Node]:
    return list(walk(at.node.nodes)) if isinstance(at.node, GroupNode) else []


def _forget_results(at: Execution) -> None:
    for node in _within(at):
        at.place.results.pop(node.id, None)


# Loops and sub-plans


@on(facts.PlanItemsChosen)
def _items_chosen(state: RunState, at: Execution, fact: facts.PlanItemsChosen) -> None:
    at.items = fact.items


@on(facts.PlanPassStarted)
def _pass_started(state: RunState, at: Execution, fact: facts.PlanPassStarted) -> None:
    node, index = at.node, fact.index
    assert isinstance(node, GroupNode)
    length = node.repeat.max if node.repeat else len(at.items or ())
    loop = {"index": index, "index0": index - 1, "length": length}
    variables = at.place.variables | {"loop": loop | {"first": index == 1, "last": index == length}}
    if node.for_each and at.items:
        variables[node.for_each.name] = at.items[index - 1]
    _forget_results(at)
    at.inner = replace(at.place, variables=variables, suffix=f"{at.place.suffix}#{index}")
    at.passes = index
    at.pending.extend(node.nodes)
    at.taken, at.stretches = [], {}


@on(facts.PlanPassEnded)
def _pass_ended(state: RunState, at: Execution, fact: facts.PlanPassEnded) -> None:
    at.inner, at.is_satisfied = None, bool(fact.until)
    for node in _within(at) if at.items else ():
        if node.id in at.place.results:
            at.collected.setdefault(node.id, []).append(at.place.results[node.id])


@on(facts.SubPlanEntered)
def _entered(state: RunState, at: Execution, fact: facts.SubPlanEntered) -> None:
    plan = state.plan.plans[fact.plan_id]
    at.inner = Place(plan, fact.inputs, {}, prefix=f"{at.key}/")
    at.pending.extend(plan.nodes)
    at.charge_to(state.plan_accounts[plan.id], state.elapsed)


# The cache


@on(facts.CacheConsulted)
def _consulted(state: RunState, at: Execution, fact: facts.CacheConsulted) -> None:
    at.intent, at.cache_key = fact, fact.key


@on(facts.CacheMissed)
def _missed(state: RunState, at: Execution, fact: facts.CacheMissed) -> None:
    at.intent = None


@on(facts.CacheHit)
def _hit(state: RunState, at: Execution, fact: facts.CacheHit) -> None:
    at.intent, at.reused = None, True
    at.place.results.update(fact.results)


# Approvals


@on(facts.PlanNodeAwaitingApproval, facts.ToolCallAwaitingApproval)
def _asked(state: RunState, at: Execution, _: facts.NodeFact) -> None:
    at.awaiting = state.seq


@on(facts.PlanNodeApproved)
def _node_approved(state: RunState, at: Execution, _: facts.PlanNodeApproved) -> None:
    at.awaiting, at.approved = None, True
    _start_timeout(state, at)


@on(facts.PlanNodeRejected)
def _node_rejected(state: RunState, at: Execution, fact: facts.PlanNodeRejected) -> None:
    at.awaiting, at.rejection = None, fact.reason


@on(facts.ToolCallApproved, facts.ToolCallDenied)
def _call_decided(state: RunState, at: Execution, fact: facts.NodeFact) -> None:
    at.awaiting, at.calls[0].approved = None, isinstance(fact, facts.ToolCallApproved)
    at.calls[0].is_in_doubt = False


# What models change


@on(facts.PlanUpdated)
def _plan_updated(state: RunState, at: Execution, fact: facts.PlanUpdated) -> None:
    assert at.parent
    for _ in at.rest_of_stretch():
        at.parent.pending.popleft()
    nodes = [ModelNode.model_validate(node) for node in fact.nodes]
    at.parent.pending.extendleft(reversed(nodes))
    state.planned |= {(at.place.plan.id, node.id): node.stretch for node in nodes}
    at.has_planned = True


@on(facts.ProfileSwitched)
def _switched(state: RunState, at: Execution, fact: facts.ProfileSwitched) -> None:
    assert isinstance(at.node, ModelNode) and at.conversation
    profile = state.plan.profiles[fact.profile_id]
    if fact.via == "switch":
        at.carried += at.conversation.transcript()
        at.switches += 1
    else:
        at.carried = [f"[handed to you] {fact.note}"]
    at.grant = grant_under(state.plan, at.place.plan, at.node, profile, state.tools, subagent=False)
    at.profiles += (profile,)
    at.role, at.conversation, at.turn, at.streaks, at.to_hydrate = profile.model, None, [], {}, {}
    at.rounds_before_switch = at.rounds
    at.calls.clear()
    del at.feedback["wrapUp"], at.feedback["drift"]
    at.charge_to(state.profile_accounts[profile.id], state.elapsed)


@on(facts.TaskDelegated)
def _delegated(state: RunState, at: Execution, fact: facts.TaskDelegated) -> None:
    assert isinstance(at.node, ModelNode)
    profile = state.plan.profiles[fact.profile_id]
    task = ModelNode(
        id=fact.task_id,
        title=profile.id,
        locked=at.node.locked,
        on_failure="skip",
        profile_id=profile.id,
        grant=grant_under(state.plan, at.place.plan, at.node, profile, state.tools, subagent=True),
        model=profile.model,
        prompt=fact.task,
        literal=True,
        retries=at.node.retries,
        max_rounds=profile.tools.max_rounds,
        context_budget=at.node.context_budget,
    )
    at.tasks[fact.task_id] = None
    _add_errand(at, task)


@on(facts.SummaryRequested)
def _summary_requested(state: RunState, at: Execution, fact: facts.SummaryRequested) -> None:
    assert isinstance(at.node, ModelNode) and at.profile.summarizer
    profile, nothing = state.plan.profiles[at.profile.summarizer], FileScope(roots=(), globs=())
    writer = ModelNode(
        id=fact.child_id,
        profile_id=profile.id,
        grant=Grant(tools=(), visible=nothing, writable=nothing),
        model=profile.model,
        prompt=fact.prompt,
        literal=True,
        retries=at.node.retries,
        max_rounds=profile.tools.max_rounds,
    )
    at.summarizing[writer.id] = fact.key
    _add_errand(at, writer)


@on(facts.SummaryCreated)
def _summary_created(state: RunState, at: Execution, fact: facts.SummaryCreated) -> None:
    assert at.parent
    del at.parent.summarizing[at.node.id]
    state.summaries[fact.key] = fact.text
    if state.remembers:
        state.cached.append(Memo(fact.key, fact.text))


def _add_errand(at: Execution, errand: ModelNode) -> None:
    at.inner = replace(at.place, prefix=f"{at.key}/", suffix="")
    at.pending.append(errand)
