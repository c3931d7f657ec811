"""Gemini's generateContent format.

A call may have no id. Its result is then matched by name and position, and none is invented.
"""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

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

FORMAT = "gemini"

_PARAMETERS: dict[str, Parameter] = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "seed": "seed",
    "stop": "stopSequences",
}
_BUDGETS = {"none": 0, "minimal": 1024, "low": 1024, "medium": 8192, "high": 24576}
_ENDINGS: dict[str, Ending] = {
    "STOP": "done",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    **FAULTS,
}


class _Spelling:
    format = FORMAT

    def text(self, text: str) -> JsonObject:
        return {"text": text}

    def image(self, image: Media) -> JsonObject:
        return {"inlineData": {"mimeType": image.media_type, "data": image.data}}

    def result(self, result: ToolResult) -> JsonObject:
        response = {"error" if result.is_error else "output": result.text}
        address = {"id": result.call_id} if result.call_id else {}
        return {"functionResponse": {**address, "name": result.name, "response": response}}

    def entries(self, round: Round) -> list[JsonObject]:
        spoken = round.made or round.recalled
        turns = (("model", spoken), ("user", round.results), ("user", round.said))
        return [{"role": role, "parts": parts} for role, parts in turns if parts]


class Gemini(GeminiFormat):
    def __init__(self, connection: Connection, model_id: str) -> None:
        super().__init__(connection, model_id, _Spelling())
        method = "streamGenerateContent?alt=sse" if connection.stream else "generateContent"
        self.url = f"{connection.base_url}/models/{quote(self.model_id, safe='')}:{method}"
        self._parameters = {**_PARAMETERS, "reasoning_effort": self._thinking}

    def encode(self, request: ModelRequest) -> bytes:
        config = map_parameters(request.sampling, self._parameters, "Gemini")
        config["maxOutputTokens"] = request.max_output_tokens
        if self.shows_thoughts(request):
            config.setdefault("thinkingConfig", {})["includeThoughts"] = True
        if schema := self.reply_schema(request):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        instructions, contents = self.turns.extend(request.messages)
        body: JsonObject = {"contents": contents, "generationConfig": config}
        if instructions:
            body["systemInstruction"] = {"parts": [{"text": instructions}]}
        if request.tools:
            body["tools"] = self.tools(request.tools)
        return encode_json(body)

    def declare(self, functions: list[Function]) -> Json:
        declarations = [
            {**head, "parametersJsonSchema": fitted(schema)} for head, schema in functions
        ]
        return [{"functionDeclarations": declarations}]

    def reader(self, on_delta: Callable[[Delta], None]) -> "_Reader":
        return _Reader(on_delta)

    def _thinking(self, effort: str) -> JsonObject:
        # Levels came with Gemini 3, and none of them turns thinking off.
        if self.predates_3 or effort == "none":
            return {"thinkingConfig.thinkingBudget": for_effort(effort, _BUDGETS, "this model")}
        return {"thinkingConfig.thinkingLevel": for_effort(effort, LEVELS, "Gemini").upper()}


class _Call(Struct):
    id: str | None = None
    name: str | None = None
    args: JsonObject | None = None


class _Part(Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(Struct):
    parts: list[JsonObject] | None = None


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Feedback(Struct, rename="camel"):
    block_reason: str | None = None


class _Usage(Struct, rename="camel"):
    prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None


class _Chunk(Struct, rename="camel"):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    error: Json = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode
_PLAIN_KEYS = {"text", "thought"}


@dataclass(slots=True)
class _Kept:
    native: JsonObject
    part: _Part
    pieces: list[str]
    """Of its text, or its arguments."""
    is_plain: bool


class _Reader:
    """A whole reply is read as a stream of one chunk. A stream has no last word: it just closes."""

    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self.usage: Usage | None = None
        self.ended = False
        self._on_delta = on_delta
        self._kept: list[_Kept] = []
        self._reason: str | None = None
        self._block: str | None = None
        self._counts: _Usage | None = None

    def take_event(self, data: str) -> None:
        self._take(_decode_chunk(data))

    def take_whole(self, body: bytes) -> None:
        chunk = _decode_chunk(body)
        self._take(chunk)
        if not (chunk.candidates or chunk.usage_metadata or self._block):
            raise ModelError("model.reply_unparsable", "the reply has no `candidates`")

    def _take(self, chunk: _Chunk) -> None:
        if chunk.error:
            raise reported(chunk.error)
        if chunk.prompt_feedback:
            self._block = self._block or chunk.prompt_feedback.block_reason
        if chunk.candidates:
            candidate = chunk.candidates[0]
            for native in (candidate.content and candidate.content.parts) or ():
                self._take_part(native)
            if self._reason in (None, "STOP"):
                self._reason = candidate.finish_reason or self._reason
        counts = self._counts = chunk.usage_metadata or self._counts
        # Until the end even the prompt's count is provisional, and may be far too low.
        if counts and (self._reason or self._block):
            self.usage = usage_of(
                counts.prompt_token_count,
                counts.cached_content_token_count,
                counts.candidates_token_count,
                counts.thoughts_token_count,
            )

    def _take_part(self, native: JsonObject) -> None:
        part = msgspec.convert(native, _Part)
        text = part.text or ""
        if part.function_call:
            text = encode_json(part.function_call.args or {}).decode()
            self._on_delta(Delta("toolCall", text))
        elif text:
            self._on_delta(Delta("reasoning" if part.thought else "text", text))
        # A signature belongs to the very part that it came on, so only bare text is joined.
        is_plain = native.keys() <= _PLAIN_KEYS
        last = self._kept[-1] if self._kept else None
        if is_plain and last and last.is_plain and last.part.thought == part.thought:
            last.pieces.append(text)
        elif text or not is_plain:
            self._kept.append(_Kept(native, part, [text], is_plain))

    def finish(self) -> ModelResponse:
        if self._block:
            why = f"the provider's content filter blocked the prompt (`{self._block}`)"
            raise ModelError("model.refused", f"refused: {why}", fixer="user")
        spoken = (kept for kept in self._kept if kept.part.text and not kept.part.thought)
        text = "".join(piece for kept in spoken for piece in kept.pieces)
        has_calls = any(kept.part.function_call for kept in self._kept)
        check_reason(self._reason, _ENDINGS, text, has_calls)
        reply = Reply()
        for kept in self._kept:
            text = "".join(kept.pieces)
            if call := kept.part.function_call:
                checked = checked_call(call.id, call.name, text, needs_id=False)
                kept.native["functionCall"]["args"] = reply.hold(checked)
            elif text:
                kept.native["text"] = reply.hold((Reasoning if kept.part.thought else Text)(text))
        message = reply.message(FORMAT, [kept.native for kept in self._kept])
        return ModelResponse(message, self.usage)
