"""OpenAI's Responses format: its replies, whole or as events.

Deltas are only shown. The reply is built from finished items, since an item that has just been
added holds a ciphertext that is not final.
"""

import re
from collections.abc import Callable
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from callsheet.core.errors import ModelError
from callsheet.core.model import Delta, Message, ModelResponse, Native, Part, Reasoning, Text, Usage
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.failures import reported, turned_away
from callsheet.gateway.wire import Ending, check_ending, checked_call, counted, encode_json

FORMAT = "openai-responses"

_Kind: TypeAlias = Literal["text", "reasoning", "toolCall"]

_DELTAS: dict[str, _Kind] = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "toolCall",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ENDINGS: dict[str, Ending] = {
    "completed": "done",
    "incomplete: max_output_tokens": "truncated",
    "incomplete: content_filter": "blocked",
    "an item is incomplete": "truncated",
    "an item is in_progress": "short",
    "an item is missing": "short",
    "failed": "short",
    "cancelled": "short",
    "in_progress": "short",
    "queued": "short",
}
_SPENT_SOCKET = ("previous_response_not_found", "websocket_connection_limit_reached")
_PARAGRAPH = "\n\n"


class _Block(Struct):
    type: str = ""
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str
    status: str | None = None
    phase: str | None = None
    content: list[_Block] | None = None
    summary: list[_Block] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None

    @property
    def text(self) -> str:
        if self.type == "message":
            return "".join(each.text for each in self.content or () if each.type == "output_text")
        blocks = (self.summary or self.content) if self.type == "reasoning" else None
        return _PARAGRAPH.join(block.text for block in blocks or () if block.text)


class _TokenDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _TokenDetails | None = None
    output_tokens_details: _TokenDetails | None = None

    def canonical(self) -> Usage | None:
        cache = self.input_tokens_details or _TokenDetails()
        thought = (self.output_tokens_details or _TokenDetails()).reasoning_tokens
        read, written = cache.cached_tokens, cache.cache_write_tokens
        return counted(self.input_tokens, read, self.output_tokens, thought, written)


class _Why(Struct):
    reason: str | None = None


class _Response(Struct):
    id: str | None = None
    status: str | None = None
    output: list[JsonObject] | None = None
    incomplete_details: _Why | None = None
    usage: _Usage | None = None
    error: Json = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Json = None
    output_index: int | None = None
    summary_index: int | None = None
    item: JsonObject | None = None
    response: _Response | None = None
    error: Json = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class Reader:
    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self.usage: Usage | None = None
        self.ended = False
        self.response_id: str | None = None
        self.native: Native | None = None
        """Set once the reply has proved whole."""
        self.socket_is_spent = False
        """Whether the request was refused only for the socket that it came on."""
        self._on_delta = on_delta
        self._has_begun = False
        self._shown: list[str] = []
        self._places: dict[_Kind, object] = {}
        self._added = 0
        self._done: list[tuple[int, JsonObject]] = []
        self._output: list[JsonObject] = []
        self._status: str | None = None

    def take_event(self, data: str) -> None:
        if data == "[DONE]":
            self.ended = True
            return
        event = _decode_event(data)
        if kind := _DELTAS.get(event.type):
            self._show(kind, event.delta, (event.output_index, event.summary_index))
        elif event.type == "error" or event.error:
            raise self._error_event(msgspec.json.decode(data))
        elif event.type == "response.output_item.added":
            self._added += 1
        elif event.type == "response.output_item.done" and event.item:
            self._done.append((event.output_index or 0, event.item))
        elif event.type in _LAST_EVENTS and event.response:
            announced = event.type.removeprefix("response.")
            if announced != "completed" or not event.response.status:
                event.response.status = announced
            self._end(event.response)
        self._has_begun = self._has_begun or event.type.startswith("response.")

    def take_whole(self, body: bytes) -> None:
        response = _decode_response(body)
        self._end(response)
        if response.output is None or response.status is None:
            raise ModelError("model.reply_unparsable", "the reply lacks `output` or `status`")
        for index, item in enumerate(msgspec.convert(self._output, list[_Item])):
            if item.type == "function_call":
                self._show("toolCall", item.arguments, index)
            else:
                self._show("text" if item.type == "message" else "reasoning", item.text, index)

    def finish(self) -> ModelResponse:
        # The last event's own list may be empty, and its ciphertexts are made anew.
        done = [item for _, item in sorted(self._done, key=lambda entry: entry[0])]
        kept = done if len(done) >= len(self._output) else self._output
        items = msgspec.convert(kept, list[_Item])
        calls = [item for item in items if item.type == "function_call"]
        thoughts, text = _thoughts_and_text(items)
        blocks = [block for item in items for block in item.content or ()]
        refusals = [
            block.refusal or "no reason given" for block in blocks if block.type == "refusal"
        ]
        check_ending(
            self._ending(items),
            _ENDINGS,
            text=text or "".join(self._shown),
            has_calls=bool(calls),
            refusal=" ".join(refusals),
        )
        parts: list[Part] = [Reasoning(thoughts)] if thoughts else []
        parts += [Text(text)] if text else []
        parts += [checked_call(call.call_id, call.name, call.arguments or "") for call in calls]
        self.native = Native(FORMAT, kept)
        return ModelResponse(Message("assistant", (*parts, self.native)), self.usage)

    def _show(self, kind: _Kind, text: Json, place: object) -> None:
        if not (text and isinstance(text, str)):
            return
        if kind != "toolCall" and self._places.setdefault(kind, place) != place:
            self._places[kind], text = place, _PARAGRAPH + text
        if kind == "text":
            self._shown.append(text)
        self._on_delta(Delta(kind, text))

    def _end(self, response: _Response) -> None:
        self.usage = response.usage.canonical() if response.usage else None
        if response.error:
            raise _failure(response.error)
        self.ended = True
        self.response_id, self._output = response.id, response.output or []
        why = response.incomplete_details.reason if response.incomplete_details else None
        self._status = f"incomplete: {why}" if why else response.status

    def _ending(self, items: list[_Item]) -> str | None:
        if self._status != "completed":
            return self._status
        for item in items:
            if item.type in ("message", "function_call") and item.status not in (None, "completed"):
                return f"an item is {item.status}"
        is_missing = len(items) < self._added or (self._shown and not items)
        return "an item is missing" if is_missing else "completed"

    def _error_event(self, event: JsonObject) -> ModelError:
        report, status = event.get("error") or event, event.get("status")
        if not self._has_begun and isinstance(report, dict) and report.get("code") in _SPENT_SOCKET:
            self.socket_is_spent, status = True, 400
        if self._has_begun or not isinstance(status, int):
            return _failure(report)
        # A socket's way of turning a request away, as HTTP does with a status.
        return turned_away(status, {}, encode_json(report))


def _failure(report: Json) -> ModelError:
    code = str(report.get("code")) if isinstance(report, dict) else ""
    if "_policy" in code:
        return ModelError(
            "model.refused", f"refused: {report.get('message') or code}", fixer="user"
        )
    return reported(report, 400 if re.search(r"image|data_residency", code) else None)


def _thoughts_and_text(items: list[_Item]) -> tuple[str, str]:
    """Commentary ahead of a final answer is no part of it, and would spoil a file or JSON."""
    has_answer = any(item.phase == "final_answer" and item.text for item in items)
    thoughts: list[str] = []
    texts: list[str] = []
    for item in items:
        is_aside = item.type == "reasoning" or (has_answer and item.phase == "commentary")
        if text := item.text:
            (thoughts if is_aside else texts).append(text)
    return _PARAGRAPH.join(thoughts), _PARAGRAPH.join(texts)
