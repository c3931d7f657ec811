"""Each field of `inputs`, `state` and `returns` has a usable JSON Schema that fits its default."""

from collections.abc import Iterator

from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.core.records import Json
from callsheet.core.spelling import choices_help, suggest
from callsheet.expressions import ANY, Type, schema_problem, type_of_schema, validator_for
from callsheet.expressions.simple_schemas import JSON_TYPES
from callsheet.spec.located import Where

_NICKNAMES = {
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "map": "object",
}
# JSON Schema ignores a keyword that it does not know, so a misspelt one would enforce nothing.
_OF_VALUES = """
    type enum const default description title examples format deprecated readOnly writeOnly
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern
    minContains maxContains minItems maxItems uniqueItems required minProperties maxProperties
    dependentRequired contentEncoding contentMediaType $ref $schema $id $anchor $comment
"""
_OF_SCHEMAS = """
    items prefixItems additionalItems contains additionalProperties propertyNames unevaluatedItems
    unevaluatedProperties allOf anyOf oneOf not if then else contentSchema
"""
_OF_NAMED_SCHEMAS = "properties patternProperties dependencies dependentSchemas definitions $defs"
_HOLD_SCHEMAS, _NAME_SCHEMAS = _OF_SCHEMAS.split(), _OF_NAMED_SCHEMAS.split()
_KNOWN = dict.fromkeys((*_OF_VALUES.split(), *_HOLD_SCHEMAS, *_NAME_SCHEMAS))


def check(subject: Subject) -> Iterator[Finding]:
    for plan in subject.plans:
        for key, fields in (("inputs", plan.it.inputs), ("state", plan.it.state)):
            for name, schema in fields.items():
                yield from _field(plan.at(key, name), schema)
    for node in subject.model_nodes:
        if node.it.returns is not None:
            yield from _returns(node.at("returns"), node.it.returns)


def is_usable(schema: Json) -> bool:
    return not any(_misspellings((), schema)) and schema_problem(schema) is None


def type_of_field(schema: Json) -> Type:
    return type_of_schema(schema) if is_usable(schema) else ANY


def _returns(where: Where, schema: Json) -> Iterator[Finding]:
    fields = schema.get("properties")
    if schema.get("type") != "object" or not isinstance(fields, dict):
        yield Finding(where, "invalid-schema", "`returns` should be an object with fields.")
    elif faults := [f for n, s in fields.items() for f in _field((*where, "properties", n), s)]:
        yield from faults
    elif problem := schema_problem(schema):
        yield Finding(where, "invalid-schema", problem)


def _field(where: Where, schema: Json) -> Iterator[Finding]:
    if slips := list(_misspellings(where, schema)):
        yield from slips
    elif problem := schema_problem(schema):
        yield Finding((*where, *_keyword_at_fault(schema)), "invalid-schema", problem)
    elif "default" in _keys(schema) and (
        problem := validator_for(schema).problem(schema["default"])
    ):
        yield Finding(
            (*where, "default"), "invalid-default", f"The default does not fit. {problem}"
        )


def _keyword_at_fault(schema: Json) -> Where:
    for key, value in _keys(schema).items():
        # A reference may be sound in the whole schema, though not in this part alone.
        if "$ref" not in repr({key: value}) and schema_problem({key: value}):
            for name, field in _keys(value).items() if key == "properties" else ():
                if schema_problem(field):
                    return key, name, *_keyword_at_fault(field)
            return key, *_keyword_at_fault(value)
    return ()


def _keys(schema: Json) -> dict[str, Json]:
    return schema if isinstance(schema, dict) else {}


def _misspellings(where: Where, schema: Json) -> Iterator[Finding]:
    for key, value in _keys(schema).items():
        if key == "type" and isinstance(value, str) and value not in JSON_TYPES:
            help = choices_help(value, JSON_TYPES)
            if meant := _NICKNAMES.get(value.lower()):
                help = f"Did you mean `{meant}`?"
            yield Finding((*where, key), "unknown-type", f"There is no type `{value}`.", help)
        elif key in _HOLD_SCHEMAS:
            yield from _misspellings((*where, key), value)
            for index, item in enumerate(value) if isinstance(value, list) else ():
                yield from _misspellings((*where, key, index), item)
        elif key in _NAME_SCHEMAS:
            for name, field in _keys(value).items():
                yield from _misspellings((*where, key, name), field)
        elif key not in _KNOWN and not key.startswith("x-"):
            meant = suggest(key, _KNOWN) or {"min": "minimum", "max": "maximum"}.get(key)
            help = f"Did you mean `{meant}`?" if meant else "Fields go under `properties`."
            message = f"`{key}` is not a JSON Schema keyword."
            yield Finding((*where, key), "unknown-key", message, help, at_key=True)
