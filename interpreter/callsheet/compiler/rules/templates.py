"""Every template and expression is well typed, and uses only what exists by the time it runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal, TypeAlias

from callsheet.compiler.graph import GroupNode, ModelNode, Node, Plan, Profile, SetNode, ToolNode
from callsheet.compiler.rules.assignments import check_assignments
from callsheet.compiler.rules.file_access import PlanReader, Reader, hidden
from callsheet.compiler.rules.file_flow import absent_pack_files
from callsheet.compiler.rules.habits import PLACEHOLDER, check_expression, check_template
from callsheet.compiler.rules.names import IN_ANY_PLAN, Names
from callsheet.compiler.rules.parallel import races
from callsheet.compiler.rules.paths import path_faults
from callsheet.compiler.rules.subject import Cause, Finding, Placed, Subject
from callsheet.compiler.rules.tool_arguments import argument_faults, input_faults
from callsheet.core.paths import clean_path
from callsheet.core.records import Json
from callsheet.expressions import ANY, Checked, FileUse, ObjectType, Type
from callsheet.expressions.types import LIST, item_type
from callsheet.spec.located import Where
from callsheet.spec.settings import Frame


def check(subject: Subject) -> Iterator[Finding]:
    survey = Survey(subject)
    survey.outputs_of(subject.graph.main)
    yield from survey.findings
    yield from races(subject, survey.uses)
    yield from absent_pack_files(subject, survey.files)
    in_use = {node.it.profile_id for node in subject.model_nodes if node.it.frame is None}
    for profile in subject.profiles:
        if profile.it.id not in in_use:
            for where, source in _of_profile(profile.it, has_frame=True):
                yield from _faults(where, check_template(source, IN_ANY_PLAN), None)


class Survey:
    """What checking the plans finds. Each is checked once, when its outputs are first needed."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.findings: list[Finding] = []
        self.uses: dict[Where, list[Checked]] = defaultdict(list)
        """By the place of each node or plan: all that it evaluates."""
        self.files: list[tuple[Where, FileUse]] = []
        self._checked: dict[str, _PlanCheck] = {}

    def outputs_of(self, id: str) -> Type:
        return self._finished(id).outputs

    def names_after(self, id: str) -> dict[str, Type]:
        return self._finished(id).names.now

    def names_at(self, id: str, node: Where, key: str | int | None) -> dict[str, Type]:
        """What an expression under that key of a node can use."""
        check = _PlanCheck(self, self.subject.plan(id))
        stage = key if key in ("when", "repeat") else "body"
        # The walk is left suspended there, since the names change as it goes on.
        for reader, reached in check.walk():
            if reader.where == node and reached == stage:
                return check.names.in_checks(reader) if key == "checks" else check.names.now
        return check.names.now

    def _finished(self, id: str) -> "_PlanCheck":
        if id not in self._checked:
            self._checked[id] = check = _PlanCheck(self, self.subject.plan(id))
            for _ in check.walk():
                pass
        return self._checked[id]


_Stop: TypeAlias = tuple[Placed[Node], Literal["when", "body", "repeat"]]
"""A node, and the part of it that is about to be checked."""


class _PlanCheck:
    def __init__(self, survey: Survey, plan: Placed[Plan]) -> None:
        self.names = Names(survey.subject, plan)
        self.outputs = ANY
        self._survey = survey
        self._subject = survey.subject
        self._plan = plan
        self._shared: dict[Where, tuple[Hashable, Checked]] = {}

    def walk(self) -> Iterator[_Stop]:
        plan = self._plan
        yield from self._nodes(plan)
        outputs = {
            name: self._expression(plan, ("outputs", name), source).type
            for name, source in plan.it.outputs.items()
        }
        self.outputs = ObjectType(outputs, ANY if plan.doubtful else None)

    def _nodes(self, parent: Placed[Plan | Node]) -> Iterator[_Stop]:
        for node in self._subject.children(parent):
            it = node.it
            result = self._survey.outputs_of(it.plan_id) if it.kind == "plan" else None
            with self.names.at(it, result):
                yield from self._node(node)

    def _node(self, node: Placed[Node]) -> Iterator[_Stop]:
        it, findings = node.it, self._survey.findings
        yield node, "when"
        if it.when is not None:
            self.names.assume(it, it.when, self._expression(node, ("when",), it.when))
        yield node, "body"
        if it.cache_key is not None:
            self._expression(node, ("cacheKey",), it.cache_key)
        if it.kind == "model":
            self._model(node, it)
        elif it.kind == "group":
            yield from self._group(node, it)
        elif it.kind == "set":
            self._set(node, it)
        elif it.kind == "tool":
            templates = dict(self._arguments(node, node.at("args"), it.args))
            if not node.doubtful:
                findings += argument_faults(node.where, it, templates, self._subject.tools)
        else:
            templates = dict(self._arguments(node, node.at("with"), it.args))
            if not (called := self._subject.plan(it.plan_id)).doubtful and not node.doubtful:
                findings += input_faults(node.where, it, templates, called.it)

    def _model(self, node: Placed[Node], it: ModelNode) -> None:
        names = self.names
        profile = self._subject.graph.profiles[it.profile_id]
        for where, source in _of_profile(profile, has_frame=it.frame is None):
            self._note(node, where, self._shared_template(where, source))
        for id in self._subject.graph.reach_of(it).everyone:
            for where, source in _of_profile(self._subject.graph.profiles[id], has_frame=True):
                self._note(node, where, self._shared_template(where, source))
        for where, source in _of_frame(node.at("frame"), it.frame):
            self._template(node, where, source)
        if not it.literal:
            self._template(node, node.at("prompt"), it.prompt)
        for index, each in enumerate(it.checks):
            found = check_expression(each.that, names.in_checks(node), ANY, names.defined)
            self._note(node, node.at("checks", index, "that"), found)

    def _shared_template(self, where: Where, source: str) -> Checked:
        """A profile may serve every node, so it is checked again only if its names have changed."""
        meaning, found = self._shared.get(where, (None, None))
        if found is None or meaning != self.names.meaning(found):
            found = check_template(source, self.names.now, self.names.defined)
            self._shared[where] = self.names.meaning(found), found
        return found

    def _group(self, node: Placed[Node], it: GroupNode) -> Iterator[_Stop]:
        item = ANY
        if it.for_each:
            item = item_type(
                self._expression(node, ("forEach", "in"), it.for_each.items, LIST).type
            )
        self.names.enter(it, item)
        yield from self._nodes(node)
        yield node, "repeat"
        if it.repeat and it.repeat.until is not None:
            self._expression(node, ("repeat", "until"), it.repeat.until)

    def _set(self, node: Placed[Node], it: SetNode) -> None:
        for key, target, value in check_assignments(it, self._plan.it, self.names):
            self._note(node, node.at("set", key), target, at_key=True)
            self._note(node, node.at("set", key), value)

    def _arguments(
        self, node: Placed[Node], where: Where, value: Json
    ) -> Iterator[tuple[Where, Checked]]:
        if isinstance(value, str):
            yield where, self._template(node, where, value)
        elif isinstance(value, dict | list):
            for step, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._arguments(node, (*where, step), part)

    def _template(self, node: Placed[Node], where: Where, source: str) -> Checked:
        return self._note(node, where, check_template(source, self.names.now, self.names.defined))

    def _expression(
        self, owner: Placed[Plan | Node], keys: Where, source: str, due: Type = ANY
    ) -> Checked:
        found = check_expression(source, self.names.now, due, self.names.defined)
        return self._note(owner, owner.at(*keys), found)

    def _note(
        self, owner: Placed[Plan | Node], where: Where, found: Checked, *, at_key: bool = False
    ) -> Checked:
        self._survey.uses[owner.where].append(found)
        self._survey.files += ((where, use) for use in found.files)
        for fault in _faults(where, found, self._reader(owner) if found.files else None):
            if self.names.is_whole or fault.code != "unknown-name":
                self._survey.findings.append(fault._replace(at_key=at_key))
        return found

    def _reader(self, owner: Placed[Plan | Node]) -> Reader | None:
        graph = self._subject.graph
        if isinstance(owner.it, ModelNode | ToolNode):
            return None if owner.doubtful else owner.it
        if self._subject.is_doubtful(("profiles", graph.profile_id)):
            return None
        return PlanReader(owner.it.id, graph.profile_id, graph.own_grant)


def _of_profile(profile: Profile, *, has_frame: bool) -> Iterator[tuple[Where, str]]:
    yield ("profiles", profile.id, "instructions"), profile.instructions
    yield from _of_frame(("profiles", profile.id, "frame"), profile.frame if has_frame else None)


def _of_frame(where: Where, frame: Frame | None) -> Iterator[tuple[Where, str]]:
    for index, component in enumerate(frame.components if frame else ()):
        if component.type == "Text":
            yield (*where, "components", index, "text"), component.text


def _faults(where: Where, found: Checked, reader: Reader | None) -> Iterator[Finding]:
    for problem in found.problems:
        span = problem.start, problem.end
        cause = Cause(problem.origin, "this lets it be skipped") if problem.origin else None
        fault = Finding(
            where, problem.code, problem.message, problem.help, within=span, cause=cause
        )
        yield fault._replace(severity="warning") if problem.code == PLACEHOLDER else fault
    for use in found.files:
        span = use.start, use.end
        if faults := list(path_faults(where, use.path, clean_path, span)):
            yield from faults
        elif reader:
            yield from hidden(where, use.path, reader, span)
