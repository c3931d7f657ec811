"""Say in one short sentence why a value does not fit its schema, for a model or a person."""

import json
from typing import Any

from callsheet.core.records import Json
from callsheet.core.spelling import choices_help, listed
from callsheet.expressions.types import type_of_schema, type_of_value
from callsheet.expressions.values import shorten

_DEMANDS = {
    "const": "be {}",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "minLength": "have a length of at least {}",
    "maxLength": "have a length of at most {}",
    "minItems": "have at least {} item(s)",
    "maxItems": "have at most {} item(s)",
    "minProperties": "have at least {} field(s)",
    "maxProperties": "have at most {} field(s)",
    "pattern": "match the pattern {}",
    "uniqueItems": "not repeat an item",
    "anyOf": "fit one of its allowed forms",
    "oneOf": "fit exactly one of its allowed forms",
    None: "be left out",
}


def describe(error: Any) -> str:
    """`error` is jsonschema's, whose own message would echo the whole value."""
    if error.context:
        # The alternative that got furthest is the one that was most likely meant.
        meant = max(error.context, key=lambda each: (len(each.path), each.validator != "type"))
        if meant.path or meant.validator != "type":
            return describe(meant)
    path, rule, value = list(error.absolute_path), error.validator_value, error.instance
    match error.validator:
        case "required":
            missing = next(name for name in rule if name not in value)
            return f"{_place([*path, missing])} is required."
        case "additionalProperties":
            help = choices_help(str(path[-1]), error.schema.get("properties", ()))
            return f"{_place(path)} is not a known field. {shorten(help, 200)}".rstrip()
        case "type":
            kinds = rule if isinstance(rule, list) else [rule]
            wanted = " or ".join(str(type_of_schema({"type": kind})) for kind in kinds)
            return f"{_place(path)} must be {wanted}, not {type_of_value(value)}."
        case "enum":
            return f"{_place(path)} must be one of {listed(map(_show, rule))}, not {_show(value)}."
    demand = _DEMANDS.get(error.validator, f"satisfy `{error.validator}`: {{}}")
    return f"{_place(path)} must {demand.format(_show(rule))}."


def _place(path: list[str | int]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"`{shorten(steps.removeprefix('.'), 100)}`" if path else "The value"


def _show(value: Json) -> str:
    return shorten(json.dumps(value, ensure_ascii=False))
