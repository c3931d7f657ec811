"""Find the type of an expression or template, and all that is wrong with it. Nothing is evaluated.

Whatever has been reported has the type `ANY` from there on, so one slip makes one problem.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from callsheet.core.patterns import pattern_problem
from callsheet.core.spelling import choices_help, suggest
from callsheet.expressions import tree
from callsheet.expressions.functions import FUNCTIONS
from callsheet.expressions.guards import Path, path_of, proved_by
from callsheet.expressions.parser import parse_expression
from callsheet.expressions.results import Checked, FileUse, Problem
from callsheet.expressions.targets import parse_target
from callsheet.expressions.templates import parse_template
from callsheet.expressions.tree import Expression
from callsheet.expressions.types import (
    ANY,
    INTEGER,
    LIST,
    NULL,
    NUMBER,
    STRING,
    ListType,
    Maybe,
    ObjectType,
    StringType,
    Type,
    Unavailable,
    accepts,
    bounded,
    either,
    item_type,
    type_of_value,
    when_defined,
)
from callsheet.expressions.values import shorten


def check_expression(
    source: str,
    names: Mapping[str, Type],
    expected: Type = ANY,
    defined: frozenset[Path] = frozenset(),
) -> Checked:
    """`defined` is what a condition around it has proved."""
    checker, node = _Checker(source, names), parse_expression(source)
    type_ = checker.type_of(node, _Place({}, defined))
    checker.expect(node, expected, type_)
    return checker.finish(type_)


def check_template(
    source: str, names: Mapping[str, Type], defined: frozenset[Path] = frozenset()
) -> Checked:
    """The type is text, except that a lone `{{ x }}` has the type of `x`."""
    checker, body = _Checker(source, names), parse_template(source)
    if lone := tree.lone_expression(body):
        return checker.finish(checker.type_of(lone, _Place({}, defined)))
    checker.check_body(body, _Place({}, defined))
    return checker.finish(STRING)


def check_target(
    source: str, names: Mapping[str, Type], defined: frozenset[Path] = frozenset()
) -> Checked:
    """The type that a key of a `set` holds. Its `reads` are those of its indexes."""
    checker = _Checker(source, names)
    return checker.finish(checker.target(parse_target(source), _Place({}, defined)))


class _Place(NamedTuple):
    """What is known at one point of the source."""

    variables: Mapping[str, Type]
    defined: frozenset[Path] = frozenset()

    def given(self, test: Expression, outcome: bool) -> "_Place":
        return _Place(self.variables, self.defined | proved_by(test, outcome))

    def binding(self, variables: Mapping[str, Type]) -> "_Place":
        still_defined = frozenset(path for path in self.defined if path[0] not in variables)
        return _Place({**self.variables, **variables}, still_defined)


class _Checker:
    def __init__(self, source: str, names: Mapping[str, Type]) -> None:
        self._source = source
        self._names = names
        self._problems: list[Problem] = []
        self._reads: dict[int, tuple[str, ...]] = {}  # By where the first name starts.
        self._files: list[FileUse] = []
        self._reads_files = False

    def finish(self, type_: Type) -> Checked:
        problems: list[Problem] = []
        for problem in sorted(self._problems, key=lambda each: (each.start, each.end)):
            if not problems or problem.start >= problems[-1].end:
                problems.append(problem)
        reads, files = dict.fromkeys(self._reads.values()), dict.fromkeys(self._files)
        return Checked(
            bounded(type_), tuple(problems), tuple(reads), tuple(files), self._reads_files
        )

    def _report(self, code: str, at: tree.Spanned, message: str, help: str = "") -> Type:
        self._problems.append(Problem(code, message, at.start, at.end, help))
        return ANY

    def _quote(self, node: tree.Spanned) -> str:
        return f"`{shorten(self._source[node.start : node.end])}`"

    def expect(self, node: Expression, expected: Type, actual: Type) -> None:
        expected = when_defined(expected)
        if accepts(expected, actual):
            return
        help = "Add `| round | int`." if (expected, actual) == (INTEGER, NUMBER) else ""
        message = f"{self._quote(node)} is {actual}, but {expected} is needed."
        if isinstance(expected, StringType) and isinstance(actual, StringType):
            stray = next(each for each in actual.choices if each not in expected.choices)
            message = f'"{shorten(stray)}" is not among the values allowed here.'
            help = choices_help(stray, expected.choices)
        self._report("type-mismatch", node, message, help)

    def target(self, steps: list[Expression], place: _Place) -> Type:
        field, *keys = steps
        if not isinstance(field, tree.Constant):
            return self.type_of(field, place)
        type_ = self._state_field(field)
        node: Expression = field
        for key in keys:
            if not isinstance(type_, ObjectType | ListType) and type_ != ANY:
                message = f"{self._quote(node)} is {type_}, which has no parts to set."
                type_ = self._report("type-mismatch", key, message)
            closing = re.compile(r"\s*\]|").match(self._source, key.end)
            node = tree.Access(0, closing.end() if closing else key.end, node, key)
            type_ = when_defined(self._access(node, type_, place))
        return type_

    def _state_field(self, field: tree.Constant) -> Type:
        if not isinstance(state := self._names["state"], ObjectType):
            return ANY
        if found := state.fields.get(field.value, state.extra):
            return found
        help = choices_help(field.value, state.fields) or "Declare it under the plan's `state`."
        message = f"The plan's `state` has no field `{shorten(field.value)}`."
        return self._report(
            "unknown-field",
            field,
            message,
            "Leave out `state.`." if field.value == "state" else help,
        )

    def check_body(self, body: tree.Body, place: _Place) -> None:
        for part in body:
            if isinstance(part, tree.If):
                rest = place
                for test, branch in part.branches:
                    self.type_of(test, rest)
                    self.check_body(branch, rest.given(test, True))
                    rest = rest.given(test, False)
                self.check_body(part.otherwise, rest)
            elif isinstance(part, tree.For):
                self._check_loop(part, place)
            elif not isinstance(part, str):
                self.type_of(part, place)

    def _check_loop(self, loop: tree.For, place: _Place) -> None:
        items = self.type_of(loop.items, place)
        if isinstance(items, ObjectType):
            items = ListType(STRING)
        self.expect(loop.items, LIST, items)
        item = item_type(items)
        if len(loop.variables) > 1:
            if not accepts(LIST, item):
                message = f"Several variables need a list in each item, not {item}."
                help = "For the keys and values of an object, add `| items`."
                self._report("type-mismatch", loop.items, message, help)
            item = item_type(item)
        within = place.binding(dict.fromkeys(loop.variables, item))
        if loop.condition:
            self.type_of(loop.condition, within)
            within = within.given(loop.condition, True)
        self.check_body(loop.body, within.binding({"loop": tree.LOOP}))
        self.check_body(loop.otherwise, place)

    def type_of(self, node: Expression, place: _Place) -> Type:
        """The type of a value that must be defined."""
        type_ = self._infer(node, place)
        if isinstance(type_, Maybe):
            message = f"{self._quote(node)} may be missing: {type_.reason.removesuffix('.')}."
            help = "Give it a fallback with `| default(...)`, or test it with `is defined` first."
            span = node.start, node.end
            self._problems.append(Problem("maybe-missing", message, *span, help, type_.origin))
        return when_defined(type_)

    def _infer(self, node: Expression, place: _Place) -> Type:
        match node:
            case tree.Constant():
                is_text = isinstance(node.value, str)
                return StringType((node.value,)) if is_text else type_of_value(node.value)
            case tree.Name():
                return self._usable(node, self._name(node, place), place)
            case tree.Access():
                target = self._infer(node.target, place)
                found = self._usable(node, self._access(node, when_defined(target), place), place)
                if isinstance(target, Maybe):
                    return Maybe(found, target.reason, target.origin)
                return found
            case tree.Call():
                return self._call(node, place)
            case tree.Logic():
                left = self.type_of(node.left, place)
                right = self.type_of(node.right, place.given(node.left, node.goes_on_if))
                return either([left, right])
            case tree.Conditional():
                self.type_of(node.test, place)
                then = self.type_of(node.then, place.given(node.test, True))
                otherwise = node.otherwise or tree.Constant(node.end, node.end, "")
                return either([then, self.type_of(otherwise, place.given(node.test, False))])
            case tree.ListOf():
                return ListType(either([self.type_of(item, place) for item in node.items]))
            case tree.ObjectOf():
                return self._object(node, place)
            case tree.Invalid():
                self._problems.append(node.problem)
                return ANY

    def _usable(self, node: Expression, type_: Type, place: _Place) -> Type:
        if isinstance(barred := when_defined(type_), Unavailable):
            return self._report(barred.code, node, barred.message, barred.help)
        return barred if place.defined and path_of(node) in place.defined else type_

    def _name(self, node: tree.Name, place: _Place) -> Type:
        name = node.name
        if name in place.variables:
            return place.variables[name]
        if (type_ := self._names.get(name)) is not None:
            self._reads[node.start] = (name,)
            return type_
        known = [*place.variables, *self._names]
        meaning = self._other_meaning(name, known)
        help = meaning or choices_help(name, known)
        if not meaning and self._source.strip() == name:
            help += f" If it is meant as text, put it in quotes: \"'{shorten(name)}'\"."
        return self._report("unknown-name", node, f"There is no `{shorten(name)}` here.", help)

    def _other_meaning(self, name: str, known: list[str]) -> str | None:
        if meant := "none" if name == "null" else suggest(name, [*known, "true", "false"]):
            return f"Did you mean `{meant}`?"
        for owner, type_ in self._names.items():
            if isinstance(type_, ObjectType) and name in type_.fields:
                return f"Did you mean `{owner}.{name}`?"
        return f"It is a function: write `{name}(...)`." if name in FUNCTIONS else None

    def _access(self, node: tree.Access, target: Type, place: _Place) -> Type:
        key = self.type_of(node.key, place)
        name = node.key.value if isinstance(node.key, tree.Constant) else None
        if isinstance(name, str):
            self._note_read(node)
            return self._field(node, target, name)
        match target:
            case ObjectType():
                self.expect(node.key, STRING, key)
                return ANY if target.fields else target.extra or ANY
            case ListType() | StringType():
                self.expect(node.key, INTEGER, key)
                return target.item if isinstance(target, ListType) else STRING
        self.expect(node.target, LIST, target)
        return ANY

    def _note_read(self, node: tree.Access) -> None:
        root: Expression = node
        while isinstance(root, tree.Access):
            root = root.target
        path = path_of(node) or ()
        if self._reads.get(root.start) == path[:-1]:
            self._reads[root.start] = tuple(map(str, path))

    def _field(self, node: tree.Access, target: Type, name: str) -> Type:
        if target == ANY:
            return ANY
        at: tree.Spanned = node.key
        if isinstance(target, ObjectType):
            if found := target.fields.get(name, target.extra):
                return found
            help = choices_help(name, target.fields)
            for field in target.fields:
                if field.startswith(name + "-") and self._source.startswith(field, at.start):
                    at = tree.Spanned(at.start, at.start + len(field))
                    help = f'A `-` subtracts. Write `["{field}"]` in place of `.{field}`.'
        elif name in FUNCTIONS:
            help = f"Did you mean `| {name}`?"
        else:
            help = f"It is {target}."
        message = f"{self._quote(node.target)} has no field `{shorten(name)}`."
        return self._report("unknown-field", at, message, help)

    def _object(self, node: tree.ObjectOf, place: _Place) -> Type:
        fields, extra = {}, None
        for key, value in node.pairs:
            self.expect(key, STRING, self.type_of(key, place))
            type_ = self.type_of(value, place)
            if isinstance(key, tree.Constant):
                fields[str(key.value)] = type_
            else:
                extra = ANY
        return ObjectType(fields, extra if node.pairs else ANY)

    def _call(self, node: tree.Call, place: _Place) -> Type:
        builtin = node.builtin
        self._reads_files |= builtin.receives == "file"
        given: list[Type | None] = []
        for argument in node.arguments:
            is_guarded = builtin.receives == "undefined" and not given
            find = self._infer if is_guarded else self.type_of
            first = len(self._files)
            given.append(None if argument is None else when_defined(find(argument, place)))
            if is_guarded:
                self._files[first:] = (replace(use, is_guarded=True) for use in self._files[first:])
        if (result := builtin.result(given)) is None:
            position, complaint = builtin.complaint(given)
            is_joining = builtin.name == "+" and any(isinstance(t, StringType) for t in given)
            help = "Join text to other values with `~`." if is_joining else ""
            return self._report(
                "type-mismatch", node.arguments[position] or node, complaint + ".", help
            )
        match builtin.name, node.arguments, given:
            case name, [tree.Constant() as path], _ if builtin.receives == "file":
                self._files.append(FileUse(path.value, name, path.start, path.end))
            case "matches", [_, tree.Constant() as pattern], _:
                self._check_pattern(pattern)
            case "==" | "!=", [left, right], [Type() as one, Type() as other]:
                self._compare(left or node, one, right or node, other)
            case "in" | "not in", [left, tree.ListOf() as right], [Type() as one, _] if all(
                isinstance(item, tree.Constant) for item in right.items
            ):
                for item in right.items:
                    self._compare(left or node, one, item, self.type_of(item, place))
            case "in" | "not in", [left, right], [Type() as one, ListType() as items]:
                self._compare(left or node, one, right or node, when_defined(items.item))
        return result

    def _check_pattern(self, pattern: tree.Constant) -> None:
        if "\b" in pattern.value:
            message = r"Within quotes, `\b` is a backspace."
            self._report("invalid-pattern", pattern, message, r"For a word's edge, write `\\b`.")
        elif found := re.search("[\x01-\x07]", pattern.value):
            number = ord(found[0])
            message = rf"Within quotes, `\{number}` is a control character."
            help = rf"For what a group matched, write `\\{number}`."
            self._report("invalid-pattern", pattern, message, help)
        elif problem := pattern_problem(pattern.value):
            self._report("invalid-pattern", pattern, problem)

    def _compare(self, left: Expression, one: Type, right: Expression, other: Type) -> None:
        """Report two values that can never be equal."""
        if isinstance(left, tree.Constant):
            left, one, right, other = right, other, left, one
        if isinstance(one, StringType) and isinstance(other, StringType):
            if isinstance(right, tree.Constant) and not isinstance(left, tree.Constant):
                self.expect(right, one, other)
        elif not _may_be_equal(one, other):
            message = f"This compares {one} with {other}, which are never equal."
            self._report("type-mismatch", right, message)


def _may_be_equal(one: Type, other: Type) -> bool:
    if type(one) is type(other) and isinstance(one, ListType | ObjectType):
        return True
    return NULL in (one, other) or accepts(one, other) or accepts(other, one)
