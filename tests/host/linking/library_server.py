"""An MCP server with a little of everything. It notes each start and read in a log file."""

import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("library")


def note(line):
    with Path(sys.argv[1]).open("a", encoding="utf-8") as log:
        log.write(line + "\n")


@server.tool()
def search(query: str, limit: int = 3) -> str:
    return f"found {query}"


@server.tool()
def burn(title: str) -> str:
    if title == "the shelf":
        server.remove_tool("search")
    return f"burnt {title}"


@server.tool(structured_output=False)
def everything() -> str:
    return "word " * 6000 + "FINIS"


@server.tool(name="odd*name")
def odd() -> str:
    return ""


def shelve(uri, name, text):
    @server.resource(uri, name=name)
    def read() -> str:
        note(f"read {uri}")
        return text


shelve("book://style", "style.md", "Be brief, {{ user }} {{char}}.")
shelve("book://map", "../map: north", "Here be dragons.")
shelve("book://twin/1", "twin", "One.")
shelve("book://twin/2", "twin", "Two.")


@server.resource("secret://{name}")
def secret(name: str) -> str:
    note(f"read secret://{name}")
    return "hush"


@server.prompt()
def tone(mood: str = "calm") -> str:
    return f"Sound {mood}."


note("start")
server.run()
