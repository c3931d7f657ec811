"""Gemini's Interactions format, in the revision that has `steps`.

Nothing is stored with the provider: each request replays every step, thoughts included.
"""

from collections.abc import Callable
from typing import NoReturn

import msgspec
from msgspec import Struct

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Delta,
    Media,
    ModelRequest,
    ModelResponse,
    Reasoning,
    Text,
    ToolResult,
    Usage,
)
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.failures import reported
from callsheet.gateway.gemini_common import (
    FAULTS,
    LEVELS,
    GeminiFormat,
    check_reason,
    fitted,
    for_effort,
    usage_of,
)
from callsheet.gateway.gemini_turns import Reply, Round
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import (
    Ending,
    Function,
    Parameter,
    checked_call,
    encode_json,
    map_parameters,
)

FORMAT = "gemini-interactions"

_API = "Gemini's Interactions API"
_PARAMETERS: dict[str, Parameter] = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "stop": "stop_sequences",
    "reasoning_effort": lambda effort: {"thinking_level": for_effort(effort, LEVELS, _API)},
}
_ENDINGS: dict[str, Ending] = {
    "completed": "done",
    "requires_action": "calls",
    "incomplete": "truncated",
    "budget_exceeded": "truncated",
    "requires_continuation": "truncated",
    "in_progress": "short",
    "queued": "short",
}
# A step's error has a google.rpc code. These are the HTTP statuses of those that are not a 400.
_RPC_STATUSES = {2: 500, 4: 504, 5: 404, 7: 403, 8: 429, 10: 409, 13: 500, 14: 503, 16: 401}


class _Spelling:
    format = FORMAT

    def text(self, text: str) -> JsonObject:
        return {"type": "text", "text": text}

    def image(self, image: Media) -> JsonObject:
        return {"type": "image", "mime_type": image.media_type, "data": image.data}

    def result(self, result: ToolResult) -> JsonObject:
        step = {"type": "function_result", "call_id": result.call_id, "name": result.name}
        return {**step, "result": result.text, "is_error": result.is_error}

    def entries(self, round: Round) -> list[Json]:
        recalled = [{"type": "model_output", "content": round.recalled}] if round.recalled else []
        said = [{"type": "user_input", "content": round.said}] if round.said else []
        return [*round.made, *recalled, *round.results, *said]


class GeminiInteractions(GeminiFormat):
    def __init__(self, connection: Connection, model_id: str) -> None:
        super().__init__(connection, model_id, _Spelling())
        self.url = f"{connection.base_url}/interactions" + ("?alt=sse" if connection.stream else "")

    def encode(self, request: ModelRequest) -> bytes:
        config = map_parameters(request.sampling, _PARAMETERS, _API)
        config["max_output_tokens"] = request.max_output_tokens
        if self.shows_thoughts(request):
            config["thinking_summaries"] = "auto"
        instructions, steps = self.turns.extend(request.messages)
        body: JsonObject = {
            "model": self.model_id,
            "input": steps,
            "generation_config": config,
            "stream": self.connection.stream,
            "store": False,
        }
        if instructions:
            body["system_instruction"] = instructions
        if request.tools:
            body["tools"] = self.tools(request.tools)
        if schema := self.reply_schema(request):
            kind = {"type": "text", "mime_type": "application/json"}
            body["response_format"] = {**kind, "schema": schema}
        return encode_json(body)

    def declare(self, functions: list[Function]) -> Json:
        return [
            {"type": "function", **head, "parameters": fitted(schema)} for head, schema in functions
        ]

    def reader(self, on_delta: Callable[[Delta], None]) -> "_Reader":
        return _Reader(on_delta)


class _Usage(Struct):
    total_input_tokens: int | None = None
    total_cached_tokens: int | None = None
    total_output_tokens: int | None = None
    total_thought_tokens: int | None = None


class _Interaction(Struct):
    status: str | None = None
    steps: list[JsonObject] | None = None
    usage: _Usage | None = None
    error: Json = None
    errors: list[Json] | None = None
    outputs: Json = None


class _Event(Struct):
    event_type: str = ""
    index: int = 0
    step: JsonObject | None = None
    delta: JsonObject | None = None
    interaction: _Interaction | None = None
    error: Json = None


class _Fields(Struct):
    type: str
    id: str | None = None
    name: str | None = None
    arguments: JsonObject | None = None
    content: list[JsonObject] | None = None
    summary: list[JsonObject] | None = None
    error: JsonObject | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_interaction = msgspec.json.Decoder(_Interaction).decode
_MEDIA = ("image", "audio", "video", "document")


class _Step:
    """A step as it grows. A whole reply's steps are complete from the start."""

    def __init__(self, native: JsonObject, on_delta: Callable[[Delta], None]) -> None:
        self.fields = msgspec.convert(native, _Fields)
        self._native = native
        self._on_delta = on_delta
        self._is_thought = self.fields.type == "thought"
        self._blocks: list[list[str] | JsonObject] = []
        """Each is the pieces of a text, or a block of another kind."""
        self._arguments: list[str] = []
        self._given = ""
        for block in self.fields.content or self.fields.summary or ():
            self._add_block(block, continues=False)
        if self.fields.type == "function_call" and self.fields.arguments:
            self._given = encode_json(self.fields.arguments).decode()
            on_delta(Delta("toolCall", self._given))

    @property
    def text(self) -> str:
        blocks = self._blocks if self.fields.type == "model_output" else ()
        return "".join(piece for block in blocks if isinstance(block, list) for piece in block)

    def take(self, delta: JsonObject) -> None:
        kind = delta.get("type")
        if kind == "text" or kind in _MEDIA:
            self._add_block(delta, continues=True)
        elif kind == "thought_summary":
            self._add_block(msgspec.convert(delta.get("content") or {}, JsonObject), continues=True)
        elif kind == "thought_signature" and delta.get("signature"):
            self._native["signature"] = delta["signature"]
        elif kind == "arguments_delta" and delta.get("arguments"):
            self._arguments.append(text := msgspec.convert(delta["arguments"], str))
            self._on_delta(Delta("toolCall", text))

    def _add_block(self, block: JsonObject, continues: bool) -> None:
        if block.get("type") in _MEDIA:
            self._blocks.append(block)
        elif text := msgspec.convert(block.get("text") or "", str):
            if continues and self._blocks and isinstance(last := self._blocks[-1], list):
                last.append(text)
            else:
                self._blocks.append([text])
            self._on_delta(Delta("reasoning" if self._is_thought else "text", text))

    def keep(self, reply: Reply) -> JsonObject | None:
        """The step's native form, or None if there is nothing in it to replay."""
        fields = self.fields
        # A streamed step opens with placeholders, such as an empty signature.
        native = {key: value for key, value in self._native.items() if value not in ("", None)}
        if fields.type == "function_call":
            call = checked_call(fields.id, fields.name, "".join(self._arguments) or self._given)
            native["arguments"] = reply.hold(call)
        elif self._is_thought or fields.type == "model_output":
            key, kind = ("summary", Reasoning) if self._is_thought else ("content", Text)
            native.pop(key, None)
            for block in self._blocks:
                if isinstance(block, list):
                    block = {"type": "text", "text": reply.hold(kind("".join(block)))}
                native.setdefault(key, []).append(block)
        return native if len(native) > 1 else None


class _Reader:
    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self.usage: Usage | None = None
        self.ended = False
        self._on_delta = on_delta
        self._steps: dict[int, _Step] = {}
        self._status: str | None = None

    def take_event(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self.ended = True
            return
        event = _decode_event(data)
        if event.delta is not None:
            if not (step := self._steps.get(event.index)):
                raise _unreadable("a delta belongs to no step")
            step.take(event.delta)
        elif event.error or event.event_type == "error":
            _fail(event.error)
        elif event.event_type == "step.start":
            if event.index in self._steps:
                raise _unreadable("a step starts twice")
            self._steps[event.index] = _Step(event.step or {}, self._on_delta)
        elif event.event_type == "interaction.completed" and event.interaction:
            self.ended = True
            self._conclude(event.interaction)

    def take_whole(self, body: bytes) -> None:
        interaction = _decode_interaction(body)
        self._conclude(interaction)
        if interaction.status is None:
            raise _unreadable("the reply has no `status`")

    def _conclude(self, interaction: _Interaction) -> None:
        self._status = interaction.status
        if counts := interaction.usage:
            self.usage = usage_of(
                counts.total_input_tokens,
                counts.total_cached_tokens,
                counts.total_output_tokens,
                counts.total_thought_tokens,
            )
        if report := interaction.error or next(iter(interaction.errors or ()), None):
            _fail(report)
        if interaction.outputs and not interaction.steps:
            raise _unreadable("the reply is in the API's earlier revision, with no `steps`")
        if not self._steps:
            for index, native in enumerate(interaction.steps or ()):
                if native.get("type") not in ("user_input", "function_result"):
                    self._steps[index] = _Step(native, self._on_delta)

    def finish(self) -> ModelResponse:
        steps = [self._steps[index] for index in sorted(self._steps)]
        for step in steps:
            if report := step.fields.error:
                code = msgspec.convert(report.get("code") or 0, int)
                raise reported(report, _RPC_STATUSES.get(code, 400))
        has_calls = any(step.fields.type == "function_call" for step in steps)
        check_reason(self._status, _ENDINGS, "".join(step.text for step in steps), has_calls)
        reply = Reply()
        kept = [native for step in steps if (native := step.keep(reply))]
        return ModelResponse(reply.message(FORMAT, kept), self.usage)


def _fail(report: Json) -> NoReturn:
    code = str(report.get("code")).upper() if isinstance(report, dict) else ""
    if code in FAULTS or code == "MISSING_THOUGHT_SIGNATURE":
        check_reason(code, FAULTS, "", has_calls=False)
    raise reported(report)


def _unreadable(problem: str) -> ModelError:
    return ModelError("model.reply_unparsable", problem)
