"""Fit schemas to Claude. Arguments and replies are still validated against the canonical ones."""

from callsheet.core.records import JsonObject
from callsheet.gateway.schemas import adapt, allows

_ENFORCED = {
    *("type", "enum", "const", "anyOf", "title", "description"),
    *("properties", "required", "additionalProperties", "items"),
}
# Leaving one of these out would change a reply's shape, not just loosen it.
_UNENFORCEABLE = {"$ref", "allOf", "prefixItems", "patternProperties", "if", "dependentSchemas"}


class _UnenforceableError(Exception):
    pass


def reply_schema(schema: JsonObject | None) -> JsonObject | None:
    """What Claude can enforce of a reply's schema, or None if that would bar good replies."""
    try:
        return adapt(schema, rewrite=_enforceable) if schema else None
    except _UnenforceableError:
        return None


def _enforceable(node: JsonObject) -> JsonObject:
    if "oneOf" in node:
        node["anyOf"] = node["oneOf"]
    if node.keys() & _UNENFORCEABLE or not node.keys() & {"type", "enum", "const", "anyOf"}:
        raise _UnenforceableError
    if allows(node, "array") and not isinstance(node.get("items"), dict):
        raise _UnenforceableError
    if allows(node, "object"):
        # Every object must be closed, which would leave a free-form one empty.
        if not node.get("properties") or node.get("additionalProperties", False) is not False:
            raise _UnenforceableError
        if not set(node.get("required", ())) <= node["properties"].keys():
            raise _UnenforceableError
        node["additionalProperties"] = False
    return {key: value for key, value in node.items() if key in _ENFORCED}
