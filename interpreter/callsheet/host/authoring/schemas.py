"""JSON Schemas of the files that people write, made from the models that the linter holds them to.

They are in draft 7, which editors know best.
"""

import json
from functools import cache

from jsonschema import Draft7Validator
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from callsheet.core.records import Json, JsonObject
from callsheet.host.config import HostConfig
from callsheet.spec.documents import BODIES, Header, PackDocument

_DEFINITIONS = "#/definitions/"
_FIELD_LISTS = {"PlanDocument": ("inputs", "state"), "ModelNodeDocument": ("returns",)}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Json) -> bool:
        return False

    def default_schema(self, schema: Json) -> JsonObject:
        made = super().default_schema(schema)
        # None stands for "inherited" or "not set", and many such keys refuse a written null.
        return {key: part for key, part in made.items() if (key, part) != ("default", None)}

    def tagged_union_schema(self, schema: Json) -> JsonObject:
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}

    def sort(self, value: JsonObject, parent_key: str | None = None) -> JsonObject:
        return value


@cache
def schemas() -> dict[str, JsonObject]:
    """By name: `document`, `pack` and `config`."""
    made = {"document": _documents(), "pack": _of(PackDocument), "config": _of(HostConfig)}
    return {
        name: {"$schema": Draft7Validator.META_SCHEMA["$id"], **each, "title": f"Callsheet {name}"}
        for name, each in made.items()
    }


def schema_files() -> dict[str, str]:
    """Each file's text, by its name."""
    return {
        f"{name}.schema.json": json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        for name, schema in schemas().items()
    }


def definition(root: JsonObject, schema: JsonObject) -> JsonObject:
    """What the schema refers to, or the schema itself if it is no reference."""
    if "$ref" not in schema:
        return schema
    found: JsonObject = root["definitions"][schema["$ref"].removeprefix(_DEFINITIONS)]
    return found


def _of(model: type[BaseModel]) -> JsonObject:
    root = model.model_json_schema(
        ref_template=_DEFINITIONS + "{model}", schema_generator=_Generator
    )
    root["definitions"] = root.pop("$defs", {})
    for each in (root, *root["definitions"].values()):
        for key in _FIELD_LISTS.get(each.get("title", ""), ()):
            fields = each["properties"][key]
            fields.get("anyOf", [fields])[0]["additionalProperties"] = _field()
    return root


def _field() -> JsonObject:
    name = {"enum": Draft7Validator.META_SCHEMA["definitions"]["simpleTypes"]["enum"]}
    kind = {"anyOf": [name, {"type": "array", "items": name}], "description": "The value's type."}
    return {"anyOf": [name, {"type": "object", "properties": {"type": kind}}]}


def _documents() -> JsonObject:
    header, cases = _of(Header)["properties"], []
    definitions: JsonObject = {}
    for kind, model in BODIES.items():
        root = _of(model)
        body = dict(definition(root, root))
        definitions |= root["definitions"]
        body.pop("definitions", None)
        body["properties"] = header | body["properties"]
        test = {"properties": {"kind": {"const": kind}}, "required": ["kind"]}
        cases.append({"if": test, "then": body})
    return {
        "type": "object",
        "properties": header,
        "required": list(header),
        "allOf": cases,
        "definitions": definitions,
    }
