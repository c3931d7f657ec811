"""What Gemini's two formats have in common: the key, schemas, optional features and endings."""

import re
from collections.abc import Mapping

from msgspec import Raw

from callsheet.core.errors import ModelError
from callsheet.core.model import ModelRequest, Usage
from callsheet.core.records import Json, JsonObject
from callsheet.gateway.gemini_turns import Spelling, Turns
from callsheet.gateway.schemas import adapt
from callsheet.gateway.settings import Connection
from callsheet.gateway.wire import Ending, WireFormat, check_ending, counted, raw, unsupported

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
        self._schema: tuple[JsonObject, Raw] | None = None

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def shows_thoughts(self, request: ModelRequest) -> bool:
        return self.offer("thoughts", request.sampling.get("reasoning_effort") != "none")

    def reply_schema(self, request: ModelRequest) -> Raw | None:
        schema = request.response_schema
        # Only from Gemini 3 on can a request have both tools and a schema.
        usable = schema is not None and not (request.tools and self.predates_3)
        if not self.offer("schema", usable) or schema is None:
            return None
        if self._schema is None or self._schema[0] is not schema:
            self._schema = schema, raw(adapt(fitted(schema), rewrite=_bare_reference))
        return self._schema[1]


def fitted(schema: JsonObject) -> JsonObject:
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


def usage_of(
    prompt: int | None, cached: int | None, output: int | None, thoughts: int | None
) -> Usage | None:
    """Gemini's count of the prompt includes the cached tokens; that of the output, no thoughts."""
    return counted(prompt, cached, max(output or 0, 0) + max(thoughts or 0, 0), thoughts)
