"""`Host.mcp`: the configured servers, with no run. The host's `denyTools` holds here too."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from callsheet.compiler.open_tools import covers
from callsheet.core.errors import Failure, UsageError
from callsheet.core.records import Record
from callsheet.core.spelling import suggest
from callsheet.core.tools import ToolSpec, names_tool
from callsheet.expressions import validator_for
from callsheet.mcp import Listing, McpPrompt, McpResult, McpServers, Resource

_DENIED = "The host's policy denies it."


class McpOffer(Record, frozen=True, omit_defaults=False):
    """All that one server offers, or why it could not say."""

    server: str
    tools: tuple[ToolSpec, ...] = ()
    left_out: dict[str, str] = {}
    resources: tuple[Resource, ...] = ()
    prompts: tuple[McpPrompt, ...] = ()
    error: Failure | None = None


class McpAccess:
    def __init__(self, servers: McpServers, deny_tools: Sequence[str]) -> None:
        self._servers, self._deny_tools = servers, deny_tools
        self.names = servers.names

    def _for(self, server: str) -> McpServers:
        """As in a run, a server that is denied whole is not started for anything."""
        if covers(self._deny_tools, f"mcp.{server}.*"):
            message = f"The host's policy denies the MCP server `{server}`."
            raise UsageError("tool.policy_denied", message)
        return self._servers

    async def resources(self, server: str) -> list[Resource]:
        return await self._for(server).resources(server)

    async def read_resource(self, server: str, uri: str) -> str:
        return await self._for(server).read_resource(server, uri)

    async def prompts(self, server: str) -> list[McpPrompt]:
        return await self._for(server).prompts(server)

    async def get_prompt(
        self, server: str, name: str, args: Mapping[str, str] | None = None
    ) -> list[tuple[str, str]]:
        """Each message's role and text."""
        return await self._for(server).get_prompt(server, name, args)

    async def tools(self, server: str) -> Listing:
        listing = await self._for(server).tools(server)
        denied = {s.name: _DENIED for s in listing.specs if names_tool(self._deny_tools, s.name)}
        specs = tuple(spec for spec in listing.specs if spec.name not in denied)
        return Listing(specs, listing.left_out | denied)

    async def offer(self, server: str) -> McpOffer:
        listing = await self.tools(server)
        resources, prompts = await self.resources(server), await self.prompts(server)
        return McpOffer(server, listing.specs, listing.left_out, tuple(resources), tuple(prompts))

    async def offers(self) -> list[McpOffer]:
        """Of every server. One that fails has its `error`, and does not hide the others."""

        async def attempt(server: str) -> McpOffer:
            try:
                return await self.offer(server)
            except UsageError as error:
                return McpOffer(server, error=error.failure)

        return await asyncio.gather(*map(attempt, self.names))

    async def tool(self, server: str, tool: str) -> ToolSpec:
        """A denied tool is refused before its server is started."""
        name = f"mcp.{server}.{tool}"
        if names_tool(self._deny_tools, name):
            raise UsageError("tool.policy_denied", f"The host's policy denies {name}.")
        listing = await self.tools(server)
        specs = {spec.name: spec for spec in listing.specs}
        if name in specs:
            return specs[name]
        if reason := listing.left_out.get(name):
            raise UsageError("mcp.tool_unusable", f"{name} cannot be used. {reason}")
        near = suggest(tool, [each.split(".", 2)[2] for each in specs])
        hint = f"Did you mean `{near}`?" if near else f"`callsheet mcp list {server}` lists them."
        message = f"The MCP server `{server}` has no tool `{tool}`. {hint}"
        raise UsageError("mcp.tool_not_found", message)

    async def call(
        self,
        server: str,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        approved: bool = True,
    ) -> McpResult:
        """The host's own call counts as its approval.

        When passing on somebody else's, say `approved=False`: then only `autoApprove` tools run.
        """
        spec, given = await self.tool(server, tool), dict(args or {})
        if spec.needs_approval and not approved:
            raise UsageError(
                "mcp.approval_required",
                f"{spec.name} needs a person's approval, so it runs only in a plan or from "
                "`callsheet mcp call`. The host may list it in the server's `autoApprove`.",
                fixer="host",
            )
        if problem := validator_for(spec.input_schema).problem(given):
            message = f"The arguments of {spec.name} are not valid. {problem}"
            raise UsageError("tool.invalid_arguments", message)
        return await self._servers.call_tool(server, tool, given)
