"""Hold each Test to the plan that it runs, so that a slip in it is found before anything runs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import get_args

from callsheet.compiler.graph import CompiledPlan, Node
from callsheet.compiler.resolver import Resolver
from callsheet.compiler.rules import diagnose, diagnostic_of
from callsheet.compiler.rules.schemas import type_of_field
from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.compiler.rules.templates import Survey
from callsheet.compiler.script_names import SUMMARY, named_nodes
from callsheet.core.chat import REWRITING, GenerationType
from callsheet.core.errors import ToolError
from callsheet.core.facts import Status
from callsheet.core.paths import ALL_ROOTS, MCP_ROOT, PERSIST_ROOT, ROOTS, clean_path, root_of
from callsheet.core.records import JsonObject
from callsheet.core.spelling import choices_help
from callsheet.core.tools import DELEGATE, DICE, UPDATE_PLAN, Catalogue, is_mcp
from callsheet.expressions import (
    STRING,
    ObjectType,
    StringType,
    Type,
    check_expression,
    validator_for,
)
from callsheet.expressions.types import when_defined
from callsheet.spec.diagnostics import has_errors
from callsheet.spec.library import RUNNABLE, Document
from callsheet.spec.located import Located, Where
from callsheet.spec.packs import Pack
from callsheet.spec.test_documents import Scripted, TestDocument, Turn
from callsheet.spec.validation import conform

_RUN = ObjectType(
    {
        "generationType": StringType(get_args(GenerationType)),
        "status": StringType(get_args(Status)),
        "error": ObjectType({"code": STRING, "message": STRING}),
    }
)


@dataclass(frozen=True)
class Case:
    """A Test that is ready to run."""

    id: str
    test: TestDocument
    written: Located
    graph: CompiledPlan


def check_tests(pack: Pack, main: CompiledPlan | None, tools: Catalogue) -> list[Case]:
    """Faults go to the library's list. No test is held to a plan already found faulty."""
    library, found, cases = pack.library, pack.library.found, []
    is_sound = not has_errors(found)
    usual = _Target(main, tools) if main and is_sound else None

    @cache
    def target_of(entry: Document) -> _Target | None:
        resolved = Resolver(pack, tools).resolve(entry)
        found.extend(faults := diagnose(resolved.graph, tools, resolved.positions))
        return None if has_errors(faults) else _Target(resolved.graph, tools)

    for document in [each for each in library if each.kind == "Test"]:
        body, target = document.body, usual
        test = conform(body, TestDocument, found)
        if test is None or body.doubtful or not is_sound:
            continue
        # The main plan is tested as it is run: under the main profile, if there is one.
        if test.plan is not None and not (main and main.main == test.plan):
            entry = library.find(body["plan"], *RUNNABLE)
            target = target_of(entry) if entry else None
        elif main is None:
            message = "This test needs `plan`, since its file has no one plan to run."
            help = "Put the test in the plan's file or pack."
            found.append(body.diagnostic("missing-key", message, help))
        if target:
            cases.append(Case(document.id, test, body, target.graph))
            found += (diagnostic_of(finding, body) for finding in target.check(test))
    return cases


class _Target:
    def __init__(self, graph: CompiledPlan, tools: Catalogue) -> None:
        self.graph = graph
        subject = Subject(graph, tools)
        self._tools = subject.tools
        self._nodes = named_nodes(graph)
        self._names = names_at_the_end(subject)

    def check(self, test: TestDocument) -> Iterator[Finding]:
        yield from _value_faults(("state",), test.state, self.graph.state_fields, "state field")
        yield from _value_faults(("inputs",), test.inputs, self.graph.plan.inputs, "input")
        for path in test.files:
            yield from _path_faults(("files", path), path, (PERSIST_ROOT, MCP_ROOT))
        has_reply = test.history[-1].user is None if test.history else test.earlier_turns > 0
        for index, turn in enumerate(test.turns):
            where = ("turns", index)
            if (turn.swipe or turn.generation in REWRITING) and turn.message is not None:
                message = "A turn that rewrites the last reply has no message."
                yield Finding((*where, "message"), "invalid-test", message, at_key=True)
            elif turn.swipe and not (index or has_reply or self.graph.card):
                message, help = "There is no reply to swipe yet.", "Begin with a `message`."
                yield Finding((*where, "swipe"), "invalid-test", message, help)
            yield from self._turn(where, turn, test.inputs)

    def _turn(self, where: Where, turn: Turn, inputs: JsonObject) -> Iterator[Finding]:
        fields = self.graph.plan.inputs
        yield from _value_faults((*where, "inputs"), turn.inputs, fields, "input")
        given = inputs | turn.inputs
        absent = [n for n, field in fields.items() if n not in given and "default" not in field]
        if absent and given.keys() <= fields.keys():
            message = f"The plan needs a value for: {', '.join(absent)}."
            yield Finding(where, "missing-key", message, "Give it under `inputs`.")
        for name, items in turn.script.items():
            yield from self._name_faults((*where, "script", name), name, at_key=True)
            for index, item in enumerate(items):
                yield from self._item_faults((*where, "script", name, index), name, item)
        for index, name in enumerate(turn.reject):
            yield from self._name_faults((*where, "reject", index), re.sub(r"#\d+$", "", name))
        for name, files in turn.edits.items():
            place = (*where, "edits", name)
            yield from self._name_faults(place, re.sub(r"#\d+$", "", name), at_key=True)
            for path in files:
                yield from _path_faults((*place, path), path, ROOTS)
        for index, source in enumerate(turn.expect):
            yield from self._expectation_faults((*where, "expect", index), source)

    def _expectation_faults(self, where: Where, source: str) -> Iterator[Finding]:
        checked = check_expression(source, self._names)
        for each in checked.problems:
            if each.code != "maybe-missing":
                span = each.start, each.end
                yield Finding(where, each.code, each.message, each.help, within=span)
        for use in checked.files:
            for fault in _path_faults(where, use.path, ALL_ROOTS):
                yield fault._replace(at_key=False, within=(use.start, use.end))

    def _name_faults(self, where: Where, name: str, at_key: bool = False) -> Iterator[Finding]:
        if not self._may_exist(name):
            inner = [each for each in self._nodes if each.endswith(f"/{name}")]
            help = f"Did you mean `{inner[0]}`?" if inner else choices_help(name, self._nodes)
            message = f"The plan has no node `{name}`."
            yield Finding(where, "unknown-node", message, help, at_key=at_key)

    def _may_exist(self, name: str) -> bool:
        if name in self._nodes:
            return True
        owner, _, own = name.rpartition("/")
        tools = self.graph.granted_tools
        if owner and (own == SUMMARY or (DELEGATE in tools and re.fullmatch(r"task_\d+", own))):
            return self._may_exist(owner)
        caller = self._nodes.get(owner)
        plan = self.graph.plans[caller.plan_id] if caller and caller.kind == "plan" else None
        plan = plan if owner else self.graph.plan
        return bool(plan and any(UPDATE_PLAN in c.grant.tools for c in plan.ceilings.values()))

    def _item_faults(self, where: Where, name: str, item: Scripted) -> Iterator[Finding]:
        for index, call in enumerate(item.calls):
            if call.tool not in self._tools and not call.invented:
                message, help = (
                    f"There is no tool `{call.tool}`.",
                    choices_help(call.tool, self._tools),
                )
                yield Finding((*where, "calls", index, "tool"), "unknown-tool", message, help)
        if (node := self._nodes.get(name)) and (fault := self._misfit(node, item)):
            yield Finding(where, "invalid-test", f"`{name}` {fault[0]}", fault[1])

    def _misfit(self, node: Node, item: Scripted) -> tuple[str, str] | None:
        if node.kind == "model":
            if item.fields is not None and node.returns is not None and node.locked:
                problem = validator_for(node.returns).problem(item.fields)
                help = "To script a reply that is meant not to fit, write it as text."
                return (f"cannot return this. {problem}", help) if problem else None
            return None
        if node.kind != "tool":
            return "calls no model and no tool.", "Script the nodes in it, or set `state`."
        if item.dice is not None:
            return None if node.tool == DICE else ("rolls no dice.", "")
        if is_mcp(node.tool) and isinstance(item.result, str):
            return None
        if "result" in item.model_fields_set:
            problem = validator_for(self._tools[node.tool].output_schema or {}).problem(item.result)
            return (f"cannot give this result. {problem}", "") if problem else None
        if item.error is None:
            return "asks no model.", "Give it `{dice: [...]}` or `{result: ...}`."
        return None


def names_at_the_end(subject: Subject) -> dict[str, Type]:
    graph, survey = subject.graph, Survey(subject)
    names = survey.names_after(graph.main)
    state = ObjectType({name: type_of_field(each) for name, each in graph.state_fields.items()})
    results = {"nodes": names["nodes"], "outputs": survey.outputs_of(graph.main)}
    certain = {name: _all_defined(each) for name, each in results.items()}
    return names | certain | {"state": state, "reply": STRING, "run": _RUN}


def _all_defined(results: Type) -> Type:
    """A test knows which nodes its script leads through, and fails if it is wrong."""
    assert isinstance(results, ObjectType)
    return ObjectType({name: when_defined(each) for name, each in results.fields.items()})


def _value_faults(
    where: Where, values: JsonObject, fields: dict[str, JsonObject], noun: str
) -> Iterator[Finding]:
    for name, value in values.items():
        if name not in fields:
            message, help = f"The plan has no {noun} `{name}`.", choices_help(name, fields)
            yield Finding((*where, name), "unknown-field", message, help, at_key=True)
        elif problem := validator_for(fields[name]).problem(value):
            yield Finding((*where, name), "invalid-value", f"`{name}` cannot be this. {problem}")


def _path_faults(where: Where, path: str, roots: tuple[str, ...]) -> Iterator[Finding]:
    try:
        if root_of(clean_path(path)) not in roots:
            message = f"This file must be under {', '.join(f'{root}/' for root in roots)}."
            yield Finding(where, "invalid-path", message, at_key=True)
    except ToolError as error:
        yield Finding(where, "invalid-path", error.message, at_key=True)
