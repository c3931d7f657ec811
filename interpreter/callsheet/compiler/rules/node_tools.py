"""A node has only tools that exist, that its profile allows, and that its kind can call."""

from collections.abc import Iterator

from callsheet.compiler.graph import IMPLICIT_COMMIT
from callsheet.compiler.open_tools import covers, may_name_a_tool, may_permit
from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.compiler.rules.tool_policies import unknown_tool
from callsheet.core.spelling import suggest
from callsheet.core.tools import COMMIT, FINISH, is_mcp, is_wildcard


def check(subject: Subject) -> Iterator[Finding]:
    yield from _granted_tools(subject)
    for node in subject.model_nodes:
        if node.it.plain and subject.graph.must_commit and COMMIT not in node.it.grant.tools:
            allow = subject.graph.profile.tools.allow
            is_misspelt = any(not may_name_a_tool(each, subject.tools) for each in allow)
            if not node.doubtful and not is_misspelt:
                message = f"A foreground run must commit, but this profile lacks `{COMMIT}`."
                help = "Allow it, or set `run.presentation` to `background`."
                yield Finding(("profiles", node.it.profile_id, "tools"), "no-commit", message, help)


def _granted_tools(subject: Subject) -> Iterator[Finding]:
    for node in subject.working_nodes:
        profile = subject.graph.profiles[node.it.profile_id]
        policy = profile.tools
        for index, name in enumerate(node.it.grant.tools):
            where = node.at("grant", "tools", index)
            # The interpreter's own commit needs no allowance, though a deny still stops it.
            is_implicit = (node.it.id, node.it.kind, name) == (IMPLICIT_COMMIT, "tool", COMMIT)
            if name not in subject.tools or (node.it.kind == "tool" and is_wildcard(name)):
                yield unknown_tool(where, name, subject.tools)
            elif node.it.kind == "tool" and subject.tools[name].visibility == "model":
                message = f"Only a model can call `{name}`."
                yield Finding(where, "tool-not-allowed", message, "Remove this node.")
            elif name == FINISH or node.doubtful:
                continue
            elif covers(policy.deny, name):
                message = f"The profile `{profile.id}` denies `{name}`."
                help = "A plan commits its reply, unless its `run.presentation` is `background`."
                yield Finding(where, "tool-not-allowed", message, help if is_implicit else "")
            elif not is_implicit and not may_permit(policy, name):
                misspelt = (each for each in policy.allow if each not in subject.tools)
                if not suggest(name, misspelt):
                    message = f"The profile `{profile.id}` does not allow `{name}`."
                    help = "Add it to the profile's `tools.allow`."
                    help += " `*` allows no MCP tool." if is_mcp(name) else ""
                    yield Finding(where, "tool-not-allowed", message, help)
