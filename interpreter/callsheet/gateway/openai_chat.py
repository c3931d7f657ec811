"""The Chat Completions format, which OpenAI defined and most servers speak: its requests."""

import re
from collections.abc import Callable

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Delta,
    Message,
    ModelRequest,
    Text,
    ToolResult,
)
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.dialects import dialect_of
from callsheet.gateway.failures import ROLE_ORDER
from callsheet.gateway.openai_chat_messages import Order, Transcript
from callsheet.gateway.openai_chat_reply import Reader
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import (
    Function,
    WireFormat,
    encode_json,
    map_parameters,
)

# Keys that servers differ on, and how their refusals word it.
_OPTIONAL_KEYS = {
    "max_tokens": r"[Uu]se 'max_completion_tokens'",
    "stream_options": r"stream_options",
    "response_format": r"(?i)response.format|schema|structured|grammar",
}
# A word, or two characters of a script without spaces: tokenizers spend a token or more on each.
_TOKEN_AT_LEAST = r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+"


class OpenAIChat(WireFormat):
    optional = _OPTIONAL_KEYS

    def __init__(self, connection: Connection, model_id: str) -> None:
        super().__init__(connection, model_id)
        self.url = f"{connection.base_url}/chat/completions"
        self._dialect = dialect = dialect_of(connection, model_id)
        self._transcript = Transcript(
            dialect, Order.ALTERNATING if dialect.alternates else Order.ANY
        )
        self._refused = set(dialect.lacks)
        self._least_tokens: list[int] = []
        """For each message, if the server may cut the prompt."""

    def encode(self, request: ModelRequest) -> bytes:
        dialect = self._dialect
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        body: JsonObject = {
            **map_parameters(request.sampling, dialect.parameters, dialect.title),
            "model": self.model_id,
            "messages": self._transcript.entries(request),
            "stream": self.connection.stream,
            limit: request.max_output_tokens,
        }
        if self.connection.stream:
            body["stream_options"] = {"include_usage": True}
        if dialect.takes_cache_key and request.cache_key:
            body["prompt_cache_key"] = request.cache_key
        if request.tools:
            body["tools"] = self.tools(request.tools)
        elif request.response_schema is not None:
            # Not beside tools: a server that enforces it by grammar could then call none.
            schema = {"name": "reply", "schema": request.response_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if dialect.cuts_prompts:
            self._least_tokens += map(_least_tokens, request.messages[len(self._least_tokens) :])
        for key in self._refused:
            body.pop(key, None)
        self._sent = set(body)
        return encode_json(body)

    def declare(self, functions: list[Function]) -> Json:
        return [
            {"type": "function", "function": {**head, "parameters": schema}}
            for head, schema in functions
        ]

    def concede(self, rejection: ModelError) -> bool:
        order = self._transcript.order
        if order < Order.ANSWERED and re.search(ROLE_ORDER, rejection.message):
            self._transcript = Transcript(self._dialect, Order(order + 1))
            return True
        return super().concede(rejection)

    def reader(self, on_delta: Callable[[Delta], None]) -> Reader:
        return Reader(on_delta, sum(self._least_tokens))


def _least_tokens(message: Message) -> int:
    texts = (part.text for part in message.parts if isinstance(part, Text | ToolResult))
    return sum(len(re.findall(_TOKEN_AT_LEAST, text)) for text in texts)
