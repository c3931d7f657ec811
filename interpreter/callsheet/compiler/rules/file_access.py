"""A node may see the files that it reads, and may write those that it must."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from callsheet.compiler.grants import SCRATCH
from callsheet.compiler.graph import Grant, ModelNode, ToolNode
from callsheet.compiler.rules.paths import is_valid
from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.core.paths import clean_path, is_glob, is_read_only, root_of
from callsheet.spec.located import Span, Where


class PlanReader(NamedTuple):
    """Stands for a node with no grant, or for `outputs`, which read as the run's profile does."""

    id: str
    profile_id: str
    grant: Grant


Reader: TypeAlias = ModelNode | ToolNode | PlanReader


def check(subject: Subject) -> Iterator[Finding]:
    for node in subject.model_nodes:
        if node.doubtful:
            continue
        for where, path in subject.needed_files(node):
            yield from hidden(where, path, node.it)
        for where, path in subject.promised_files(node):
            if is_valid(path, clean_path):
                yield from unwritable(where, path, node.it)
        for index, glob in enumerate(node.it.grant.writable.globs):
            # Every node is offered `scratch/`, whether or not its profile has that root.
            if glob == SCRATCH or root_of(glob) in node.it.grant.writable.roots:
                continue
            if is_valid(glob) and not is_glob(root_of(glob)):
                yield from unwritable(node.at("grant", "writable", "globs", index), glob, node.it)


def hidden(where: Where, path: str, node: Reader, within: Span | None = None) -> Iterator[Finding]:
    scope, root = node.grant.visible, root_of(path)
    if not is_valid(path) or is_glob(root):
        return
    if root not in scope.roots:
        help = f"Add `{root}` to `workspace.visibleRoots` of the profile `{node.profile_id}`."
    elif not is_glob(path) and not scope.covers(path) and all(map(is_valid, scope.globs)):
        help = "Add it to the node's `visibleFiles`."
    else:
        return
    yield Finding(where, "hidden-file", f"`{node.id}` cannot see `{path}`.", help, within=within)


def unwritable(where: Where, path: str, node: ModelNode | ToolNode) -> Iterator[Finding]:
    if not node.grant.writable.covers(path):
        root = root_of(path)
        help = f"Add `{root}` to `workspace.writableRoots` of the profile `{node.profile_id}`."
        if is_read_only(path):
            help = f"The files under `{root}/` are read-only."
        yield Finding(where, "unwritable-file", f"`{node.id}` cannot write `{path}`.", help)
