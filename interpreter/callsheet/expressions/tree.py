"""The syntax tree of expressions and templates. Spans are character offsets in the source."""

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

from callsheet.core.records import Json
from callsheet.expressions.results import Problem
from callsheet.expressions.signatures import Builtin
from callsheet.expressions.types import ObjectType, type_of_value


class Spanned(Struct, frozen=True):
    start: int
    end: int


class Constant(Spanned, frozen=True):
    value: Json


class Name(Spanned, frozen=True):
    name: str


class Access(Spanned, frozen=True):
    """Both `target.key` and `target[key]`."""

    target: "Expression"
    key: "Expression"


class ListOf(Spanned, frozen=True):
    items: Sequence["Expression"]


class ObjectOf(Spanned, frozen=True):
    pairs: Sequence[tuple["Expression", "Expression"]]


class Call(Spanned, frozen=True):
    """A function, filter, test or operator. An argument that was left out is None."""

    builtin: Builtin
    arguments: Sequence["Expression | None"]


class Logic(Spanned, frozen=True):
    left: "Expression"
    right: "Expression"
    goes_on_if: bool
    """What `left` must be for `right` to be evaluated: true for `and`, false for `or`."""


class Conditional(Spanned, frozen=True):
    test: "Expression"
    then: "Expression"
    otherwise: "Expression | None"


class Invalid(Spanned, frozen=True):
    """Stands for what could not be parsed, so that the rest is still checked."""

    problem: Problem


Expression: TypeAlias = (
    Constant | Name | Access | ListOf | ObjectOf | Call | Logic | Conditional | Invalid
)


class If(Struct, frozen=True):
    branches: list[tuple[Expression, "Body"]]
    otherwise: "Body"


class For(Struct, frozen=True):
    variables: Sequence[str]
    items: Expression
    condition: Expression | None
    body: "Body"
    otherwise: "Body"


Body: TypeAlias = list[str | Expression | If | For]


def lone_expression(body: Body) -> Expression | None:
    """The `x` of a template that is nothing but `{{ x }}`."""
    return body[0] if len(body) == 1 and not isinstance(body[0], str | If | For) else None


def loop_fields(index: int, length: int) -> dict[str, Json]:
    """What `loop` holds within `{% for %}`."""
    return {
        "index": index + 1,
        "index0": index,
        "revindex": length - index,
        "revindex0": length - index - 1,
        "first": index == 0,
        "last": index == length - 1,
        "length": length,
    }


LOOP = ObjectType({name: type_of_value(each) for name, each in loop_fields(0, 1).items()})
