"""The `messages` of a Chat Completions request.

Reasoning goes back in the field that it came in, and signatures on the message or call that
carried them. A `Native` part remembers which; it does not repeat the reasoning's text.
"""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Raw

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Media,
    Message,
    ModelRequest,
    Reasoning,
    ResourceRef,
    Text,
    ToolResult,
)
from callsheet.core.records import JsonObject
from callsheet.gateway.dialects import Dialect
from callsheet.gateway.think_tags import CLOSE, OPEN
from callsheet.gateway.wire import History, link, native_of, object_arguments, raw

FORMAT = "openai-chat"
_FILLERS = {"user": "(The conversation begins.)", "assistant": "(I have the results.)"}


class Order(IntEnum):
    """What a server demands of the roles. Each includes the one before."""

    ANY = 0
    ALTERNATING = 1
    """One system message at most, then the user and the assistant in turn."""
    ANSWERED = 2
    """The assistant speaks between a tool's result and the user."""


class Transcript:
    """The last entry is held back unencoded, since the next message may have to join it."""

    def __init__(self, dialect: Dialect, order: Order) -> None:
        self.order = order
        self._dialect = dialect
        self._history = History(self._settle)
        self._last: JsonObject = {}
        self._cache_points: Sequence[int] = ()

    def entries(self, request: ModelRequest) -> list[Raw]:
        self._cache_points = request.cache_points
        settled = self._history.extend(request.messages)
        if not self._last:
            return settled
        return [*settled, raw(self._finished(self._marked(self._last)))]

    def _settle(self, index: int, message: Message) -> Iterator[JsonObject]:
        for entry in list(_entries(message, self._dialect)):
            for each in self._in_order(entry) if self.order else [entry]:
                if self.order and _joins(self._last, each):
                    self._last["content"] += each["content"]
                    self._last = each | {"content": self._last["content"]}
                    continue
                if self._last:
                    yield self._finished(self._last)
                self._last = each
        if self._last and index in self._cache_points:
            self._last = self._marked(self._last)

    def _in_order(self, entry: JsonObject) -> Iterator[JsonObject]:
        before = self._last.get("role", "system")
        if entry["role"] == "system" and before != "system":
            entry["role"] = "user"
        if (before, entry["role"]) == ("system", "assistant"):
            yield _filler("user")
        if (before, entry["role"]) == ("tool", "user") and self.order is Order.ANSWERED:
            yield _filler("assistant")
        yield entry

    def _marked(self, entry: JsonObject) -> JsonObject:
        """With a mark that has the provider cache everything up to its end."""
        blocks = entry["content"]
        if not (self._dialect.marks_cache and blocks):
            return entry
        last = blocks[-1] | {"cache_control": {"type": "ephemeral"}}
        return entry | {"content": [*blocks[:-1], last]}

    def _finished(self, entry: JsonObject) -> JsonObject:
        blocks = entry["content"]
        # A cached prefix must end at the same block whether or not it is marked this time.
        if (blocks and self._dialect.marks_cache) or not all("text" in block for block in blocks):
            return entry
        text = "\n\n".join(block["text"] for block in blocks)
        return entry | {"content": text or (None if "tool_calls" in entry else "")}


def _joins(last: JsonObject, entry: JsonObject) -> bool:
    return last.keys() == {"role", "content"} and last["role"] == entry["role"]


def _text_blocks(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}] if text else []


def _filler(role: str) -> JsonObject:
    return {"role": role, "content": _text_blocks(_FILLERS[role])}


def _entries(message: Message, dialect: Dialect) -> Iterator[JsonObject]:
    if message.role == "assistant":
        yield _assistant_entry(message, dialect)
        return
    blocks: list[JsonObject] = []
    for part in message.parts:
        match part:
            case ToolResult():
                content = _text_blocks(part.text)
                yield {"role": "tool", "tool_call_id": part.call_id, "content": content}
            case Text() | ResourceRef():
                text = part.text if isinstance(part, Text) else link(part)
                earlier = blocks.pop()["text"] if blocks and "text" in blocks[-1] else ""
                blocks += _text_blocks(earlier + text)
            case Media() if part.media_type.startswith("image/"):
                url = f"data:{part.media_type};base64,{b64encode(part.data).decode()}"
                blocks.append({"type": "image_url", "image_url": {"url": url}})
            case Media():
                raise _unsendable(f"{part.media_type} media")
    if blocks:
        # Only the user's messages may hold images.
        is_system = message.role == "system" and all("text" in block for block in blocks)
        yield {"role": "system" if is_system else "user", "content": blocks}


def _unsendable(what: str) -> ModelError:
    return ModelError("model.request_invalid", f"Chat Completions cannot carry {what}")


def _assistant_entry(message: Message, dialect: Dialect) -> JsonObject:
    if any(isinstance(part, Media) for part in message.parts):
        raise _unsendable("media in the assistant's turn")
    native: JsonObject = native_of(message, FORMAT) or {}
    entry: JsonObject = {"role": "assistant", "content": _text_blocks(message.text)}
    entry |= native.get("message", {})
    reasoning = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
    if (field := native.get("reasoningField")) == "content":
        entry["content"] = _text_blocks(f"{OPEN}{reasoning}{CLOSE}\n\n{message.text}")
    elif field:
        entry[field] = reasoning
    if calls := message.calls:
        if dialect.wants_reasoning_field:
            entry.setdefault("reasoning_content", "")
        entry["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": str(object_arguments(call), "utf-8")},
                **native.get("calls", {}).get(str(position), {}),
            }
            for position, call in enumerate(calls)
        ]
    return entry
