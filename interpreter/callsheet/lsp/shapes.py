"""What may stand at a place in a document, as its JSON Schema tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from callsheet.core.records import JsonObject
from callsheet.core.tools import Catalogue
from callsheet.expressions.types import referent
from callsheet.host.authoring.schemas import schemas
from callsheet.spec.documents import BODIES
from callsheet.spec.located import Located, Where

_KINDS = {model.__name__: kind for kind, model in BODIES.items()}
_TEMPLATE = re.compile(r"\b(A|is a) template")


@dataclass(frozen=True)
class Shape:
    root: JsonObject
    forms: list[JsonObject]
    """The alternatives, with references followed."""
    description: str = ""
    """That of the nearest key that has one."""
    owner: tuple[str, str] = ("", "")
    """That key's model, and the key."""

    def keys(self) -> dict[str, str]:
        """Each with its description."""
        keys: dict[str, str] = {}
        for form in self.forms:
            for key, schema in form.get("properties", {}).items():
                keys.setdefault(key, schema.get("description", ""))
        return keys

    def choices(self) -> dict[str, str]:
        found = {}
        for form in self.forms:
            if "const" in form:
                found[str(form["const"])] = form.get("description", "")
            found |= dict.fromkeys(map(str, form.get("enum", ())), "")
            if form.get("type") == "boolean":
                found |= {"true": "", "false": ""}
        return found

    @property
    def kinds(self) -> list[str]:
        """The kinds of document whose id may stand here."""
        kinds = [_KINDS[f["title"]] for f in self.forms if f.get("title") in _KINDS]
        return kinds if any(form.get("type") == "string" for form in self.forms) else []

    @property
    def is_expression(self) -> bool:
        return {str(f.get("type")) for f in self.forms} - {"null"} == {
            "string",
            "number",
            "boolean",
        }

    @property
    def is_template(self) -> bool:
        return bool(_TEMPLATE.search(self.description))

    def narrowed(self, tree: Located) -> "Shape":
        """Less the alternatives that suit what is written worse than others do."""
        if not isinstance(tree.value, dict) or not self.forms:
            return self
        fits = [_fit(form, tree) for form in self.forms]
        best = [form for form, fit in zip(self.forms, fits, strict=True) if fit == max(fits)]
        return Shape(self.root, best, self.description, self.owner)

    def at(self, step: str | int) -> "Shape":
        parts: list[JsonObject] = []
        description, owner = self.description, self.owner
        for form in reversed(self.forms):
            if named := form.get("properties", {}).get(step):
                description = named.get("description", "")
                owner = form.get("title", ""), str(step)
            other = form.get("items" if isinstance(step, int) else "additionalProperties")
            if isinstance(part := named or other, dict):
                parts[:0] = _forms(self.root, part)
        return Shape(self.root, parts, description, owner)


def shapes_along(
    schema_name: str, trail: list[Located], where: Where, tools: Catalogue
) -> list[Shape]:
    """One for each value of the trail."""
    root = schemas()[schema_name]
    kind = trail[0].get("kind")
    bodies = [
        case["then"]
        for case in root.get("allOf", ())
        if kind and case["if"]["properties"]["kind"]["const"] == kind.value
    ]
    shapes = [Shape(root, bodies or [root])]
    for step, parent, tree in zip(where, trail, trail[1:], strict=False):
        shape = shapes[-1].at(step).narrowed(tree)
        tool = parent.get("tool")
        if step == "args" and tool and (spec := tools.get(str(tool.value))):
            shape = Shape(spec.input_schema, [spec.input_schema], shape.description, shape.owner)
        shapes.append(shape)
    return shapes


def _forms(root: JsonObject, schema: JsonObject) -> Iterator[JsonObject]:
    schema = referent(root, schema.get("$ref")) or schema
    if alternatives := schema.get("anyOf", schema.get("oneOf")):
        for each in alternatives:
            yield from _forms(root, each)
    else:
        yield schema


def _fit(form: JsonObject, tree: Located) -> int:
    properties = form.get("properties", {})
    known = [key for key in tree.value if key in properties]
    return len(known) + sum(
        len(tree.value) for key in known if properties[key].get("const", ...) == tree[key].value
    )
