"""The nodes of a stretch are within its ceiling, and the ceiling is within its profiles."""

from collections.abc import Iterator

from callsheet.compiler.ceilings import beyond
from callsheet.compiler.graph import Ceiling, CompiledPlan, ModelNode
from callsheet.compiler.rules.paths import is_valid
from callsheet.compiler.rules.subject import Finding, Placed, Subject
from callsheet.core.paths import READ_ONLY_ROOTS
from callsheet.core.tools import FINISH, STEERING
from callsheet.spec.located import Where


def check(subject: Subject) -> Iterator[Finding]:
    for plan in subject.plans:
        nodes = [
            Placed(node.it, node.where, node.doubtful)
            for node in subject.nodes_in(plan)
            if node.it.kind == "model" and node.it.stretch is not None
        ]
        for key, ceiling in plan.it.ceilings.items():
            for fault in _unfounded(subject.graph, ceiling):
                yield Finding(plan.at("ceilings", key), "invalid-graph", fault)
        for node in nodes:
            if not node.doubtful and not plan.doubtful:
                ceiling = plan.it.ceilings[node.it.stretch or ""]
                for where, excess, choices in _excesses(subject, node, ceiling):
                    message = f"`{node.it.id}` cannot {excess}: that is beyond its stretch."
                    help = f"The stretch has: {', '.join(choices) or 'none'}."
                    if plan.it.mode == "free":
                        help += f" A free plan is bounded by its profile, `{ceiling.profiles[0]}`."
                    yield Finding(where, "exceeds-ceiling", message, help)


def _unfounded(graph: CompiledPlan, ceiling: Ceiling) -> Iterator[str]:
    """Tools need no such check: whoever works under a ceiling is held to its own policy too."""
    profiles = [graph.profiles[id] for id in ceiling.profiles]
    visible = {root for each in profiles for root in (*each.visible_roots, *READ_ONLY_ROOTS)}
    writable = {root for each in profiles for root in each.writable_roots}
    if set(ceiling.grant.visible.roots) - visible or set(ceiling.grant.writable.roots) - writable:
        yield "It has a root that its profiles lack."


def _excesses(
    subject: Subject, node: Placed[ModelNode], ceiling: Ceiling
) -> Iterator[tuple[Where, str, tuple[str, ...]]]:
    graph, grant, limit = subject.graph, node.it.grant, ceiling.grant
    for index, name in enumerate(grant.tools):
        # Steering tools are judged by where they lead.
        if name not in (*limit.tools, *STEERING, FINISH) and name in subject.tools:
            yield node.at("grant", "tools", index), f"call `{name}`", limit.tools
    for key, verb in (("visible", "see"), ("writable", "write")):
        most = getattr(limit, key)
        if globs := list(filter(is_valid, beyond(getattr(grant, key), most))):
            yield node.at("grant", key), f"{verb} `{'`, `'.join(globs)}`", most.globs
    reached = graph.reach_of(node.it).everyone
    for id in dict.fromkeys((node.it.profile_id, *reached)):
        if id not in ceiling.profiles:
            yield node.at("profileId"), f"use the profile `{id}`", ceiling.profiles
    for role in dict.fromkeys((node.it.model, *(graph.profiles[id].model for id in reached))):
        if role not in ceiling.roles:
            yield node.at("model"), f"use the role `{role}`", ceiling.roles
