"""The most that a stretch may do, and what another profile may do in a node's place.

Every run loads this module, so it imports nothing of the parser or the rules.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from callsheet.compiler.graph import (
    Ceiling,
    CompiledPlan,
    FileScope,
    Grant,
    ModelNode,
    Plan,
    Profile,
    walk,
)
from callsheet.compiler.open_tools import may_permit
from callsheet.core.paths import READ_ONLY_ROOTS, glob_matches
from callsheet.core.tools import COMMIT, FINISH, RETURN, STEERING, UPDATE_PLAN, Catalogue, is_mcp


def grant_under(
    graph: CompiledPlan,
    plan: Plan,
    node: ModelNode,
    profile: Profile,
    catalogue: Catalogue,
    *,
    subagent: bool,
) -> Grant:
    """What `profile` may do when it takes `node` over, or works as its subagent.

    `node` is as it was compiled or planned, however often it has changed hands since.
    """
    ceiling = plan.ceilings[node.stretch] if node.stretch else None
    limit = ceiling.grant if ceiling else node.grant
    tools = {name for name in limit.tools if profile.tools.permits(name)} - {COMMIT, FINISH}
    tools -= STEERING
    if subagent:
        tools.add(RETURN)
    else:
        kept = (name for name in (COMMIT, UPDATE_PLAN) if profile.tools.permits(name))
        tools |= {FINISH, *kept}.intersection(node.grant.tools)
        tools.update(steering_within(graph, ceiling, profile))
    return Grant(
        tools=tuple(name for name in catalogue if name in tools),
        visible=narrowed(limit.visible, (*profile.visible_roots, *READ_ONLY_ROOTS)),
        writable=narrowed(limit.writable, profile.writable_roots),
    )


def steering_within(graph: CompiledPlan, ceiling: Ceiling | None, profile: Profile) -> list[str]:
    """The profile's steering tools, less any that could lead out of the ceiling."""

    def stays_within(tool: str) -> bool:
        reached = graph.reach(profile.id, [tool]).everyone
        return ceiling is None or all(
            id in ceiling.profiles and graph.profiles[id].model in ceiling.roles for id in reached
        )

    return list(filter(stays_within, profile.steering))


def narrowed(scope: FileScope, roots: Collection[str]) -> FileScope:
    kept = tuple(root for root in scope.roots if root in roots)
    return FileScope(roots=kept, globs=rooted(FileScope(roots=kept, globs=scope.globs)))


def rooted(scope: FileScope) -> tuple[str, ...]:
    """Patterns that each name one root, and cover just what the scope does."""
    found = (each for glob in scope.globs for root in scope.roots for each in _under(root, glob))
    return tuple(dict.fromkeys(found))


def _under(root: str, glob: str) -> Iterator[str]:
    first, _, rest = glob.partition("/")
    if first == "**":
        # It takes in the root, or stands for no folder at all.
        yield f"{root}/{glob}"
        yield from _under(root, rest)
    elif rest and glob_matches(first, root):
        yield f"{root}/{rest}"


def beyond(scope: FileScope, limit: FileScope) -> list[str]:
    """The scope's patterns that no one pattern of the limit is sure to cover."""
    allowed = _patterns(limit)
    return [
        glob
        for glob in rooted(scope)
        if glob not in allowed and not any(_contains(outer, glob) for outer in allowed)
    ]


@lru_cache(maxsize=8)
def _patterns(limit: FileScope) -> frozenset[str]:
    """Kept, because every node of a stretch is compared with the same ceiling."""
    return frozenset(rooted(limit))


def _contains(outer: str, inner: str) -> bool:
    names = inner.split("/")
    reached = {0}
    for pattern in outer.split("/"):
        if pattern == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _takes(pattern, names[at])}
        if not reached:
            return False
    return len(names) in reached


def _takes(pattern: str, name: str) -> bool:
    """Whether one part of a pattern covers one part of another."""
    # Matched as text, a `*` in the name could be taken by a `?`, which covers less.
    is_comparable = name != "**" and not ("*" in name and "?" in pattern)
    return pattern == name or (is_comparable and glob_matches(pattern, name))


def with_ceilings(graph: CompiledPlan, catalogue: Catalogue) -> CompiledPlan:
    """Gives each stretch its ceiling. A free plan comes with its profile's, to be completed."""
    plans = {}
    for id, plan in graph.plans.items():
        stretches: dict[str, list[ModelNode]] = {}
        for node in walk(plan.nodes):
            if node.kind == "model" and node.stretch:
                stretches.setdefault(node.stretch, []).append(node)
        ceilings = {
            key: _ceiling(graph, nodes, plan.ceilings.get(key), catalogue)
            for key, nodes in stretches.items()
        }
        plans[id] = plan.model_copy(update={"ceilings": ceilings})
    return graph.with_plans(plans)


def _ceiling(
    graph: CompiledPlan, nodes: Sequence[ModelNode], bound: Ceiling | None, catalogue: Catalogue
) -> Ceiling:
    grants = [bound.grant] if bound else [node.grant for node in nodes]
    tools = {name for grant in grants for name in grant.tools}
    profiles = [node.profile_id for node in nodes]
    roles = [node.model for node in nodes]
    reached = [id for node in nodes for id in graph.reach_of(node).everyone]
    if bound:
        policy = graph.profiles[bound.profiles[0]].tools
        asked = (name for node in nodes for name in node.grant.tools)
        tools.update(name for name in asked if name in STEERING or may_permit(policy, name))
        profiles.insert(0, bound.profiles[0])
    still_open = sorted(filter(is_mcp, tools.difference(catalogue)))
    return Ceiling(
        grant=Grant(
            tools=(*(name for name in catalogue if name in tools), *still_open),
            visible=_union(grant.visible for grant in grants),
            writable=_union(grant.writable for grant in grants),
        ),
        profiles=tuple(dict.fromkeys(profiles + reached)),
        roles=tuple(dict.fromkeys(roles + [graph.profiles[id].model for id in reached])),
        max_rounds=bound.max_rounds if bound else sum(node.max_rounds for node in nodes),
    )


def _union(scopes: Iterable[FileScope]) -> FileScope:
    # One node's `**` must not come to cover another node's roots.
    globs = tuple(dict.fromkeys(glob for scope in dict.fromkeys(scopes) for glob in rooted(scope)))
    return FileScope(roots=tuple(dict.fromkeys(g.partition("/")[0] for g in globs)), globs=globs)
