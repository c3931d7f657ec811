"""No parallel branch writes what another reads or writes. `templates` runs this, with the reads.

A tool node's templated path can only be guessed at, so it earns a warning. A path that an
expression computes, or that a model chooses, is not known here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from callsheet.compiler.grants import EVERYTHING, SCRATCH
from callsheet.compiler.graph import Node
from callsheet.compiler.rules.overlaps import overlapping
from callsheet.compiler.rules.path_arguments import path_argument
from callsheet.compiler.rules.paths import is_valid
from callsheet.compiler.rules.subject import Cause, Finding, Placed, Subject
from callsheet.expressions import Checked, tree
from callsheet.expressions.targets import parse_target
from callsheet.spec.located import Where

Uses = Mapping[Where, Sequence[Checked]]


class _Access(NamedTuple):
    name: str
    """A path or a pattern, or the name of a state field."""
    writes: bool = False
    is_state: bool = False
    is_guess: bool = False

    @property
    def verb(self) -> str:
        verb = "write" if self.writes else "read"
        return f"may {verb}" if self.is_guess else f"{verb}s"

    def __str__(self) -> str:
        if self.is_state:
            return "`state`" if self.name == EVERYTHING else f"`state.{self.name}`"
        return "every file" if self.name == EVERYTHING else f"`{self.name}`"


def races(subject: Subject, uses: Uses) -> Iterator[Finding]:
    for group in subject.nodes:
        if group.it.kind == "group" and group.it.parallel:
            yield from _races(subject, subject.children(group), uses)


def _races(subject: Subject, branches: list[Placed[Node]], uses: Uses) -> Iterator[Finding]:
    users: dict[_Access, dict[int, None]] = {}
    for index, branch in enumerate(branches):
        for node, _ in subject.steps_from(branch):
            for access in _accesses(subject, node, uses):
                users.setdefault(access, {})[index] = None
    # The writer is blamed, and the later of two, so that one slip is reported once.
    blamed: dict[tuple[int, bool], tuple[_Access, int, _Access]] = {}
    for is_state in (False, True):
        alike = [access for access in users if access.is_state == is_state]
        for one, other in overlapping(alike, lambda access: access.name):
            for write, rival in ((one, other), (other, one)):
                for index in users[write] if write.writes else ():
                    first = next((each for each in users[rival] if each != index), None)
                    if first is not None and (first < index or not rival.writes):
                        is_guess = write.is_guess or rival.is_guess
                        blamed.setdefault((index, is_guess), (write, first, rival))
    for (index, is_guess), (write, first, rival) in blamed.items():
        if not (is_guess and (index, False) in blamed):
            yield _conflict(branches[index], write, branches[first], rival)


def _conflict(writer: Placed[Node], write: _Access, other: Placed[Node], rival: _Access) -> Finding:
    what = "it" if rival.name == write.name else rival
    message = f"`{writer.it.id}` {write.verb} {write} while `{other.it.id}` {rival.verb} {what}."
    help = "Parallel branches run in no fixed order. Move one of the two after the group."
    cause = Cause(other.at("id"), f"this {rival.verb} {rival}")
    found = Finding(writer.at("id"), "parallel-conflict", message, help, cause=cause)
    if write.is_guess or rival.is_guess:
        help += " If the paths always differ, show it in their fixed text."
        return found._replace(help=help, severity="warning")
    return found


def _accesses(subject: Subject, node: Placed[Node], uses: Uses) -> Iterator[_Access]:
    it, evaluated = node.it, uses.get(node.where, ())
    files: list[_Access] = []
    if it.kind == "plan":
        evaluated = [*evaluated, *uses.get(("plans", it.plan_id), ())]
    elif it.kind == "model":
        needed = subject.needed_files(Placed(it, node.where, node.doubtful), spare_too=True)
        files += (_Access(path) for _, path in needed)
        globs = it.grant.writable.globs
        specs = filter(None, map(subject.tools.get, it.grant.tools))
        if not it.locked and not any(spec.writes_files for spec in specs):
            globs = tuple(filter(None, [it.write_to]))
        files += (_Access(glob, True) for glob in globs if glob != SCRATCH)
    elif it.kind == "tool" and (named := path_argument(it, subject.tools)):
        files.append(_Access(named.pattern, named.writes, is_guess=named.is_computed))
    elif it.kind == "set":
        fields = (parse_target(key)[0] for key in it.assignments)
        yield from (_Access(f.value, True, True) for f in fields if isinstance(f, tree.Constant))
    for found in evaluated:
        files += (_Access(use.path) for use in found.files)
        for name, *keys in found.reads:
            if name == "state":
                yield _Access(keys[0] if keys else EVERYTHING, is_state=True)
    yield from (access for access in files if is_valid(access.name))
