"""A client keeps the chat, and sends it whole each time."""

import asyncio

import pytest

import callsheet
from tests.support.model import COMMIT, FINISH, Held, Status, text_of, write

LEDGER = """
inputs: {add: {type: integer, default: 1}}
state: {total: {type: integer, default: 0}}
profileId:
  extends: writer
  output:
    artifacts:
      - {id: main, path: output/main.md, target: messageBody, required: true}
      - {id: panel, path: output/panel.md, target: display}
nodes:
  - {id: roll, tool: dice.roll, args: {formula: 1d1000}, cacheKey: chat.turn}
  - {id: say, prompt: Go., writeTo: output/main.md}
  - {id: panel, tool: workspace.write_file, args: {path: output/panel.md, content: PANEL}}
  - {id: add, set: {total: state.total + inputs.add}}
outputs: {total: state.total, turn: chat.turn, roll: nodes.roll.total}
"""
LATE = """
state: {total: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: Go., writeTo: output/main.md}
  - {id: publish, tool: workspace.commit}
  - {id: judge, prompt: Judge., returns: {add: integer}}
  - {id: add, set: {total: state.total + nodes.judge.add}}
outputs: {total: state.total}
"""


def prompt(*texts, first="user"):
    """Speakers alternate, unless a text comes with its role."""
    messages, role = [{"role": "system", "content": "You are Ada."}], first
    for text in texts:
        role, text = text if isinstance(text, tuple) else (role, text)
        messages.append({"role": role, "content": text})
        role = "assistant" if role == "user" else "user"
    return messages


def shown(text):
    return f"{text}\n\nPANEL"


@pytest.fixture
def turn(stage):
    async def turn(*texts, says="Reply.", add=1, first="user", **options):
        messages = prompt(*texts, first=first)
        played = await stage.play(
            LEDGER, says, messages=messages, recognise=True, inputs={"add": add}, **options
        )
        assert played.status == "completed", played.error
        return played

    return turn


def passed_over(played):
    return [(p["reason"], p["hasState"]) for p in played.payloads("reply_passed_over")]


async def test_state_follows_swipes_deletions_and_branches(turn, model):
    await turn("u1", says="a1")
    await turn("u1", shown("a1"), "u2", says="a2", add=10)
    swipe = await turn("u1", shown("a1"), "u2", says="b2", add=100)
    assert swipe.outputs["total"] == 101
    for reply, total in (("a2", 12), ("b2", 102)):
        played = await turn("u1", shown("a1"), "u2", shown(reply), "u3")
        assert (played.outputs["total"], passed_over(played)) == (total, [])
    assert "PANEL" not in text_of(model.requests[-1])
    assert (await turn("u1", shown("a1"), "other")).outputs["total"] == 2


async def test_a_swipe_keeps_the_roll_and_a_trimmed_history_keeps_counting(turn):
    first = [await turn("u1", says=f"a1.{n}") for n in range(2)]
    second = [await turn("u1", shown("a1.1"), "u2", says=f"a2.{n}") for n in range(2)]
    for one, other in (first, second):
        assert one.outputs["roll"] == other.outputs["roll"] and "cache_hit" in other.types
    trimmed = await turn("u2", shown("a2.0"), "u3")
    assert (trimmed.outputs["turn"], trimmed.outputs["total"]) == (3, 3)
    assert "cache_hit" not in trimmed.types


async def test_chats_that_open_alike_roll_their_own_dice_afterwards(turn):
    for reply in ("a", "b"):
        await turn("Hi", says=reply)
        assert "cache_hit" not in (await turn("Hi", shown(reply), "Go")).types


async def test_an_edited_reply_is_passed_over_aloud(turn):
    await turn("u1", says="a1")
    await turn("u1", shown("a1"), "u2", says="a2", add=10)
    edited = await turn("u1", shown("a1"), "u2", "a2, improved", "u3")
    assert (edited.outputs["total"], edited.outputs["turn"]) == (2, 3)
    assert passed_over(edited) == [("unrecognised", True)]
    assert passed_over(await turn("u1", "foreign", "u2")) == [("unrecognised", False)]
    assert passed_over(await turn("Greeting", "u1", first="assistant")) == []


async def test_the_same_words_in_another_chat_are_not_taken_for_ours(turn):
    await turn("Greeting", "Hi", says="Hello.", add=10, first="assistant")
    for texts in (["Greeting", "Yo"], ["Another greeting", "Hi"]):
        played = await turn(*texts, shown("Hello."), "Go", first="assistant")
        assert (played.outputs["total"], passed_over(played)) == (1, [("unrecognised", False)])


async def test_earlier_turns_tell_identical_exchanges_apart(turn):
    for name, add in (("A", 10), ("B", 100)):
        await turn(name, says="Hm.", add=add)
        await turn(name, shown("Hm."), "Go", says="Hm.")
        await turn(name, shown("Hm."), "Go", shown("Hm."), "Go", says="Hm.")
    for name, total in (("A", 13), ("B", 103)):
        played = await turn(name, *[shown("Hm."), "Go"] * 3)
        assert played.outputs["total"] == total
    trimmed = await turn("Go", shown("Hm."), "Next")
    assert (trimmed.outputs["total"], passed_over(trimmed)) == (1, [("ambiguous", False)])


async def test_twin_chats_are_joined_only_if_it_makes_no_difference(turn):
    for _ in range(2):
        await turn("Hi", says="Hello.", add=10)
    assert (await turn("Hi", shown("Hello."), "Go")).outputs["total"] == 11
    await turn("Hi", says="Hello.", add=100)
    played = await turn("Hi", shown("Hello."), "Go")
    assert (played.outputs["total"], passed_over(played)) == (1, [("ambiguous", False)])


async def test_a_chat_id_scopes_the_match(turn):
    for chat_id, add in (("one", 10), ("two", 100)):
        await turn("Hi", says="Hello.", add=add, chat_id=chat_id)
    for chat_id, total in (("one", 11), ("two", 101), ("three", 1), (None, 1)):
        played = await turn("Hi, with a typo mended", shown("Hello."), "Go", chat_id=chat_id)
        assert played.outputs["total"] == total


async def test_a_reply_is_ours_without_the_name_that_a_client_took_off_it(turn, model):
    await turn("u1", says="Ada: a1")
    played = await turn("u1", shown("a1"), "u2")
    assert (played.outputs["total"], passed_over(played)) == (2, [])
    assert "PANEL" not in text_of(model.requests[-1])


async def test_what_presets_do_to_a_prompt_does_not_hide_a_reply(turn, model):
    after = [("assistant", "Understood."), ("user", "Stay in character."), ("assistant", "<p>")]
    await turn("<input>\nu1\n</input>", *after, says="a1\nmore")
    played = await turn("u1", "Ada: a1\r\nmore \r\n\r\nPANEL", "<input>\nu2\n</input>", *after)
    assert (played.outputs["total"], passed_over(played)) == (2, [])
    assert "Ada: a1\nmore" in text_of(model.requests[-1])


@pytest.mark.parametrize(("generation", "total"), [(None, 12), ("continue", 11)])
async def test_a_reply_that_the_client_has_continued_is_still_ours(turn, model, generation, total):
    await turn("u1", says="a1")
    await turn("u1", shown("a1"), says="and on", add=10, generation=generation)
    played = await turn("u1", f"{shown('a1')} {shown('and on')}", "u2")
    assert (played.outputs["total"], passed_over(played)) == (total, [])
    assert "a1 and on" in text_of(model.requests[-1])


async def test_a_quiet_reply_leaves_nothing(turn):
    await turn("u1", says="a1", generation="quiet")
    assert (await turn("u1", shown("a1"), "u2")).outputs["total"] == 1


async def until_final(run):
    async for event in run.events():
        if event.type == "reply_final":
            return await run.reply()


async def test_the_next_turn_waits_for_the_nodes_after_the_commit(stage, model):
    model.says("a1", judging := Held({"add": 10}), "a2", {"add": 1})
    async with stage.host() as host:
        plan = stage.compile(LATE)
        first = await host.start(plan, messages=prompt("u1"), recognise=True)
        assert await until_final(first) == "a1"
        starting = asyncio.create_task(
            host.start(plan, messages=prompt("u1", "a1", "u2"), recognise=True)
        )
        assert not (await asyncio.wait([starting], timeout=0.05))[0]
        judging.release()
        assert (await (await starting).result()).outputs == {"total": 11}


async def test_a_run_that_fails_after_its_commit_hands_on_what_it_began_with(stage):
    async def play(texts, *replies):
        return await stage.play(LATE, *replies, messages=prompt(*texts), recognise=True)

    await play(["u1"], "a1", {"add": 10})
    failed = await play(["u1", "a1", "u2"], "a2", Status(400))
    assert failed.status == "partial_success"
    played = await play(["u1", "a1", "u2", "a2", "u3"], "a3", {"add": 1})
    assert (played.outputs, passed_over(played)) == ({"total": 11}, [("unfinished", True)])

    stage.model.says({"add": 100}, {"add": 5000})
    async with stage.host() as host:
        await (await host.resume(failed.run_id)).result()
        await (await host.fork(failed.run_id, "judge")).result()
    played = await play(["u1", "a1", "u2", "a2", "u3"], "a3", {"add": 1})
    assert (played.outputs, passed_over(played)) == ({"total": 111}, [])


async def test_a_run_that_waits_after_its_commit_holds_the_next_turn_up(stage):
    plan = LATE.replace("id: judge,", "id: judge, approvalRequired: true,")
    await stage.play(plan, "a1", messages=prompt("u1"), recognise=True)
    with pytest.raises(callsheet.UsageError, match="Approve, reject or cancel"):
        await stage.play(plan, messages=prompt("u1", "a1", "u2"), recognise=True)


async def test_a_reply_is_final_only_once_no_node_can_commit_again(stage):
    played = await stage.play(
        """
        profileId: default-writer
        nodes:
          - id: draft
            prompt: Go.
            allowedTools: [workspace.write_file, workspace.commit]
            expectedArtifacts: [output/main.md]
          - {id: after, prompt: Note., writeTo: scratch/note.md}
        """,
        write("One.") + COMMIT,
        write("Two.") + COMMIT + FINISH,
        "Noted.",
        messages=prompt("u1"),
        recognise=True,
    )
    order = [t for t in played.types if t in ("run_committed", "reply_final", "model_completed")]
    assert order[-3:] == ["run_committed", "reply_final", "model_completed"]


async def test_following_goes_on_through_an_approval(stage, model):
    model.says("Text.")
    plan = "nodes: [{id: say, prompt: Go., writeTo: output/main.md, approvalRequired: true}]"
    async with stage.host() as host:
        run, seen = await host.start(stage.compile(plan), message="Hi"), []
        async for event in host.follow(run.id):
            seen.append(event)
            if event.payload.get("status") == "waiting":
                await host.approve(run.id)
        assert seen == await host.events(run.id) and seen[-1].type == "run_completed"
