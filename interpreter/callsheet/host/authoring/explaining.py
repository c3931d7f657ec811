"""What a plan would do and could spend on this host. It needs no key, network or store."""

from collections.abc import Mapping, Sequence
from math import inf
from os import PathLike
from pathlib import Path

from callsheet.compiler.bounds import Bounds, bounds_of, shares_rounds
from callsheet.compiler.graph import CompiledPlan, ModelNode, Node, Plan
from callsheet.compiler.pipeline import compile_path, positions_at
from callsheet.compiler.spending import Amount
from callsheet.core.errors import UsageError
from callsheet.core.model import ModelBinding
from callsheet.core.records import JsonObject, Record, plain_json
from callsheet.core.tools import Catalogue
from callsheet.gateway import Gateway
from callsheet.host.authoring.origins import (
    NOWHERE,
    Origin,
    Setting,
    Settings,
    budget_settings,
    origin_of,
)
from callsheet.host.config import ConfigSource, HostConfig, config_file, home_folder, load_config
from callsheet.host.toolbox import Toolbox, Tools
from callsheet.spec.loader import parse, read_source
from callsheet.spec.located import Located
from callsheet.spec.settings import Budget


class Case(Record, frozen=True, omit_defaults=False):
    """None where nothing sets a bound, and for a cost of which a price is unknown."""

    calls: float | None
    input_tokens: float | None
    output_tokens: float | None
    tokens: float | None
    cost: float | None
    capped_by: dict[str, tuple[str, ...]]
    """For each key of a budget, the owners whose budgets hold the figure down."""


class Cases(Record, frozen=True):
    best: Case
    without_errors: Case
    worst: Case


class RoleModel(Record, frozen=True, omit_defaults=False):
    role: str
    model: ModelBinding | None
    """None if the host binds none to the role."""
    origin: Origin | None
    is_denied: bool
    """The host's policy denies its connection."""


class ExplainedNode(Record, frozen=True, omit_defaults=False):
    id: str
    """After `CALLER/`, in a sub-plan."""
    kind: str
    title: str
    locked: bool
    parallel: bool
    origin: Origin | None
    settings: list[Setting]
    bounds: Cases
    shared_with: list[str]
    """The nodes of its unlocked stretch, if its worst cases are those of them all together."""
    nodes: "list[ExplainedNode]"


class Explanation(Record, frozen=True):
    id: str
    mode: str
    origin: Origin | None
    settings: list[Setting]
    """The budgets of the whole run."""
    roles: list[RoleModel]
    nodes: list[ExplainedNode]
    bounds: Cases
    has_unbounded_prompts: bool
    """Some prompt has neither a `contextBudget` nor a known window to limit it."""

    def as_json(self) -> JsonObject:
        return plain_json(self)


def explain(
    path: str | PathLike[str],
    *,
    home: str | PathLike[str] | None = None,
    config: ConfigSource = None,
    model: str | None = None,
    preset: str | PathLike[str] | None = None,
    tools: Tools = (),
) -> Explanation:
    """`path` is as `compile` takes it, and the rest as `run` does."""
    catalogue = Toolbox(tools).catalogue
    graph = compile_path(path, catalogue)
    positions = positions_at(Path(path), catalogue) or NOWHERE
    if preset is not None:
        graph, positions = _with_preset(graph, positions, Path(preset), catalogue)
    folder = home_folder(home)
    settings = load_config(config, folder)
    written = NOWHERE.holding(settings.model_dump(mode="json", exclude_unset=True))
    if file := config_file(config, folder):
        written = next(iter(parse(read_source(file, secret=True), [])), NOWHERE)
    if model:
        settings = settings.with_model(model)
    roles = [_role_model(role, settings, written, bool(model)) for role in graph.roles]
    policy = written.get("policy") or NOWHERE
    return _Explainer(graph, positions, settings, policy, roles, catalogue).whole()


class _Explainer:
    def __init__(
        self,
        graph: CompiledPlan,
        positions: Located,
        config: HostConfig,
        policy: Located,
        roles: list[RoleModel],
        tools: Catalogue,
    ) -> None:
        self._graph, self._positions, self._policy, self._roles = graph, positions, policy, roles
        self._host_limits = config.policy.limits
        self._models = {each.role: each.model for each in roles if each.model}
        self._bounds = bounds_of(graph, self._models, Budget.model_validate(self._host_limits))
        self._settings = Settings(graph, positions, policy, tools)

    def whole(self) -> Explanation:
        graph = self._graph
        place = self._positions.nearest(("plans", graph.main))
        runner = self._positions.nearest(("profiles", graph.profile_id))
        settings = [
            *budget_settings("budget", graph.plan.budget.model_dump(), place),
            *budget_settings("profile.budget", graph.profile.budget.model_dump(), runner),
            *budget_settings("host.budget", self._host_limits, self._policy),
        ]
        whole = self._bounds.whole
        return Explanation(
            graph.main,
            graph.plan.mode,
            origin_of(place),
            settings,
            self._roles,
            self._nodes(graph.plan, graph.plan.nodes, place, ""),
            _cases(whole),
            whole.worst.largest_call.input_tokens == inf,
        )

    def _nodes(
        self, plan: Plan, nodes: Sequence[Node], holder: Located, prefix: str
    ) -> list[ExplainedNode]:
        stretches: dict[str, list[ModelNode]] = {}
        for node in nodes:
            if node.kind == "model" and node.stretch:
                stretches.setdefault(node.stretch, []).append(node)
        shared = {
            key: [prefix + node.id for node in members]
            for key, members in stretches.items()
            if shares_rounds(self._graph, members)
        }
        return [
            self._node(plan, node, holder.nearest(("nodes", index)), prefix, shared)
            for index, node in enumerate(nodes)
        ]

    def _node(
        self, plan: Plan, node: Node, place: Located, prefix: str, shared: Mapping[str, list[str]]
    ) -> ExplainedNode:
        inner = []
        if node.kind == "group":
            inner = self._nodes(plan, node.nodes, place, prefix)
        elif node.kind == "plan":
            called = self._graph.plans[node.plan_id]
            source = self._positions.nearest(("plans", called.id))
            inner = self._nodes(called, called.nodes, source, f"{prefix}{node.id}/")
        return ExplainedNode(
            prefix + node.id,
            node.kind,
            node.title,
            node.locked,
            node.kind == "group" and node.parallel,
            origin_of(place),
            self._settings.of_node(node, place),
            _cases(self._bounds.nodes[plan.id, node.id]),
            shared.get(node.stretch or "", []) if node.kind == "model" else [],
            inner,
        )


def _cases(bounds: Bounds) -> Cases:
    def case(amount: Amount, capped_by: Mapping[str, tuple[str, ...]]) -> Case:
        calls, prompts, replies, tokens, cost = (None if n == inf else n for n in amount)
        return Case(calls, prompts, replies, tokens, cost, dict(capped_by))

    most = (case(each.total, each.capped_by) for each in (bounds.without_errors, bounds.worst))
    return Cases(case(bounds.best, {}), *most)


def _role_model(role: str, config: HostConfig, written: Located, is_given: bool) -> RoleModel:
    try:
        # The dearest rate, since a listed price may rise with the prompt's length or the hour.
        model = Gateway(config.connections, config.models).configured(role, dearest=True)
    except UsageError:
        return RoleModel(role, None, None, False)
    place = written.nearest(("models", role if role in config.models else "*"))
    origin = Origin("--model") if is_given else origin_of(place)
    return RoleModel(role, model, origin, model.connection in config.policy.deny_connections)


def _with_preset(
    graph: CompiledPlan, positions: Located, path: Path, tools: Catalogue
) -> tuple[CompiledPlan, Located]:
    from callsheet.host.starting.presets import resolve_preset, with_preset

    served, preset = with_preset(graph, path, tools), resolve_preset(path, tools)
    given, places = preset.positions["profiles"][preset.graph.profile_id], {}
    for id, before in graph.profiles.items():
        after, place = served.profiles[id], positions.nearest(("profiles", id))
        keys = (k for k in ("sampling", "frame") if getattr(after, k) is not getattr(before, k))
        places[id] = place.holding((place.value or {}) | {key: given[key] for key in keys})
    return served, positions.holding((positions.value or {}) | {"profiles": places})
