"""The MCP client. Only `connection` and `child` import the SDK, when a server is first used."""

from callsheet.mcp.listing import Listing, McpPrompt, PromptArgument, Resource
from callsheet.mcp.results import McpResult
from callsheet.mcp.servers import McpServers
from callsheet.mcp.settings import McpServer, ServerName

__all__ = [
    "Listing",
    "McpPrompt",
    "McpResult",
    "McpServer",
    "McpServers",
    "PromptArgument",
    "Resource",
    "ServerName",
]
