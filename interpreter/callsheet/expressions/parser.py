"""Parse an expression with the lark grammar, and bind each call to its builtin.

Parsing never raises: what is wrong becomes an `Invalid` node, which the checker reports and
the evaluator refuses.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache, reduce
from typing import TYPE_CHECKING, Any

from callsheet.core import limits
from callsheet.core.grammars import load_grammar
from callsheet.core.spelling import choices_help
from callsheet.expressions import tree
from callsheet.expressions.functions import FUNCTIONS, GATHERING
from callsheet.expressions.operators import INFIX, PREFIX, TESTS
from callsheet.expressions.results import Problem, SourceError
from callsheet.expressions.tree import Expression
from callsheet.expressions.values import EvaluationError, check_number, shorten

if TYPE_CHECKING:
    from lark import Lark, Token

_CONSTANTS = {
    "true": True,
    "false": False,
    "none": None,
    "True": True,
    "False": False,
    "None": None,
}
_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,99}"
DOTTED_NAME = rf"(?!(?:not|{'|'.join(_CONSTANTS)})\b){_NAME}(?:\.{_NAME}){{0,9}}"
"""Most prompts hold nothing harder than this, and reading it directly saves loading a parser."""

_ESCAPE = (
    r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3]?[0-7]{1,2}|[\\'"abfnrtv\n])"""
)
_HINTS = {
    r"\{\{": "This is already an expression: leave out `{{` and `}}`.",
    r"&": "Write `and`.",
    r"(?<=\|)\|": "Write `or`.",
    r"!": "Write `not`.",
    r"=": "Compare with `==`.",
    r"\?": "Write `a if condition else b`.",
    r":": "To keep a macro such as {{roll:d6}} as text, put it within {% raw %} and {% endraw %}.",
    r"[\"']": "This quotation mark is never closed.",
    r"[“”‘’「」（），：]": "Use plain ASCII quotation marks and punctuation.",
    r"\w": "An operator is missing here. If this is meant as text, put it in quotes.",
}


@cache
def _grammar() -> "Lark":
    return load_grammar("expression", propagate_positions=True)


@lru_cache(maxsize=4096)
def parse_expression(source: str, offset: int = 0, *, bare_if: bool = False) -> Expression:
    """`offset` is where the source stands in its template. `bare_if` lets `else` be left out."""
    if re.fullmatch(DOTTED_NAME, source):
        return _dotted_name(source, offset)
    try:
        return _Builder(offset, bare_if).build(_read(source, offset), 0)
    except SourceError as error:
        return invalid(error.problem)


def _dotted_name(source: str, offset: int) -> Expression:
    name, *fields = source.split(".")
    node: Expression = tree.Name(offset, offset + len(name), name)
    for field in fields:
        key = tree.Constant(node.end + 1, node.end + 1 + len(field), field)
        node = tree.Access(offset, key.end, node, key)
    return node


def invalid(problem: Problem) -> tree.Invalid:
    return tree.Invalid(problem.start, problem.end, problem)


@lru_cache(maxsize=1024)
def _parse(source: str) -> Any:
    return _grammar().parse(source)


def _read(source: str, offset: int) -> Any:
    from lark import UnexpectedInput

    end = offset + len(source)
    if len(source) > limits.EXPRESSION_CHARS:
        message = f"This expression is longer than {limits.EXPRESSION_CHARS:,} characters."
        raise SourceError("expression-too-large", message, offset, end)
    if not source.strip():
        raise SourceError("expression-syntax", "An expression is missing here.", offset, end)
    try:
        return _parse(source)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            last = offset + len(source.rstrip())
            message = "This expression ends too soon."
            help = "A value or a closing bracket is missing."
            raise SourceError("expression-syntax", message, last - 1, last, help) from None
        at = error.pos_in_stream or 0
        found = token or source[at]
        hints = (hint for sign, hint in _HINTS.items() if re.compile(sign).match(source, at))
        help = _HINTS[r"\{\{"] if source.lstrip().startswith("{{") else next(hints, "")
        message = f"`{shorten(found)}` is not expected here."
        start = offset + at
        raise SourceError("expression-syntax", message, start, start + len(found), help) from None


class _Builder:
    def __init__(self, offset: int, bare_if: bool) -> None:
        self._offset = offset
        self._bare_if = bare_if
        self._nodes_left = limits.EXPRESSION_CHARS

    def build(self, parsed: Any, depth: int) -> Expression:
        span = (self._offset + parsed.meta.start_pos, self._offset + parsed.meta.end_pos)
        self._nodes_left -= 1
        if depth > limits.EXPRESSION_DEPTH or self._nodes_left < 0:
            message = f"This expression is nested too deeply (at most {limits.EXPRESSION_DEPTH})."
            raise SourceError("expression-too-large", message, *span)

        def inner(child: Any) -> Expression:
            return self.build(child, depth + 1)

        match parsed.data, parsed.children:
            case "name", [name] if name in _CONSTANTS:
                return tree.Constant(*self._span(name), _CONSTANTS[name])
            case "name", [name]:
                return tree.Name(*self._span(name), str(name))
            case "number", [digits]:
                return tree.Constant(*span, _number(digits, span))
            case "string", [quoted]:
                return tree.Constant(*span, _unquote(quoted, span))
            case "list", items:
                return tree.ListOf(*span, [inner(item) for item in items])
            case "object", pairs:
                halves = (pair.children for pair in pairs)
                return tree.ObjectOf(*span, [(inner(key), inner(value)) for key, value in halves])
            case "field", [target, name]:
                key = int(name) if name.type == "POSITION" else str(name)
                return tree.Access(*span, inner(target), tree.Constant(*self._span(name), key))
            case "index", [target, key]:
                return tree.Access(*span, inner(target), inner(key))
            case "slice", parts:
                return tree.Call(*span, INFIX["[:]"], [part and inner(part) for part in parts])
            case "prefix", [sign, operand]:
                return tree.Call(*span, PREFIX[sign], [inner(operand)])
            case "infix", [left, sign, right]:
                return tree.Call(*span, INFIX[sign], [inner(left), inner(right)])
            case "logic", [left, word, right]:
                return tree.Logic(*span, inner(left), inner(right), word == "and")
            case "comparison", parts:
                return self._chain(span, parts, depth + len(parts) // 2)
            case "conditional", [then, test, otherwise]:
                if otherwise is None and (depth or not self._bare_if):
                    raise SourceError("expression-syntax", "This `if` needs an `else`.", *span)
                otherwise = otherwise and inner(otherwise)
                return tree.Conditional(*span, inner(test), inner(then), otherwise)
            case "test", [value, negated, name]:
                if name not in TESTS:
                    return self._unknown("test", name, choices_help(name, TESTS))
                asked = tree.Call(*span, TESTS[name], [inner(value)])
                return tree.Call(*span, PREFIX["not"], [asked]) if negated else asked
            case "filter", [value, name, arguments]:
                given = [value, *(arguments.children if arguments else ())]
                return self._call(span, "filter", name, given, depth + 1)
            case "call", [callee, arguments] if callee.data == "name":
                name = callee.children[0]
                return self._call(span, "function", name, arguments.children, depth + 1)
        help = "Values have no methods. Use a filter, such as `x | lower` or `x | items`."
        raise SourceError("expression-syntax", "Only a function can be called.", *span, help)

    def _span(self, token: "Token") -> tuple[int, int]:
        start = self._offset + (token.start_pos or 0)
        return start, start + len(token)

    def _unknown(self, kind: str, name: "Token", help: str) -> Expression:
        message = f"There is no {kind} `{shorten(name)}`."
        return invalid(Problem(f"unknown-{kind}", message, *self._span(name), help))

    def _chain(self, span: tuple[int, int], parts: Sequence[Any], depth: int) -> Expression:
        """`a < b < c` is `a < b and b < c`."""
        links: list[Expression] = []
        for at in range(1, len(parts), 2):
            sides = [self.build(parts[at - 1], depth), self.build(parts[at + 1], depth)]
            links.append(tree.Call(*span, INFIX[" ".join(parts[at].children)], sides))
        return reduce(lambda left, right: tree.Logic(*span, left, right, True), links)

    def _call(
        self, span: tuple[int, int], kind: str, name: "Token", given: Sequence[Any], depth: int
    ) -> Expression:
        if (builtin := FUNCTIONS.get(name)) is None:
            return self._unknown(kind, name, choices_help(name, FUNCTIONS))
        parameters = builtin.parameters

        def wrong(message: str) -> Expression:
            help = f"It takes: {', '.join(parameters)}."
            return invalid(Problem("wrong-arguments", f"`{name}` {message}.", *span, help))

        values = [self.build(each, depth) for each in given if each.data != "keyword"]
        if any(each.data == "keyword" for each in given[: len(values)]):
            return wrong("needs its named arguments last")
        keywords = [each.children for each in given[len(values) :]]
        if name in GATHERING and len(values) > 1:
            values = [tree.ListOf(values[0].start, values[-1].end, values)]
        if len(values) > len(parameters):
            return wrong("is given too many arguments")
        bound = dict(zip(parameters, values, strict=False))
        for keyword, value in keywords:
            if keyword in bound:
                return wrong(f"is given `{keyword}` twice")
            if keyword not in parameters:
                return wrong(f"has no argument `{shorten(keyword)}`")
            bound[keyword] = self.build(value, depth)
        for required in parameters[: len(parameters) - len(builtin.defaults)]:
            if required not in bound:
                return wrong(f"needs `{required}`")
        return tree.Call(*span, builtin, [bound.get(each) for each in parameters])


def _number(digits: str, span: tuple[int, int]) -> float:
    try:
        number = float(digits) if set(digits) & set(".eE") else int(digits)
        check_number(number)
    except (ValueError, EvaluationError):
        raise SourceError("expression-too-large", "This number is too large.", *span) from None
    return number


def _unquote(quoted: str, span: tuple[int, int]) -> str:
    """A backslash that starts no escape stays, so `"\\d"` reaches a pattern as written."""
    try:
        text = re.sub(_ESCAPE, lambda found: found[0].encode().decode("unicode-escape"), quoted)
        # Joins the halves of a pair such as \ud83d\ude00, and refuses a half that is alone.
        return text[1:-1].encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise SourceError("expression-syntax", "An escape names no character.", *span) from None
