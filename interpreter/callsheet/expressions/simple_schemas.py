"""Pass the values that plainly fit a plain schema, without loading jsonschema.

Nearly every tool call is such a case, and importing jsonschema takes longer than a short run.
Nothing is ever refused here: a value or a schema that is in any doubt goes to jsonschema, which
has the last word and finds the reason.
"""

from collections.abc import Callable
from typing import TypeAlias

from callsheet.core.records import Json

Fits: TypeAlias = Callable[[Json], bool]

JSON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


class _NotSimpleError(Exception):
    """The schema has a keyword that is not known here, or one that may be malformed."""


def quick_check(schema: Json) -> Fits | None:
    """A test that is true only of values that fit. If there is one, the schema is valid."""
    try:
        return _compile(schema)
    except _NotSimpleError:
        return None


def _compile(schema: Json) -> Fits:
    if isinstance(schema, bool):
        return lambda _: schema
    if not isinstance(schema, dict):
        raise _NotSimpleError
    tests = [test for keyword in schema if (test := _keyword(keyword, schema))]

    def fits(value: Json) -> bool:
        for test in tests:  # noqa: SIM110 - faster than a generator
            if not test(value):
                return False
        return True

    return fits


def _keyword(keyword: str, schema: dict[str, Json]) -> Fits | None:
    rule = schema[keyword]
    match keyword, rule:
        case ("title" | "description", str()) | ("default", _):
            return None
        case "type", str() if rule in JSON_TYPES:
            return lambda value: type(value) in JSON_TYPES[rule]
        case "enum", list() if _are_names(rule):
            return lambda value: type(value) is str and value in rule
        case "minimum", _ if type(rule) in (int, float):
            return lambda value: type(value) in (int, float) and value >= rule
        case "maximum", _ if type(rule) in (int, float):
            return lambda value: type(value) in (int, float) and value <= rule
        case "minLength" | "minItems", _ if type(rule) is int and rule >= 0:
            return lambda value: type(value) in (str, list) and len(value) >= rule
        case "maxLength" | "maxItems", _ if type(rule) is int and rule >= 0:
            return lambda value: type(value) in (str, list) and len(value) <= rule
        case "required", list() if _are_names(rule):
            required = set(rule)
            return lambda value: type(value) is dict and value.keys() >= required
        case "items", _:
            item_fits = _compile(rule)
            return lambda value: type(value) is list and all(map(item_fits, value))
        case "additionalProperties", _ if "properties" in schema:
            return None  # Tested with `properties`.
        case ("properties", dict()) | ("additionalProperties", _):
            named = {name: _compile(each) for name, each in schema.get("properties", {}).items()}
            other = _compile(schema.get("additionalProperties", True))
            return lambda value: (
                type(value) is dict and all(named.get(name, other)(value[name]) for name in value)
            )
    raise _NotSimpleError


def _are_names(items: list[Json]) -> bool:
    return all(isinstance(item, str) for item in items) and len(set(items)) == len(items)
