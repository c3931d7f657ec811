"""Complete a plan with what only its MCP servers can say, before a run starts."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.errors import UsageError
from callsheet.core.facts import McpLeftOut
from callsheet.core.spelling import suggest
from callsheet.core.tools import Catalogue, ToolSpec, is_mcp, is_wildcard
from callsheet.engine.state import RunState
from callsheet.host.services import Services
from callsheet.host.starting.settled import Settled


class Linked(Struct, frozen=True):
    plan: CompiledPlan
    tools: Catalogue
    """The host's own, and those of the servers that the plan could use."""
    warnings: Sequence[McpLeftOut] = ()


class Rehearsal(Struct, frozen=True):
    """What stands in for every server, where none may be started."""

    tools: Collection[str] = ()
    """Names that a pattern may come to stand for."""
    files: Mapping[str, str] = {}


async def link(
    services: Services,
    plan: CompiledPlan,
    rehearsal: Rehearsal | None = None,
    parent: RunState | None = None,
) -> Linked:
    """A fork keeps what its `parent` froze, and asks the servers only for the rest."""
    if not plan.mentions_mcp:
        return Linked(plan, services.catalogue)
    from callsheet.host.starting.mcp_texts import fetched, placeholders

    if rehearsal:
        found = _with_tools(services, plan, {}, rehearsal.tools)
        return Linked(placeholders(found.plan, found.tools, rehearsal.files), found.tools)
    settled, left_out = await _with_listed_tools(services, plan, parent)
    earlier = parent.plan if parent else None
    plan, warnings = await fetched(services, settled.plan, settled.wanted_files, earlier)
    return Linked(plan, settled.tools, [*left_out, *warnings])


def require_configured(services: Services, server: str) -> None:
    if server in (names := services.mcp.names):
        return
    near = suggest(server, names)
    raise UsageError(
        "mcp.unknown_server",
        f"The plan uses the MCP server `{server}`, which is not configured. "
        + (f"Did you mean `{near}`? If not, add" if near else "Add")
        + f" to config.yaml: `mcpServers: {{{server}: {{command: PROGRAM, args: []}}}}`, "
        "or a `url` in place of those two.",
        fixer="host",
        details={"server": server},
    )


async def require_servers(services: Services, state: RunState) -> None:
    """Each server whose tools the run may still call must be configured here, and answer."""
    if names := [spec.name for spec in state.created.tools if is_mcp(spec.name)]:
        from callsheet.compiler.open_tools import server_of

        allowed = set(names).difference(state.denied_tools, services.denied_among(names))
        for server in sorted({server_of(name) for name in allowed}):
            require_configured(services, server)
            await services.mcp.tools(server)


async def _with_listed_tools(
    services: Services, plan: CompiledPlan, parent: RunState | None
) -> tuple[Settled, list[McpLeftOut]]:
    from callsheet.compiler.linking import link_faults, servers_for
    from callsheet.compiler.wanted_texts import wanted_files

    servers = sorted(servers_for(plan, services.mcp.names, services.config.policy.deny_tools))
    for server in servers:
        require_configured(services, server)
    listings = await asyncio.gather(*map(services.mcp.tools, servers), return_exceptions=True)
    specs, warnings = dict[str, dict[str, ToolSpec]](), list[McpLeftOut]()
    frozen = parent.tools if parent else {}
    for server, listing in zip(servers, listings, strict=True):
        if isinstance(listing, BaseException):
            raise listing
        specs[server] = {spec.name: frozen.get(spec.name, spec) for spec in listing.specs}
        warnings += (McpLeftOut(server, *each) for each in listing.left_out.items())
    if settled := services.settled.find(plan, specs):
        return settled, warnings
    found = _with_tools(services, plan, specs, ())
    if servers and (faults := link_faults(found.plan, found.tools, servers, services.mcp.names)):
        lines = ["The plan does not fit its MCP servers.", *faults, *(w.line for w in warnings)]
        raise UsageError("mcp.plan_mismatch", "\n".join(lines), fixer="author")
    settled = Settled(plan, specs, found.plan, found.tools, wanted_files(found.plan, found.tools))
    services.settled.add(settled)
    return settled, warnings


def _with_tools(
    services: Services, plan: CompiledPlan, listed: Mapping[str, Catalogue], more: Collection[str]
) -> Linked:
    """A tool whose server was not asked, being denied or rehearsed, is taken at its name."""
    from callsheet.compiler.linking import linked, open_entries
    from callsheet.compiler.open_tools import server_of, unknown_spec

    named = {name for entry, policy in open_entries(plan) for name in (entry, *policy.allow)}
    tools = dict(services.catalogue)
    for name in sorted(filter(is_mcp, named.union(more))):
        if not is_wildcard(name) and server_of(name) not in listed:
            tools[name] = unknown_spec(name)
    for specs in listed.values():
        # A server may list them in any order, and a prompt is cached only if its tools keep theirs.
        tools.update(sorted(specs.items()))
    return Linked(linked(plan, tools, listed), tools)
