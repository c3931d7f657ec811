"""What a tool declares, and how policies name tools."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from callsheet.core.records import JsonObject, Record

HOST = "host"
"""The `source` of a host's own tools, and how their names usually begin."""
COMMIT = "workspace.commit"
FINISH = "workspace.finish"
UPDATE_PLAN = "plan.update"
SWITCH = "profile.switch"
HANDOFF = "agent.handoff"
LIST_AGENTS = "agent.list"
DELEGATE = "agent.delegate"
AWAIT = "agent.await"
RETURN = "task.return"
DICE = "dice.roll"
READ_LORE = "worldinfo.read_activated"
SEARCH_LORE = "worldinfo.search"
"""It shows what an author keeps back until its keys come up, so no wildcard allows it."""
UNLOCKED_ONLY = frozenset({UPDATE_PLAN, SWITCH, HANDOFF})
STEERING = UNLOCKED_ONLY | {LIST_AGENTS, DELEGATE, AWAIT, RETURN}
"""Tools that follow from a node's place and its profile's lists, so they need no `allow`."""

MCP_RESULT: JsonObject = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "structured": {}, "file": {"type": "string"}},
    "required": ["text", "structured", "file"],
    "additionalProperties": False,
}
"""What every MCP tool gives a tool node."""


class ToolSpec(Record, frozen=True):
    name: str
    title: str
    description: str
    input_schema: JsonObject
    output_schema: JsonObject | None = None
    """The shape of the structured result, which a tool node exposes as `nodes.ID`."""
    visibility: Literal["everywhere", "model"] = "everywhere"
    """A `model` tool steers a conversation, so no tool node can call it."""
    permission: Literal["read", "write", "control"] = "read"
    budget: int | None = None
    """Calls a run, where the profile's `maxCallsPerTool` is silent."""
    source: str = "builtin"
    """Or `host`, or `mcp`."""
    needs_approval: bool = False
    """Whatever a profile says."""
    is_repeatable: bool = True
    """If not, a call that a crash left unanswered waits for a person."""
    shown_as: str = ""
    """For a name that providers would refuse even without its dots."""

    @property
    def writes_files(self) -> bool:
        """In the run's workspace, that is."""
        return self.permission == "write" and self.source == "builtin"

    @property
    def alias(self) -> str:
        """The name that models see: providers refuse dots."""
        return self.shown_as or self.name.replace(".", "_")


Catalogue: TypeAlias = Mapping[str, ToolSpec]
"""Every tool that a host has, by name."""


def names_tool(patterns: Iterable[str], name: str) -> bool:
    """Whether a list such as `[workspace.*, chat.search]` covers the tool."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def grants_tool(patterns: Iterable[str], name: str) -> bool:
    """As `names_tool`, for a list that allows: `*` must not start every MCP server."""
    return names_tool(filter(is_mcp, patterns) if is_mcp(name) else patterns, name)


def family_of(name: str) -> str:
    return name.partition(".")[0]


def is_mcp(name: str) -> bool:
    return name.startswith("mcp.")


def is_wildcard(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")
