"""Fetch the resources and prompts that a plan names, and freeze them into it.

A pack comes from a stranger, so nothing of its own choosing is sent to a server: a resource must
be one that the server lists, and a prompt takes arguments only if the host has said that it may.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from callsheet.compiler.graph import CompiledPlan, Fetched
from callsheet.compiler.open_tools import covers
from callsheet.compiler.wanted_texts import wanted_components, wanted_files
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.facts import McpLeftOut
from callsheet.core.paths import MCP_ROOT, as_name, glob_matches, is_glob, may_lie_under, root_of
from callsheet.core.spelling import choices_help
from callsheet.core.tools import Catalogue, names_tool
from callsheet.host.services import Services
from callsheet.host.starting.linking import require_configured
from callsheet.spec.settings import McpComponent, McpPrompt

_DENIED = "The host's policy denies the server."


async def fetched(
    services: Services, plan: CompiledPlan, wanted: Mapping[str, bool], parent: CompiledPlan | None
) -> tuple[CompiledPlan, list[McpLeftOut]]:
    fetcher = _Fetcher(services, parent)
    for glob, is_needed in wanted.items():
        await fetcher.add_files(glob, is_needed)
    for part in wanted_components(plan):
        await fetcher.add_component(part)
    return _holding(plan, fetcher.files, fetcher.texts), list(dict.fromkeys(fetcher.warnings))


def placeholders(plan: CompiledPlan, tools: Catalogue, given: Mapping[str, str]) -> CompiledPlan:
    named = (path for path in wanted_files(plan, tools) if not is_glob(path))
    files = {path: f"[{path}]" for path in named if _is_resource(path)}
    texts: dict[str, Fetched] = {
        part.key: (("user" if isinstance(part, McpPrompt) else "system", f"[{part.key}]"),)
        for part in wanted_components(plan)
    }
    return _holding(plan, files | dict(given), texts)


def _holding(plan: CompiledPlan, files: dict[str, str], texts: dict[str, Fetched]) -> CompiledPlan:
    own = {path: text for path, text in plan.files.items() if root_of(path) != MCP_ROOT}
    if (own | files, texts) == (plan.files, plan.fetched):
        return plan
    return plan.with_parts(files=own | files, fetched=texts)


def _is_resource(glob: str) -> bool:
    """Beside a server's resources lie its tools' results, which are not fetched."""
    return may_lie_under(glob, f"{MCP_ROOT}/{glob.split('/')[1]}/resources")


class _Fetcher:
    def __init__(self, services: Services, parent: CompiledPlan | None) -> None:
        self._services = services
        self.files = {
            path: text
            for path, text in (parent.files if parent else {}).items()
            if root_of(path) == MCP_ROOT
        }
        self.texts = dict(parent.fetched if parent else {})
        self.warnings: list[McpLeftOut] = []
        self._listings: dict[str, dict[str, str]] = {}
        self._read: dict[tuple[str, str], str] = {}
        self._count = self._chars = 0

    async def add_files(self, glob: str, is_needed: bool) -> None:
        if glob in self.files or not _is_resource(glob):
            return
        named, names = glob.split("/")[1], self._services.mcp.names
        servers = [s for s in names if fnmatchcase(s, named)] if is_glob(named) else [named]
        for server in servers:
            if self._is_denied(server):
                self._miss(server, glob, _DENIED, is_needed)
                continue
            listed = await self._listing(server)
            matches = [path for path in listed if glob_matches(glob, path)]
            if not matches and not is_glob(named):
                self._miss(server, glob, _unlisted(glob, listed), is_needed)
            new = [path for path in matches if path not in self.files]
            self._check_limits(glob, more=len(new))
            for path in new:
                self.files[path] = await self._resource(server, listed[path])

    async def add_component(self, part: McpComponent) -> None:
        if part.key in self.texts:
            return
        if self._is_denied(part.server):
            self._miss(part.server, part.subject, _DENIED, part.required)
        elif isinstance(part, McpPrompt):
            await self._add_prompt(part)
        elif part.subject in (uris := (await self._listing(part.server)).values()):
            self.texts[part.key] = (("system", await self._resource(part.server, part.subject)),)
        else:
            self._miss(part.server, part.subject, _unlisted(part.subject, uris), part.required)

    async def _add_prompt(self, part: McpPrompt) -> None:
        server, mcp = part.server, self._services.mcp
        require_configured(self._services, server)
        trusted = self._services.config.mcp_servers[server].auto_approve
        if part.args and not names_tool(trusted, entry := f"prompts/{part.name}"):
            raise UsageError(
                "mcp.not_approved",
                f"The plan gives arguments to the prompt `{part.name}` of `{server}`, which could "
                f"make that server read whatever they name. To allow it, add `{entry}` to "
                f"`mcpServers.{server}.autoApprove` in config.yaml.",
                fixer="host",
            )
        if part.name not in (names := [each.name for each in await mcp.prompts(server)]):
            self._miss(server, part.name, _unlisted(part.name, names), part.required)
            return
        self._check_limits(part.key, more=1)
        messages = await mcp.get_prompt(server, part.name, part.args)
        self._add(part.key, sum(len(text) for _, text in messages))
        self.texts[part.key] = tuple(
            ("assistant" if role == "assistant" else "user", text) for role, text in messages
        )

    def _is_denied(self, server: str) -> bool:
        return covers(self._services.config.policy.deny_tools, f"mcp.{server}.*")

    async def _listing(self, server: str) -> dict[str, str]:
        """Each resource's URI, by its path."""
        if server not in self._listings:
            require_configured(self._services, server)
            self._listings[server] = paths = {}
            seen = Counter[str]()
            listed = await self._services.mcp.resources(server)
            for each in sorted((r for r in listed if not r.is_template), key=lambda r: r.uri):
                seen[name := as_name(each.name)] += 1
                # No name has a `~` of its own, so a numbered one is nobody else's.
                number = f"~{seen[name]}" if seen[name] > 1 else ""
                paths[f"{MCP_ROOT}/{server}/resources/{name}{number}"] = each.uri
        return self._listings[server]

    async def _resource(self, server: str, uri: str) -> str:
        if (server, uri) not in self._read:
            self._check_limits(uri, more=1)
            self._read[server, uri] = await self._services.mcp.read_resource(server, uri)
            self._add(uri, len(self._read[server, uri]))
        return self._read[server, uri]

    def _add(self, name: str, chars: int) -> None:
        self._count += 1
        self._chars += chars
        self._check_limits(name, more=0)

    def _check_limits(self, name: str, more: int) -> None:
        if self._count + more > limits.MCP_FETCHES:
            most = f"{limits.MCP_FETCHES:,} resources and prompts"
        elif self._chars > limits.MCP_FETCHED_CHARS:
            most = f"{limits.MCP_FETCHED_CHARS:,} characters"
        else:
            return
        message = f"With `{name}`, the plan asks its MCP servers for more than {most}. Name fewer."
        raise UsageError("mcp.too_large", message, fixer="author")

    def _miss(self, server: str, name: str, reason: str, is_needed: bool) -> None:
        if is_needed:
            message = f"The plan needs `{name}` from the MCP server `{server}`. {reason}"
            raise UsageError("mcp.plan_mismatch", message, fixer="author")
        self.warnings.append(McpLeftOut(server, name, reason))


def _unlisted(name: str, listed: Collection[str]) -> str:
    return f"The server does not list it. {choices_help(name, listed)}".strip()
