"""The configured MCP servers. A request can name one, and can neither see nor change its settings.

The token is pasted into chat clients, so holding it is no approval: only `autoApprove` tools run.
"""

from fastapi import APIRouter, Response

from callsheet.core.records import JsonObject, Record
from callsheet.host.mcp_access import McpOffer
from callsheet.mcp import McpResult
from callsheet.server.shapes import Body, Name, answers, as_json
from callsheet.server.site import SiteDep

router = APIRouter(prefix="/mcp", tags=["mcp"])


class McpCallBody(Body):
    tool: Name
    args: JsonObject = {}


class McpReadBody(Body):
    uri: str


class McpPromptBody(Body):
    name: Name
    args: dict[str, str] = {}


class McpText(Record, frozen=True):
    text: str


class McpMessage(Record, frozen=True):
    role: str
    text: str


@router.get("", responses=answers(list[McpOffer]))
async def list_mcp_servers(site: SiteDep) -> Response:
    """What every server offers. This starts those that are not running."""
    return as_json(await site.host.mcp.offers())


@router.get("/{server}", responses=answers(McpOffer))
async def read_mcp_server(site: SiteDep, server: str) -> Response:
    return as_json(await site.host.mcp.offer(server))


@router.post("/{server}/call", responses=answers(McpResult))
async def call_mcp_tool(site: SiteDep, server: str, body: McpCallBody) -> Response:
    """Only for a tool in the server's `autoApprove`."""
    return as_json(await site.host.mcp.call(server, body.tool, body.args, approved=False))


@router.post("/{server}/read", responses=answers(McpText))
async def read_mcp_resource(site: SiteDep, server: str, body: McpReadBody) -> Response:
    return as_json(McpText(await site.host.mcp.read_resource(server, body.uri)))


@router.post("/{server}/prompt", responses=answers(list[McpMessage]))
async def get_mcp_prompt(site: SiteDep, server: str, body: McpPromptBody) -> Response:
    messages = await site.host.mcp.get_prompt(server, body.name, body.args)
    return as_json([McpMessage(*each) for each in messages])
