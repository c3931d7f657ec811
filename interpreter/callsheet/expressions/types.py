"""The types of values, as far as they are known before a run."""

import json
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from msgspec import Struct

from callsheet.core import limits
from callsheet.core.records import Json
from callsheet.core.spelling import listed


class Type(Struct, frozen=True):
    """`str(type)` describes it in a creator's words."""


class Simple(Type, frozen=True):
    name: str

    def __str__(self) -> str:
        return self.name


class StringType(Type, frozen=True):
    choices: tuple[str, ...] = ()
    """The only values that it can take, if they are known."""

    def __str__(self) -> str:
        if len(self.choices) < 2:
            return "text"
        return "one of " + listed(json.dumps(each, ensure_ascii=False) for each in self.choices)


class ListType(Type, frozen=True):
    item: Type

    def __str__(self) -> str:
        return "a list" if self.item == ANY else f"a list (each item {self.item})"


class ObjectType(Type, frozen=True, eq=False):
    fields: Mapping[str, Type]
    """May be lazy and large, so objects compare by identity and it is never copied."""
    extra: Type | None = None
    """The type of unlisted keys, or None if there are none."""

    def __str__(self) -> str:
        return f"an object with {names}" if (names := listed(self.fields)) else "an object"


class Maybe(Type, frozen=True):
    """A value that may be undefined, and so needs a guard."""

    type: Type
    reason: str
    origin: tuple[str | int, ...] = ()
    """The place of the setting that makes it so, if there is one."""

    def __str__(self) -> str:
        return f"{self.type}, if defined"


class Unavailable(Type, frozen=True):
    """A name that exists but may not be used here. Reading it yields this problem."""

    code: str
    message: str
    help: str = ""

    def __str__(self) -> str:
        return "not available here"


ANY: Type = Simple("any value")
STRING: Type = StringType()
INTEGER: Type = Simple("a whole number")
NUMBER: Type = Simple("a number")
BOOLEAN: Type = Simple("true or false")
NULL: Type = Simple("none")
LIST: Type = ListType(ANY)
OBJECT: Type = ObjectType({}, ANY)

_BY_NAME = {
    "string": STRING,
    "integer": INTEGER,
    "number": NUMBER,
    "boolean": BOOLEAN,
    "null": NULL,
}


def when_defined(type_: Type) -> Type:
    while isinstance(type_, Maybe):
        type_ = type_.type
    return type_


def item_type(type_: Type) -> Type:
    return type_.item if isinstance(type_, ListType) else ANY


def bounded(type_: Type) -> Type:
    """Loops and sub-plans can wrap a list again and again. Past any value's depth, it is `ANY`."""
    inner, depth = type_, 0
    while isinstance(inner, ListType):
        inner, depth = inner.item, depth + 1
    return type_ if depth <= limits.EXPRESSION_DEPTH else ANY


def accepts(expected: Type, actual: Type) -> bool:
    """Whether a value of type `actual` can stand where `expected` is due.

    What cannot be known is accepted, and left to be checked when the value exists.
    """
    expected, actual = when_defined(expected), when_defined(actual)
    if expected is actual or ANY in (expected, actual):
        return True
    match expected, actual:
        case StringType(allowed), StringType(choices):
            return not allowed or set(choices) <= set(allowed)
        case ListType(wanted), ListType(item):
            return accepts(wanted, item)
        case ObjectType() as wanted, ObjectType() as given:
            return wanted is OBJECT or _accepts_object(wanted, given)
    return expected == actual or (expected, actual) == (NUMBER, INTEGER)


def _accepts_object(expected: ObjectType, actual: ObjectType) -> bool:
    for name, field in actual.fields.items():
        wanted = expected.fields.get(name, expected.extra)
        if wanted is None or not accepts(wanted, field):
            return False
    return actual.extra is not None or all(
        name in actual.fields or isinstance(field, Maybe) for name, field in expected.fields.items()
    )


def either(types: Iterable[Type]) -> Type:
    """The narrowest type that covers all of these."""
    match list(dict.fromkeys(map(when_defined, types))):
        case [only]:
            return only
        case []:
            return ANY
        case several if set(several) == {INTEGER, NUMBER}:
            return NUMBER
        case several:
            return _either_of_one_kind(several)


def _either_of_one_kind(types: list[Type]) -> Type:
    strings = [each.choices for each in types if isinstance(each, StringType)]
    if len(strings) == len(types):
        choices = dict.fromkeys(choice for each in strings for choice in each)
        return StringType(tuple(choices)) if all(strings) else STRING
    if len(items := [each.item for each in types if isinstance(each, ListType)]) == len(types):
        return ListType(either(items))
    return OBJECT if all(isinstance(each, ObjectType) for each in types) else ANY


def type_of_value(value: Json) -> Type:
    """The type of a value, without looking inside it."""
    match value:
        case str():
            return STRING
        case bool():
            return BOOLEAN
        case int():
            return INTEGER
        case float():
            return NUMBER
        case None:
            return NULL
        case list() | tuple():
            return LIST
    return OBJECT


def type_of_schema(schema: Json) -> Type:
    """The type of the values that a JSON Schema allows.

    A property that is not `required` is a `Maybe`. An object that lists properties has no others
    unless it says so, which is what lets a misspelt field be caught.
    """
    known: dict[int, Type] = {}

    def convert(part: Json, depth: int) -> Type:
        if not isinstance(part, Mapping) or depth > limits.SCHEMA_DEPTH:
            return ANY
        if id(part) not in known:
            known[id(part)] = ANY  # What a schema that refers to itself finds there.
            known[id(part)] = describe(part, depth + 1)
        return known[id(part)]

    def describe(part: Mapping[str, Json], depth: int) -> Type:
        if "$ref" in part:
            return convert(referent(schema, part["$ref"]), depth)
        values = [part["const"]] if "const" in part else part.get("enum")
        if isinstance(values, list):
            return either(
                StringType((each,)) if isinstance(each, str) else type_of_value(each)
                for each in values
            )
        kinds = part.get("type", "object" if "properties" in part else None)
        if kinds is None:
            return either(convert(each, depth) for each in part.get("anyOf", part.get("oneOf", ())))
        names = kinds if isinstance(kinds, list) else [kinds]
        return either(of_kind(name, part, depth) for name in names)

    def of_kind(kind: str, part: Mapping[str, Json], depth: int) -> Type:
        if kind == "array":
            return LIST if "prefixItems" in part else ListType(convert(part.get("items"), depth))
        if kind != "object":
            return _BY_NAME.get(kind, ANY)
        required = set(part.get("required", ()))
        fields = {name: convert(each, depth) for name, each in part.get("properties", {}).items()}
        for name in fields.keys() - required:
            fields[name] = Maybe(fields[name], f"its schema does not list `{name}` as required")
        if part.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"}:
            return ObjectType(fields, ANY)
        extra = part.get("additionalProperties", not fields)
        return ObjectType(fields, None if extra is False else convert(extra, depth))

    return convert(schema, 0)


def referent(schema: Json, ref: Json) -> Json:
    """What a `$ref` such as `#/$defs/item` points at within the schema, or None."""
    if not isinstance(ref, str) or not (ref == "#" or ref.startswith("#/")):
        return None
    for step in unquote(ref).split("/")[1:]:
        if isinstance(schema, list):
            schema = {str(index): item for index, item in enumerate(schema)}
        if not isinstance(schema, Mapping):
            return None
        schema = schema.get(step.replace("~1", "/").replace("~0", "~"))
    return schema
