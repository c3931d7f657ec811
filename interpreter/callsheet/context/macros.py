"""SillyTavern's macros, in cards, lorebooks and presets.

A text is parsed once and what a macro yields is never parsed, so nothing said in a chat can run.
Chance and time come from the scene, so a run that is resumed expands its texts the same way.
"""

import re
from collections import Counter
from random import Random
from textwrap import dedent
from zlib import crc32

from callsheet.context import macro_values as values
from callsheet.context.macro_syntax import (
    COMMENT,
    SHORTHAND,
    Macro,
    Passage,
    parse,
    too_deep,
    too_large,
)
from callsheet.core import limits
from callsheet.core.dice import throw
from callsheet.core.inputs import Scene

_NAMES = r"(?ai)\{\{(char|user)\}\}"
_LEGACY_NAMES = r"(?ai)<(?:(user)|bot|char|group|charifnotgroup)>"
_VARIABLE_MACROS = {"get": "", "inc": "++", "dec": "--", "has": "has", "delete": "delete"}
_VARIABLE_MACROS |= {"flush": "delete", "set": "=", "add": "+="}
_OPERATORS = {
    f"{verb}{scope}var": operator
    for verb, operator in _VARIABLE_MACROS.items()
    for scope in ("", "global")
}
_OTHERS = """
    if else comment original noop random pick roll newline space reverse trim banned outlet
    datetimeformat
"""
NAMES = (*values.FACTS, *values.CARD_FIELDS, *_OPERATORS, *_OTHERS.split())


class _Spacing(str):
    """White space that was asked for, at which trimming stops."""


class Macros:
    """Expands texts in order, so that a variable set in one can be read in the next."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.variables = dict(scene.variables)
        self._original = ""
        self._texts: list[int] = []
        """Checksums of the text being expanded, and of the card fields that it has led to."""
        self._draws: Counter[tuple[int, int]] = Counter()
        self._depth = self._steps = self._chars = 0

    def expand(self, text: str, original: str = "") -> str:
        """`original` is the text that this one replaces. Raises `macro.too_large`."""
        self._original = original
        return self._text(text)

    def _text(self, text: str) -> str:
        if "<" in text:
            text = re.sub(_LEGACY_NAMES, lambda found: "{{user}}" if found[1] else "{{char}}", text)
        braces = text.count("{{")
        if "\\{" not in text and (not braces or braces == len(re.findall(_NAMES, text))):
            self._spend(0, braces * max(len(self._scene.char), len(self._scene.user)))
            return fill_names(text, self._scene.char, self._scene.user) if braces else text
        if (checksum := crc32(text.encode(errors="replace"))) in self._texts:
            return ""
        self._texts.append(checksum)
        try:
            return "".join(self._parts(parse(text)))
        finally:
            self._texts.pop()

    def _parts(self, passage: Passage) -> list[str]:
        if self._depth > limits.MACRO_DEPTH:
            raise too_deep()
        parts: list[str] = []
        is_trimming = False
        self._depth += 1
        try:
            for piece in passage:
                if _is_bare(piece, "trim"):
                    _strip_end(parts, "\r\n")
                    is_trimming = True
                    continue
                part = piece if isinstance(piece, str) else self._macro(piece)
                self._spend(not isinstance(piece, str), len(part))
                if is_trimming and not isinstance(part, _Spacing):
                    part = part.lstrip("\r\n")
                is_trimming = is_trimming and not part and not isinstance(part, _Spacing)
                parts.append(part)
        finally:
            self._depth -= 1
        return parts

    def _spend(self, steps: int, chars: int) -> None:
        self._steps += steps
        self._chars += chars
        if self._steps > limits.MACRO_STEPS:
            raise too_large(f"take more than {limits.MACRO_STEPS:,} steps")
        if self._chars > limits.MACRO_CHARS:
            raise too_large(f"yield more than {limits.MACRO_CHARS:,} characters")

    def _trimmed(self, passage: Passage) -> str:
        parts = self._parts(passage)
        _strip_end(parts, None)
        for index, part in enumerate(parts):
            if isinstance(part, _Spacing):
                break
            parts[index] = part.lstrip()
            if parts[index]:
                break
        return "".join(parts)

    def _block(self, macro: Macro, body: Passage) -> str:
        if "#" in macro.head:
            return "".join(self._parts(body))
        first = body[0] if body and isinstance(body[0], str) else ""
        indent = first[: len(first) - len(first.lstrip())].rpartition("\n")[2]
        text = self._trimmed(body)
        return dedent(indent + text) if indent and "\n" in text else text

    def _macro(self, macro: Macro) -> str:
        if macro.name in (COMMENT, "comment"):
            return ""
        if macro.name == SHORTHAND:
            return self._variable(macro.variable, macro.operator, _rejoined(macro.arguments))
        result = self._conditional(macro) if macro.name == "if" else self._call(macro)
        if result is not None:
            return result
        inside = "".join(self._parts(_rejoined(macro.arguments)))
        return f"{macro.head}{inside}}}}}{''.join(self._parts(macro.body or ()))}{macro.end}"

    def _conditional(self, macro: Macro) -> str | None:
        if len(macro.arguments) < (2 if macro.body is None else 1):
            return None
        condition, *rest = macro.arguments
        body = _rejoined(tuple(rest)) if macro.body is None else macro.body
        # Only what the author wrote can negate, or name a variable or a macro.
        first = condition[0].lstrip() if condition and isinstance(condition[0], str) else ""
        is_negated = first.startswith("!")
        condition = (first[1:], *condition[1:]) if is_negated else condition
        value = self._trimmed(condition)
        if all(isinstance(piece, str) for piece in condition):
            if re.fullmatch(r"[.$][A-Za-z][\w-]*", value):
                value = self._variable(value[1:], "", ())
            elif (named := self._named(value.lower())) is not None:
                value = named
        middle = next((i for i, piece in enumerate(body) if _is_bare(piece, "else")), len(body))
        is_met = values.is_true(value) != is_negated
        return self._block(macro, body[:middle] if is_met else body[middle + 1 :])

    def _named(self, name: str) -> str | None:
        if name in values.FACTS:
            return values.FACTS[name](self._scene)
        if name in values.CARD_FIELDS:
            return self._text(values.field_of(self._scene, values.CARD_FIELDS[name]).strip())
        if name == "original":
            return self._text(self._original)
        return _Spacing("") if name == "noop" else None

    def _call(self, macro: Macro) -> str | None:
        """None if there is no such macro, or it does not take these arguments."""
        name, arguments = macro.name, macro.arguments
        if not arguments and macro.body is None and (named := self._named(name)) is not None:
            return named
        if macro.body is not None:
            arguments = (*arguments, (_Spacing(self._block(macro, macro.body)),))
        if name in _OPERATORS and arguments:
            if (len(arguments) > 1) != _OPERATORS[name].endswith("="):
                return None
            variable = self._trimmed(arguments[0])
            return self._variable(variable, _OPERATORS[name], _rejoined(arguments[1:]))
        if name in ("random", "pick"):
            choices = arguments if len(arguments) > 1 else _split_at_commas(_rejoined(arguments))
            return self._chance(macro).choice([self._trimmed(choice) for choice in choices])
        if name in ("roll", "newline", "space", "reverse", "trim", "banned", "outlet") or (
            name in ("time", "datetimeformat") or name.startswith("time_utc")
        ):
            return self._of_text(macro, self._trimmed(_rejoined(arguments)))
        return None

    def _of_text(self, macro: Macro, text: str) -> str | None:
        match macro.name:
            case "roll":
                thrown = throw(f"1d{text}" if text.isdigit() else text, self._chance(macro))
                self._spend(len(thrown[0]) if thrown else 0, 0)
                return str(thrown[1]) if thrown else ""
            case "newline" | "space" if re.fullmatch(r"[0-9]{0,4}", text):
                return _Spacing(("\n" if macro.name == "newline" else " ") * int(text or 1))
            case "reverse":
                return text[::-1]
            case "trim":
                return text
            case "banned" | "outlet":
                return ""
            case "datetimeformat":
                return values.formatted_time(self._scene, text)
        zone = re.fullmatch(r"time_?utc([+-](?:1[0-4]|0?[0-9]))", macro.name + text.lower())
        return values.formatted_time(self._scene, "h:mm A", int(zone[1])) if zone else None

    def _chance(self, macro: Macro) -> Random:
        place = self._texts[-1], macro.offset
        if macro.name == "pick":
            return Random(f"{self._scene.chat_seed} {place}")
        self._draws[place] += 1
        return Random(f"{self._scene.seed} {place} {self._draws[place]}")

    def _variable(self, name: str, operator: str, operand: Passage) -> str:
        exists, value = name in self.variables, values.as_text(self.variables.get(name))
        match operator:
            case "":
                return value
            case "has":
                return values.as_text(exists)
            case "delete":
                self.variables.pop(name, None)
                return ""
            case "++" | "--":
                return self._set(name, values.added(value, f"{operator[0]}1".lstrip("+")))
            case "||" | "??" | "||=" | "??=":
                if exists if operator[0] == "?" else values.is_true(value):
                    return value
                fallback = self._trimmed(operand)
                return self._set(name, fallback) if operator.endswith("=") else fallback
            case "==" | "!=":
                return values.as_text((value == self._trimmed(operand)) == (operator == "=="))
        other = self._trimmed(operand)
        first, second = values.as_number(value), values.as_number(other)
        if compare := values.ORDERINGS.get(operator):
            are_numbers = first is not None and second is not None
            return values.as_text(are_numbers and compare(first or 0, second or 0))
        if operator != "-=":
            self._set(name, other if operator == "=" else values.added(value, other))
        elif first is not None and second is not None:
            self._set(name, values.added(value, f"{-second:f}"))
        return ""

    def _set(self, name: str, value: str) -> str:
        if len(value) > limits.VARIABLE_CHARS:
            raise too_large(f"put over {limits.VARIABLE_CHARS:,} characters in `{name[:60]}`")
        self._spend(0, len(value) // 100)
        self.variables[name] = value
        return value


def fill_names(text: str, char: str, user: str) -> str:
    """The only macros that a chat's messages have: what people and models say runs nothing."""
    if "{{" not in text:
        return text
    names = {"char": char, "user": user}
    return re.sub(_NAMES, lambda found: names[found[1].lower()], text)


def _is_bare(piece: str | Macro, name: str) -> bool:
    return isinstance(piece, Macro) and piece.name == name and not (piece.arguments or piece.end)


def _strip_end(parts: list[str], characters: str | None) -> None:
    while parts and not isinstance(parts[-1], _Spacing):
        if kept := parts.pop().rstrip(characters):
            parts.append(kept)
            return


def _rejoined(arguments: tuple[Passage, ...]) -> Passage:
    return tuple(piece for argument in arguments for piece in ("::", *argument))[1:]


def _split_at_commas(passage: Passage) -> tuple[Passage, ...]:
    choices: list[list[str | Macro]] = [[]]
    for piece in passage:
        if isinstance(piece, Macro):
            choices[-1].append(piece)
            continue
        first, *others = piece.split(",")
        if others and not first and choices[-1][-1:] == ["\\"]:
            choices[-1].pop()
            first = f",{others.pop(0)}"
        choices[-1].append(first)
        choices += [[other] for other in others]
    return tuple(map(tuple, choices))
