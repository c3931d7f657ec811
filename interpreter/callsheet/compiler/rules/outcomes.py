"""Which ways a condition can come out, whatever happens in a run.

A name that is only compared with constants behaves alike between them, so a few values stand for
all. Any other part is taken to be true or false freely. An outcome that is missing from the answer
is therefore impossible, though one that is in it may be too.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise, product
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple, TypeAlias

from callsheet.core.records import Json, JsonObject
from callsheet.expressions import tree
from callsheet.expressions.guards import Path, path_of
from callsheet.expressions.parser import parse_expression

_MOST_CASES = 512
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": eq,
    "!=": ne,
    "<": lt,
    "<=": le,
    ">": gt,
    ">=": ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
}
_BOUNDS = {"minimum": ge, "maximum": le, "exclusiveMinimum": gt, "exclusiveMaximum": lt}

_Case: TypeAlias = Mapping[Hashable, Json]
_Test: TypeAlias = Callable[[_Case], bool]


class Condition(NamedTuple):
    source: str
    shared: frozenset[str] | None = None
    """The names that mean the same here as in the last condition. None for that one itself."""


def outcomes(
    conditions: Sequence[Condition], schema_of: Callable[[Path], JsonObject] = lambda _: {}
) -> set[bool]:
    """Of all the conditions holding together."""
    unknowns = _Unknowns(schema_of)
    tests = [unknowns.test(parse_expression(each.source), each) for each in conditions]
    try:
        values = unknowns.values()
        if not 0 < math.prod(map(len, values.values())) <= _MOST_CASES:
            return {True, False}
        cases = (dict(zip(values, chosen, strict=True)) for chosen in product(*values.values()))
        return {all(test(case) for test in tests) for case in cases}
    except (TypeError, OverflowError):  # Values of no one kind, or no number lies beyond a mark.
        return {True, False}


class _Unknowns:
    def __init__(self, schema_of: Callable[[Path], JsonObject]) -> None:
        self._schema_of = schema_of
        self._free: dict[Hashable, list[Json]] = {}
        self._compared: dict[Hashable, tuple[JsonObject, list[Json]]] = {}

    def values(self) -> dict[Hashable, list[Json]]:
        return self._free | {key: _samples(*each) for key, each in self._compared.items()}

    def test(self, node: tree.Expression, within: Condition) -> _Test:
        match node:
            case tree.Constant():
                return lambda _: bool(node.value)
            case tree.Logic():
                sides = self.test(node.left, within), self.test(node.right, within)
                return lambda case: (all if node.goes_on_if else any)(side(case) for side in sides)
            case tree.Call(arguments=[operand]) if operand and node.builtin.name == "not":
                inner = self.test(operand, within)
                return lambda case: not inner(case)
            case tree.Call(arguments=[left, right]) if left and right:
                if test := self._comparison(node.builtin.name, left, right, within):
                    return test
        path = path_of(node)
        key = "free", _key(path, within) if path else (within, node.start, node.end)
        self._free[key] = [True, False]
        return lambda case: bool(case[key])

    def _comparison(
        self, sign: str, left: tree.Expression, right: tree.Expression, within: Condition
    ) -> _Test | None:
        if (compare := _COMPARISONS.get(sign)) is None:
            return None
        one, other = _constant(left), _constant(right)
        if one is not None and other is not None:
            return lambda _: compare(one, other)
        constant, path = (other, path_of(left)) if one is None else (one, path_of(right))
        if sign.endswith("in"):
            is_understood = isinstance(other, list)
        else:
            is_understood = isinstance(constant, int | float) or (
                isinstance(constant, str) and compare in (eq, ne)
            )
        if not path or not is_understood:
            return None
        key = _key(path, within)
        seen = self._compared.setdefault(key, (self._schema_of(path), []))[1]
        seen += constant if isinstance(constant, list) else [constant]
        if one is None:
            return lambda case: compare(case[key], other)
        return lambda case: compare(one, case[key])


def _key(path: Path, within: Condition) -> Hashable:
    is_spelt_out = not any(isinstance(step, tuple) for step in path)
    is_shared = within.shared is None or (path[0] in within.shared and is_spelt_out)
    return path if is_shared else (within, path)


def _constant(node: tree.Expression | None) -> Json:
    match node:
        case tree.Constant():
            return node.value
        case tree.Call(arguments=[tree.Constant(value=int(number) | float(number))]):
            return -number if node.builtin.name == "-" else None
        case tree.ListOf():
            items = [_constant(item) for item in node.items]
            return items if all(isinstance(item, str | int | float) for item in items) else None
    return None


def _samples(schema: JsonObject, constants: list[Json]) -> list[Json]:
    if isinstance(choices := schema.get("enum"), list):
        return choices
    bounds = {_BOUNDS[key]: schema[key] for key in _BOUNDS if key in schema}
    texts = sorted({each for each in constants if isinstance(each, str)})
    if not (marks := {each for each in constants if not isinstance(each, str)}):
        return [*texts, "".join(texts) + "?"]
    numbers = _around(sorted(marks | set(bounds.values())))
    if schema.get("type") == "integer":
        numbers = {whole(number) for number in numbers for whole in (math.floor, math.ceil)}
    if schema.get("type") in ("integer", "number"):
        numbers = [n for n in numbers if all(holds(n, bound) for holds, bound in bounds.items())]
    return [*numbers, *texts]


def _around(marks: list[float]) -> Iterable[float]:
    between = ((low + high) / 2 for low, high in pairwise(marks))
    return [marks[0] - abs(marks[0]) - 1, *marks, *between, marks[-1] + abs(marks[-1]) + 1]
