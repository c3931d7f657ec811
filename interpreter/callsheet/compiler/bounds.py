"""The least and the most that a plan can spend, worked out from its graph.

The worst case follows the engine's limits one by one. Like the budgets, it takes it that a
provider counts a prompt at no more than our estimate.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import inf
from typing import TypeAlias

from callsheet.compiler.graph import CompiledPlan, GroupNode, ModelNode, Node, Plan, Profile
from callsheet.compiler.spending import (
    Amount,
    Ledger,
    Spending,
    all_of,
    any_of,
    charged,
    merged,
    product,
    settled,
)
from callsheet.core import limits
from callsheet.core.model import ModelBinding, Usage
from callsheet.core.tools import UPDATE_PLAN
from callsheet.expressions.templates import fixed_tokens
from callsheet.spec.documents import RETRIES
from callsheet.spec.settings import Budget, Frame

NodeKey: TypeAlias = tuple[str, str]
"""A plan's id, and the id of a node in it."""


@dataclass(frozen=True)
class Bounds:
    best: Amount
    """No run completes with fewer calls. Its tokens are those of the prompts' fixed text, and
    its cost is `inf` if a price is unknown."""
    without_errors: Spending
    """The worst case if no request fails, and no model calls a tool where it is offered none."""
    worst: Spending


class PlanBounds:
    """Each case is worked out when it is first asked for."""

    def __init__(
        self, graph: CompiledPlan, models: Mapping[str, ModelBinding], host_budget: Budget
    ) -> None:
        self._graph, self._models, self._host_budget = graph, models, host_budget

    @property
    def best(self) -> Amount:
        return self._least.of_plan(self._graph.plan)

    @cached_property
    def whole(self) -> Bounds:
        graph = self._graph
        cases = (self._in_run(most.of_plan(graph.plan)) for most in self._most)
        return Bounds(self.best, *cases)

    @cached_property
    def nodes(self) -> dict[NodeKey, Bounds]:
        """For one turn of each node: a loop's passes are counted in the loop, not in its nodes.

        Nodes that share a stretch's rounds each have the worst case of the whole stretch.
        """
        for plan in self._graph.plans.values():
            self._least.of_plan(plan)
            for most in self._most:
                most.of_plan(plan)
        return {
            key: Bounds(best, *(self._in_run(most.nodes[key]) for most in self._most))
            for key, best in self._least.nodes.items()
        }

    def best_of_plan(self, plan_id: str) -> Amount:
        """For one call of it."""
        return self._least.of_plan(self._graph.plans[plan_id])

    @cached_property
    def _least(self) -> "_Least":
        return _Least(self._graph, self._models)

    @cached_property
    def _most(self) -> list["_Most"]:
        return [_Most(self._graph, self._models, errors) for errors in (False, True)]

    def _in_run(self, ledger: Ledger) -> Spending:
        graph = self._graph
        spending = settled(ledger).within(f"plan `{graph.main}`", graph.plan.budget)
        spending = spending.within(f"profile `{graph.profile_id}`", graph.profile.budget)
        return spending.within("the host", self._host_budget)


def bounds_of(
    graph: CompiledPlan,
    models: Mapping[str, ModelBinding] | None = None,
    host_budget: Budget | None = None,
) -> PlanBounds:
    """`models`, by role, bring their windows and prices. With no price, cost has no bound."""
    return PlanBounds(graph, models or {}, host_budget or Budget.model_validate({}))


def shares_rounds(graph: CompiledPlan, stretch: Sequence[ModelNode]) -> bool:
    """Whether models can move work about in it, so that only the whole has a worst case."""
    return any(UPDATE_PLAN in n.grant.tools or graph.reach_of(n).subagents for n in stretch)


class _Least:
    def __init__(self, graph: CompiledPlan, models: Mapping[str, ModelBinding]) -> None:
        self._graph, self._models = graph, models
        self._plans: dict[str, Amount] = {}
        self.nodes: dict[NodeKey, Amount] = {}

    def of_plan(self, plan: Plan) -> Amount:
        if plan.id not in self._plans:
            # A graph that lint has yet to refuse may call itself.
            self._plans[plan.id] = Amount()
            self._plans[plan.id] = self._of_nodes(plan, plan.nodes)
        return self._plans[plan.id]

    def _of_nodes(self, plan: Plan, nodes: Sequence[Node]) -> Amount:
        amounts, editable = [], set()
        for node in nodes:
            amount = self._of_node(plan, node)
            may_pass = node.when or node.cache_key or node.on_failure == "skip"
            if may_pass or _stretch_of(node) in editable:
                amount = Amount()
            if node.kind == "model" and node.stretch and UPDATE_PLAN in node.grant.tools:
                editable.add(node.stretch)
            self.nodes[plan.id, node.id] = amount
            amounts.append(amount)
        return Amount(*map(sum, zip(*amounts, strict=True)))

    def _of_node(self, plan: Plan, node: Node) -> Amount:
        if node.kind == "group":
            passes = node.repeat.max if node.repeat and node.repeat.until is None else 1
            return self._of_nodes(plan, node.nodes).times(0 if node.for_each else passes)
        if node.kind == "plan":
            return self.of_plan(self._graph.plans[node.plan_id])
        if node.kind != "model":
            return Amount()
        profile = self._graph.profiles[node.profile_id]
        texts = [node.prompt] + [
            profile.instructions
            for each in (node.frame or profile.frame).components
            if each.type == "AgentInstructions" and each.required and each.overflow != "truncate"
        ]
        usage = Usage(sum(map(fixed_tokens, texts)), 0, 1)
        model = self._models.get(node.model)
        cost = model.price.of(usage) if model and model.price else inf
        return Amount(1, usage.input_tokens, usage.output_tokens, usage.tokens, cost)


class _Most:
    def __init__(
        self, graph: CompiledPlan, models: Mapping[str, ModelBinding], with_errors: bool
    ) -> None:
        self._graph, self._models, self._with_errors = graph, models, with_errors
        self._plans: dict[str, Ledger] = {}
        self.nodes: dict[NodeKey, Ledger] = {}

    def of_plan(self, plan: Plan) -> Ledger:
        if plan.id not in self._plans:
            self._plans[plan.id] = self._of_nodes(plan, plan.nodes)
        return self._plans[plan.id]

    def _of_nodes(self, plan: Plan, nodes: Sequence[Node]) -> Ledger:
        return merged(self._parts(plan, nodes))

    def _parts(self, plan: Plan, nodes: Sequence[Node]) -> Iterator[Ledger]:
        for stretch, run in groupby(nodes, _stretch_of):
            members = list(run)
            unlocked = [node for node in members if node.kind == "model"]
            if stretch and shares_rounds(self._graph, unlocked):
                shared = self._of_stretch(plan, stretch, unlocked)
                self.nodes.update({(plan.id, node.id): shared for node in members})
                yield shared
                continue
            for node in members:
                self.nodes[plan.id, node.id] = ledger = self._of_node(plan, node)
                yield ledger

    def _of_node(self, plan: Plan, node: Node) -> Ledger:
        if node.kind == "model":
            profile = self._graph.profiles[node.profile_id]
            return _paid_by(profile, self._of_model_node(node, profile))
        if node.kind == "plan":
            called = self._graph.plans[node.plan_id]
            return charged(self.of_plan(called), f"plan `{called.id}`", called.budget)
        if node.kind == "group":
            once = self._of_nodes(plan, node.nodes)
            return {payers: spending.times(_passes(node)) for payers, spending in once.items()}
        return {}

    def _of_model_node(self, node: ModelNode, own: Profile) -> Spending:
        reach = self._graph.reach_of(node)
        successors, subagents = self._profiles(reach.successors), self._profiles(reach.subagents)
        rounds = node.max_rounds if successors else min(node.max_rounds, own.tools.max_rounds)
        if not (node.grant.tools or node.is_tool_loop):
            rounds = min(rounds, node.retries + 1)
        speakers = [(own, node.model), *((each, each.model) for each in successors)]
        replies = any_of(self._round(*each, node.context_budget) for each in speakers)
        opening = any_of(self._summaries(each, node.frame, node.retries) for each, _ in speakers)
        # Compaction or a switch opens the conversation anew, and a switch can follow any round.
        parts = [replies.times(rounds), opening.times(rounds + bool(successors))]
        task = any_of(self._task(each, node) for each in subagents)
        return all_of([*parts, task.times(own.delegation.max_tasks)])

    def _task(self, profile: Profile, node: ModelNode) -> Spending:
        reply = self._round(profile, profile.model, node.context_budget)
        one = all_of([reply, self._summaries(profile, None, node.retries)])
        return _own_share(profile, one.times(profile.tools.max_rounds))

    def _of_stretch(self, plan: Plan, key: str, nodes: Sequence[ModelNode]) -> Ledger:
        ceiling = plan.ceilings[key]
        profiles, rounds = self._profiles(ceiling.profiles), ceiling.max_rounds
        replies = any_of(self._round(p, role, None) for p in profiles for role in ceiling.roles)
        frames = {None, *(node.frame for node in nodes)}
        retries = max(RETRIES, *(node.retries for node in nodes))
        opening = any_of(self._summaries(p, frame, retries) for p in profiles for frame in frames)
        # A step or a task opens, and so may ask for summaries, before it learns of the rounds left.
        tasks = max(p.delegation.max_tasks if p.delegation.subagents else 0 for p in profiles)
        openings = rounds + len(nodes) + 1 + product(rounds, tasks)
        spending = all_of([replies.times(rounds), opening.times(openings)])
        return _paid_by(profiles[0], spending) if len(profiles) == 1 else {(): spending}

    def _summaries(self, profile: Profile, frame: Frame | None, retries: int) -> Spending:
        """For one opening of a conversation, and for those of its fallback models."""
        if profile.summarizer is None:
            return Spending()
        histories = sum(
            each.type == "ChatHistory" and each.overflow == "summarize"
            for each in (frame or profile.frame).components
        )
        writer = self._graph.profiles[profile.summarizer]
        rounds = min(writer.tools.max_rounds, retries + 1)
        count = product(histories * limits.SUMMARIES * (1 + len(self._fallbacks(profile))), rounds)
        return _own_share(writer, self._round(writer, writer.model, None).times(count))

    def _fallbacks(self, profile: Profile) -> tuple[str, ...]:
        return profile.switch.fallback_models if self._with_errors else ()

    def _round(self, profile: Profile, role: str, context_budget: int | None) -> Spending:
        roles = (role, *self._fallbacks(profile))
        return all_of([self._attempts(profile, each, context_budget) for each in roles])

    def _attempts(self, profile: Profile, role: str, context_budget: int | None) -> Spending:
        model = self._models.get(role)
        window = (model and model.context_window) or inf
        call = Spending.of_call(
            min(context_budget or inf, window),
            profile.sampling.max_output_tokens,
            window,
            model.price if model else None,
        )
        return call.times(1 + self._with_errors * profile.run.model_retry.max_retries)

    def _profiles(self, ids: Iterable[str]) -> list[Profile]:
        return [self._graph.profiles[id] for id in ids]


def _paid_by(profile: Profile, spending: Spending) -> Ledger:
    return charged({(): spending}, f"profile `{profile.id}`", profile.budget)


def _own_share(profile: Profile, spending: Spending) -> Spending:
    return settled(_paid_by(profile, spending))


def _stretch_of(node: Node) -> str | None:
    return node.stretch if node.kind == "model" else None


def _passes(node: GroupNode) -> int:
    loop = node.repeat or node.for_each
    return loop.max if loop else 1
