"""What a provider format implements, and the steps that all formats share.

A format translates between the canonical form and its provider's. Errors that a provider
reports are classified in `failures`, and schemas are adapted in `schemas`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import ClassVar, Literal, Protocol, TypeAlias

import msgspec
from msgspec import Raw
from pydantic.alias_generators import to_camel

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Delta,
    Message,
    ModelRequest,
    ModelResponse,
    Native,
    Reasoning,
    ResourceRef,
    ToolCall,
    Usage,
)
from callsheet.core.records import Json, JsonObject
from callsheet.core.tools import ToolSpec
from callsheet.gateway.schemas import tool_schema
from callsheet.gateway.settings import Connection, Timeouts

encode_json = msgspec.json.Encoder().encode

_CLASSES = {
    "openai-chat": ("openai_chat", "OpenAIChat"),
    "openai-responses": ("openai_responses", "OpenAIResponses"),
    "claude": ("claude", "Claude"),
    "gemini": ("gemini", "Gemini"),
    "gemini-interactions": ("gemini_interactions", "GeminiInteractions"),
}


class ReplyReader(Protocol):
    """Assembles one reply. It raises `ModelError`, or msgspec's error for a wrong shape."""

    usage: Usage | None
    ended: bool
    """Whether the stream has said that nothing more will come."""

    def take_event(self, data: str) -> None: ...

    def take_whole(self, body: bytes) -> None: ...

    def finish(self) -> ModelResponse: ...


@dataclass(frozen=True)
class Access:
    """What it takes to reach a connection's URL. None of it may go to any other address."""

    headers: Mapping[str, str] = field(repr=False)
    """The format's own, with the key, and the connection's `headers`."""
    proxy: str | None = field(repr=False)
    """Already chosen, from the connection or the environment. None means direct."""
    timeouts: Timeouts


class Transport(Protocol):
    """Carries requests. It follows no redirect, and obeys `limits.REPLY_BYTES`."""

    async def post(self, body: bytes, reader: ReplyReader) -> None:
        """Send the body and give the reply to `reader`, or raise `ModelError`."""

    async def aclose(self) -> None: ...


Function: TypeAlias = tuple[JsonObject, JsonObject]
"""A tool's name and description, and the schema of its arguments."""


class WireFormat(ABC):
    """One conversation in one format."""

    url: str
    """Where requests go. A subclass sets it in `__init__`."""

    optional: ClassVar[Mapping[str, str]] = {}
    """What it adds of its own accord, each with a pattern for a server's objection to it."""

    def __init__(self, connection: Connection, model_id: str) -> None:
        self._sent: set[str] = set()
        self._refused: set[str] = set()
        self._tools: Raw | None = None
        self.connection = connection
        self.model_id = model_id

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def encode(self, request: ModelRequest) -> bytes:
        """Called for each attempt. A `ModelError` from here keeps its code, and costs nothing."""

    @abstractmethod
    def reader(self, on_delta: Callable[[Delta], None]) -> ReplyReader: ...

    @abstractmethod
    def declare(self, functions: list[Function]) -> Json:
        """The request's `tools`."""

    def tools(self, tools: Sequence[ToolSpec]) -> Raw:
        """Encoded once, since a conversation's tools never change."""
        if self._tools is None:
            functions = [
                ({"name": t.alias, "description": t.description}, tool_schema(t.input_schema))
                for t in tools
            ]
            self._tools = raw(self.declare(functions))
        return self._tools

    def offer(self, feature: str, wanted: object = True) -> bool:
        """Whether this request is to have an optional feature, which `concede` may then give up."""
        self._sent.discard(feature)
        if wanted and feature not in self._refused:
            self._sent.add(feature)
        return feature in self._sent

    def concede(self, rejection: ModelError) -> bool:
        """Stop sending an optional feature that the server has refused, if there is one.

        True has the request encoded and sent again at once. Only what the format added of its
        own accord may go: never a part of the preset.
        """
        for feature, wording in self.optional.items():
            if feature in self._sent and re.search(wording, rejection.message):
                self._refused.add(feature)
                return True
        return False

    def own_transport(self, access: Access) -> Transport | None:
        """A transport for this conversation alone, closed with its channel. None means HTTP."""
        return None


def open_format(connection: Connection, model_id: str) -> WireFormat:
    """Start a conversation. A format's module is imported when it is first spoken."""
    module, name = _CLASSES[connection.format]
    kind: type[WireFormat] = getattr(import_module(f"callsheet.gateway.{module}"), name)
    return kind(connection, model_id)


class History:
    """A conversation's messages as JSON. Each is translated and encoded only once."""

    def __init__(self, translate: Callable[[int, Message], Iterable[Json]]) -> None:
        """`translate` takes a message's index and the message, and gives any number of entries."""
        self._translate = translate
        self.entries: list[Raw] = []
        self.ends: list[int] = []
        """For each message, how many entries there are up to and including its own."""

    def extend(self, messages: Sequence[Message]) -> list[Raw]:
        """All the entries of `messages`, which begin with those of the call before."""
        for index in range(len(self.ends), len(messages)):
            self.entries += [raw(entry) for entry in self._translate(index, messages[index])]
            self.ends.append(len(self.entries))
        return self.entries


def raw(value: Json) -> Raw:
    """Encoded now, so that later requests only copy it."""
    return Raw(encode_json(value))


def link(resource: ResourceRef) -> str:
    return f"[{resource.title or resource.uri}]({resource.uri})"


def object_arguments(call: ToolCall) -> Raw:
    """A past call's arguments as a JSON object: servers refuse a request with anything else."""
    try:
        msgspec.json.decode(call.arguments, type=dict[str, Raw])
    except (msgspec.DecodeError, RecursionError):
        return raw({"invalid_arguments": call.arguments})
    return Raw(call.arguments.encode())


Parameter: TypeAlias = str | Callable[[Json], JsonObject]
"""A dotted path in the request's body, or a function from the value to such paths and values."""


def map_parameters(sampling: JsonObject, table: Mapping[str, Parameter], api: str) -> JsonObject:
    """The preset's parameters as a part of a body. One that `table` lacks is an error."""
    if lacking := [name for name in sampling if name not in table]:
        raise unsupported(lacking, api)
    body: JsonObject = {}
    for name, value in sampling.items():
        rule = table[name]
        for path, mapped in ({rule: value} if isinstance(rule, str) else rule(value)).items():
            *parents, key = path.split(".")
            place = body
            for parent in parents:
                place = place.setdefault(parent, {})
            place[key] = mapped
    return body


def unsupported(names: Iterable[str], api: str) -> ModelError:
    """The error for preset parameters, by their snake_case names, that `api` cannot take."""
    keys = ", ".join(f"`{to_camel(name)}`" for name in names)
    return ModelError(
        "model.parameter_unsupported",
        f"{api} does not take the preset's {keys}",
        fixer="author",
        details={"hint": "Change the preset, or bind the role to another model."},
    )


def native_of(message: Message, format: str, needed: bool = False) -> Json:
    """The data of the message's `Native` part, or None if it has none and needs none.

    A turn with reasoning always needs it. Another format's part is never passed over.
    """
    native = next((part for part in message.parts if isinstance(part, Native)), None)
    if native and native.format == format:
        return native.data
    if native:
        problem = f"an earlier turn was made in the format `{native.format}`, not `{format}`"
    elif needed or any(isinstance(part, Reasoning) for part in message.parts):
        problem = "an earlier turn has lost the provider's own data, such as its signatures"
    else:
        return None
    hint = "Restore the connection's `format` if it has changed, or start a new run."
    raise ModelError("model.native_lost", problem, details={"hint": hint})


Ending: TypeAlias = Literal["done", "calls", "truncated", "refused", "blocked", "short"]
"""`done` may have calls, and `calls` must. `short` is a fault that another attempt may not meet."""


def check_ending(
    reason: str | None,
    endings: Mapping[str, Ending],
    *,
    text: str,
    has_calls: bool,
    refusal: str = "",
) -> None:
    """Raise unless the reply is whole. Do this before looking at its calls, which may be cut.

    `reason` is the provider's own word, or None if the stream stopped before giving one.
    """
    ending = "refused" if refusal else "short" if reason is None else endings.get(reason)
    match ending:
        case "refused":
            why = refusal or "the model declined to reply"
            raise ModelError("model.refused", f"refused: {why}", fixer="user")
        case "blocked":
            why = f"the provider's content filter stopped the reply (`{reason}`)"
            raise ModelError("model.refused", f"refused: {why}", fixer="user")
        case "truncated":
            hint = "Raise the preset's `maxOutputTokens`, or ask for less."
            raise ModelError(
                "model.truncated",
                "the reply was cut off at the token limit",
                fixer="author",
                details={"hint": hint, "partialText": text},
            )
        case "short":
            message = "the reply stopped short" + (f" (`{reason}`)" if reason else "")
            raise ModelError("model.reply_incomplete", message, retryable=True)
        case None:
            raise ModelError("model.finish_unknown", f"the reply ended with `{reason}`")
        case "calls" if not has_calls:
            raise ModelError("model.reply_unparsable", "the reply lacks the calls it announced")


def counted(
    prompt: int | None,
    cached: int | None,
    output: int | None,
    reasoning: int | None,
    written: int | None = None,
) -> Usage | None:
    """No count is below zero, and no part is more than its whole. None if nothing was counted."""
    prompt, output = max(prompt or 0, 0), max(output or 0, 0)
    cached = _within(cached, prompt)
    written, reasoning = _within(written, prompt - cached), _within(reasoning, output)
    return Usage(prompt, cached, output, reasoning, written) if prompt or output else None


def _within(part: int | None, whole: int) -> int:
    return min(max(part or 0, 0), whole)


def checked_call(
    id: str | None, name: str | None, arguments: str, *, needs_id: bool = True
) -> ToolCall:
    """A finished call. Empty arguments mean `{}`, and no id is ever invented."""
    if not name:
        raise ModelError("model.reply_unparsable", "a tool call names no tool")
    if needs_id and not id:
        raise ModelError("model.tool_call_id_missing", f"a call of {name} has no id")
    return ToolCall(id or None, name, arguments.strip() or "{}")
