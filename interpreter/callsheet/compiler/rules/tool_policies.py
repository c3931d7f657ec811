"""A tool policy names tools, and arguments, that exist.

A pack may deny or gate a tool that this host lacks, so that is only a warning. If it is close to a
real tool's, it is an error: the tool that was meant would stay allowed.
"""

from collections.abc import Iterator

from callsheet.compiler.open_tools import may_name_a_tool, server_of
from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.core.spelling import choices_help, suggest
from callsheet.core.tools import Catalogue, is_mcp, is_wildcard
from callsheet.spec.located import Where


def check(subject: Subject) -> Iterator[Finding]:
    tools = subject.tools
    for profile in subject.profiles:
        policy = profile.it.tools
        lists = {"allow": policy.allow, "deny": policy.deny}
        for key, patterns in (lists | {"requireApproval": policy.require_approval}).items():
            for index, pattern in enumerate(patterns):
                if not may_name_a_tool(pattern, tools):
                    where = profile.at("tools", key, index)
                    yield unmatched_pattern(where, pattern, tools, is_harmless=key != "allow")
        by_name = {
            "maxCallsPerTool": policy.max_calls_per_tool.keys(),
            "toolDescriptions": policy.tool_descriptions.keys(),
        }
        for key, names in by_name.items():
            for name in (name for name in names if name not in tools or is_wildcard(name)):
                found = unknown_tool(profile.at("tools", key, name), name, tools)
                yield found._replace(at_key=True)
        for name, told in policy.tool_descriptions.items():
            for argument in told.properties if name in tools else ():
                where = profile.at("tools", "toolDescriptions", name, "properties", argument)
                yield from unknown_argument(where, argument, name, tools)


def unmatched_pattern(
    where: Where, pattern: str, tools: Catalogue, *, is_harmless: bool
) -> Finding:
    found = unknown_tool(where, pattern, tools)
    is_mild = (is_harmless or is_wildcard(pattern)) and not _meant(pattern, tools)
    return found._replace(severity="warning") if is_mild else found


def unknown_tool(where: Where, name: str, tools: Catalogue) -> Finding:
    meant = _meant(name, tools)
    help = f"Did you mean `{meant}`?" if meant else choices_help(None, tools)
    if is_mcp(name) and not meant:
        own = [each for each in tools if each.startswith(f"mcp.{server_of(name)}.")]
        help = choices_help(None, own) or "An MCP tool is named `mcp.SERVER.NAME`."
    return Finding(where, "unknown-tool", f"There is no tool `{name}`.", help)


def unknown_argument(where: Where, argument: str, tool: str, tools: Catalogue) -> Iterator[Finding]:
    known = tools[tool].input_schema.get("properties", {})
    # Only a server knows the arguments of a tool that it has yet to list.
    if argument not in known and tool in set(tools):
        message = f"`{tool}` has no argument `{argument}`."
        yield Finding(
            where, "unknown-argument", message, choices_help(argument, known), at_key=True
        )


def _meant(pattern: str, tools: Catalogue) -> str | None:
    families = {f"{name.rpartition('.')[0]}.*" for name in tools}
    known = [*tools, *sorted(families)]
    in_part = (name for name in known if pattern in name.removesuffix("*").split("."))
    return suggest(pattern, known) or next(in_part, None)
