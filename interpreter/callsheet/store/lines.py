"""A stored message is a line of a SillyTavern chat file, so that export loses nothing.

An imported line is sure to have text in `mes`. Any other field may be missing or of any type.
"""

import time
from typing import Any

from callsheet.core.chat import ChatMessage, Reply, Speaker
from callsheet.core.errors import StoreError
from callsheet.core.events import iso_time
from callsheet.core.exact_json import dump, load, valid_text
from callsheet.core.records import JsonObject

_KEPT_PER_SWIPE = ("send_date", "gen_started", "gen_finished", "extra")
_ABOUT_THE_TEXT = ("display_text", "token_count")
_SHORTENED = '"mes":null'


def new_header(stable_id: str) -> str:
    metadata = {"integrity": stable_id}
    return dump({"chat_metadata": metadata, "user_name": "unused", "character_name": "unused"})


def new_line(role: Speaker, name: str, text: str) -> JsonObject:
    return {
        "name": name,
        "is_user": role == "user",
        "is_system": False,
        "send_date": iso_time(time.time()),
        "mes": text,
        "extra": {"type": "narrator"} if role == "system" else {},
    }


def with_reply(last: JsonObject | None, reply: Reply) -> JsonObject:
    """The line that holds the reply: a new one, or the last with a swipe added or changed."""
    line = last or new_line("assistant", reply.name, "") | {"title": ""}
    swipes, infos = _swipes_of(line) if last else ([], [])
    if reply.placement == "update":
        slot = slot_of(line)
        kept = {k: v for k, v in _object(line.get("extra")).items() if k not in _ABOUT_THE_TEXT}
    else:
        slot, kept = len(swipes), {}
        swipes.append("")
        infos.insert(slot, {})
    now = iso_time(time.time())
    dates = {"send_date": now, "gen_started": reply.started or now, "gen_finished": now}
    swipes[slot] = reply.text
    infos[slot] = _object(infos[slot]) | dates | {"extra": kept | reply.extra}
    return _showing(line, swipes, infos, slot)


def with_swipe(line: JsonObject, slot: int) -> JsonObject:
    return _showing(line, *_swipes_of(line), slot)


def without_last_swipe(line: JsonObject) -> JsonObject:
    swipes, infos = _swipes_of(line)
    last = len(swipes) - 1
    return _showing(line, swipes[:last], infos[:last], last - 1)


def slot_of(line: JsonObject) -> int:
    """Which swipe `mes` is. If it is none of them, it counts as one more."""
    swipes, written = _list(line.get("swipes")), str(line.get("swipe_id"))
    if written.isdecimal() and len(written) < 10 and int(written) < len(swipes):
        return int(written)
    return swipes.index(line["mes"]) if line["mes"] in swipes else len(swipes)


def swipe_count(line: JsonObject) -> int:
    return max(len(_list(line.get("swipes"))), slot_of(line) + 1)


def swipe_id(message_id: str, line: JsonObject) -> str:
    return f"{message_id}.{slot_of(line)}"


def to_row(line: JsonObject) -> str:
    """A reply of ours holds its text twice, as `mes` and as a swipe. A row leaves `mes` null."""
    slot = line.get("swipe_id")
    is_repeated = type(slot) is int and line["swipes"][slot] == line["mes"]
    return dump(line | {"mes": None} if is_repeated else line)


def from_row(row: str) -> JsonObject:
    try:
        line: JsonObject = load(row)
        if line["mes"] is None:
            line["mes"] = line["swipes"][line["swipe_id"]]
    except (LookupError, TypeError, ValueError):
        message = "A stored message of this chat is damaged. Restore the store from a backup."
        raise StoreError("store.damaged", message) from None
    return line


def exported(row: str) -> str:
    """An imported line that has not been changed is given back as it came."""
    return dump(from_row(row)) if _SHORTENED in row else row


def as_message(message_id: str, line: JsonObject) -> ChatMessage:
    extra = _object(line.get("extra"))
    is_narrator = extra.get("type") == "narrator"
    return ChatMessage(
        swipe_id(message_id, line),
        "user" if line.get("is_user") else "system" if is_narrator else "assistant",
        valid_text(line["mes"]),
        valid_text(line.get("name")),
        hidden=bool(line.get("is_system")),
        display=valid_text(extra.get("display_text")),
    )


def _showing(line: JsonObject, swipes: list[Any], infos: list[Any], slot: int) -> JsonObject:
    """As in SillyTavern, the dates and `extra` of a line are those of its current swipe."""
    info: JsonObject = {"extra": {}} | _object(infos[slot])
    own = {key: info[key] for key in _KEPT_PER_SWIPE if key in info}
    text = swipes[slot] if isinstance(swipes[slot], str) else ""
    rest = {k: v for k, v in line.items() if k in own or k not in ("gen_started", "gen_finished")}
    return rest | own | {"mes": text, "swipe_id": slot, "swipes": swipes, "swipe_info": infos}


def _swipes_of(line: JsonObject) -> tuple[list[Any], list[Any]]:
    """The line's swipes, with what it now shows saved in the current slot."""
    slot, swipes, infos = slot_of(line), _list(line.get("swipes")), _list(line.get("swipe_info"))
    swipes[slot : slot + 1] = [line["mes"]]
    infos += [{"send_date": line.get("send_date"), "extra": {}}] * (len(swipes) - len(infos))
    infos[slot] = _object(infos[slot]) | {key: line[key] for key in _KEPT_PER_SWIPE if key in line}
    return swipes, infos


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list) else []


def _object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}
