"""What can be written at the cursor. Completion lists it; hover and definition look a word up."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol.types import CompletionItemKind as Kind

from callsheet.core.paths import PACK_ROOT
from callsheet.core.tools import Catalogue
from callsheet.expressions import ObjectType, Unavailable, check_expression
from callsheet.expressions.functions import FUNCTIONS
from callsheet.expressions.signatures import Builtin
from callsheet.lsp.code import Code, code_at, open_tag, with_loop_variables
from callsheet.lsp.cursor import Cursor
from callsheet.lsp.desk import Desk
from callsheet.lsp.scopes import Scope, scope_at
from callsheet.lsp.shapes import shapes_along
from callsheet.spec.library import RUNNABLE, standard
from callsheet.spec.located import Located, Source
from callsheet.spec.packs import Pack

TOOL_KEYS = {
    "ToolNodeDocument": ("tool",),
    "ModelNodeDocument": ("allowedTools",),
    "ToolPolicyDocument": (
        *("allow", "deny", "requireApproval"),
        *("maxCallsPerTool", "toolDescriptions"),
    ),
    "ScriptedCall": ("tool",),
    "ToolResults": ("tools",),
    "Policy": ("denyTools",),
}
"""By model, the keys that hold tools' names: a schema knows them only as text."""
_ARGUMENTS = ("ToolNodeDocument", "args")


@dataclass(frozen=True)
class Offer:
    label: str
    kind: Kind
    about: str = ""
    definition: Located | None = None
    is_usable: bool = True
    is_key: bool = False


class Place:
    def __init__(self, desk: Desk, path: Path, schema_name: str, cursor: Cursor) -> None:
        self.cursor = cursor
        self._desk = desk
        self._path = path
        self._shapes = shapes_along(schema_name, cursor.trail, cursor.where, desk.tools)
        self.code = self._code()

    @cached_property
    def _pack(self) -> Pack:
        return self._desk.pack_with(self._path, self.cursor.trees)

    @cached_property
    def _scope(self) -> Scope:
        return scope_at(self._pack, self.cursor, self._desk.tools)

    def _code(self) -> Code | None:
        cursor, shape = self.cursor, self._shapes[-1]
        if cursor.is_in_key:
            is_target = cursor.where[-2:-1] == ("set",) and shape.is_expression
            return code_at(f"state.{cursor.before}", cursor.after) if is_target else None
        if shape.is_expression:
            return code_at(cursor.before, cursor.after)
        is_template = shape.is_template or any(s.owner == _ARGUMENTS for s in self._shapes)
        if is_template and (tag := open_tag(cursor.before)) is not None:
            return code_at(tag, cursor.after)
        return None

    def offers(self) -> Iterator[Offer]:
        if self.code:
            yield from self._in_code(self.code)
            return
        if self.cursor.may_be_key:
            yield from self._keys()
        if not self.cursor.is_in_key:
            yield from self._values()

    def meant(self) -> Offer | None:
        """What the word at the cursor stands for."""
        word = (self.code or self.cursor).word
        return next((offer for offer in self.offers() if offer.label == word), None)

    def _keys(self) -> Iterator[Offer]:
        cursor = self.cursor
        depth = -2 if cursor.is_in_key else -1
        shape, mapping = self._shapes[depth], cursor.trail[depth]
        for key, about in shape.keys().items():
            is_free = mapping.get(key) in (None, cursor.trail[-1])
            yield Offer(key, Kind.Property, about, is_usable=is_free, is_key=True)
        if cursor.is_in_key and shape.owner[1] in cursor.where[-2:-1]:
            yield from _tools(self._desk.tools, shape.owner, is_key=True)
            if shape.owner == ("Turn", "script"):
                for steps, written in self._scope.declared.items():
                    if steps[:-1] == ("nodes",):
                        yield Offer(steps[-1], Kind.Reference, "", written, is_key=True)

    def _values(self) -> Iterator[Offer]:
        shape, where = self._shapes[-1], self.cursor.where
        # A tag that is being changed must not narrow the choice to itself.
        choices = shape.choices() | self._open_choices()
        yield from (Offer(each, Kind.EnumMember, about) for each, about in choices.items())
        if any(form.get("type") == "string" for form in shape.forms):
            yield from _tools(self._desk.tools, shape.owner, is_key=False)
        if kinds := RUNNABLE if shape.owner == ("TestDocument", "plan") else shape.kinds:
            yield from self._documents(kinds, may_be_own=where != ("extends",))
        elif shape.owner[1] in ("card", "lorebooks") and not self.cursor.trail[0].get("kind"):
            yield from self._files_beside()
        elif self.cursor.word.startswith(PACK_ROOT):
            yield from self._pack_files()

    def _open_choices(self) -> dict[str, str]:
        if len(where := self.cursor.where) < 2:
            return {}
        return self._shapes[-3].at(where[-2]).at(where[-1]).choices()

    def _documents(self, kinds: Sequence[str], *, may_be_own: bool) -> Iterator[Offer]:
        top, seen = self.cursor.trail[0], set()
        for shelf in (self._pack.library, standard()):
            for document in (each for kind in kinds for each in shelf if each.kind == kind):
                body = document.body
                is_own = (body.source.name, body.span) == (top.source.name, top.span)
                if document.id in seen or (is_own and not may_be_own):
                    continue
                seen.add(document.id)
                about = f"A {'standard ' * document.is_standard}{document.kind}."
                if description := body.get("description"):
                    about += f" {description.value}"
                yield Offer(document.id, Kind.Reference, about, body)

    def _file(self, label: str, name: str) -> Offer:
        return Offer(label, Kind.File, "", Located(None, Source(str(self._pack.folder / name))))

    def _pack_files(self) -> Iterator[Offer]:
        return (self._file(path, path.partition("/")[2]) for path in self._pack.files)

    def _files_beside(self) -> Iterator[Offer]:
        pack = self._pack
        names = [pack.card_name, *pack.lorebooks, *(p.partition("/")[2] for p in pack.files)]
        return (self._file(name, name) for name in names if name)

    def _in_code(self, code: Code) -> Iterator[Offer]:
        if code.owner is None and code.is_quoted:
            yield from self._pack_files()
            return
        if not code.is_filter:
            names = with_loop_variables(self._scope.names, self.cursor)
            if code.owner is not None:
                owner = check_expression(code.owner, names).type
                names = owner.fields if isinstance(owner, ObjectType) else {}
            kind = Kind.Variable if code.owner is None else Kind.Field
            for name, type_ in names.items():
                barred = type_.message if isinstance(type_, Unavailable) else ""
                written = self._scope.declared.get((*code.steps[:-1], name))
                yield Offer(name, kind, barred or str(type_), written, is_usable=not barred)
        if code.owner is None:
            for builtin in FUNCTIONS.values():
                yield Offer(builtin.name, Kind.Function, _signature(builtin))

    def edit_for(self, offer: Offer) -> tuple[int, str]:
        """How many characters before the cursor the offer replaces, and with what."""
        cursor, code = self.cursor, self.code
        if code is None:
            needs_colon = offer.is_key and not re.match(r"[\w.]*[\"']?\s*:", cursor.line_after)
            return len(cursor.before.rpartition("\n")[2]), offer.label + ": " * needs_colon
        is_dotted = cursor.line_before.endswith(f".{code.before}")
        if code.is_quoted or not is_dotted or offer.label.isidentifier():
            return len(code.before), offer.label
        value = cursor.trail[-1]
        quote = "'" if value.source.text[value.span[0]] == '"' else '"'
        return len(code.before) + 1, f"[{quote}{offer.label}{quote}]"


def _tools(tools: Catalogue, owner: tuple[str, str], *, is_key: bool) -> Iterator[Offer]:
    if owner[1] in TOOL_KEYS.get(owner[0], ()):
        for spec in tools.values():
            about = spec.description
            if arguments := ", ".join(spec.input_schema.get("properties", ())):
                about += f"\n\nArguments: {arguments}."
            is_usable = owner[0] != "ToolNodeDocument" or spec.visibility != "model"
            yield Offer(spec.name, Kind.Method, about, is_usable=is_usable, is_key=is_key)


def _signature(builtin: Builtin) -> str:
    names = list(builtin.parameters)
    for back, default in enumerate(reversed(builtin.defaults), 1):
        names[-back] += f"={'none' if default is None else json.dumps(default)}"
    return f"{builtin.name}({', '.join(names)})"
