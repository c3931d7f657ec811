"""A server's content as text. Binary data is described and never passed on."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.records import Json, JsonObject, Record
from callsheet.tools.outcome import Outcome

_HEAD_CHARS = 2_000
_DATA_URI = re.compile(r"(?i)data:[^,\s]{0,200};base64,")


class McpResult(Record, frozen=True, omit_defaults=False):
    text: str
    structured: Json = None


def map_texts(value: Json, change: Callable[[str], str], depth: int = 0) -> Json:
    """A copy with every text and key changed. Raises `ValueError` if it is nested too deeply."""
    if isinstance(value, str):
        return change(value)
    if depth > limits.MCP_DEPTH:
        raise ValueError(f"its answer is nested more than {limits.MCP_DEPTH} deep")
    if isinstance(value, dict):
        return {change(key): map_texts(item, change, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change, depth + 1) for item in value]
    return value


def text_of(blocks: Iterable[JsonObject]) -> str:
    """Of a result's or a prompt's content, or of a resource's contents."""
    return "\n".join(_block_text(block.get("resource", block)) for block in blocks)


def _block_text(block: JsonObject) -> str:
    if "text" in block:
        return str(block["text"])
    data = _binary(block)
    size = len(data.rstrip("=")) * 3 // 4 if data else block.get("size")
    kind = block.get("type", "binary").replace("_", " ")
    uri = _without_data(block.get("uri", ""))
    facts = (block.get("name"), block.get("mimeType"), f"{size:,} bytes" if size else "", uri)
    return f"[{kind}: {', '.join(filter(None, facts))}]"


def _without_data(uri: str) -> str:
    """A `data:` URI holds the binary data itself."""
    found = _DATA_URI.match(uri)
    return f"{found[0]}..." if found else uri


def _binary(block: JsonObject) -> str:
    return str(block.get("data") or block.get("blob") or "")


def read_result(result: JsonObject) -> McpResult:
    blocks = [block.get("resource", block) for block in result.get("content", ())]
    structured = result.get("structuredContent")
    # Servers repeat their binary content in the structured form.
    described = {_binary(block): _block_text(block) for block in blocks if _binary(block)}
    structured = map_texts(structured, lambda text: described.get(text) or _without_data(text))
    if not blocks and structured is not None:
        return McpResult(json.dumps(structured, ensure_ascii=False), structured)
    return McpResult(text_of(blocks), structured)


def outcome_of(server: str, tool: str, result: McpResult) -> Outcome:
    text, path, files = result.text, "", {}
    if len(text) > limits.FILE_CHARS:
        message = f"The tool ran, but its result is over {limits.FILE_CHARS:,} characters."
        raise UsageError("mcp.result_too_large", f"{message} Ask for less.")
    if len(text) > limits.MCP_TEXT_CHARS:
        digest = hashlib.sha256(text.encode()).hexdigest()[:12]
        path = f"mcp/{server}/results/{re.sub(r'[^A-Za-z0-9_-]', '_', tool)}-{digest}.txt"
        files = {path: text}
        text = f"{text[:_HEAD_CHARS]}\n[Cut short. All {len(text):,} characters are in {path}]"
    value = {"text": text, "structured": result.structured, "file": path}
    return Outcome(text or "The tool returned nothing.", value, files=files)
