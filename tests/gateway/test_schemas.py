from copy import deepcopy

from callsheet.gateway.schemas import adapt, tool_schema


def test_only_keywords_are_dropped_and_the_original_is_kept():
    kept = {"default": {"examples": 1}}
    schema = {"properties": {"examples": {"anyOf": [{"examples": [1], **kept}, True]}}}
    before = deepcopy(schema)
    assert adapt(schema, {"examples"}) == {"properties": {"examples": {"anyOf": [kept, True]}}}
    assert schema == before


def test_a_union_at_the_root_keeps_every_choice():
    text = {"type": "string"}
    definitions = {"Drop": {"properties": {"do": {"const": "drop"}, "id": text}}}
    add = {"properties": {"do": {"const": "add"}, "id": text}, "required": ["id"]}
    schema = {"oneOf": [add, {"$ref": "#/$defs/Drop"}, True], "$defs": definitions}
    assert tool_schema(schema) == {
        "type": "object",
        "properties": {"do": {"anyOf": [{"const": "add"}, {"const": "drop"}]}, "id": text},
        "$defs": definitions,
    }


def test_what_openai_refuses_is_mended():
    part = {"properties": {"tags": {"type": ["array", "null"]}}, "required": ["tags"]}
    assert tool_schema({"allOf": [part], "const": {"tags": None}}) == {
        "type": "object",
        "properties": {"tags": {"type": ["array", "null"], "items": {}}},
        "required": ["tags"],
    }
