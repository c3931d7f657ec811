"""Parse a template into text, expressions, `if` and `for`.

Jinja's lexer finds the tags, comments and raw blocks, and applies whitespace control. Jinja never
compiles or runs a template: its compiler evaluates constants, and its sandbox has no limits.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from callsheet.core import limits
from callsheet.core.spelling import choices_help
from callsheet.core.tokens import text_tokens
from callsheet.expressions import tree
from callsheet.expressions.parser import DOTTED_NAME, invalid, parse_expression
from callsheet.expressions.results import SourceError
from callsheet.expressions.values import shorten

if TYPE_CHECKING:
    from jinja2 import Environment

_TAGS = ("if", "elif", "else", "endif", "for", "endfor", "raw", "endraw")
_CLOSERS = {"variable": "}}", "block": "%}", "comment": "#}", "raw": "{% endraw %}"}
_RAW_HELP = "To keep braces as text, put them within {% raw %} and {% endraw %}."


class _Word(NamedTuple):
    text: str
    start: int


class _Tag(NamedTuple):
    prints: bool
    start: int
    end: int
    words: Sequence[_Word]

    def error(self, message: str, help: str = "") -> SourceError:
        return SourceError("template-syntax", message, self.start, self.end, help)


def is_plain(source: str) -> bool:
    return "{{" not in source and "{%" not in source and "{#" not in source


@lru_cache(maxsize=2048)
def parse_template(source: str) -> tree.Body:
    """Never raises: see `parse_expression`."""
    if is_plain(source):
        return [source]
    try:
        if len(source) > limits.TEMPLATE_CHARS:
            message = f"This template is longer than {limits.TEMPLATE_CHARS:,} characters."
            raise SourceError("template-too-large", message, 0, 1)
        return _text_and_names(source) or _Parser(source).parse()
    except SourceError as error:
        return [invalid(error.problem)]


def fixed_tokens(template: str) -> int:
    """Of the text that it always gives."""
    return text_tokens("".join(p for p in parse_template(template) if isinstance(p, str)).strip())


def _text_and_names(source: str) -> tree.Body | None:
    """The body of a template whose tags are all like `{{ state.trust }}`, without loading Jinja."""
    body: tree.Body = []
    end = 0
    for tag in re.finditer(rf"\{{\{{ *({DOTTED_NAME}) *\}}\}}|\{{[{{%#]", source):
        if not tag[1]:
            return None
        body += [source[end : tag.start()], parse_expression(tag[1], tag.start(1))]
        end = tag.end()
    return [part for part in (*body, source[end:]) if part]


@cache
def _jinja() -> "Environment":
    from jinja2 import Environment

    return Environment(keep_trailing_newline=True)


def _scan(source: str) -> Iterator[str | _Tag]:
    from jinja2 import TemplateSyntaxError

    # Jinja gives no offsets, so each token is found again. It would also shorten each CRLF.
    lexed = source.replace("\r", " ")
    opened, opened_at, end = "", 0, 0
    words: list[_Word] = []
    try:
        for _, kind, text in _jinja().lex(lexed):
            start = lexed.index(text, end)
            end = start + len(text)
            if kind == "data":
                yield source[start:end]
            elif kind.endswith("_begin"):
                opened, opened_at, words = kind.removesuffix("_begin"), start, []
            elif kind.endswith("_end"):
                if opened in ("variable", "block"):
                    yield _Tag(opened == "variable", opened_at, start + len(text.rstrip()), words)
                opened = ""
            elif kind != "whitespace":
                words.append(_Word(text, start))
    except TemplateSyntaxError:
        if opened in ("variable", "block"):
            closer = _CLOSERS[opened]
            message = f"`{source[end]}` is not expected here."
            help = f"Is a quotation mark, a bracket or `{closer}` missing? {_RAW_HELP}"
            raise SourceError("template-syntax", message, end, end + 1, help) from None
    if opened:
        message = f"This is never closed with `{_CLOSERS[opened]}`."
        raise SourceError("template-syntax", message, opened_at, opened_at + 2, _RAW_HELP)


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._pieces = _scan(source)

    def parse(self) -> tree.Body:
        body, stray = self._body(0)
        if stray:
            raise stray.error(f"`{stray.words[0].text}` has no opening tag.")
        return body

    def _body(self, depth: int) -> tuple[tree.Body, _Tag | None]:
        """Everything up to a tag that ends a block, and that tag."""
        body: tree.Body = []
        for piece in self._pieces:
            if isinstance(piece, str):
                body.append(piece)
            elif piece.prints:
                body.append(self._expression(piece, 0, bare_if=True))
            elif (name := piece.words[0].text if piece.words else "") not in _TAGS:
                message = f"Templates have no tag `{shorten(name)}`."
                raise SourceError(
                    "unknown-tag", message, piece.start, piece.end, choices_help(name, _TAGS)
                )
            elif name == "raw":
                raise piece.error("`raw` takes nothing after it.")
            elif name not in ("if", "for"):
                return body, piece
            elif depth >= limits.EXPRESSION_DEPTH:
                message = f"Tags are nested more than {limits.EXPRESSION_DEPTH} deep."
                raise SourceError("template-too-large", message, piece.start, piece.end)
            else:
                body.append((self._if if name == "if" else self._for)(piece, depth + 1))
        return body, None

    def _expression(self, tag: _Tag, first: int, *, bare_if: bool = False) -> tree.Expression:
        if not (words := tag.words[first:]):
            return invalid(tag.error("An expression is missing here.").problem)
        start, end = words[0].start, words[-1].start + len(words[-1].text)
        return parse_expression(self._source[start:end], start, bare_if=bare_if)

    def _if(self, opening: _Tag, depth: int) -> tree.If:
        branches, tag = [], opening
        while True:
            body, closing = self._body(depth)
            branches.append((self._expression(tag, 1), body))
            if closing is None or closing.words[0].text != "elif":
                return tree.If(branches, self._ending(opening, closing, depth))
            tag = closing

    def _for(self, opening: _Tag, depth: int) -> tree.For:
        texts = [word.text for word in opening.words]
        head = texts[1 : texts.index("in")] if "in" in texts else []
        variables = head[::2]
        if len(head) % 2 == 0 or set(head[1::2]) - {","} or not all(map(is_variable, variables)):
            raise opening.error("This `for` is not understood.", "Write {% for item in list %}.")
        items, condition = self._expression(opening, len(head) + 2, bare_if=True), None
        if isinstance(items, tree.Conditional) and items.otherwise is None:
            condition, items = items.test, items.then
        body, closing = self._body(depth)
        return tree.For(variables, items, condition, body, self._ending(opening, closing, depth))

    def _ending(self, opening: _Tag, closing: _Tag | None, depth: int) -> tree.Body:
        """The `else` part, if there is one, up to the tag that must close the block."""
        otherwise: tree.Body = []
        if closing and [word.text for word in closing.words] == ["else"]:
            otherwise, closing = self._body(depth)
        due = "end" + opening.words[0].text
        if closing is None:
            raise opening.error(f"This is never closed with `{{% {due} %}}`.")
        if (found := [word.text for word in closing.words]) != [due]:
            help = "Write `elif`." if found[:2] == ["else", "if"] else ""
            raise closing.error(f"`{{% {due} %}}` is due here.", help)
        return otherwise


def is_variable(word: str) -> bool:
    return word != "loop" and isinstance(parse_expression(word), tree.Name)
