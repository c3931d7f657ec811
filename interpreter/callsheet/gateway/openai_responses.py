"""OpenAI's Responses format: its requests.

Nothing is stored with the provider. A turn's output items are kept whole in a `Native` part and
sent back in order, so any channel can take a conversation up. Over a WebSocket the provider
remembers the last reply, and a request that follows it carries only what is new.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import TYPE_CHECKING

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
from callsheet.gateway.openai_responses_reply import FORMAT, Reader
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import (
    Access,
    Function,
    History,
    WireFormat,
    encode_json,
    link,
    map_parameters,
    native_of,
    object_arguments,
)

if TYPE_CHECKING:
    from callsheet.gateway.openai_responses_socket import Socket

_PARAMETERS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "reasoning_effort": "reasoning.effort",
}
# What is sent without being asked for, and how a server that lacks it words its refusal.
_OPTIONAL = {
    "include": r"Encrypted content is not supported|['\"`]include['\"`]",
    "summary": r"reasoning[. ]summar",
    "prompt_cache_key": r"prompt_cache_key",
    "prompt_cache_breakpoint": r"(?i)cache.breakpoint",
    "text": r"(?i)text\.format|response.format|schema|structured|grammar",
}
_CACHE_KEY_BYTES = 64
_FIRST_WITH_BREAKPOINTS = (5, 6)


class OpenAIResponses(WireFormat):
    optional = _OPTIONAL

    def __init__(self, connection: Connection, model_id: str) -> None:
        super().__init__(connection, model_id)
        self.url = f"{connection.base_url}/responses"
        self._history = History(self._items)
        self._breakpoints: set[int] = set()
        self._refused = set() if _has_breakpoints(model_id) else {"prompt_cache_breakpoint"}
        self._socket: Socket | None = None
        self._socket_was_open = False
        self._last: Reader | None = None
        self._asked = 0
        """How many messages the last request had, and so the index of its reply."""

    def own_transport(self, access: Access) -> "Socket | None":
        if self.connection.websocket:
            from callsheet.gateway.openai_responses_socket import Socket

            self._socket = Socket(self.url, access)
        return self._socket

    def encode(self, request: ModelRequest) -> bytes:
        body = map_parameters(request.sampling, _PARAMETERS, "the Responses API")
        self._add_options(body, request)
        body |= {
            "model": self.model_id,
            "input": self._history.extend(request.messages),
            "max_output_tokens": request.max_output_tokens,
            "store": False,
        }
        if request.tools:
            body["tools"] = self.tools(request.tools)
        if self._socket:
            self._socket_was_open = self._socket.is_open
            body = {"type": "response.create", **body, **self._continuation(request)}
        else:
            body["stream"] = self.connection.stream
        self._asked = len(request.messages)
        return encode_json(body)

    def declare(self, functions: list[Function]) -> Json:
        # If `strict` is left out, the provider makes every optional argument required.
        return [
            {"type": "function", **head, "parameters": schema, "strict": False}
            for head, schema in functions
        ]

    def reader(self, on_delta: Callable[[Delta], None]) -> Reader:
        self._last = Reader(on_delta)
        return self._last

    def concede(self, rejection: ModelError) -> bool:
        # The error closed the socket, so the next request is whole, and this cannot recur.
        if self._socket_was_open and self._last and self._last.socket_is_spent:
            return True
        had_breakpoints = "prompt_cache_breakpoint" not in self._refused
        conceded = super().concede(rejection)
        if had_breakpoints and "prompt_cache_breakpoint" in self._refused:
            self._history, self._breakpoints = History(self._items), set()
        return conceded

    def _add_options(self, body: JsonObject, request: ModelRequest) -> None:
        if self.offer("include"):
            body["include"] = ["reasoning.encrypted_content"]
        # Only an effort shows that the model reasons: others refuse to be asked for a summary.
        if self.offer("summary", request.sampling.get("reasoning_effort", "none") != "none"):
            body["reasoning"]["summary"] = "auto"
        if self.offer("prompt_cache_key", request.cache_key):
            key = request.cache_key.encode()
            fits = len(key) <= _CACHE_KEY_BYTES
            body["prompt_cache_key"] = request.cache_key if fits else sha256(key).hexdigest()
        if self.offer("prompt_cache_breakpoint", request.cache_points):
            self._breakpoints = self._breakpoints or _breakpoints(request)
        # Not beside tools: a server that enforces it by grammar could then call none.
        if self.offer("text", request.response_schema is not None and not request.tools):
            schema = {"name": "reply", "schema": request.response_schema, "strict": False}
            body["text"] = {"format": {"type": "json_schema", **schema}}

    def _continuation(self, request: ModelRequest) -> JsonObject:
        """The keys that refer to the socket's last reply, if the request goes on from it."""
        last, index = self._last, self._asked
        if not (self._socket_was_open and last and last.response_id and last.native):
            return {}
        if index >= len(request.messages) or last.native not in request.messages[index].parts:
            return {}
        new = self._history.entries[self._history.ends[index] :]
        return {"previous_response_id": last.response_id, "input": new}

    def _items(self, index: int, message: Message) -> Iterator[JsonObject]:
        if message.role == "assistant":
            return _turn(message)
        return _input(message, index in self._breakpoints)


def _has_breakpoints(model_id: str) -> bool:
    version = re.match(r"gpt-(\d)(?:\.(\d{1,2}))?\b", model_id)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS)


def _breakpoints(request: ModelRequest) -> set[int]:
    """Only input blocks take a breakpoint, so each moves back to a message that has some."""
    able = [i for i, message in enumerate(request.messages) if message.role in ("system", "user")]
    return {max((i for i in able if i <= point), default=-1) for point in request.cache_points}


def _input(message: Message, is_breakpoint: bool) -> Iterator[JsonObject]:
    blocks: list[JsonObject] = []
    for part in message.parts:
        match part:
            case ToolResult():
                yield {"type": "function_call_output", "call_id": part.call_id, "output": part.text}
            case Text():
                blocks.append({"type": "input_text", "text": part.text})
            case ResourceRef():
                blocks.append({"type": "input_text", "text": link(part)})
            case Media() if part.media_type.startswith("image/"):
                url = f"data:{part.media_type};base64,{b64encode(part.data).decode()}"
                blocks.append({"type": "input_image", "image_url": url, "detail": "auto"})
            case Media():
                raise ModelError("model.request_invalid", f"cannot send {part.media_type} media")
    if not blocks:
        return
    role = "user" if message.role == "tool" else message.role
    if is_breakpoint:
        blocks[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    plain = len(blocks) == 1 and "text" in blocks[0] and not is_breakpoint
    yield {"role": role, "content": blocks[0]["text"] if plain else blocks}


def _turn(message: Message) -> Iterator[JsonObject]:
    items: list[JsonObject] | None = native_of(message, FORMAT, needed=bool(message.calls))
    if items is None:
        if message.text:
            yield {"role": "assistant", "content": message.text}
        return
    # Reasoning that led to nothing is refused when it comes back.
    end = max((i + 1 for i, item in enumerate(items) if item["type"] != "reasoning"), default=0)
    calls = iter(message.calls)
    for item in items[:end]:
        call = next(calls, None) if item["type"] == "function_call" else None
        yield item | {"arguments": bytes(object_arguments(call)).decode()} if call else item
