"""What Gemini's two formats have in common: the key, schemas, optional features and endings."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Raw

from callsheet.core.errors import ModelError
from callsheet.core.model import ModelRequest, Usage
from callsheet.core.records import Json, JsonObject
from callsheet.core.tools import ToolSpec
from callsheet.gateway.gemini_turns import Spelling, Turns
from callsheet.gateway.schemas import adapt, tool_schema
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import Ending, WireFormat, check_ending, raw, unsupported

LEVELS = {level: level for level in ("minimal", "low", "medium", "high", "xhigh")}

_BLOCKS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "CONTENT_BLOCKED"),
    *("ESCALATION", "PUP_LIMITED_DISABLED", "MODEL_ARMOR"),
)
# The model wrote something that the server could not parse. Another sample may be sound.
_SLIPS = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_TOOL_CALL", "MALFORMED_RESPONSE"),
    "UNEXPECTED_TOOL_CALL",
)
FAULTS: dict[str, Ending] = {**dict.fromkeys(_BLOCKS, "blocked"), **dict.fromkeys(_SLIPS, "short")}
"""Finish reasons of generateContent. Interactions gives them, in lower case, as error codes."""

# Features that no preset asked for, and how their refusals word it.
_OPTIONAL = {
    "thoughts": r"(?i)include.?thoughts|thinking.summar|thinking is not (supported|enabled)",
    "schema": r"(?i)response.?(mime|format)|schema|json mode",
}
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_DROPPED = {"$schema", "const", "examples", *_BOUNDS}


class GeminiFormat(WireFormat):
    optional = _OPTIONAL

    def __init__(self, connection: Connection, model_id: str, spelling: Spelling) -> None:
        super().__init__(connection, model_id.removeprefix("models/"))
        self.turns = Turns(spelling)
        self.predates_3 = bool(re.match(r"gemini-[12]\.", self.model_id))
        self._tools: Raw | None = None
        self._schema: tuple[JsonObject, Raw] | None = None

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    @abstractmethod
    def declare(self, functions: list[tuple[JsonObject, JsonObject]]) -> Json:
        """The request's `tools`, from each one's name and description, and its schema."""

    def tools(self, tools: Sequence[ToolSpec]) -> Raw:
        if self._tools is None:
            functions = [
                (
                    {"name": tool.alias, "description": tool.description},
                    _fit(tool_schema(tool.input_schema)),
                )
                for tool in tools
            ]
            self._tools = raw(self.declare(functions))
        return self._tools

    def shows_thoughts(self, request: ModelRequest) -> bool:
        return self._offer("thoughts", request.sampling.get("reasoning_effort") != "none")

    def reply_schema(self, request: ModelRequest) -> Raw | None:
        schema = request.response_schema
        # Only from Gemini 3 on can a request have both tools and a schema.
        usable = schema is not None and not (request.tools and self.predates_3)
        if not self._offer("schema", usable) or schema is None:
            return None
        if self._schema is None or self._schema[0] is not schema:
            self._schema = schema, raw(adapt(_fit(schema), rewrite=_bare_reference))
        return self._schema[1]

    def _offer(self, feature: str, wanted: bool) -> bool:
        self._sent.discard(feature)
        if wanted and feature not in self._refused:
            self._sent.add(feature)
        return feature in self._sent


def _fit(schema: JsonObject) -> JsonObject:
    return adapt(schema, _DROPPED, _approximate)


def _approximate(node: JsonObject) -> JsonObject:
    """Say as much of the dropped keywords as Gemini's own can."""
    if type(node.get("const")) in (str, int, float):
        node["enum"] = [node["const"]]
    for exclusive, inclusive in _BOUNDS.items():
        if type(node.get(exclusive)) in (int, float):
            node.setdefault(inclusive, node[exclusive])
    return node


def _bare_reference(node: JsonObject) -> JsonObject:
    """In a reply's schema, only keywords that start with `$` may stand beside `$ref`."""
    return {k: v for k, v in node.items() if k.startswith("$")} if "$ref" in node else node


def for_effort(effort: str, table: Mapping[str, Json], api: str) -> Json:
    if effort not in table:
        raise unsupported(["reasoning_effort"], f"at `{effort}`, {api}")
    return table[effort]


def check_reason(
    reason: str | None, endings: Mapping[str, Ending], text: str, has_calls: bool
) -> None:
    if reason == "MISSING_THOUGHT_SIGNATURE":
        raise ModelError("model.native_lost", "the provider misses an earlier turn's signature")
    check_ending(reason, endings, text=text, has_calls=has_calls)


def counted(prompt: int, cached: int, output: int, thoughts: int) -> Usage | None:
    """Gemini's count of the prompt includes the cached tokens; that of the output, no thoughts."""
    prompt, cached, output, thoughts = (max(n, 0) for n in (prompt, cached, output, thoughts))
    usage = Usage(prompt, min(cached, prompt), output + thoughts, thoughts)
    return usage if usage.tokens else None
