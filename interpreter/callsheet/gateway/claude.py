"""Anthropic's Messages format: the request. Replies are read in `claude_reply`.

Claude signs its thinking together with all that came before it. So a block is encoded once and
never changes. Only cache marks move, and signatures do not cover those.
"""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import Raw

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Delta,
    Media,
    Message,
    ModelRequest,
    ResourceRef,
    Text,
    ToolResult,
)
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.claude_reply import FORMAT, Reader
from callsheet.gateway.claude_schemas import reply_schema
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import (
    Function,
    History,
    Parameter,
    WireFormat,
    encode_json,
    link,
    map_parameters,
    native_of,
    object_arguments,
    raw,
    unsupported,
)

# The later 2026-10-21 adds nothing that is used here, and refuses `temperature`, `top_p` and
# `top_k` even for the models that have them.
API_VERSION = "2023-06-01"

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_CACHE_MARK = b',"cache_control":{"type":"ephemeral"}}'
_OPENING = raw({"role": "user", "content": [{"type": "text", "text": "(Begin.)"}]})
"""Stands first if the user does not: a request needs a message, and some servers the user's."""

# What is sent unasked, and how a refusal of it is worded.
_OPTIONAL = {
    "cache": r"cache_control",
    "schema": r"(?i)output.(config\.)?format|(?<!input_)schema|structured|grammar|output_config:",
}


def _effort(level: str) -> JsonObject:
    if level == "none":
        return {"thinking.type": "disabled"}
    if level == "minimal":
        raise unsupported(["reasoning_effort"], "Claude, whose least effort is `low`,")
    # Newer models send no text of their thinking unless `display` asks for it.
    return {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config.effort": level,
    }


_PARAMETERS: dict[str, Parameter] = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
    "reasoning_effort": _effort,
}


class Claude(WireFormat):
    optional = _OPTIONAL

    def __init__(self, connection: Connection, model_id: str) -> None:
        super().__init__(connection, model_id)
        self.url = f"{connection.base_url}/messages"
        self._transcript = _Transcript()

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})

    def encode(self, request: ModelRequest) -> bytes:
        body = map_parameters(request.sampling, _PARAMETERS, "Claude")
        body["model"] = self.model_id
        body["max_tokens"] = request.max_output_tokens
        body["stream"] = self.connection.stream
        if request.tools:
            body["tools"] = self.tools(request.tools)
        transcript = self._transcript
        transcript.extend(request.messages)
        body |= transcript.render(request.cache_points, is_cached=self.offer("cache"))
        # A grammar starts at the reply's first token, so Claude refuses one after a prefill.
        schema = None if transcript.is_prefilled else reply_schema(request.response_schema)
        if self.offer("schema", schema):
            config = body.setdefault("output_config", {})
            config["format"] = {"type": "json_schema", "schema": schema}
        return encode_json(body)

    def declare(self, functions: list[Function]) -> Json:
        return [{**head, "input_schema": schema} for head, schema in functions]

    def reader(self, on_delta: Callable[[Delta], None]) -> Reader:
        return Reader(on_delta)


@dataclass
class _Turn:
    """A run of messages from one side, as the numbers of their blocks."""

    role: str
    results: list[int] = field(default_factory=list)
    others: list[int] = field(default_factory=list)
    encoded: Raw | None = None

    @property
    def last(self) -> int:
        return (self.others or self.results)[-1]


class _Transcript:
    """Messages as Claude takes them: system text, then the user and the assistant by turns."""

    def __init__(self) -> None:
        self._blocks = History(self._place)
        self._system: list[int] = []
        self._turns: list[_Turn] = []
        self._turn_of: dict[int, int] = {}
        self._last_answered: int | None = None
        """The block that ended the request before this one."""

    @property
    def is_prefilled(self) -> bool:
        return bool(self._turns) and self._turns[-1].role == "assistant"

    def extend(self, messages: Sequence[Message]) -> None:
        self._blocks.extend(messages)

    def render(self, cache_points: Sequence[int], is_cached: bool) -> JsonObject:
        marks = self._cache_marks(cache_points) if is_cached else set()
        messages = [turn.encoded or self._keep_encoded(turn) for turn in self._turns]
        for position in {self._turn_of[mark] for mark in marks if mark in self._turn_of}:
            messages[position] = self._encode(self._turns[position], marks)
        if not self._turns or self._turns[0].role != "user":
            messages.insert(0, _OPENING)
        system = {"system": self._content(self._system, marks)} if self._system else {}
        return {**system, "messages": messages}

    def _cache_marks(self, cache_points: Sequence[int]) -> set[int]:
        """Four at most, which is Claude's limit."""
        marks = {self._blocks.ends[index] - 1 for index in cache_points[-2:]}
        marks.add(self._turns[-1].last if self._turns else len(self._system) - 1)
        # Claude looks only 20 blocks back from a mark, and a round of many calls is longer.
        if self._last_answered is not None:
            marks.add(self._last_answered)
        return marks

    def _keep_encoded(self, turn: _Turn) -> Raw:
        turn.encoded = self._encode(turn, set())
        return turn.encoded

    def _encode(self, turn: _Turn, marks: set[int]) -> Raw:
        return raw({"role": turn.role, "content": self._content(turn.results + turn.others, marks)})

    def _content(self, numbers: list[int], marks: set[int]) -> list[Raw]:
        blocks = self._blocks.entries
        return [
            Raw(bytes(blocks[number])[:-1] + _CACHE_MARK) if number in marks else blocks[number]
            for number in numbers
        ]

    def _place(self, _index: int, message: Message) -> list[Raw]:
        role = "assistant" if message.role == "assistant" else "user"
        native = native_of(message, FORMAT, bool(message.calls)) if role == "assistant" else None
        blocks = _replayed(message, native) if native else _written(message)
        # Before anything is noted, as it can fail.
        encoded = [raw(block) for block in blocks]
        if native and self._turns:
            self._last_answered = self._turns[-1].last
        for number, block in enumerate(blocks, len(self._blocks.entries)):
            # Later system text stays where the frame put it, as the user's: few models take more.
            if message.role == "system" and not self._turns:
                self._system.append(number)
                continue
            if not self._turns or self._turns[-1].role != role:
                self._turns.append(_Turn(role))
            turn = self._turns[-1]
            (turn.results if block["type"] == "tool_result" else turn.others).append(number)
            turn.encoded = None
            self._turn_of[number] = len(self._turns) - 1
        return encoded


def _replayed(message: Message, native: list[JsonObject]) -> list[JsonObject]:
    """A reply's own blocks, less what Claude can send but will not take back."""
    calls = iter(message.calls)
    blocks = [
        {**block, "input": object_arguments(next(calls))} if block["type"] == "tool_use" else block
        for block in native
        if block.get("text") != ""
    ]
    # A turn may not end in thinking or in blank text, so an empty reply is left out whole.
    while blocks and blocks[-1]["type"] != "tool_use" and not blocks[-1].get("text", "").strip():
        blocks.pop()
    return blocks


def _written(message: Message) -> list[JsonObject]:
    """The blocks of a message that Claude did not make. It refuses blank text."""
    blocks: list[JsonObject] = []
    for part in message.parts:
        match part:
            case Text() if part.text.strip():
                # The assistant's may be a prefill, which must not end in white space.
                text = part.text.rstrip() if message.role == "assistant" else part.text
                blocks.append({"type": "text", "text": text})
            case ResourceRef():
                blocks.append({"type": "text", "text": link(part)})
            case ToolResult():
                blocks.append(_result(part))
            case Media() if part.media_type in _IMAGE_TYPES and message.role in ("user", "tool"):
                data = b64encode(part.data).decode()
                source = {"type": "base64", "media_type": part.media_type, "data": data}
                blocks.append({"type": "image", "source": source})
            case Media():
                raise ModelError(
                    "model.request_invalid",
                    f"cannot send {part.media_type} media as the {message.role}'s: Claude takes "
                    "JPEG, PNG, GIF and WebP images, from the user",
                )
    return blocks


def _result(result: ToolResult) -> JsonObject:
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": result.text if result.text.strip() else "(empty)",
        "is_error": result.is_error,
    }
