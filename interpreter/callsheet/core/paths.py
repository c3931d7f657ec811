"""Workspace paths. They name rows of a run's workspace, and never reach the file system."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from callsheet.core import limits
from callsheet.core.errors import ToolError

ROOTS = ("output", "scratch", "plan", "summaries", "persist")
PACK_ROOT = "pack"
"""The pack's own text files."""
MCP_ROOT = "mcp"
"""MCP servers' resources, and those of their tools' results that were too large to show."""
READ_ONLY_ROOTS = (PACK_ROOT, MCP_ROOT)
ALL_ROOTS = (*ROOTS, *READ_ONLY_ROOTS)
PERSIST_ROOT = "persist"
DIRECT_OUTPUT = "output/direct_output.md"

# The punctuation is what Windows forbids in names: an exported workspace must open anywhere.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff\\:<>"|]')
_WILDCARD = re.compile(r"[*?]")


def is_glob(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def root_of(path: str) -> str:
    return path.partition("/")[0]


def is_read_only(path: str) -> bool:
    return root_of(path) in READ_ONLY_ROOTS


def as_name(text: str) -> str:
    """Anybody's text as one name in a path."""
    plain = _FORBIDDEN.sub("_", re.sub(r"[/*?~]", "_", unicodedata.normalize("NFC", text)))
    return plain[: limits.PATH_CHARS // 2].rstrip(". ") or "_"


def may_lie_under(glob: str, folder: str) -> bool:
    """Whether the pattern could match a file beneath the folder."""
    patterns, names = glob.split("/"), folder.split("/")
    for pattern, name in zip(patterns, names, strict=False):
        if pattern == "**" or not glob_matches(pattern, name):
            return pattern == "**"
    return len(patterns) > len(names)


def clean_glob(text: str) -> str:
    """The one spelling of a pattern, folder or file, or a `ToolError` that says what is wrong."""
    if len(text) > limits.PATH_CHARS:
        raise _invalid(text[:40] + "...", f"is longer than {limits.PATH_CHARS} characters")
    if text.startswith("/") or re.match(r"[A-Za-z]:", text):
        raise _invalid(text, "is absolute")
    if found := _FORBIDDEN.search(text):
        raise _invalid(text, f"contains {found[0]!r}")
    parts = [p for p in unicodedata.normalize("NFC", text).split("/") if p not in ("", ".")]
    if not parts:
        raise _invalid(text, "is empty")
    if ".." in parts:
        raise _invalid(text, "contains '..'")
    # Windows drops these, which would turn `.. ` into `..` and two names into one.
    if any(part.endswith((".", " ")) for part in parts):
        raise _invalid(text, "has a name that ends with a dot or a space")
    if parts[0] not in ALL_ROOTS and not is_glob(parts[0]):
        raise _invalid(text, "is outside the workspace's roots")
    return "/".join(parts)


def clean_path(text: str) -> str:
    """As `clean_glob`, for the path of one file."""
    path = clean_glob(text)
    if is_glob(path):
        raise _invalid(text, "is a pattern, not one file")
    if "/" not in path or text.endswith("/"):
        raise _invalid(text, "is a folder, not a file")
    return path


def glob_matches(glob: str, path: str) -> bool:
    """`*` and `?` stay within one name; `**` stands for any number of folders."""
    return glob == path or glob == "**" or _parts_match(glob.split("/"), path.split("/"))


def _parts_match(patterns: Sequence[str], names: Sequence[str]) -> bool:
    # Tracks every position reachable so far, since backtracking over `**` can take forever.
    reached = {0}
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached), len(names) + 1))
            continue
        literal_brackets = pattern.replace("[", "[[]")
        reached = {
            at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], literal_brackets)
        }
        if not reached:
            return False
    return len(names) in reached


def _invalid(text: str, reason: str) -> ToolError:
    return ToolError(
        "workspace.invalid_path",
        f"The path {text!r} {reason}.",
        f"Use a relative path with `/`, such as output/main.md, under {', '.join(ROOTS)}.",
    )
