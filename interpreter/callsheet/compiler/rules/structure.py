"""The graph holds together. The resolver makes no other kind, but a compiled file may be edited."""

from collections.abc import Iterator

from callsheet.compiler.graph import Plan
from callsheet.compiler.rules.subject import Finding, Placed, Subject
from callsheet.core import limits
from callsheet.core.paths import READ_ONLY_ROOTS, ROOTS
from callsheet.core.tools import FINISH
from callsheet.spec.located import Where


def check(subject: Subject) -> Iterator[Finding]:
    for where, holds, message in _demands(subject):
        if not holds:
            yield Finding(where, "invalid-graph", message)


def _of_stretches(subject: Subject, plan: Placed[Plan]) -> Iterator[tuple[Where, bool, str]]:
    for key, ceiling in plan.it.ceilings.items():
        is_known = bool(ceiling.profiles) and set(ceiling.profiles) <= subject.graph.profiles.keys()
        yield plan.at("ceilings", key), is_known, "It has a profile that is missing."
    for node in subject.nodes_in(plan):
        if node.it.kind == "model":
            is_due = not node.it.locked and plan.it.mode != "strict"
            holds = node.it.stretch in plan.it.ceilings if is_due else node.it.stretch is None
            yield node.at("stretch"), holds, "Unlocked nodes, and no others, are under a ceiling."


def _demands(subject: Subject) -> Iterator[tuple[Where, bool, str]]:
    graph = subject.graph
    yield ("main",), graph.main in graph.plans, "There is no such plan."
    yield ("profileId",), graph.profile_id in graph.profiles, "There is no such profile."
    yield ("plans",), len(subject.nodes) <= limits.PLAN_NODES + 1, "There are too many nodes."
    for key, filed in (("plans", graph.plans), ("profiles", graph.profiles)):
        for id, each in filed.items():
            yield (key, id), each.id == id, "It is filed under another id."
    for caller in subject.nodes:
        if caller.it.kind == "plan":
            yield caller.at("planId"), caller.it.plan_id in graph.plans, "There is no such plan."
    for profile in subject.profiles:
        roots = {*profile.it.visible_roots, *profile.it.writable_roots}
        yield profile.where, roots <= set(ROOTS), "It has a root that workspaces lack."
        lists = profile.it.switch.allow, profile.it.delegation.subagents
        summarizers = [profile.it.summarizer] if profile.it.summarizer else []
        listed = {id for ids in (*lists, summarizers, profile.it.delegation.handoff) for id in ids}
        yield profile.where, listed <= graph.profiles.keys(), "It lists a profile that is missing."
    for plan in subject.plans:
        yield from _of_stretches(subject, plan)
    for node in subject.working_nodes:
        if (own := graph.profiles.get(node.it.profile_id)) is None:
            yield node.at("profileId"), False, "There is no such profile."
            continue
        grant = node.it.grant
        sees = set(grant.visible.roots) <= {*own.visible_roots, *READ_ONLY_ROOTS}
        writes = set(grant.writable.roots) <= set(own.writable_roots)
        yield node.at("grant"), sees and writes, "It has a root that its profile lacks."
    for tool in subject.tool_nodes:
        is_exact = tool.it.grant.tools == (tool.it.tool,)
        yield tool.at("grant"), is_exact, "A tool node is granted its own tool and no other."
    for model in subject.model_nodes:
        can_end = (FINISH in model.it.grant.tools) == model.it.is_tool_loop
        yield model.at("grant"), can_end, f"Tool loops, and no other nodes, have `{FINISH}`."
        is_alone = len(subject.nodes) == 1 and model.it.is_tool_loop
        yield model.at("plain"), is_alone or not model.it.plain, "A plain run is one tool loop."
