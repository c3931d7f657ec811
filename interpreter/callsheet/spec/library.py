"""Documents by kind and id: those of a pack or a file, and behind them the standard library."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources

from callsheet.core.spelling import choices_help, suggest
from callsheet.spec.diagnostics import Diagnostic, SpecError
from callsheet.spec.documents import BODIES, Header
from callsheet.spec.loader import parse, parse_part
from callsheet.spec.located import Located, Source, Span
from callsheet.spec.validation import conform, keys_of, wrong_type

BASE = "base"
RUNNABLE = ("Plan", "Profile")
_STANDARD_DOCUMENT = r"(?ms)^kind: (\w+)\nid: (\S+)\n.*?(?=^---$|\Z)"


@dataclass(frozen=True, eq=False)
class Document:
    kind: str
    id: str
    body: Located
    """Valid for its kind; or empty and doubtful, if it was past patching."""
    is_standard: bool = False


class Library:
    def __init__(self, found: list[Diagnostic], *, is_standard: bool = False) -> None:
        self.found = found
        self.is_whole = True
        """False once something could not be read: an unknown id may be defined there."""
        self._is_standard = is_standard
        self._named: dict[tuple[str, str], Document] = {}
        self._inline: dict[Located, Document] = {}

    def __iter__(self) -> Iterator[Document]:
        return iter(self._named.values())

    def add(self, source: Source) -> None:
        try:
            for tree in parse(source, self.found):
                self._add(tree)
        except SpecError as error:
            self.lose(error)

    def lose(self, error: SpecError) -> None:
        self.found += error.diagnostics
        self.is_whole = False

    def _add(self, tree: Located) -> None:
        head = _take_header(tree)
        if (header := conform(head, Header, self.found)) is None:
            self.is_whole = False
            return
        document = self._document(header.kind, header.id, tree)
        first = self._named.setdefault((header.kind, header.id), document)
        if first is not document:
            place = first.body.diagnostic("", "")
            message = f"There is already a {header.kind} `{header.id}`."
            help = f"The first is at {place.file}:{place.line}."
            found = head["id"].diagnostic("duplicate-id", message, help)
            self.found.append(found.because(first.body.label("the first")))
            self.is_whole = False

    def _document(self, kind: str, id: str, body: Located) -> Document:
        # The standard library is held to the models by its tests, which spares every start-up.
        # A Test is validated with its plan, so that a fault in it stops no run.
        is_due = not self._is_standard and kind != "Test"
        if is_due and conform(body, BODIES[kind], self.found) is None:
            body.value, body.doubtful = {}, True
        return Document(kind, id, body, self._is_standard)

    def get(self, kind: str, id: str) -> Document | None:
        return self._named.get((kind, id))

    def find(
        self, reference: Located, *kinds: str, inline_id: str = "", asker: Document | None = None
    ) -> Document | None:
        """What an id or an inline document stands for. None once the fault has been reported.

        A document never finds itself, so a pack's `writer` can extend the standard one.
        """
        wanted = " or ".join(kinds)
        if isinstance(reference.value, dict):
            if reference not in self._inline:
                kind = kinds[0] if reference.get("nodes") or reference.get("mode") else kinds[-1]
                self._inline[reference] = self._document(kind, inline_id, reference)
            return self._inline[reference]
        if not isinstance(id := reference.value, str):
            self.found.append(wrong_type(reference, "This", f"a {wanted}, or the id of one"))
            return None
        shelves = [standard()] if asker and asker.is_standard else [self, standard()]
        for shelf in shelves:
            for kind in kinds:
                if (document := shelf.get(kind, id)) and document is not asker:
                    return document
        if self.is_whole:
            known = [each for shelf in shelves for each in shelf]
            help = choices_help(id, dict.fromkeys(d.id for d in known if d.kind in kinds))
            if other := next((d for d in known if d.id == id and d.kind not in kinds), None):
                help = f"`{id}` is a {other.kind}. {help}"
            message = f"There is no {wanted} `{id}`."
            if asker and asker.id == id and asker.kind in kinds:
                message, help = f"`{id}` cannot extend itself.", ""
            self.found.append(reference.diagnostic("unknown-id", message, help))
        return None


def _take_header(tree: Located) -> Located:
    """Moves `kind` and `id` out of the tree, and with them any key that misspells one."""
    if not isinstance(tree.value, dict):
        return tree
    lacking = [key for key in keys_of(Header) if key not in tree.value]
    taken = [key for key in tree.value if key in keys_of(Header) or suggest(key, lacking)]
    return tree.holding({key: tree.value.pop(key) for key in taken})


class _Standard(Library):
    """Parses a document when it is first asked for: a small plan needs few of them."""

    def __init__(self) -> None:
        super().__init__([], is_standard=True)
        self._parts: dict[tuple[str, str], tuple[Source, Span]] = {}
        for file in sorted(resources.files("callsheet.stdlib_profiles").iterdir(), key=str):
            if file.name.endswith(".yaml"):
                source = Source(f"stdlib_profiles/{file.name}", file.read_text("utf-8"))
                for part in re.finditer(_STANDARD_DOCUMENT, source.text):
                    self._parts[part[1], part[2]] = source, part.span()

    def __iter__(self) -> Iterator[Document]:
        return filter(None, (self.get(*key) for key in self._parts))

    def get(self, kind: str, id: str) -> Document | None:
        if (kind, id) not in self._named and (part := self._parts.get((kind, id))):
            body = parse_part(*part)
            _take_header(body)
            self._named.setdefault((kind, id), self._document(kind, id, body))
        return super().get(kind, id)


@cache
def standard() -> Library:
    return _Standard()


def standard_document(kind: str, id: str) -> Document:
    if (document := standard().get(kind, id)) is None:
        raise LookupError(f"The installation lacks the standard {kind} `{id}`.")
    return document
