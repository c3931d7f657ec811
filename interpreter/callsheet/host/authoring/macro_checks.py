"""Check the macros in presets' prompts. A faulty one is no error in a run: it stays as text.

Extensions bring macros of their own, so only near misses of known names are reported.
"""

import re
from collections.abc import Iterator

from callsheet.core.spelling import suggest
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.located import Located, Span
from callsheet.spec.packs import Pack

_TEMPLATE = r"\{\{\s*(?:state|inputs|nodes|chat|loop|run)\.[^{}]{0,200}\}\}|\{%-?\s*(?:if|for)\b"
_MACRO = r"(?<!\\)\{\{\s*([A-Za-z]\w*)"
_READ = r"(?i)\{\{\s*get(?:global)?var(?:::?|\s)\s*([\w-]+)\s*\}\}"
_SET = r"(?i)\{\{\s*(?:(?:set|add|inc|dec)(?:global)?var(?:::?|\s)\s*|[.$])([\w-]+)"
_MOST_COMPARED = 200


def check_macros(pack: Pack) -> Iterator[Diagnostic]:
    texts = [text for document in pack.library for text in _prompt_texts(document.body)]
    if not texts:
        return
    from callsheet.context.macros import NAMES

    variables = dict.fromkeys(name for text in texts for name in re.findall(_SET, text.value))
    compared = list(variables)[:_MOST_COMPARED]
    for text in texts:
        for found in re.finditer(_TEMPLATE, text.value):
            message = "A preset's prompt has macros, and is no template, so this stays as text."
            help = "Put it in a frame's Text component."
            yield _warning(text, found.span(), "unknown-macro", message, help)
        for found in re.finditer(_MACRO, text.value):
            is_template = text.value.startswith(".", found.end())
            if found[1].lower() in NAMES or is_template or not (meant := suggest(found[1], NAMES)):
                continue
            message = f"There is no macro `{found[1]}`, so this stays as text."
            yield _warning(
                text, found.span(1), "unknown-macro", message, f"Did you mean `{meant}`?"
            )
        for found in re.finditer(_READ, text.value):
            # A card or a lorebook may set it, but hardly with so nearly the same name.
            if found[1] not in variables and (meant := suggest(found[1], compared)):
                message, help = f"No prompt sets `{found[1]}`.", f"Did you mean `{meant}`?"
                yield _warning(text, found.span(1), "unknown-variable", message, help)


def _warning(text: Located, span: Span, code: str, message: str, help: str) -> Diagnostic:
    return text.diagnostic(code, message, help, severity="warning", within=span)


def _prompt_texts(body: Located) -> Iterator[Located]:
    """Of a Preset, or of one that a Profile has inline."""
    prompts = (body.get("preset") or body).get("prompts")
    for prompt in prompts.value if prompts and isinstance(prompts.value, list) else ():
        if (text := prompt.get("text")) and isinstance(text.value, str):
            yield text
