"""The Chat Completions format: its replies, whole or as events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Delta,
    Message,
    ModelResponse,
    Native,
    Part,
    Reasoning,
    Text,
    Usage,
)
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.failures import reported
from callsheet.gateway.openai_chat_messages import FORMAT
from callsheet.gateway.think_tags import ThinkTags
from callsheet.gateway.wire import (
    Ending,
    check_ending,
    checked_call,
    counted,
    encode_json,
)

_ENDINGS: dict[str, Ending] = {
    "stop": "done",
    "eos": "done",
    "tool_calls": "calls",
    "length": "truncated",
    "content_filter": "blocked",
    "error": "short",
    "abort": "short",
    "insufficient_system_resource": "short",
}
_SHORTEST_CUT_PROMPT = 1000
"""Ollama cuts a prompt to no less than half its window, which is seldom under 2,048."""


class _Function(Struct):
    name: str | None = None
    arguments: str | JsonObject | None = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json = None


class _Piece(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[JsonObject] | None = None
    extra_content: Json = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Struct):
    delta: _Piece | None = None
    message: _Piece | None = None
    finish_reason: str | None = None
    error: Json = None


class _TokenDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None

    def canonical(self) -> Usage | None:
        prompt = max(self.prompt_tokens or 0, 0)
        # Gemini counts thinking in the total only.
        output = max(self.completion_tokens or 0, (self.total_tokens or 0) - prompt, 0)
        cache = self.prompt_tokens_details or _TokenDetails()
        thought = (self.completion_tokens_details or _TokenDetails()).reasoning_tokens
        return counted(prompt, cache.cached_tokens, output, thought, cache.cache_write_tokens)


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Json = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Json = None


class Reader:
    """A whole reply is read as a stream of one piece."""

    def __init__(self, on_delta: Callable[[Delta], None], least_prompt_tokens: int) -> None:
        self.usage: Usage | None = None
        self.ended = False
        self._on_delta = on_delta
        self._least_prompt_tokens = least_prompt_tokens
        self._tags = ThinkTags()
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._extras: JsonObject = {}
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._finish_reason: str | None = None

    def take_event(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self.ended = True
        else:
            self._take(_decode_chunk(data), streamed=True)

    def take_whole(self, body: bytes) -> None:
        chunk = _decode_chunk(body)
        self._take(chunk, streamed=False)
        if not chunk.choices:
            raise ModelError("model.reply_unparsable", "the reply has no `choices`")

    def _take(self, chunk: _Chunk, streamed: bool) -> None:
        if chunk.usage:
            self.usage = chunk.usage.canonical()
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if report := chunk.error or choice.error:
            raise reported(report)
        self._finish_reason = choice.finish_reason or self._finish_reason
        if not (piece := choice.delta if streamed else choice.message):
            return
        self._take_reasoning(piece, streamed)
        if piece.content:
            self._take_content(self._tags.take(piece.content))
        if piece.refusal:
            self._refusal.append(piece.refusal)
        if piece.extra_content:
            self._extras["extra_content"] = piece.extra_content
        for call in piece.tool_calls or ():
            self._take_call(call, streamed)

    def _take_content(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            if delta.kind == "text":
                self._text.append(delta.text)
            else:
                self._reasoning_field = self._reasoning_field or "content"
                self._reasoning.append(delta.text)
            self._on_delta(delta)

    def _take_reasoning(self, piece: _Piece, streamed: bool) -> None:
        if piece.reasoning_content is not None:
            self._reasoning_field = "reasoning_content"
        if text := piece.reasoning_content or piece.reasoning:
            self._reasoning_field = self._reasoning_field or "reasoning"
            self._reasoning.append(text)
            self._on_delta(Delta("reasoning", text))
        for fragment in piece.reasoning_details or ():
            entries = self._extras.setdefault("reasoning_details", [])
            if not (streamed and entries and _continues(entries[-1], fragment)):
                entries.append(fragment)
                continue
            for key, value in fragment.items():
                if key in ("text", "summary") and isinstance(value, str):
                    entries[-1][key] = f"{entries[-1].get(key) or ''}{value}"
                elif value:
                    entries[-1][key] = value

    def _take_call(self, piece: _CallPiece, streamed: bool) -> None:
        call = self._open_calls.get(piece.index) if streamed else None
        # Some servers give every call the same index, or none: a new id then starts a new call.
        if call is None or (piece.id and call.id and piece.id != call.id):
            call = self._open_calls[piece.index] = _Call()
            self._calls.append(call)
        function = piece.function or _Function()
        call.id = piece.id or call.id
        call.name = function.name or call.name
        call.extra_content = piece.extra_content or call.extra_content
        if arguments := function.arguments:
            text = arguments if isinstance(arguments, str) else encode_json(arguments).decode()
            call.arguments.append(text)
            self._on_delta(Delta("toolCall", text))

    def finish(self) -> ModelResponse:
        self._take_content(self._tags.finish())
        text, refusal = "".join(self._text), "".join(self._refusal)
        self._check_prompt_was_whole()
        check_ending(
            self._finish_reason, _ENDINGS, text=text, has_calls=bool(self._calls), refusal=refusal
        )
        parts: list[Part] = []
        if self._reasoning:
            parts.append(Reasoning("".join(self._reasoning)))
        if text:
            parts.append(Text(text))
        parts += [checked_call(c.id, c.name, "".join(c.arguments)) for c in self._calls]
        native = {
            "reasoningField": self._reasoning_field,
            "message": self._extras,
            "calls": {
                str(position): {"extra_content": call.extra_content}
                for position, call in enumerate(self._calls)
                if call.extra_content
            },
        }
        if kept := {key: value for key, value in native.items() if value}:
            parts.append(Native(FORMAT, kept))
        return ModelResponse(Message("assistant", tuple(parts)), self.usage)

    def _check_prompt_was_whole(self) -> None:
        read, sent = self.usage.input_tokens if self.usage else 0, self._least_prompt_tokens
        if _SHORTEST_CUT_PROMPT <= read < sent * 0.9:
            hint = (
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, "
                "and set the model's `contextWindow` to the same."
            )
            message = f"the server cut the prompt: it read {read:,} tokens of {sent:,} or more"
            raise ModelError("model.context_overflow", message, details={"hint": hint})


def _continues(entry: JsonObject, fragment: JsonObject) -> bool:
    """Whether a fragment of OpenRouter's `reasoning_details` belongs to the entry before it."""
    same = all(entry.get(key) == fragment.get(key) for key in ("type", "index"))
    return same and fragment.get("type") != "reasoning.encrypted"
