"""Each parser, as a function of some bytes and a scratch folder.

It may raise a `CallsheetError`. Anything else that it raises is a finding.
"""

import asyncio
import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import httpx
import msgspec
import png

from callsheet import expressions
from callsheet.compiler import lint_paths, render_diagnostics
from callsheet.context.lore_activation import activate
from callsheet.context.macros import Macros
from callsheet.core.chat import Card, ChatMessage
from callsheet.core.errors import CallsheetError, ModelError
from callsheet.core.inputs import Scene
from callsheet.core.model import Message, ModelRequest, Price, Usage
from callsheet.expressions.types import type_of_value
from callsheet.gateway import Connection
from callsheet.gateway.channel import _exchange
from callsheet.gateway.transport import _read
from callsheet.gateway.wire import open_format
from callsheet.host.authoring.importing import import_file
from callsheet.store import lines
from callsheet.tavern.cards import read_card_file
from callsheet.tavern.chats import open_chat
from callsheet.tavern.lorebooks import read_lorebook
from callsheet.tavern.skills import embedded_skills
from callsheet.tools import BUILTIN_TOOLS
from tests.fuzz import seeds

FORMATS = ["openai-chat", "openai-responses", "claude", "gemini", "gemini-interactions"]
NAMES = {"n": 3, "x": 0.5, "s": "a b", "text": "雨 a\nb", "items": [1, 2], "words": ["b", "a"]}
NAMES |= {"state": {"hp": 7, "bag": ["rope"], "none": None}, "inputs": {"rows": [{"a": 1}]}}
TYPES = {name: type_of_value(value) for name, value in NAMES.items()}
SCOPE = expressions.Scope(NAMES, {"plan/a.md": "One two."}.get)
SCENE = Scene(
    Card("Maren", description="{{char}} keeps the light.", scenario="A{{scenario}}B"),
    user="Ann",
    history=(
        ChatMessage("1", "assistant", "Who goes?"),
        ChatMessage("2", "user", "An old ship 雨"),
    ),
    variables={"hp": 7, "name": "Bo", "bag": '["rope"]'},
    now="2026-03-09T15:04:05+08:00",
)


class Target(NamedTuple):
    feed: Callable
    seeds: Callable
    guides: tuple[str, ...]
    """The packages whose coverage steers the search."""


def attempt(target, data, folder):
    """Whether the input was accepted. A refusal must be fit to print and to journal."""
    try:
        msgspec.json.encode(target.feed(data, folder))
    except CallsheetError as error:
        assert error.code and error.message
        msgspec.json.encode(error.failure)
        return False
    return True


def _saved(data, path):
    path.write_bytes(data)
    return path


def lint(name, data, folder):
    found = lint_paths([_saved(data, folder / name)], BUILTIN_TOOLS)
    return [render_diagnostics(found, format) for format in ("text", "json", "github")]


def expression(data, _):
    source = data.decode(errors="replace")
    for check in (expressions.check_expression, expressions.check_target):
        msgspec.json.encode(check(source, TYPES).problems)
    with suppress(CallsheetError):
        expressions.target_path(source, SCOPE)
    return expressions.evaluate(source, SCOPE)


def template(data, _):
    source = data.decode(errors="replace")
    msgspec.json.encode(expressions.check_template(source, TYPES).problems)
    return expressions.render(source, SCOPE)


def macro(data, _):
    macros = Macros(SCENE)
    return macros.expand(data.decode(errors="replace")), macros.variables


def card(data, folder):
    read = read_card_file(data, "card")
    embedded_skills(read.extensions, "card")
    return read.card, import_file(_saved(data, folder / "card.json"))


def card_file(data, _):
    """A PNG is also tried with its checksums put right, or no change would get past them."""
    if data.startswith(png.signature):
        with suppress(CallsheetError):
            read_card_file(data, "card")
        chunks, at = [], len(png.signature)
        while at + 8 <= len(data):
            end = at + 8 + int.from_bytes(data[at : at + 4])
            chunks.append((data[at + 4 : at + 8], data[at + 8 : end]))
            at = end + 4
        png.write_chunks(mended := io.BytesIO(), chunks)
        data = mended.getvalue()
    return read_card_file(data, "card").card


def chat(data, folder):
    """Each line is also read as a run reads it, and given another swipe."""
    found = []
    with open_chat(_saved(data, folder / "chat.jsonl")) as (header, read):
        for row, line in read:
            found += lines.exported(row), lines.as_message("1", lines.from_row(row))
            swiped = lines.with_swipe(line, lines.swipe_count(line) - 1)
            found.append(lines.exported(lines.to_row(swiped)))
    return header, found


def lorebook(data, _):
    book = read_lorebook(data, "book.json")
    return book.unsupported, activate([book], SCENE, {}, 1000).lore


def preset(data, folder):
    return import_file(_saved(data, folder / "preset.json"))


class _Canned:
    """A transport that has its reply already, so that no input waits for a socket."""

    def __init__(self, data):
        kind = "application/json" if data.startswith(b"{") else "text/event-stream"
        stream = httpx.ByteStream(data)
        self._response = httpx.Response(200, headers={"content-type": kind}, stream=stream)

    async def post(self, _, reader):
        async with asyncio.timeout(None) as deadline:
            await _read(reader, self._response, deadline)


def _check_usage(usage):
    """Budgets add it up and price it, so it must never be a refund."""
    assert Price(1.0, 1.0).of(usage or Usage()) >= 0
    assert min(msgspec.structs.astuple(usage or Usage())) >= 0


def reply(format, data, _):
    """What is accepted must also be fit to send back in the next request."""
    wire = open_format(Connection(format=format, baseUrl="http://127.0.0.1/v1"), "main")
    asked, deltas = [Message.of("user", "Hi")], []
    body = wire.encode(ModelRequest(asked, 100))
    try:
        response = asyncio.run(_exchange(_Canned(data), body, wire.reader(deltas.append)))
    except ModelError as error:
        _check_usage(error.usage)
        raise
    _check_usage(response.usage)
    wire.encode(ModelRequest([*asked, response.message, *asked], 100))
    return response, deltas


TARGETS = {
    "documents": Target(partial(lint, "plan.yaml"), seeds.documents, ("spec", "compiler")),
    "compiled": Target(partial(lint, "plan.json"), seeds.compiled, ("compiler",)),
    "expressions": Target(expression, seeds.expressions, ("expressions",)),
    "templates": Target(template, seeds.templates, ("expressions",)),
    "macros": Target(macro, seeds.macros, ("context",)),
    "cards": Target(card, seeds.cards, ("tavern",)),
    "card-files": Target(card_file, seeds.card_files, ("tavern",)),
    "chats": Target(chat, seeds.chats, ("tavern", "store.lines", "core.exact_json")),
    "lorebooks": Target(lorebook, seeds.lorebooks, ("tavern", "context")),
    "presets": Target(preset, seeds.presets, ("tavern",)),
} | {
    format: Target(partial(reply, format), partial(seeds.replies, format), ("gateway",))
    for format in FORMATS
}
