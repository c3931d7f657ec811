"""Look into the run's own chat, no further than it stood when the run began."""

from collections.abc import AsyncIterator

from callsheet.core import limits
from callsheet.core.chat import ChatMessage, Speaker
from callsheet.core.errors import ToolError
from callsheet.core.ports import SearchableChats
from callsheet.core.records import JsonObject
from callsheet.core.words import matches, offset_of, phrases_of
from callsheet.tools.files import excerpt
from callsheet.tools.outcome import Outcome, Surroundings

PAGE = 500
"""The most messages that are asked of a store at once."""


async def search_chat(around: Surroundings, args: JsonObject) -> Outcome:
    query, role, limit = args["query"], args.get("role"), int(args.get("limit", 10))
    if not (phrases := phrases_of(query)):
        raise ToolError("chat.empty_query", "The query has no words in it.")
    hits = []
    async for index, message in _candidates(around, query, role, limit):
        if not message.hidden and role in (None, message.role) and matches(message.text, phrases):
            found = excerpt(message.text, offset_of(message.text, phrases[0]))
            hits.append(_described(index, message, found))
            if len(hits) == limit:
                break
    lines = [f"{_heading(hit)}: {hit['text']}" for hit in hits]
    return Outcome("\n".join(lines) or "No message has all of those words.", {"hits": hits})


async def read_messages(around: Surroundings, args: JsonObject) -> Outcome:
    read, lines, room = [], [], limits.READ_CHARS
    for asked in args["messages"]:
        index, start = int(asked["index"]), int(asked.get("start_char", 0))
        message = await _message_at(around, index)
        text = message.text[start : start + min(int(asked.get("max_chars", room)), room)]
        room, size = room - len(text), len(message.text)
        item = _described(index, message, text) | {"chars": size, "whole": len(text) == size}
        part = "" if item["whole"] else f" ({len(text)} of {size} characters, from {start})"
        read.append(item)
        lines.append(f"{_heading(item)}{part}: {text}")
    if not room:
        lines.append(f"One call returns {limits.READ_CHARS} characters. Call again for the rest.")
    return Outcome("\n\n".join(lines), {"messages": read})


def _described(index: int, message: ChatMessage, text: str) -> JsonObject:
    return {"index": index, "role": message.role, "name": message.name, "text": text}


def _heading(item: JsonObject) -> str:
    return f"#{item['index']} {item['name'] or item['role']}"


async def _message_at(around: Surroundings, index: int) -> ChatMessage:
    start, history = around.scene.history_start, around.scene.history
    if index < start and around.chat:
        found = await around.chats.read(around.chat.stable_id, index, index + 1)
    else:
        found = history[index - start : index - start + 1]
    if not found or found[0].hidden:
        hint = f"The chat has {start + len(history)} messages, counted from 0. Some may be hidden."
        raise ToolError("chat.message_not_found", f"There is no message {index} to read.", hint)
    return found[0]


async def _candidates(
    around: Surroundings, query: str, role: Speaker | None, limit: int
) -> AsyncIterator[tuple[int, ChatMessage]]:
    """Newest first: what the run froze, then what an index picks out of the rest, or all of it."""
    scene, chats = around.scene, around.chats
    for pair in reversed(list(enumerate(scene.history, scene.history_start))):
        yield pair
    if around.chat is None:
        return
    stable_id, end = around.chat.stable_id, scene.history_start
    while end > 0:
        if isinstance(chats, SearchableChats):
            # A host's index may be looser than our rule, so a full answer is followed by another.
            found = [
                at for at in await chats.search(stable_id, query, end, role, limit) if at < end
            ]
            spans, end = [(at, at + 1) for at in found], min(found) if len(found) >= limit else 0
        else:
            spans, end = [(max(end - PAGE, 0), end)], end - PAGE
        for start, stop in spans:
            for pair in reversed(list(enumerate(await chats.read(stable_id, start, stop), start))):
                yield pair
