"""Read a reply in Anthropic's Messages format, streamed or whole.

The `Native` part is the reply's list of blocks. A call's `input` is left out of it, since the
`ToolCall` has that as text, which no re-encoding can alter.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec import Struct

from callsheet.core.errors import ModelError
from callsheet.core.model import Delta, Message, ModelResponse, Native, Part, Reasoning, Text, Usage
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.failures import reported
from callsheet.gateway.wire import Ending, check_ending, checked_call, counted, encode_json

FORMAT = "claude"

_ENDINGS: dict[str, Ending] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "calls",
    "max_tokens": "truncated",
    "refusal": "refused",
    # Only the provider's own tools pause a turn, and none is offered.
    "pause_turn": "short",
    "schema_enforcement_failed": "short",
}
_DELTA_KINDS: dict[str, Literal["text", "reasoning", "toolCall"]] = {
    "text": "text",
    "thinking": "reasoning",
    "tool_use": "toolCall",
}


class _OutputDetails(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None

    def update(self, later: "_Usage") -> None:
        """Counts are running totals, and a later event may leave some out."""
        for name in self.__struct_fields__:
            if value := getattr(later, name):
                setattr(self, name, value)

    def canonical(self) -> Usage | None:
        details = self.output_tokens_details or _OutputDetails()
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        prompt = sum(max(count or 0, 0) for count in (self.input_tokens, read, written))
        return counted(prompt, read, self.output_tokens, details.thinking_tokens, written)


class _StopDetails(Struct):
    category: str | None = None
    explanation: str | None = None


class _Stop(Struct):
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Reply(_Stop):
    content: list[JsonObject] | None = None
    usage: _Usage | None = None
    error: Json = None


class _Change(_Stop):
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    signature: str = ""


class _Event(Struct):
    type: str
    index: int = 0
    message: _Reply | None = None
    content_block: JsonObject | None = None
    delta: _Change | None = None
    usage: _Usage | None = None
    error: Json = None


class _Start(Struct):
    """The fields of a block that are read here."""

    type: str
    text: str = ""
    thinking: str = ""
    id: str | None = None
    name: str | None = None
    input: Json = None


@dataclass
class _Block:
    start: _Start
    fields: JsonObject
    pieces: list[str] = field(default_factory=list)
    is_open: bool = True


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_reply = msgspec.json.Decoder(_Reply).decode


class Reader:
    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self.usage: Usage | None = None
        self.ended = False
        self._on_delta = on_delta
        self._blocks: dict[int, _Block] = {}
        self._counts = _Usage()
        self._stop = _Stop()

    def take_event(self, data: str) -> None:
        event = _decode_event(data)
        match event.type:
            case "content_block_delta" if change := event.delta:
                block = self._open_block(event.index)
                self._add(block, change.text or change.thinking or change.partial_json)
                if change.signature:
                    block.fields["signature"] = change.signature
            case "content_block_start":
                self._start(event.index, event.content_block or {})
            case "content_block_stop":
                self._close(self._open_block(event.index))
            case "message_start" if event.message and event.message.usage:
                # Not yet `usage`: if the stream breaks, what its output cost is unknown.
                self._counts = event.message.usage
            case "message_delta":
                self._take_stop(event.delta or _Stop(), event.usage)
            case "message_stop":
                self.ended = True
            case "error":
                raise reported(event.error)

    def take_whole(self, body: bytes) -> None:
        reply = _decode_reply(body)
        if reply.error:
            raise reported(reply.error)
        if reply.content is None:
            raise ModelError("model.reply_unparsable", "the reply has no `content`")
        self._take_stop(reply, reply.usage)
        for index, fields in enumerate(reply.content):
            self._close(self._start(index, fields))
        self.ended = True

    def _take_stop(self, stop: _Stop, usage: _Usage | None) -> None:
        if stop.stop_reason:
            self._stop = stop
        if usage:
            self._counts.update(usage)
            self.usage = self._counts.canonical()

    def _start(self, index: int, fields: JsonObject) -> _Block:
        if index in self._blocks:
            raise ModelError("model.reply_unparsable", f"block {index} began twice")
        block = self._blocks[index] = _Block(msgspec.convert(fields, _Start), fields)
        self._add(block, block.start.text or block.start.thinking)
        return block

    def _open_block(self, index: int) -> _Block:
        block = self._blocks.get(index)
        if block is None or not block.is_open:
            raise ModelError("model.reply_unparsable", f"an event is for no open block ({index})")
        return block

    def _add(self, block: _Block, text: str) -> None:
        if text and (kind := _DELTA_KINDS.get(block.start.type)):
            block.pieces.append(text)
            self._on_delta(Delta(kind, text))

    def _close(self, block: _Block) -> None:
        block.is_open = False
        # In a stream, the `input` that a call starts with is only a placeholder.
        if block.start.input and not block.pieces:
            self._add(block, encode_json(block.start.input).decode())

    def finish(self) -> ModelResponse:
        self._check_ending()
        parts: list[Part] = []
        for block in self._blocks.values():
            text = "".join(block.pieces)
            match block.start.type:
                case "tool_use":
                    block.fields.pop("input", None)
                    parts.append(checked_call(block.start.id, block.start.name, text))
                case "text" | "thinking" as kind:
                    block.fields[kind] = text
                    if text:
                        parts.append(Text(text) if kind == "text" else Reasoning(text))
        if self._blocks:
            parts.append(Native(FORMAT, [block.fields for block in self._blocks.values()]))
        return ModelResponse(Message("assistant", tuple(parts)), self.usage)

    def _check_ending(self) -> None:
        blocks = self._blocks.values()
        reason = self._stop.stop_reason
        if reason == "model_context_window_exceeded":
            raise reported("the prompt, with the reply, exceeds the context window", 200)
        is_whole = self.ended and not any(block.is_open for block in blocks)
        if not is_whole and _ENDINGS.get(reason or "") in ("done", "calls"):
            reason = None
        details = self._stop.stop_details if reason == "refusal" else None
        check_ending(
            reason,
            _ENDINGS,
            text="".join("".join(block.pieces) for block in blocks if block.start.type == "text"),
            has_calls=any(block.start.type == "tool_use" for block in blocks),
            refusal=(details.explanation or details.category or "") if details else "",
        )
