"""Judge a model's `plan.update`, and give the nodes that are to follow it.

The new nodes are put in the graph and held to the same rules as a creator's. What is checked here
besides is what only an edit can get wrong: losing something that the pending nodes guaranteed.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from callsheet.compiler.graph import CompiledPlan, ModelNode, Node, Plan, walk
from callsheet.compiler.planned_nodes import Planner, Refusal
from callsheet.compiler.rules import check_graph
from callsheet.core.errors import CallsheetError, ToolError
from callsheet.core.records import JsonObject
from callsheet.core.spelling import choices_help
from callsheet.core.tools import COMMIT, UPDATE_PLAN, Catalogue, names_tool

_Fault: TypeAlias = tuple[str, str]
"""What is wrong, and what to do instead."""
_MOST_SHOWN = 10
_HELP = {
    "hidden-file": "Read only files that the step can see.",
    "unwritable-file": "Write another file.",
    "exceeds-profile": "Lower `maxRounds`.",
}
"""In place of a creator's help, which is to change the profile."""


def edited_nodes(
    graph: CompiledPlan,
    plan: Plan,
    editor: ModelNode,
    earlier: Sequence[ModelNode],
    pending: Sequence[ModelNode],
    wanted: list[JsonObject],
    catalogue: Catalogue,
    rounds_left: int,
) -> tuple[ModelNode, ...]:
    """The nodes that replace `pending`.

    `earlier` are the stretch's nodes that have started or been skipped, ending with `editor`.
    `wanted` has passed the tool's schema. Raises `plan.policy_violation` if it names a locked node,
    and a `ToolError` for anything else that is wrong.
    """
    locked = {node.id for node in walk(plan.nodes) if node.locked}
    if touched := next((each["id"] for each in wanted if each["id"] in locked), None):
        message = f"`{editor.id}` tried to change the locked node `{touched}`."
        details = {"nodeId": editor.id, "lockedNodeId": touched}
        raise CallsheetError("plan.policy_violation", message, fixer="model", details=details)
    if len(wanted) > rounds_left:
        message = f"There are {len(wanted)} steps, but only {rounds_left} replies are left for all."
        _refuse([(message, "List fewer steps.")])
    planner = Planner(graph, plan.ceilings[editor.stretch or ""], editor, catalogue, rounds_left)
    nodes = _planned(planner, plan, earlier, pending, wanted)
    _refuse([*_lost(pending, nodes), *_past_approval(pending, nodes)])
    _refuse(list(_findings(_spliced(graph, plan, editor, [*earlier, *nodes]), catalogue)))
    return tuple(nodes)


def _refuse(faults: list[_Fault]) -> None:
    if shown := list(dict.fromkeys(faults))[:_MOST_SHOWN]:
        message = " ".join(["The plan is unchanged.", *(what for what, _ in shown)])
        hint = " ".join(dict.fromkeys(help for _, help in shown if help))
        raise ToolError("plan.invalid_edit", message, hint)


def _planned(
    planner: Planner,
    plan: Plan,
    earlier: Sequence[ModelNode],
    pending: Sequence[ModelNode],
    wanted: list[JsonObject],
) -> list[ModelNode]:
    editor = planner.editor
    written = [n for n in walk(plan.nodes) if n.kind == "model" and n.stretch == editor.stretch]
    taken = {n.id for n in walk(plan.nodes)} - {n.id for n in written} | {n.id for n in earlier}
    olds = {node.id: node for node in pending}
    # A planned node answers to whoever planned it, or two edits could do what one cannot.
    editors = [n for n in earlier if editor.literal and UPDATE_PLAN in n.grant.tools]
    editors += [editor, *(node for node in written if node.id == editor.id)]
    nodes, faults = [], []
    for step in wanted:
        id, old = step["id"], olds.get(step["id"])
        try:
            if id in taken:
                help = "List only the steps that are still to come, each with an id of its own."
                raise Refusal("The id is taken.", help)
            taken.add(id)
            if "prompt" in step:
                barred = _barred(planner, step, old, editors, written)
                nodes.append(planner.node(step, old, barred))
            elif len(step) > 1:
                raise Refusal("It has no `prompt`.", "Give one, or only the id of a step to keep.")
            elif old:
                nodes.append(old)
            else:
                help = f"Give a new step a `prompt`. {choices_help(id, olds)}".strip()
                raise Refusal("There is no such pending step to keep.", help)
        except Refusal as refusal:
            faults.append((f"Step `{id}`: {refusal.args[0]}", refusal.args[1]))
    _refuse(faults)
    return nodes


def _barred(
    planner: Planner,
    step: JsonObject,
    old: ModelNode | None,
    editors: list[ModelNode],
    written: list[ModelNode],
) -> dict[str, str]:
    """The tools for which the step's profile would get round another's policy, with the reason."""
    profile, editor = planner.profile_for(step), planner.editor
    profiles = planner.graph.profiles
    guards = [profiles[node.profile_id] for node in (*editors, *filter(None, [old]))]
    barred = {}
    for name in planner.catalogue:
        if old and old.profile_id == profile.id and name in old.grant.tools:
            continue
        # The ceiling may have the tool only for the sake of a node that needs approval for it.
        is_own = editor.profile_id == profile.id and name in editor.grant.tools
        holders = [profiles[n.profile_id] for n in written if name in n.grant.tools and not is_own]
        if not names_tool(profile.tools.require_approval, name):
            for other in (*guards, *holders):
                if names_tool(other.tools.require_approval, name):
                    barred[name] = f"`{other.id}` needs approval for it, so use that profile"
        for other in guards:
            if other.id != profile.id and names_tool(other.tools.deny, name):
                barred[name] = f"the profile `{other.id}` denies it"
    return barred


def _lost(pending: Sequence[ModelNode], nodes: list[ModelNode]) -> Iterator[_Fault]:
    ids = {node.id for node in nodes}
    for old in pending:
        keep = f'To keep it as it is, list {{"id": "{old.id}"}}.'
        if old.id not in ids and (old.approval_required or old.checks):
            reason = "a person's approval" if old.approval_required else "checks"
            yield f"`{old.id}` has {reason}, so it cannot be left out.", keep
            continue
        # A duty cannot be passed to a node that is more likely to be skipped.
        heirs = [
            node
            for node in nodes
            if node.when in (None, old.when) and node.on_failure in ("fail", old.on_failure)
        ]
        for path in old.promised:
            if not any(path in node.promised for node in heirs):
                help = f"Name it in a step's `writeTo` or `expectedArtifacts`. {keep}"
                yield f"`{old.id}` was to write `{path}`, and now no step is sure to.", help
        if COMMIT in old.grant.tools and not any(COMMIT in node.grant.tools for node in heirs):
            help = f"Name `{COMMIT}` in a step's `allowedTools`. {keep}"
            yield f"`{old.id}` was to commit the reply, and now no step is sure to.", help


def _past_approval(pending: Sequence[ModelNode], nodes: list[ModelNode]) -> Iterator[_Fault]:
    """What waited for an approval still does."""
    order = {node.id: index for index, node in enumerate(nodes)}
    for index, gate in enumerate(pending):
        if gate.approval_required and gate.id in order:
            behind = {node.id for node in pending[index:]}
            could_commit = any(COMMIT in node.grant.tools for node in pending[:index])
            for node in nodes[: order[gate.id]]:
                if node.id in behind or (COMMIT in node.grant.tools and not could_commit):
                    message = f"`{node.id}` must wait for the approval of `{gate.id}`."
                    yield message, f"Put it after `{gate.id}`."


def _spliced(
    graph: CompiledPlan, plan: Plan, editor: ModelNode, stretch: list[ModelNode]
) -> CompiledPlan:
    unplaced = iter(stretch)

    def within(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        result: list[Node] = []
        for node in nodes:
            if node.kind == "group":
                result.append(node.model_copy(update={"nodes": within(node.nodes)}))
            elif node.kind != "model" or node.stretch != editor.stretch:
                result.append(node)
            else:
                result += unplaced
        return tuple(result)

    edited = plan.model_copy(update={"nodes": within(plan.nodes)})
    return graph.with_plans(graph.plans | {plan.id: edited})


def _findings(graph: CompiledPlan, catalogue: Catalogue) -> Iterator[_Fault]:
    for found in check_graph(graph, catalogue):
        # A policy may name tools that the run has no use for, which the catalogue then lacks.
        is_policy = found.where[0] == "profiles" and found.where[2:3] == ("tools",)
        if found.severity == "error" and not is_policy:
            help = _HELP.get(found.code, found.help)
            if place := graph.node_at(found.where):
                yield f"Step `{place}`: {found.message}", help
            else:
                yield f"The rest of the plan would break: {found.message}", help
