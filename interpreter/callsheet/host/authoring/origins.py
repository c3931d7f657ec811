"""Each setting of a node, with the place in a document that gave it."""

from collections.abc import Iterable, Iterator, Mapping

from callsheet.compiler.graph import CompiledPlan, ModelNode, Node, Profile, ToolNode
from callsheet.core.records import Json, Record
from callsheet.core.tools import FINISH, STEERING, Catalogue, grants_tool, is_mcp, names_tool
from callsheet.spec.located import Located, Source

NOWHERE = Located(None, Source(""))
"""Stands for the positions of a plan that has no documents."""

_NODE_KEYS = (
    *("tool", "planId", "when", "repeat", "forEach", "reads", "writeTo", "expectedArtifacts"),
    *("contextBudget", "history", "timeoutSeconds", "approvalRequired", "cacheKey", "onFailure"),
)


class Origin(Record, frozen=True, omit_defaults=False):
    file: str
    line: int | None = None


class Setting(Record, frozen=True, omit_defaults=False):
    name: str
    value: Json
    origin: Origin | None = None
    """None for what the language gives by itself."""


def origin_of(place: Located | None) -> Origin | None:
    if place is None or not place.source.name:
        return None
    return Origin(place.source.name, place.diagnostic("", "").line if place.source.text else None)


def written(holder: Located, *where: str) -> Origin | None:
    """The resolver gives a value that nobody wrote the place of what holds it."""
    place = holder.nearest(where[:-1]).get(where[-1])
    return None if place is None or _is_at(place, holder) else origin_of(place)


def budget_settings(label: str, limits: Mapping[str, Json], holder: Located) -> list[Setting]:
    return [
        Setting(f"{label}.{key}", value, written(holder, "budget", key))
        for key, value in limits.items()
        if value is not None
    ]


class Settings:
    def __init__(
        self, graph: CompiledPlan, positions: Located, host_policy: Located, tools: Catalogue
    ) -> None:
        self._graph, self._positions, self._tools = graph, positions, tools
        self._host_denies = host_policy.items_of("denyTools")

    def of_node(self, node: Node, place: Located) -> list[Setting]:
        found = []
        if isinstance(node, ModelNode | ToolNode):
            profile = self._graph.profiles[node.profile_id]
            source = self._positions.nearest(("profiles", profile.id))
            found.append(Setting("profile", profile.id, origin_of(source)))
            if isinstance(node, ModelNode):
                found.append(Setting("role", node.model, origin_of(place.get("model"))))
            found += self._tools_of(node, place, source)
        own = node.model_dump(mode="json", exclude_defaults=True, exclude={"nodes", "grant"})
        found += (Setting(key, own[key], written(place, key)) for key in _NODE_KEYS if key in own)
        if isinstance(node, ModelNode):
            found += self._files_of(node, place, source)
            found += self._limits_of(node, place, profile, source)
        elif node.kind == "plan":
            budget = self._graph.plans[node.plan_id].budget.model_dump()
            called = self._positions.nearest(("plans", node.plan_id))
            found += budget_settings("budget", budget, called)
        return found

    def _tools_of(
        self, node: ModelNode | ToolNode, place: Located, source: Located
    ) -> Iterator[Setting]:
        rules, granted = source.nearest(["tools"]), node.grant.tools
        listed = {each.value: each for each in place.nearest(["grant"]).items_of("tools")}

        def giver(name: str) -> Located | None:
            if name in listed and not _is_at(listed[name], place) and name != FINISH:
                return listed[name]
            allowing = [e for e in rules.items_of("allow") if grants_tool([e.value], name)]
            return None if name in (FINISH, *STEERING) else _naming(allowing, name)

        def naming(label: str, names: Iterable[str], entries: list[Located]) -> Iterator[Setting]:
            return _grouped(label, {n: e for n in names if (e := _naming(entries, n))})

        kept = [name for name in granted if not _naming(self._host_denies, name)]
        if isinstance(node, ModelNode):
            yield from _grouped("tools", {name: giver(name) for name in kept})
            if granted:
                denies = rules.items_of("deny")
                of_servers = filter(is_mcp, (each.value for each in denies))
                yield from naming("denied", (*self._tools, *of_servers), denies)
        yield from naming("deniedByHost", granted, self._host_denies)
        guarded = self._graph.profiles[node.profile_id].tools.require_approval
        entries = rules.items_of("requireApproval")
        always = {name for name, spec in self._tools.items() if spec.needs_approval}
        needy = {n: _naming(entries, n) for n in kept if n in always or names_tool(guarded, n)}
        yield from _grouped("requireApproval", needy)

    def _files_of(self, node: ModelNode, place: Located, source: Located) -> Iterator[Setting]:
        for kind, scope in (("visible", node.grant.visible), ("writable", node.grant.writable)):
            if kind == "writable" and not node.grant.tools:
                continue
            yield Setting(f"{kind}Roots", list(scope.roots), written(source, f"{kind}Roots"))
            if scope.globs != ("**",):
                where = ("grant", kind, "globs")
                places = (place.nearest((*where, index)) for index in range(len(scope.globs)))
                own = (None if _is_at(each, place) else each for each in places)
                yield from _grouped(f"{kind}Files", dict(zip(scope.globs, own, strict=True)))

    def _limits_of(
        self, node: ModelNode, place: Located, profile: Profile, source: Located
    ) -> Iterator[Setting]:
        framer = place if node.frame else source
        budget = (node.frame or profile.frame).budget
        yield Setting("context.budget", budget, written(framer, "frame", "budget"))
        yield Setting("maxRounds", node.max_rounds, written(place, "maxRounds"))
        retries = place.nearest(["retries"])
        yield Setting(
            "retries", node.retries, None if _is_at(retries, source) else origin_of(retries)
        )
        inherited: dict[tuple[str, ...], Json] = {
            ("sampling", "maxOutputTokens"): profile.sampling.max_output_tokens,
            ("run", "modelRetry", "maxRetries"): profile.run.model_retry.max_retries,
        }
        if node.grant.tools:
            inherited["tools", "maxCallsPerRun"] = profile.tools.max_calls_per_run
            inherited["tools", "maxCallsPerTool"] = profile.tools.max_calls_per_tool or None
        for where, value in inherited.items():
            if value is not None:
                yield Setting(".".join(where[1:]), value, written(source, *where))
        yield from budget_settings("profile.budget", profile.budget.model_dump(), source)


def _is_at(one: Located, other: Located) -> bool:
    return one.source is other.source and one.span == other.span


def _naming(patterns: Iterable[Located], tool: str) -> Located | None:
    return next((each for each in patterns if names_tool([each.value], tool)), None)


def _grouped(label: str, places: Mapping[str, Located | None]) -> Iterator[Setting]:
    """One setting for the names of each line."""
    by_line: dict[Origin | None, list[str]] = {}
    for name, place in places.items():
        by_line.setdefault(origin_of(place), []).append(name)
    return (Setting(label, names, origin) for origin, names in by_line.items())
