"""A host's MCP servers. Each starts when it is first needed, and is kept running."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from callsheet.core import limits
from callsheet.core.errors import ToolError, UsageError, missing_extra
from callsheet.core.records import JsonObject
from callsheet.core.spelling import suggest
from callsheet.core.tools import ToolSpec
from callsheet.mcp.listing import Listing, McpPrompt, Resource, list_tools
from callsheet.mcp.results import McpResult, outcome_of, read_result, text_of
from callsheet.mcp.settings import McpServer
from callsheet.tools.outcome import Outcome, Surroundings, outcome_unknown

if TYPE_CHECKING:
    from mcp import Client
    from pydantic import BaseModel

    from callsheet.mcp.connection import Connection, Request

_ERROR_CHARS = 4_000
_MAY_HAVE_RUN = ("mcp.timeout", "mcp.disconnected", "mcp.invalid_answer", "mcp.result_too_large")


class McpServers:
    """A failure is a `UsageError` whose code begins with `mcp.`, or from `call` a `ToolError`."""

    def __init__(self, settings: Mapping[str, McpServer], home: Path) -> None:
        self._settings, self._home = settings, home
        self._current: dict[str, Connection] = {}
        self._living: set[Connection] = set()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._settings)

    async def tools(self, server: str) -> Listing:
        found = await self._pages(server, "tools", "list_tools", "tools")
        return list_tools(server, self._settings[server], found)

    async def resources(self, server: str) -> list[Resource]:
        found = await self._pages(server, "resources", "list_resources", "resources")
        templates = await self._pages(
            server, "resources", "list_resource_templates", "resourceTemplates"
        )
        found += [each | {"uri": each["uriTemplate"], "isTemplate": True} for each in templates]
        return msgspec.convert(found, list[Resource])

    async def read_resource(self, server: str, uri: str) -> str:
        answer = await self._ask(server, lambda client: client.read_resource(uri))
        return text_of(answer["contents"])

    async def prompts(self, server: str) -> list[McpPrompt]:
        found = await self._pages(server, "prompts", "list_prompts", "prompts")
        return msgspec.convert(found, list[McpPrompt])

    async def get_prompt(
        self, server: str, name: str, args: Mapping[str, str] | None = None
    ) -> list[tuple[str, str]]:
        """Each message's role and text."""
        answer = await self._ask(server, lambda client: client.get_prompt(name, dict(args or {})))
        return [(each["role"], text_of([each["content"]])) for each in answer["messages"]]

    async def call(self, spec: ToolSpec, args: JsonObject, around: Surroundings) -> Outcome:
        """For a run, which has seen to policy and approval. A server learns only the arguments."""
        _, server, tool = spec.name.split(".", 2)
        try:
            return outcome_of(server, tool, await self.call_tool(server, tool, args))
        except UsageError as error:
            if error.code in _MAY_HAVE_RUN and not spec.is_repeatable:
                raise outcome_unknown(f"{spec.name} gave no usable answer", error.message) from None
            raise ToolError(error.code, error.message) from None

    async def call_tool(self, server: str, tool: str, args: JsonObject) -> McpResult:
        answer = await self._ask(server, lambda client: client.call_tool(tool, args))
        result = read_result(answer)
        if answer.get("isError"):
            message = f"mcp.{server}.{tool} failed: {result.text[:_ERROR_CHARS]}"
            raise UsageError("mcp.tool_failed", message)
        return result

    async def aclose(self) -> None:
        for connection in self._living:
            connection.close()
        try:
            if self._living:
                await asyncio.wait([connection.life for connection in self._living])
        except asyncio.CancelledError:
            for connection in self._living:
                connection.kill()
            await asyncio.gather(*(connection.life for connection in self._living))
            raise

    async def _pages(self, server: str, offer: str, method: str, key: str) -> list[JsonObject]:
        found: list[JsonObject] = []
        cursor = None

        async def request(client: "Client") -> "BaseModel":
            from mcp import MCPError
            from mcp.types import METHOD_NOT_FOUND, EmptyResult

            if getattr(client.server_capabilities, offer) is not None:
                try:
                    page: BaseModel = await getattr(client, method)(cursor=cursor)
                    return page
                except MCPError as error:
                    if error.code != METHOD_NOT_FOUND:
                        raise
            return EmptyResult()

        for _ in range(limits.MCP_PAGES):
            page = await self._ask(server, request)
            found += page.get(key, ())
            if len(found) > limits.MCP_LISTED:
                break
            if not (cursor := page.get("nextCursor")):
                return found
        most = f"{limits.MCP_LISTED:,} {offer}, or {limits.MCP_PAGES:,} pages of them"
        message = f"The MCP server `{server}` lists more than {most}."
        raise UsageError("mcp.list_too_long", message, fixer="host")

    async def _ask(self, server: str, request: "Request") -> JsonObject:
        try:
            return await (await self._connection(server)).ask(request)
        except UsageError as error:
            if error.code != "mcp.session_lost":
                raise
        # The server turned the request away unread, so sending it again repeats nothing.
        return await (await self._connection(server)).ask(request)

    async def _connection(self, server: str) -> "Connection":
        if server not in self._settings:
            near = suggest(server, self.names)
            hint = f"Did you mean `{near}`?" if near else "See `mcpServers` in the configuration."
            raise UsageError("mcp.server_not_found", f"There is no MCP server `{server}`. {hint}")
        if not self._current:
            await _load_sdk()
        if (current := self._current.get(server)) and current.is_usable:
            return current
        from callsheet.mcp.connection import Connection

        fresh = self._current[server] = Connection(server, self._settings[server], self._home)
        self._living.add(fresh)
        fresh.life.add_done_callback(lambda _: self._living.discard(fresh))
        return fresh


async def _load_sdk() -> None:
    try:
        # It takes long enough to stall every other run.
        await asyncio.to_thread(import_module, "callsheet.mcp.connection")
    except ModuleNotFoundError:
        raise missing_extra("mcp.not_installed", "mcp") from None
