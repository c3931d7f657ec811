"""What a node reads, or a commit requires, could have been written by then."""

from collections.abc import Iterator
from itertools import dropwhile, islice

from callsheet.compiler.graph import FileScope, ModelNode, Node, ToolNode
from callsheet.compiler.rules.path_arguments import path_argument
from callsheet.compiler.rules.paths import is_valid
from callsheet.compiler.rules.subject import Finding, Placed, Step, Subject
from callsheet.core.paths import MCP_ROOT, PACK_ROOT, PERSIST_ROOT, clean_path, is_glob, root_of
from callsheet.core.spelling import suggest
from callsheet.core.tools import COMMIT, Catalogue
from callsheet.expressions import FileUse
from callsheet.spec.located import Span, Where

_MOST_COMPARED = 100


def check(subject: Subject) -> Iterator[Finding]:
    written = _Written(subject.tools)
    # A document that could not be read may be this plan's caller.
    is_whole = not subject.is_doubtful(("files",))
    written.is_known = is_whole and not any(plan.doubtful for plan in subject.plans)
    in_loop = _Written(subject.tools)
    for step in subject.steps:
        node = step.node
        written.is_known &= not node.doubtful
        if _is_loop(node.it) and not any(_is_loop(each.it) for each in step.around):
            in_loop = _all_written(subject, node)
        written.in_earlier_pass = in_loop if _may_sit_out_a_pass(step) else None
        if not isinstance(node.it, ModelNode | ToolNode):
            continue
        if node.it.kind == "model" and not node.doubtful:
            model = Placed(node.it, node.where, node.doubtful)
            yield from _reads(subject, model, written)
            yield from _promises(model, written)
        written.add(node.it)
        if node.it.kind == "model" and node.it.must_plan and node.it.stretch:
            # The steps that it plans may write whatever their ceiling lets them.
            ceiling = subject.graph.plans[str(node.where[1])].ceilings[node.it.stretch]
            written.add(node.it.model_copy(update={"grant": ceiling.grant}))
        if COMMIT in node.it.grant.tools and subject.graph.plan.commit:
            yield from _commit(subject, node, written)


class _Written:
    """The files that may exist so far."""

    def __init__(self, tools: Catalogue) -> None:
        self.paths: dict[str, None] = {}
        self.is_known = True
        """False once a faulty node might have written anything."""
        self.in_earlier_pass: _Written | None = None
        self._tools = tools
        self._patterns: set[FileScope] = set()

    def may_hold(self, path: str) -> bool:
        is_there = path in self.paths or any(scope.covers(path) for scope in self._patterns)
        earlier = self.in_earlier_pass
        return is_there or not self.is_known or bool(earlier and earlier.may_hold(path))

    def can_write(self, node: ModelNode | ToolNode) -> bool:
        specs = (self._tools.get(name) for name in node.grant.tools)
        return any(spec is None or spec.writes_files for spec in specs)

    def add(self, node: ModelNode | ToolNode) -> None:
        scope, globs = node.grant.writable, list[str]()
        if node.kind == "model":
            globs += node.promised
        if self.can_write(node):
            named = path_argument(node, self._tools) if node.kind == "tool" else None
            globs += [named.pattern] if named and not named.is_computed else scope.globs
        for glob in globs:
            self.is_known &= is_valid(glob)
            if is_glob(glob):
                self._patterns.add(FileScope(roots=scope.roots, globs=(glob,)))
            else:
                self.paths[glob] = None


def _is_loop(node: Node) -> bool:
    return node.kind == "group" and bool(node.repeat or node.for_each)


def _may_sit_out_a_pass(step: Step) -> bool:
    """Such a node can wait for a file that a later node of its loop writes."""
    nodes = (each.it for each in (*step.around, step.node))
    _, *within = [*dropwhile(lambda node: not _is_loop(node), nodes)] or [step.node.it]
    return any(node.when for node in within)


def _all_written(subject: Subject, group: Placed[Node]) -> _Written:
    written = _Written(subject.tools)
    for node, _ in subject.steps_from(group):
        written.is_known &= not node.doubtful
        if isinstance(node.it, ModelNode | ToolNode):
            written.add(node.it)
    return written


def _reads(subject: Subject, node: Placed[ModelNode], written: _Written) -> Iterator[Finding]:
    for where, path in subject.needed_files(node):
        # An earlier turn may have left anything in `persist/`, and only a server knows `mcp/`.
        if not is_valid(path, clean_path) or root_of(path) in (PERSIST_ROOT, MCP_ROOT):
            continue
        if root_of(path) == PACK_ROOT:
            yield from _absent(subject, where, path)
        elif not written.may_hold(path) and node.it.grant.visible.covers(path):
            message = f"No node before `{node.it.id}` writes `{path}`."
            help = _nearest(path, reversed(written.paths))
            yield Finding(where, "never-written", message, help)
            # If the writer has the misspelling, its other readers would all be blamed too.
            written.paths[path] = None


def absent_pack_files(subject: Subject, uses: list[tuple[Where, FileUse]]) -> Iterator[Finding]:
    """Of those that expressions and tool nodes read. `templates` runs this, with the uses.

    A file that the plan asks about anywhere is taken to be optional.
    """
    optional = {use.path for _, use in uses if use.function == "exists"}
    for where, use in uses:
        if use.path not in optional and not use.is_guarded:
            yield from _absent(subject, where, use.path, (use.start, use.end))
    for node in subject.tool_nodes:
        named = path_argument(node.it, subject.tools)
        if named and not named.writes and named.pattern not in optional:
            yield from _absent(subject, node.at("args", "path"), named.pattern)


def _absent(
    subject: Subject, where: Where, path: str, within: Span | None = None
) -> Iterator[Finding]:
    is_of_pack = root_of(path) == PACK_ROOT and is_valid(path, clean_path)
    if is_of_pack and path not in subject.graph.files and not subject.is_doubtful(("files",)):
        message = f"The pack has no text file `{path}`."
        help = _nearest(path, iter(subject.graph.files))
        yield Finding(where, "missing-file", message, help, within=within)


def _promises(node: Placed[ModelNode], written: _Written) -> Iterator[Finding]:
    for index, path in enumerate(node.it.expected_artifacts):
        is_met = path == node.it.write_to or written.can_write(node.it) or written.may_hold(path)
        if not is_met and is_valid(path, clean_path) and root_of(path) != PERSIST_ROOT:
            message = f"`{node.it.id}` has no tool with which to write `{path}`."
            help = "Allow it `workspace.write_file`, or use `writeTo`."
            yield Finding(node.at("expectedArtifacts", index), "never-written", message, help)


def _commit(subject: Subject, node: Placed[object], written: _Written) -> Iterator[Finding]:
    for artifact in subject.graph.profile.artifacts:
        path = artifact.path
        is_due = artifact.required and is_valid(path, clean_path) and root_of(path) != PERSIST_ROOT
        if is_due and not written.may_hold(path) and path not in subject.graph.files:
            message = f"The reply needs `{path}`, but no node can write it before the commit."
            help = f"Give a node `writeTo: {path}` or `expectedArtifacts: [{path}]`."
            if near := suggest(path, islice(reversed(written.paths), _MOST_COMPARED)):
                help = f"A node writes `{near}`. Is that misspelt?"
            if subject.graph.model_nodes and subject.graph.model_nodes[0].plain:
                help = "Let the profile use `workspace.write_file`, and write to that root."
            yield Finding(node.where, "missing-artifact", message, help)
            written.paths[path] = None


def _nearest(path: str, known: Iterator[str]) -> str:
    meant = suggest(path, islice(known, _MOST_COMPARED))
    return f"Did you mean `{meant}`?" if meant else ""
