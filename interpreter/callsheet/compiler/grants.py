"""Work out what a node may do, from its own keys and its profile.

What a node asks for by name is put in its grant even if it may not have it. The rules then refuse
the graph, as they would one that was compiled elsewhere.
"""

from callsheet.compiler.graph import Profile
from callsheet.compiler.open_tools import may_permit
from callsheet.core.errors import ToolError
from callsheet.core.paths import ALL_ROOTS, READ_ONLY_ROOTS, clean_glob
from callsheet.core.spelling import choices_help
from callsheet.core.tools import (
    COMMIT,
    FINISH,
    STEERING,
    UNLOCKED_ONLY,
    Catalogue,
    grants_tool,
    is_mcp,
    is_wildcard,
    names_tool,
)
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.located import Located

EVERYTHING = "**"
SCRATCH = "scratch/**"


def tidied(path: Located) -> Located:
    """In its one spelling, where `folder/` is all beneath it. An invalid one is left as it is."""
    try:
        clean = clean_glob(path.value)
    except ToolError:
        return path
    is_folder = path.value.endswith("/") or clean in ALL_ROOTS
    return path.holding(f"{clean}/{EVERYTHING}" if is_folder else clean)


def tidy_paths(node: Located) -> None:
    keys = node.value
    if write_to := keys.get("writeTo"):
        keys["writeTo"] = tidied(write_to)
    for key in keys.keys() & {"reads", "expectedArtifacts"}:
        keys[key] = keys[key].holding(list(map(tidied, keys[key].value)))


def is_locked(node: Located) -> bool:
    locked = node.get("locked")
    return locked is None or bool(locked.value)


class Grants:
    """Grants under one profile, which is in the graph's shape."""

    def __init__(self, profile: Located, tools: Catalogue, found: list[Diagnostic]) -> None:
        self._profile = profile
        self._order = {name: index for index, name in enumerate(tools)}
        self._found = found
        frozen = Profile.model_validate(profile.plain())
        self._policy = frozen.tools
        self._permitted = [n for n in tools if n not in STEERING and self._policy.permits(n)]
        self._tools = tools
        self._permitted += filter(self._is_open, self._policy.allow)
        self._steering = [name for name in frozen.steering if name in tools]

    def for_plain_run(self, place: Located) -> Located:
        tools = {name: place.holding(name) for name in (*self._permitted, *self._steering, FINISH)}
        return self._grant(place, tools, None, None)

    def as_ceiling(self, place: Located) -> Located:
        """The bounds of a free plan that has this profile."""
        tools = {name: place.holding(name) for name in (*self._by_default(), FINISH)}
        return place.holding(
            {
                "grant": self._grant(place, tools, None, None),
                "profiles": [self._profile["id"]],
                "roles": [self._profile["model"]],
                "maxRounds": self._policy.max_rounds,
            }
        )

    def offer(self, node: Located, name: str) -> None:
        """Adds a steering tool to a resolved node's grant, unless the profile denies it."""
        if name in self._order and self._policy.permits(name):
            granted = node["grant"]["tools"]
            tools = {name: node.holding(name)} | {each.value: each for each in granted.value}
            granted.value = self._in_order(tools)

    def for_tool_node(self, node: Located) -> Located:
        return self._grant(node, {node["tool"].value: node["tool"]}, None, None)

    def for_model_node(self, node: Located) -> Located:
        is_loop = not node.get("writeTo") and not node.get("returns")
        steering = [n for n in self._steering if n not in UNLOCKED_ONLY or not is_locked(node)]
        if node.get("allowedTools") or not is_loop:
            tools = self._listed(node, steering, is_loop=is_loop)
        else:
            tools = {name: node.holding(name) for name in (*self._by_default(), *steering)}
        if is_loop and not is_locked(node):
            tools = {name: node.holding(name) for name in steering} | tools
        if is_loop:
            tools[FINISH] = node.holding(FINISH)
        else:
            tools.pop(FINISH, None)
        writable = [*node.items_of("expectedArtifacts"), node.holding(SCRATCH)]
        writable += map(tidied, node.items_of("writableFiles"))
        if write_to := node.get("writeTo"):
            writable.insert(0, write_to)
        visible = list(map(tidied, node.items_of("visibleFiles")))
        is_unbounded = not is_locked(node) and not node.get("writableFiles")
        return self._grant(
            node,
            tools,
            visible if node.get("visibleFiles") else None,
            None if is_unbounded else writable,
        )

    def _is_open(self, entry: str) -> bool:
        """Whether it is for an MCP server to say what it names, when a run starts."""
        is_unknown = is_mcp(entry) and entry not in self._order
        return is_unknown and entry in self._tools and may_permit(self._policy, entry)

    def _by_default(self) -> list[str]:
        return [name for name in self._permitted if name != COMMIT]

    def _by_wildcard(self, pattern: str) -> list[str]:
        if self._is_open(pattern):
            return [pattern]
        return [name for name in self._by_default() if grants_tool([pattern], name)]

    def _listed(self, node: Located, steering: list[str], *, is_loop: bool) -> dict[str, Located]:
        tools: dict[str, Located] = {}
        for entry in node.items_of("allowedTools"):
            names = self._by_wildcard(entry.value) if is_wildcard(entry.value) else [entry.value]
            if is_wildcard(entry.value) and (is_loop or entry.value != "*"):
                names += [name for name in steering if names_tool([entry.value], name)]
            tools |= {name: entry.holding(name) for name in names}
            if not names and not node.doubtful:
                message = f"`{entry.value}` matches no tool that this node's profile allows."
                help = choices_help(entry.value, self._permitted)
                self._found.append(entry.diagnostic("unknown-tool", message, help))
                node.doubtful = True
        return tools

    def _in_order(self, tools: dict[str, Located]) -> list[Located]:
        last = len(self._order)
        return [tools[name] for name in sorted(tools, key=lambda name: self._order.get(name, last))]

    def _grant(
        self,
        node: Located,
        tools: dict[str, Located],
        visible: list[Located] | None,
        writable: list[Located] | None,
    ) -> Located:
        def scope(roots: list[Located], globs: list[Located] | None) -> dict[str, object]:
            distinct = {glob.value: glob for glob in reversed(globs or ())}
            kept = [EVERYTHING] if globs is None else list(reversed(distinct.values()))
            return {"roots": roots, "globs": kept}

        readable = [*self._profile.items_of("visibleRoots"), *map(node.holding, READ_ONLY_ROOTS)]
        return node.holding(
            {
                "tools": self._in_order(tools),
                "visible": scope(readable, visible),
                "writable": scope(self._profile.items_of("writableRoots"), writable),
            }
        )
