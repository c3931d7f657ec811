"""Rules for `save_reply`: placements, cursors, conflicts and commits that are sent again."""

from typing import get_args

from callsheet.core.chat import Placement
from callsheet.host.conformance.probe import Probe, expect, require, together
from callsheet.host.conformance.rules import Rules

RULES = Rules()
_PLACEMENTS: tuple[Placement, ...] = get_args(Placement)


async def _place(chat: Probe, placement: Placement, text: str) -> str:
    """The reply's id, once it is seen to be the last message and to have disturbed no other."""
    before = await chat.messages()
    saved = await chat.reply(placement, text)
    kept = before if placement == "append" else before[:-1]
    await chat.expect_texts(f"after a reply ({placement})", *(each.text for each in kept), text)
    *earlier, last = await chat.messages()
    expect("The earlier messages", earlier, kept)
    expect("The reply's role and `hidden`", (last.role, last.hidden), ("assistant", False))
    expect("The id that `read` gives the saved reply", last.id, saved.message_id)
    return saved.message_id


async def _place_anew(chat: Probe, *placements: Placement) -> None:
    """On a greeting, which no run wrote, and then on a reply. The text is always the same."""
    await chat.add("Welcome.", "assistant", "Ines")
    used = {(await chat.last()).id}
    for placement in (*placements, "append", *placements):
        new = await _place(chat, placement, "Well met.")
        require(
            new not in used, f"A reply ({placement}) got the id {new!r}, which was used before."
        )
        used.add(new)


@RULES.rule("`append` adds the reply as a new last message, which `read` gives under the saved id.")
async def append(chat: Probe) -> None:
    await _place(chat, "append", "Into an empty chat.")
    await chat.add("Hi.")
    await _place(chat, "append", "After the user.")
    await _place(chat, "append", "After a reply.")


@RULES.rule("`swipe` shows the reply in place of the last message, under an id not used before.")
async def swipe(chat: Probe) -> None:
    await _place_anew(chat, "swipe", "swipe")


@RULES.rule("`update` gives the last message's current swipe a whole new text, and keeps its id.")
async def update(chat: Probe) -> None:
    await chat.add("Welcome.", "assistant", "Ines")
    for placement in _PLACEMENTS:
        old = (await chat.last()).id
        expect("The id after an update", await _place(chat, "update", "Revised."), old)
        await chat.reply(placement, "Draft.")


@RULES.rule("`replace` drops the last message and its swipes for one with an id not used before.")
async def replace(chat: Probe) -> None:
    await _place_anew(chat, "replace", "swipe", "replace", "swipe")


@RULES.rule("A reply's `display` is empty, or the `display_text` in its latest `extra`.")
async def display(chat: Probe) -> None:
    for placement in _PLACEMENTS:
        shown = f"Text, and a panel ({placement})."
        await chat.save(await chat.draft(placement, "Text.", {"display_text": shown}))
        last = await chat.last()
        expect("The text of a reply that has a `display_text`", last.text, "Text.")
        expect("Its `display`", last.display or shown, shown)
        await chat.reply("update", "Plain.")
        expect("The `display` after an update with none", (await chat.last()).display, "")


@RULES.rule("Every change gives a new cursor. `open` gives the one that `save_reply` returned.")
async def cursors(chat: Probe) -> None:
    seen = [(await chat.info()).cursor]
    for _ in range(2):
        await chat.add("Hi.")
        seen.append((await chat.info()).cursor)
        require(seen[-1] not in seen[:-1], f"After `add` the cursor is {seen[-1]!r} again.")
        for placement in _PLACEMENTS:
            cursor = (await chat.reply(placement, f"Reply {len(seen)}.")).cursor
            after = f"After a reply ({placement}) the cursor"
            require(cursor not in seen, f"{after} is {cursor!r} again.")
            expect(f"{after} from `open`", (await chat.info()).cursor, cursor)
            seen.append(cursor)


@RULES.rule("If the chat has changed since a reply's cursor, `save_reply` only returns None.")
async def conflicts(chat: Probe) -> None:
    await chat.exchange()
    for number, change in enumerate((*_PLACEMENTS, None)):
        late = [await chat.draft(placement, "Too late.") for placement in _PLACEMENTS]
        await (chat.reply(change, f"Change {number}.") if change else chat.add("Wait."))
        before = await chat.standing()
        # Twice, because a refused commit must not be remembered as saved.
        for reply in late * 2:
            what = f"The answer to a reply ({reply.placement}) drafted before `{change or 'add'}`"
            expect(what, await chat.send(reply), None)
        await chat.expect_unchanged("refused replies", before)


@RULES.rule("Of different replies sent at the same moment with one cursor, exactly one is saved.")
async def conflicts_at_once(chat: Probe) -> None:
    await chat.add("Hi.")
    rivals = [await chat.draft("append", f"Rival {number}.") for number in range(4)]
    answers = await together(*map(chat.send, rivals))
    winners = [rival.text for rival, saved in zip(rivals, answers, strict=True) if saved]
    expect("The number saved", len(winners), 1)
    await chat.expect_texts("afterwards", "Hi.", *winners)


@RULES.rule("A `commit_id` that was saved gets the same answer again, and changes nothing.")
async def repeats(chat: Probe) -> None:
    await chat.add("Hi.")
    for placement in _PLACEMENTS:
        saved = await chat.save(reply := await chat.draft(placement, f"Once ({placement})."))
        before = await chat.standing()
        expect(f"The second answer to a reply ({placement})", await chat.send(reply), saved)
        await chat.expect_unchanged("a repeated commit", before)


@RULES.rule("A commit keeps its first answer after the chat has moved on, or has replaced it.")
async def late_repeats(chat: Probe) -> None:
    await chat.add("Hi.")
    replies = []
    for placement in _PLACEMENTS:
        reply = await chat.draft(placement, f"Once ({placement}).")
        replies.append((reply, await chat.save(reply)))
    await chat.exchange()
    before = await chat.standing()
    for reply, saved in replies:
        expect(f"The late answer to a reply ({reply.placement})", await chat.send(reply), saved)
    await chat.expect_unchanged("late commits", before)


@RULES.rule("One commit sent several times at the same moment is saved once, and all are told so.")
async def repeats_at_once(chat: Probe) -> None:
    await chat.add("Hi.")
    reply = await chat.draft("append", "Once.")
    answers = await together(*(chat.send(reply) for _ in range(4)))
    await chat.expect_texts("afterwards", "Hi.", "Once.")
    require(all(answers) and len(set(answers)) == 1, f"The answers were {answers}.")
