"""Rules for opening chats, adding to them and reading them."""

from callsheet.core.chat import Speaker
from callsheet.host.conformance.probe import Probe, expect, require, together
from callsheet.host.conformance.rules import Rules
from callsheet.tools.chat import PAGE

RULES = Rules()
_TEXTS = (
    "她推开门。「こんにちは」 مرحبا Привет 👩🏽‍🚀",
    "  spaces, a\ttab, both\r\nline\nends and\u2028a separator \n",
    "cafe\u0301 and caf\u00e9",
    "'a' \"b\" \\n 100% %s <i>&amp;</i> {{ char }}",
    "007",
    "A long message. " * 5000,
)


@RULES.rule("`open` makes a new chat empty, and says the same until the chat changes.")
async def opening(chat: Probe) -> None:
    info = await chat.info()
    expect("A new chat's length and turns", (info.length, info.turns), (0, 0))
    expect("The second `open`", await chat.info(), info)
    await chat.exchange()
    later = await chat.info()
    expect("The stable id after a reply", later.stable_id, chat.stable_id)
    expect("The kind after a reply", later.kind, info.kind)
    await chat.expect_unchanged("only reading", await chat.standing())


@RULES.rule("Calls that `open` one new name at the same moment get the same chat.")
async def opening_at_once(chat: Probe) -> None:
    opened = await together(*(chat.neighbour("new") for _ in range(4)))
    expect("The number of stable ids", len({each.stable_id for each in opened}), 1)


@RULES.rule("`add` appends a visible message with its role, name and text, even a repeated one.")
async def adding(chat: Probe) -> None:
    said: list[tuple[Speaker, str, str]] = [
        ("assistant", "Ines", "Welcome."),
        ("user", "Bo", "Go on."),
        ("user", "Bo", "Go on."),
        ("system", "Narrator", "Night falls."),
    ]
    for role, name, text in said:
        await chat.add(text, role, name)
    messages = await chat.messages()
    expect("The messages", [(each.role, each.name, each.text) for each in messages], said)
    require(not any(each.hidden for each in messages), "A new message is hidden.")


@RULES.rule("`length` counts messages, but not their swipes. `turns` counts the user's messages.")
async def counts(chat: Probe) -> None:
    async def counted(after: str, length: int, turns: int) -> None:
        info = await chat.info()
        expect(f"The length and turns after {after}", (info.length, info.turns), (length, turns))

    await chat.add("Welcome.", "assistant")
    await chat.add("Night falls.", "system")
    await counted("a greeting and a system message", 2, 0)
    await chat.add("Hello?")
    await chat.exchange()
    await counted("two messages of the user's and a reply", 5, 2)
    for placement in ("swipe", "update", "replace"):
        await chat.reply(placement, "Again.")
        await counted(f"a reply ({placement})", 5, 2)


@RULES.rule(
    "`read` gives positions `start` to `stop - 1`, counted from 0, oldest first. "
    "It leaves out those past the end."
)
async def ranges(chat: Probe) -> None:
    expect("read(0, 0) of a new chat", await chat.read(0, 0), [])
    texts = [f"Message {position}." for position in range(12)]
    for text in texts:
        await chat.add(text)
    for start, stop in [(0, 12), (0, 1), (3, 7), (11, 12), (0, 0), (5, 5), (10, 20), (15, 16)]:
        seen = [each.text for each in await chat.read(start, stop)]
        expect(f"read({start}, {stop}) of 12 messages", seen, texts[start:stop])


@RULES.rule(f"A chat keeps its oldest messages, and one `read` can give {PAGE}.")
async def long_chats(chat: Probe) -> None:
    texts = [f"Message {position}." for position in range(PAGE + 1)]
    for text in texts:
        await chat.add(text)
    expect("The length", (await chat.info()).length, len(texts))
    page = await chat.read(0, PAGE)
    expect(f"The number of messages from read(0, {PAGE})", len(page), PAGE)
    for position, message in enumerate(page):
        expect(f"The text at position {position}", message.text, texts[position])


@RULES.rule("Each message has an id, not empty, that no other in its chat has and that it keeps.")
async def message_ids(chat: Probe) -> None:
    await chat.exchange()
    ids = [each.id for each in await chat.messages()]
    await chat.exchange()
    later = [each.id for each in await chat.messages()]
    require(all(later) and len(set(later)) == len(later), f"The ids are {later}.")
    expect("The first two ids, once the chat has gone on", later[:2], ids)
    expect("The ids from read(1, 3)", [each.id for each in await chat.read(1, 3)], later[1:3])


@RULES.rule("Texts and names come back exactly, in any script, with their white space, uncut.")
async def exact_text(chat: Probe) -> None:
    name = "伊内丝 O'Neil"
    for text in _TEXTS:
        await chat.add(text, name=name)
        added = await chat.last()
        await chat.save(await chat.draft("append", text, name=name))
        for method, message in [("add", added), ("save_reply", await chat.last())]:
            expect(f"The text given to `{method}`", message.text, text)
            expect(f"The name given to `{method}`", message.name, name)


@RULES.rule("Each name, in any script, is a chat with its own stable id, messages and cursor.")
async def separate_chats(chat: Probe) -> None:
    chats = [chat, *[await chat.neighbour(suffix) for suffix in ("夜晚", "早晨", "a b's")]]
    expect("The number of stable ids for 4 names", len({each.stable_id for each in chats}), 4)
    for each in chats:
        await each.add(each.name)
    drafts = [await each.draft("append", f"To {each.name}") for each in chats]
    for each, draft in zip(chats, drafts, strict=True):
        require(await each.send(draft), "A reply was refused because another chat had changed.")
    for each in chats:
        await each.expect_texts("of one of four chats", each.name, f"To {each.name}")
