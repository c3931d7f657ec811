"""Rules for the methods that a store may leave out: `search` and `take_back`."""

from itertools import product

from callsheet.core.chat import SavedReply, Speaker
from callsheet.core.words import matches, phrases_of
from callsheet.host.conformance.probe import Probe, expect, require
from callsheet.host.conformance.rules import Rules

RULES = Rules()
_SAID: tuple[tuple[Speaker, str], ...] = (
    ("user", "Where is the brass key?"),
    ("assistant", "The KEYS are by the door, all but the brass one."),
    ("user", "A monkey took it."),
    ("system", "她把钥匙藏在门后。"),
    ("assistant", "КЛЮЧ у двери, near the café."),
    ("user", "It's not the key, or 100% not mine."),
    ("assistant", "Key after key."),
)
_QUERIES = ("key", "key brass", "钥匙", "门", "ключ", "CAFÉ", "it's", '"key', "NOT key*", "absent")


async def _searched(chat: Probe, query: str, stop: int, role: Speaker | None, limit: int) -> None:
    found = await chat.store.search(chat.stable_id, query, stop, role, limit)
    gave = f"Searching for {query!r} with stop={stop}, role={role!r}, limit={limit} gave {found}"
    require(all(0 <= at < stop for at in found), f"{gave}, which is not all below `stop`.")
    require(found == sorted(set(found), reverse=True), f"{gave}: not newest first, once each.")
    start, phrases = found[-1] if len(found) >= limit else 0, phrases_of(query)
    for at, message in enumerate(await chat.read(start, stop), start):
        if role in (None, message.role) and matches(message.text, phrases):
            require(at in found, f"{gave}, and missed {message.text!r} at position {at}.")


@RULES.rule(
    "`search` gives positions below `stop`, newest first. It may give some that do not match, "
    "but misses no match until it has given `limit`.",
    needs="search",
)
async def search(chat: Probe) -> None:
    for role, text in _SAID:
        await chat.add(text, role)
    for query in _QUERIES:
        await _searched(chat, query, len(_SAID), None, 10)
    roles: tuple[Speaker | None, ...] = (None, "user", "assistant")
    for stop, speaker, limit in product((0, 1, 5, len(_SAID)), roles, (1, 2, 10)):
        await _searched(chat, "key", stop, speaker, limit)


@RULES.rule("`search` finds a reply by the text that it has now.", needs="search")
async def search_replies(chat: Probe) -> None:
    await chat.add("Hi.")
    for placement in ("append", "swipe", "update", "replace"):
        await chat.reply(placement, f"Saved by {placement}.")
        await _searched(chat, placement, 2, None, 10)


async def _take_back(chat: Probe, saved: SavedReply) -> bool:
    return bool(await chat.store.take_back(chat.stable_id, saved.message_id, saved.cursor))


@RULES.rule(
    "`take_back` removes the swipe and shows the one before, under its old id. "
    "With no other swipe, it removes the message.",
    needs="take_back",
)
async def take_back(chat: Probe) -> None:
    await chat.exchange()
    before = await chat.messages()
    for placement in ("append", "swipe", "replace"):
        await chat.reply(placement, "Draft.")
        saved = await chat.reply("update", "Regretted.")
        expect(f"The answer for a reply ({placement})", await _take_back(chat, saved), True)
        due = before[:-1] if placement == "replace" else before
        await chat.expect_texts(f"once it ({placement}) is gone", *(each.text for each in due))
        expect("The messages left", await chat.messages(), due)
        info = await chat.info()
        expect("The length and turns left", (info.length, info.turns), (len(due), 1))
        require(info.cursor != saved.cursor, "The cursor is the same after `take_back`.")


@RULES.rule(
    "If the chat has changed since the reply was saved, `take_back` only returns False.",
    needs="take_back",
)
async def take_back_conflicts(chat: Probe) -> None:
    async def refused(saved: SavedReply, since: str) -> None:
        before = await chat.standing()
        expect(f"The answer after {since}", await _take_back(chat, saved), False)
        await chat.expect_unchanged("a refusal", before)

    first = await chat.exchange()
    updated = await chat.reply("update", "Continued.")
    await refused(first, "an update")
    swiped = await chat.reply("swipe", "Another.")
    await refused(updated, "a swipe")
    await _take_back(chat, swiped)
    await refused(swiped, "it was taken back already")
    last = await chat.reply("swipe", "A third.")
    await refused(swiped, "a new swipe in its place")
    await chat.add("Go on.")
    await refused(last, "a new message")
