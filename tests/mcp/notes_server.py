"""A well-behaved server on the SDK: on stdio or, given a listening socket's number, on HTTP."""

import socket
import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CreateMessageRequest, InputRequiredResult, ToolAnnotations

server = MCPServer("notes", log_level="ERROR")
waits = []


@server.tool()
async def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
async def repeat(text: str, times: int = 1) -> str:
    return text * times


@server.tool()
async def picture() -> Image:
    return Image(data=b"\x89PNG" * 500, format="png")


@server.tool()
async def fail() -> str:
    raise ToolError("No such note.")


@server.tool()
async def wait() -> str:
    waits.append("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        waits[-1] = "cancelled"


@server.tool()
async def last_wait() -> str:
    return waits[-1] if waits else ""


@server.tool()
async def token(ctx: Context) -> str:
    given = ctx.request_context.request.headers["authorization"]
    return f"{given} has {len(given)} characters"


@server.tool()
async def sample() -> InputRequiredResult:
    request = CreateMessageRequest(params={"messages": [], "max_tokens": 5})
    return InputRequiredResult(input_requests={"mine": request})


@server.resource("notes://harbour")
def harbour() -> str:
    return "霧 on the water."


@server.resource("notes://maps/{name}", mime_type="image/png")
def chart(name: str) -> bytes:
    return b"\x89PNG"


@server.prompt()
def recap(topic: str) -> str:
    return f"Recap {topic}."


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
