"""Settle a graph's open MCP names against the tools that servers turn out to have."""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from callsheet.compiler.graph import CompiledPlan, Grant, Node, Plan, walk
from callsheet.compiler.open_tools import OpenCatalogue, covers, may_permit, server_of
from callsheet.compiler.rules import check_graph
from callsheet.compiler.rules.subject import Finding
from callsheet.core.tools import Catalogue, is_mcp, is_wildcard
from callsheet.spec.settings import ToolRules


def open_entries(graph: CompiledPlan) -> Iterator[tuple[str, ToolRules]]:
    """Each MCP name or pattern that some node could come to use, with the policy over it."""
    grants = [(node.grant, node.profile_id) for node in graph.acting_nodes]
    free = (plan for plan in graph.plans.values() if plan.mode == "free")
    grants += ((each.grant, each.profiles[0]) for plan in free for each in plan.ceilings.values())
    for entry, id in dict.fromkeys((entry, id) for grant, id in grants for entry in grant.tools):
        if is_mcp(entry):
            yield entry, graph.profiles[id].tools


def servers_for(
    graph: CompiledPlan, configured: Collection[str], denied: Collection[str]
) -> set[str]:
    """Those that could have a tool for the plan. One that it names need not be configured."""
    wanted = set()
    for entry, policy in open_entries(graph):
        named = server_of(entry)
        known = _named_servers([entry, *policy.allow]).union(configured)
        for server in (each for each in known if fnmatchcase(each, named)):
            whole = f"mcp.{server}.*"
            if (
                may_permit(policy, whole)
                and not covers(denied, whole)
                and not covers(denied, entry)
            ):
                wanted.add(server)
    return wanted


def linked(graph: CompiledPlan, tools: Catalogue, listed: Collection[str]) -> CompiledPlan:
    """An entry that names no tool of a `listed` server is left in, for `link_faults` to find."""

    def expanded(grant: Grant, policy: ToolRules) -> set[str]:
        names = set[str]()
        for entry in filter(is_mcp, grant.tools):
            matches = [name for name in tools if fnmatchcase(name, entry)]
            names.update(filter(policy.permits, matches))
            # The profile's own entries are judged where it has them.
            is_own = not is_wildcard(entry) or entry not in policy.allow
            if not matches and is_own and server_of(entry) in listed:
                names.add(entry)
        return names

    def holding(grant: Grant, names: set[str]) -> Grant:
        own = (name for name in grant.tools if not is_mcp(name))
        return grant.model_copy(update={"tools": (*own, *sorted(names))})

    def link_node(node: Node) -> Node:
        if node.kind == "group":
            return node.model_copy(update={"nodes": tuple(map(link_node, node.nodes))})
        if node.kind != "model":
            return node
        names = expanded(node.grant, graph.profiles[node.profile_id].tools)
        return node.model_copy(update={"grant": holding(node.grant, names)})

    def link_plan(plan: Plan) -> Plan:
        nodes, ceilings = tuple(map(link_node, plan.nodes)), {}
        for key, ceiling in plan.ceilings.items():
            if plan.mode == "free":
                names = expanded(ceiling.grant, graph.profiles[ceiling.profiles[0]].tools)
            else:
                # Not the ceiling's own patterns, which have lost what each node's profile denies.
                within = (n for n in walk(nodes) if n.kind == "model" and n.stretch == key)
                names = {name for node in within for name in node.grant.tools if is_mcp(name)}
            ceilings[key] = ceiling.model_copy(update={"grant": holding(ceiling.grant, names)})
        return plan.model_copy(update={"nodes": nodes, "ceilings": ceilings})

    return graph.with_plans({id: link_plan(plan) for id, plan in graph.plans.items()})


def link_faults(
    graph: CompiledPlan, tools: Catalogue, listed: Collection[str], configured: Collection[str]
) -> list[str]:
    """What the rules find in a linked graph, now that they know the `listed` servers' tools."""
    # A guard with a misspelt server would leave the tool that was meant unguarded.
    policies = (each.tools for each in graph.profiles.values())
    guarded = _named_servers(entry for p in policies for entry in (*p.deny, *p.require_approval))
    found = check_graph(graph, OpenCatalogue(tools, guarded.difference(configured).union(listed)))
    errors = {(f.message, f.help): f for f in found if f.severity == "error"}
    return [f"{_place(graph, f)}{f.message} {f.help}".strip() for f in errors.values()]


def _named_servers(entries: Iterable[str]) -> set[str]:
    return {name for name in map(server_of, filter(is_mcp, entries)) if not is_wildcard(name)}


def _place(graph: CompiledPlan, finding: Finding) -> str:
    if finding.where[0] == "profiles":
        return f"In the profile `{finding.where[1]}`: "
    node = graph.node_at(finding.where)
    return f"In the node `{node}`: " if node else ""
