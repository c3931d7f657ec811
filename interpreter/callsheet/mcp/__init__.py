"""The MCP client. Only `connection` and `child` import the SDK, when a server is first used."""

from callsheet.mcp.listing import Listing, Prompt, PromptArgument, Resource
from callsheet.mcp.results import McpResult
from callsheet.mcp.servers import McpServers
from callsheet.mcp.settings import McpServer, ServerName

__all__ = [
    "Listing",
    "McpResult",
    "McpServer",
    "McpServers",
    "Prompt",
    "PromptArgument",
    "Resource",
    "ServerName",
]
