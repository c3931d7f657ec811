"""What a server offers. Its tools are fitted to what providers take, or left out with a reason."""

import hashlib
import re
from collections.abc import Iterable

from callsheet.core import limits
from callsheet.core.records import JsonObject, Record
from callsheet.core.tools import MCP_RESULT, ToolSpec, names_tool
from callsheet.expressions.schemas import schema_problem
from callsheet.mcp.settings import McpServer

_ALIAS_CHARS = 64
_NAME_CHARS = 128
_WORDS = ("name", "title", "description")
_FAULT = "x-callsheet-fault"
_UNPORTABLE = re.compile(r"[^A-Za-z0-9_-]")


class Listing(Record, frozen=True, omit_defaults=False):
    specs: tuple[ToolSpec, ...]
    left_out: dict[str, str]
    """Why, by the tool's whole name: `mcp.SERVER.NAME`."""


class Resource(Record, frozen=True):
    uri: str
    """Or a template, such as `notes://{title}`."""
    name: str
    description: str = ""
    mime_type: str = ""
    is_template: bool = False


class PromptArgument(Record, frozen=True):
    name: str
    description: str = ""
    required: bool = False


class McpPrompt(Record, frozen=True):
    name: str
    description: str = ""
    arguments: tuple[PromptArgument, ...] = ()


def mend_page(page: JsonObject) -> JsonObject:
    """The SDK refuses a whole page for one malformed tool, so each is put in a shape it takes."""

    def mended(tool: JsonObject) -> JsonObject:
        schema = tool.get("inputSchema", {})
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            fault: str | None = "Its arguments are not an object."
        else:
            fault = schema_problem(schema)
        execution = tool.get("execution")
        if isinstance(execution, dict) and execution.get("taskSupport") == "required":
            fault = "It runs only as an MCP task, which Callsheet does not start."
        words = {key: tool[key] for key in _WORDS if isinstance(tool.get(key), str)}
        schema = {_FAULT: fault} if fault else {"properties": {}, **schema}
        return {"name": "", **words, "inputSchema": schema | {"type": "object"}}

    if not isinstance(tools := page.get("tools"), list):
        return page
    return page | {"tools": [mended(tool) for tool in tools if isinstance(tool, dict)]}


def list_tools(server: str, settings: McpServer, tools: Iterable[JsonObject]) -> Listing:
    """Of mended tools. Their `annotations` are never read: they are the server's own word."""
    specs: dict[str, ToolSpec] = {}
    left_out: dict[str, str] = {}
    for tool in tools:
        own = tool["name"]
        name = f"mcp.{server}.{own[:_NAME_CHARS]}"
        reason = "Two tools have this name." if name in specs or name in left_out else _unfit(tool)
        if reason:
            specs.pop(name, None)
            left_out[name] = reason
            continue
        title = (tool.get("title") or own)[:_NAME_CHARS]
        specs[name] = ToolSpec(
            name,
            title,
            (tool.get("description") or title)[: limits.MCP_DESCRIPTION_CHARS],
            tool["inputSchema"],
            MCP_RESULT,
            permission="write",
            source="mcp",
            needs_approval=not names_tool(settings.auto_approve, own),
            is_repeatable=names_tool(settings.idempotent, own),
            shown_as=_shown_as(server, own),
        )
    return Listing(tuple(specs.values()), left_out)


def _unfit(tool: JsonObject) -> str:
    name = tool["name"]
    if not 0 < len(name) <= _NAME_CHARS:
        return f"Its name is empty, or longer than {_NAME_CHARS} characters."
    if not name.isprintable() or re.search(r"[*?\[]", name):
        return "Its name has a control character or a wildcard, so no policy could name it."
    return str(tool["inputSchema"].get(_FAULT, ""))


def _shown_as(server: str, tool: str) -> str:
    """A digest tells apart names that would look alike, whichever other tools a run has."""
    plain = f"mcp_{server}_{tool}"
    if "_" not in server and len(plain) <= _ALIAS_CHARS and not _UNPORTABLE.search(plain):
        return ""
    digest = hashlib.sha256(f"{server}.{tool}".encode()).hexdigest()[:8]
    return f"{_UNPORTABLE.sub('_', plain)[: _ALIAS_CHARS - 9]}_{digest}"
