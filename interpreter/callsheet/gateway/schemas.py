"""Fit a JSON Schema to a provider. Arguments are still validated against the canonical one."""

from collections.abc import Callable, Collection

from callsheet.core.records import Json, JsonObject

_BRANCHES = ("anyOf", "oneOf", "allOf")
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}


def adapt(
    schema: JsonObject,
    drop: Collection[str] = (),
    rewrite: Callable[[JsonObject], JsonObject] = lambda node: node,
) -> JsonObject:
    """A copy in which each subschema, innermost first, is rewritten and loses the `drop` keywords.

    `rewrite` gets a copy, whose keys it may set. A property named like a keyword is left alone.
    """

    def visit(node: Json) -> Json:
        if isinstance(node, list | tuple):
            return [visit(each) for each in node]
        if not isinstance(node, dict):
            return node
        copy = dict(node)
        for key, value in node.items():
            if key in _SCHEMAS:
                copy[key] = visit(value)
            elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
                copy[key] = {name: visit(each) for name, each in value.items()}
        return {key: value for key, value in rewrite(copy).items() if key not in drop}

    adapted: JsonObject = visit(schema)
    return adapted


def tool_schema(schema: JsonObject) -> JsonObject:
    """Providers want an object at the root, with no branches: their properties move up to it."""
    root = {key: value for key, value in schema.items() if key not in (*_BRANCHES, "enum", "not")}
    for key in _BRANCHES:
        for branch in schema.get(key, ()):
            if isinstance(branch, dict):
                root["properties"] = branch.get("properties", {}) | root.get("properties", {})
    return adapt(root | {"type": "object"}, rewrite=_with_items)


def _with_items(node: JsonObject) -> JsonObject:
    """An array gets one schema for its items, where it has none or has draft 7's list."""
    if isinstance(items := node.get("items"), list):
        node["items"] = {"anyOf": items} if items else {}
    elif node.get("type") == "array":
        node.setdefault("items", {})
    return node
