"""MCP tools before their server has been asked: any name of the right shape may turn out to exist.

Such names and patterns stay in a graph's grants as they were written, until `linking` settles them.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from callsheet.core.tools import MCP_RESULT, Catalogue, ToolSpec, is_mcp, is_wildcard, names_tool
from callsheet.spec.settings import ToolRules

_SHAPE = re.compile(r"mcp\.([^.\s]+\.\S+|[^.\s]*\*)")


class OpenCatalogue(Mapping[str, ToolSpec]):
    """It lists the known tools, and also answers for the servers that are not among `listed`."""

    def __init__(self, known: Catalogue, listed: Collection[str] = ()) -> None:
        self._known = known
        self._listed = listed

    def __getitem__(self, name: str) -> ToolSpec:
        is_open = _SHAPE.fullmatch(name) and server_of(name) not in self._listed
        return unknown_spec(name) if is_open and name not in self._known else self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


def opened(tools: Catalogue) -> OpenCatalogue:
    return tools if isinstance(tools, OpenCatalogue) else OpenCatalogue(tools)


def unknown_spec(name: str) -> ToolSpec:
    """It takes any arguments, and its `structured` result may be anything."""
    return ToolSpec(
        name,
        name,
        "An MCP tool.",
        {"type": "object"},
        MCP_RESULT,
        source="mcp",
        needs_approval=True,
    )


def server_of(name: str) -> str:
    """Of a pattern, it may be a pattern."""
    return name.split(".")[1]


def may_name_a_tool(pattern: str, tools: Catalogue) -> bool:
    return pattern in tools or any(fnmatchcase(name, pattern) for name in tools)


def covers(patterns: Iterable[str], entry: str) -> bool:
    """Whether one of them is sure to name all that a name or a pattern does."""
    sure = (each for each in patterns if each.endswith("*") or each == entry)
    return names_tool(sure if is_wildcard(entry) else patterns, entry)


def may_permit(policy: ToolRules, entry: str) -> bool:
    """As `permits`, and for a pattern of MCP tools, whether it could hold for any of them."""
    if not (is_mcp(entry) and is_wildcard(entry)):
        return policy.permits(entry)
    allowed = filter(is_mcp, policy.allow)
    return not covers(policy.deny, entry) and any(_may_overlap(entry, each) for each in allowed)


def _may_overlap(pattern: str, other: str) -> bool:
    if not is_wildcard(other):
        return fnmatchcase(other, pattern)
    one, two = (re.split(r"[*?\[]", each)[0] for each in (pattern, other))
    return one.startswith(two) or two.startswith(one)
