"""The files that a tool node's `path` stands for."""

import re
from typing import NamedTuple

from callsheet.compiler.grants import EVERYTHING
from callsheet.compiler.graph import ToolNode
from callsheet.core.paths import is_glob
from callsheet.core.tools import Catalogue, ToolSpec, family_of
from callsheet.expressions import tree
from callsheet.expressions.templates import is_plain, parse_template


class PathArgument(NamedTuple):
    pattern: str
    writes: bool
    is_computed: bool
    """Then the pattern is a guess, with a `*` for each tag of the template."""


def takes_path(spec: ToolSpec) -> bool:
    return family_of(spec.name) == "workspace" and "path" in spec.input_schema["properties"]


def takes_one_file(spec: ToolSpec) -> bool:
    """Else its path is a folder or a pattern, and may be left out."""
    return "path" in spec.input_schema.get("required", ())


def path_argument(node: ToolNode, tools: Catalogue) -> PathArgument | None:
    """None if the tool takes no path, or the node's is at fault."""
    if (spec := tools.get(node.tool)) is None or not takes_path(spec):
        return None
    path = node.args.get("path", None if takes_one_file(spec) else EVERYTHING)
    if not isinstance(path, str) or (pattern := guessed_pattern(path)) is None:
        return None
    if not takes_one_file(spec) and not is_glob(path):
        pattern = f"{pattern.rstrip('/')}/{EVERYTHING}"
    return PathArgument(pattern, spec.writes_files, not is_plain(path))


def guessed_pattern(path: str) -> str | None:
    if is_plain(path):
        return path
    parts = parse_template(path)
    if any(isinstance(part, tree.Invalid) for part in parts):
        return None
    pattern = re.sub(r"\*+", "*", "".join(p if isinstance(p, str) else "*" for p in parts))
    return pattern if "/" in pattern else EVERYTHING
