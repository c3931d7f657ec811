"""The expression around the cursor, which need not be whole."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from callsheet.expressions import ANY, STRING, ObjectType, Type, check_expression
from callsheet.expressions.tree import LOOP
from callsheet.expressions.types import item_type
from callsheet.lsp.cursor import Cursor

_NEAR = 500
"""Characters before the cursor in which a chain of fields is looked for."""
_CHAIN = re.compile(r"(?<![\w.])((?:[^\W\d]\w*)(?:\.\w+|\[[^\[\]]*\])*)$")
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_STEP = re.compile(r"""\[["']([^"']*)["']\]|(\w+)""")
_LOOP_TAG = re.compile(r"\{%[-+]?\s*(?:for\s([\w\s,]+?)\sin\s([^%]*?)|endfor\s*)[-+]?%\}")


@dataclass(frozen=True)
class Code:
    owner: str | None
    """What stands before the dot or bracket, if the word is a field."""
    before: str
    after: str
    """The word, on each side of the cursor."""
    is_filter: bool = False
    is_quoted: bool = False

    @property
    def word(self) -> str:
        return self.before + self.after

    @property
    def source(self) -> str:
        if self.owner is None:
            return self.word
        return f"{self.owner}[{self.word!r}]" if self.is_quoted else f"{self.owner}.{self.word}"

    @property
    def steps(self) -> tuple[str, ...]:
        return (*(a or b for a, b in _STEP.findall(self.owner or "")), self.word)


def open_tag(text: str) -> str | None:
    """What a template's last tag holds so far, if it is still open."""
    start = max(text.rfind("{{"), text.rfind("{%"))
    inside = text[start + 2 :]
    return None if start < 0 or re.search(r"[}%]\}", inside) else inside


def code_at(before: str, after: str) -> Code:
    rest = re.sub(_STRING, "", before)
    if quote := re.search("[\"']", rest):
        typed = rest[quote.end() :]
        head = before[: -len(typed) - 1]
        owner = _chain(head[:-1]) if head.endswith("[") else None
        return Code(owner, typed, after.partition(quote[0])[0], is_quoted=True)
    typed, following = re.split(r"\W", before)[-1], re.split(r"\W", after)[0]
    head = before[: len(before) - len(typed)]
    owner = (_chain(head[:-1]) or "") if head.endswith(".") else None
    return Code(owner, typed, following, is_filter=head.rstrip().endswith("|"))


def _chain(text: str) -> str | None:
    found = _CHAIN.search(text[-_NEAR:])
    return found[1] if found else None


def with_loop_variables(names: Mapping[str, Type], cursor: Cursor) -> Mapping[str, Type]:
    """The names, and those of each `{% for %}` that is open at the cursor."""
    scopes = [names]
    for variables, items in _LOOP_TAG.findall(cursor.before):
        if variables:
            scopes.append({**scopes[-1], **dict(_bound(variables, items, scopes[-1]))})
        elif len(scopes) > 1:
            scopes.pop()
    return scopes[-1]


def _bound(variables: str, items: str, names: Mapping[str, Type]) -> Iterator[tuple[str, Type]]:
    over = check_expression(items.partition(" if ")[0], names).type
    item = STRING if isinstance(over, ObjectType) else item_type(over)
    for variable in variables.split(","):
        yield variable.strip(), ANY if "," in variables else item
    yield "loop", LOOP
