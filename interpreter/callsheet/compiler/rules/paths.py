"""Every path and pattern is one that a workspace can hold."""

from collections.abc import Callable, Iterator

from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.core.errors import ToolError
from callsheet.core.paths import ALL_ROOTS, PACK_ROOT, clean_glob, clean_path, is_read_only, root_of
from callsheet.core.spelling import suggest
from callsheet.spec.located import Span, Where


def check(subject: Subject) -> Iterator[Finding]:
    for where, path, clean in _paths(subject):
        yield from path_faults(where, path, clean)


def is_valid(path: str, clean: Callable[[str], str] = clean_glob) -> bool:
    """Other rules pass over a path that this one reports."""
    return not any(path_faults((), path, clean))


def path_faults(
    where: Where, path: str, clean: Callable[[str], str], within: Span | None = None
) -> Iterator[Finding]:
    if "{{" in path and clean is not _pack_path:
        message = "This path is not a template, so `{{` would be part of a file's name."
        help = "A tool node's `path` is a template. In an expression, join text with `~`."
        yield Finding(where, "invalid-path", message, help, within=within)
        return
    try:
        if (tidy := clean(path)) != path:
            yield Finding(where, "invalid-path", f"Write this path as `{tidy}`.", within=within)
    except ToolError as error:
        root, help = root_of(path), error.details["hint"]
        if meant := suggest(root, ALL_ROOTS):
            help = f"Did you mean `{meant}{path.removeprefix(root)}`?"
        yield Finding(where, "invalid-path", error.message, help, within=within)


def _paths(subject: Subject) -> Iterator[tuple[Where, str, Callable[[str], str]]]:
    for path in subject.graph.files:
        yield ("files", path), path, _pack_path
    for profile in subject.profiles:
        for index, artifact in enumerate(profile.it.artifacts):
            yield profile.at("artifacts", index, "path"), artifact.path, clean_path
    for frame in subject.frames:
        for index, component in enumerate(frame.it.components):
            if component.type == "WorkspaceFile":
                yield frame.at("components", index, "path"), component.path, clean_glob
    for node in subject.model_nodes:
        for where, path in subject.promised_files(node):
            yield where, path, clean_path
        for index, glob in enumerate(node.it.reads):
            yield node.at("reads", index), glob, clean_glob
    for each in subject.working_nodes:
        for key in ("visible", "writable"):
            for index, glob in enumerate(getattr(each.it.grant, key).globs):
                yield each.at("grant", key, "globs", index), glob, clean_glob


def _pack_path(path: str) -> str:
    return clean_path(path if is_read_only(path) else f"{PACK_ROOT}/{path}")
