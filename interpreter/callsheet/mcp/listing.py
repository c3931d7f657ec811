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


def list_tools(server: str, settings: McpServer, tools: Iterable[JsonObject]) -> Listing:
    """A tool's `annotations` are never read: they are the server's own word."""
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
            {"properties": {}, **tool["inputSchema"], "type": "object"},
            MCP_RESULT,
            permission="write",
            source="mcp",
            needs_approval=not names_tool(settings.auto_approve, own),
            is_repeatable=names_tool(settings.idempotent, own),
            shown_as=_shown_as(server, own),
        )
    return Listing(tuple(specs.values()), left_out)


def _unfit(tool: JsonObject) -> str | None:
    name, schema = tool["name"], tool.get("inputSchema")
    if not 0 < len(name) <= _NAME_CHARS:
        return f"Its name is empty, or longer than {_NAME_CHARS} characters."
    if not name.isprintable() or re.search(r"[*?\[]", name):
        return "Its name has a control character or a wildcard, so no policy could name it."
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return "Its arguments are not an object."
    if tool.get("execution", {}).get("taskSupport") == "required":
        return "It runs only as an MCP task, which Callsheet does not start."
    return schema_problem(schema)


def _shown_as(server: str, tool: str) -> str:
    """A digest tells apart names that would look alike, whichever other tools a run has."""
    plain = f"mcp_{server}_{tool}"
    if "_" not in server and len(plain) <= _ALIAS_CHARS and not _UNPORTABLE.search(plain):
        return ""
    digest = hashlib.sha256(f"{server}.{tool}".encode()).hexdigest()[:8]
    return f"{_UNPORTABLE.sub('_', plain)[: _ALIAS_CHARS - 9]}_{digest}"
