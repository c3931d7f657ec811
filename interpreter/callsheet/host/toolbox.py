"""The host's own tools, beside the built-in ones."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, TypeAlias

from callsheet.core.errors import UsageError
from callsheet.core.records import JsonObject
from callsheet.core.tools import Catalogue, ToolSpec, family_of, is_mcp
from callsheet.host.tool_marks import ToolContext, ToolFunction
from callsheet.tools import BUILTIN_TOOLS

if TYPE_CHECKING:
    from callsheet.host.tool_functions import FunctionTool
    from callsheet.tools.outcome import Caller, Outcome, Surroundings

Tools: TypeAlias = Iterable[ToolFunction]

_NAME = re.compile(r"(?=.{1,64}\Z)[A-Za-z]\w*(\.\w+)+", re.ASCII)
"""With its dots as underscores, every provider takes such a name."""


class Toolbox:
    def __init__(self, functions: Tools = ()) -> None:
        if callable(functions) or isinstance(functions, str):
            message = "`tools` must be a list of functions."
            raise UsageError("tool.invalid_definition", message, fixer="host")
        self.functions = tuple(dict.fromkeys(functions))
        self._tools: dict[str, FunctionTool] = {}
        self._specs = dict(BUILTIN_TOOLS)
        for function in self.functions:
            self._add(function)

    @property
    def catalogue(self) -> Catalogue:
        return self._specs

    def caller(self, chat: str | None, context: object) -> "Caller":
        async def call(spec: ToolSpec, args: JsonObject, around: "Surroundings") -> "Outcome":
            given = ToolContext(around.run_id, chat, around.call_id, context)
            return await self._tools[spec.name].call(args, given)

        return call

    def require_context(self, names: Collection[str], context: object) -> None:
        for name, tool in self._tools.items() if context is None else ():
            if name in names and tool.needs_context:
                message = f"The tool `{name}` needs a context. Pass `context=` to this call."
                raise UsageError("tool.context_missing", message, fixer="host")

    def refuse_context(self, names: Collection[str], context: object) -> None:
        """For a run that a worker is to drive."""
        needy = [name for name, tool in self._tools.items() if name in names and tool.needs_context]
        if needy or context is not None:
            cause = f"The tool `{needy[0]}` needs a context, which" if needy else "A `context`"
            raise UsageError(
                "cluster.no_context",
                f"{cause} cannot reach a worker's process. Have tools find what they need from "
                "the `run_id` or `chat` of their `ToolContext`.",
                fixer="host",
            )

    def _add(self, function: ToolFunction) -> None:
        from callsheet.host.tool_functions import FunctionTool, invalid

        tool = FunctionTool(function)
        name, alias = tool.spec.name, tool.spec.alias
        if not _NAME.fullmatch(name):
            rule = "at most 64 ASCII letters, digits, underscores and dots"
            raise invalid(name, f"needs a name of {rule}. Give it one with `callsheet.tool(name=)`")
        if family_of(name) in map(family_of, BUILTIN_TOOLS) or alias.startswith("mcp_"):
            raise invalid(name, f"begins with `{family_of(name)}`, which is reserved")
        for other in self._specs.values():
            if other.alias == alias:
                clash = f"and `{other.name}` would both be `{alias}` to a model"
                raise invalid(name, "is defined twice" if other.name == name else clash)
        self._tools[name], self._specs[name] = tool, tool.spec


def require_tools(names: Iterable[str], catalogue: Catalogue) -> None:
    """MCP tools are in no catalogue: their servers are asked for them."""
    if missing := sorted(n for n in names if n not in catalogue and not is_mcp(n)):
        raise UsageError(
            "tool.missing",
            f"The plan may call {', '.join(missing)}, which this host lacks. Nothing was spent. "
            "Give the host its tools, with `--tools MODULE` or `Host(tools=...)`.",
            fixer="host",
            details={"tools": missing},
        )
