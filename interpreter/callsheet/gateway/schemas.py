"""Fit a JSON Schema to a provider. Arguments are still validated against the canonical one."""

from collections.abc import Callable, Collection

from callsheet.core.records import Json, JsonObject

_BRANCHES = ("anyOf", "oneOf", "allOf")
_NOT_AT_ROOT = (*_BRANCHES, "enum", "const", "not")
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
    """OpenAI and Claude refuse branches at the root, so their properties move up to it."""
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    forms: dict[str, list[Json]] = {}
    for key in _BRANCHES:
        for branch in (_followed(each, schema) for each in schema.get(key, ())):
            for name, form in branch.get("properties", {}).items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
            if key == "allOf" and (required := branch.get("required")):
                root["required"] = list(dict.fromkeys([*root.get("required", ()), *required]))
    if forms:
        # The property that tells the branches apart must keep the value of each.
        moved = {name: {"anyOf": each} if each[1:] else each[0] for name, each in forms.items()}
        root["properties"] = moved | root.get("properties", {})
    return adapt(root | {"type": "object"}, rewrite=_with_items)


def allows(node: JsonObject, kind: str) -> bool:
    kinds: Json = node.get("type", ())
    return kind in ([kinds] if isinstance(kinds, str) else kinds)


def _followed(branch: Json, root: JsonObject) -> JsonObject:
    """The branch, or the definition that it refers to."""
    if isinstance(branch, dict):
        section, _, name = branch.get("$ref", "").removeprefix("#/").partition("/")
        if section in ("$defs", "definitions"):
            branch = root.get(section, {}).get(name)
    return branch if isinstance(branch, dict) else {}


def _with_items(node: JsonObject) -> JsonObject:
    """An array gets one schema for its items, where it has none or has draft 7's list."""
    if isinstance(items := node.get("items"), list):
        node["items"] = {"anyOf": items} if items else {}
    elif allows(node, "array"):
        node.setdefault("items", {})
    return node
