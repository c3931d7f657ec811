import asyncio
import shutil
import time

import pytest

import callsheet
from tests.host.plans import REPLY, REPLY_THEN_MORE, asked, refusal, said, sql
from tests.host.test_memory import turn
from tests.host.test_unknown_outcomes import PAY, Bank, suspended
from tests.support.model import COMMIT, FINISH, Held, call, text_of, write

REVISED = """
nodes:
  - {id: draft, prompt: Write., writeTo: output/main.md}
  - {id: note, prompt: Note., writeTo: scratch/note.md}
  - {id: revise, prompt: Revise., writeTo: output/main.md}
"""
GATED = REVISED + "  - {id: publish, tool: workspace.commit, approvalRequired: true}\n"
CAREFUL = (
    "kind: Profile\nid: careful\nextends: default-writer\n"
    "tools: {requireApproval: [workspace.commit], maxRounds: %d}\n"
)


async def roll_back(stage, *point, run="last", **options):
    async with stage.host() as host:
        return await host.rollback(run, *point, **options)


async def resume(stage):
    async with stage.host() as host:
        return await stage.watch(host, await host.resume("last"))


async def test_it_appends_and_leaves_the_chat_and_the_status(stage):
    run = await stage.play(REVISED, "One.", "Note.", "Two.", chat="c", message="Hi.")
    done = await roll_back(stage, "draft")
    assert (done.restored, done.removed) == (["output/main.md"], ["scratch/note.md"])
    async with stage.host() as host:
        *earlier, first, second = await host.events("last")
        assert earlier == run.events
        assert (first.type, second.type) == ("rollback_completed", "checkpoint_created")
        assert await host.files("last") == {"output/main.md": "One."}
        assert await host.result("last") == run.result
        assert (await host.diff("last", 1)).files == []
        await host.export("last", stage.folder / "out")
        assert (stage.folder / "out/output/main.md").read_text() == "One."
        assert (await host.rollback("last", "draft")).checkpoint_id is None
        assert (await host.rollback("last", 3)).checkpoint_id == "checkpoint_5"
        assert await host.files("last") == run.files
    assert await said(stage) == ["Hi.", "Two."]


async def test_an_answer_given_for_the_old_files_does_not_count(stage):
    await stage.play(GATED, "One.", "Note.", "Two.", chat="c", message="Hi.")
    async with stage.host() as host:
        (old,) = await host.approvals("last")
        await host.rollback("last", "draft")
        assert (await host.find("last")).status == "waiting"
        assert (await refusal(host.approve("last", seq=old.seq))).code == "approval.none_pending"
        assert [each.reply for each in await host.approvals("last")] == ["One."]
        await (await host.approve("last")).result()
    assert await said(stage) == ["Hi.", "One."]


async def test_a_conversation_starts_afresh_with_no_call_half_done(stage, model):
    await stage.play(CAREFUL % 20, write("One."), write("Two."), COMMIT + FINISH)
    assert len((await roll_back(stage, 1)).reopened) == 1
    patch = call("workspace.apply_patch", path="output/main.md", old_string="O", new_string="o")
    model.says(patch, COMMIT)
    run = await resume(stage)
    assert run.status == "waiting"
    assert run.tool_errors == ["workspace.rolled_back"] * 2 + ["workspace.unread_file"]
    assert "tool" not in [message["role"] for message in model.requests[3]["messages"]]
    assert "output/main.md is as it was earlier" in text_of(model.requests[3])


async def test_a_node_with_no_round_left_is_refused(stage):
    run = await stage.play(CAREFUL % 2, write("One."), COMMIT + FINISH)
    assert (await refusal(roll_back(stage, "start"))).code == "rollback.unsafe"
    assert sql(stage, "SELECT count(*) FROM events") == [(len(run.events),)]


@pytest.mark.sqlite
async def test_it_is_refused_while_driven_and_works_once_interrupted(stage, model, monkeypatch):
    model.says("One.", "Note.", held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(REVISED))
        await asked(held)
        assert (await refusal(roll_back(stage, "start"))).code == "run.busy"
        await host.backup(stage.folder / "copy")
        await run.cancel()
    shutil.move(stage.folder / "copy", stage.home / "store.sqlite")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86_400)
    assert (await roll_back(stage, "draft")).reopened == ["revise"]
    async with stage.host() as host:
        assert (await host.find("last")).status == "interrupted"
    model.says("Two.")
    run = await resume(stage)
    assert (run.status, run.files) == ("completed", {"output/main.md": "Two."})
    assert run.usage.model_calls == 4
    assert run.usage.seconds < 3600, "the day without a process is not on its clock"


@pytest.mark.parametrize("head_start", range(0, 12, 3))
async def test_racing_an_approval_has_one_outcome(stage, head_start):
    await stage.play(GATED, "One.", "Note.", "Two.", chat="c", message="Hi.")
    async with stage.host() as one, stage.host() as other:
        approving = asyncio.create_task(other.approve("last"))
        for _ in range(head_start):
            await asyncio.sleep(0)
        (done,) = await asyncio.gather(one.rollback("last", "draft"), return_exceptions=True)
        result = await (await approving).result()
        text = (await one.files("last"))["output/main.md"]
    assert result.error is None
    if isinstance(done, callsheet.UsageError):
        assert (done.code, text, result.reply) == ("run.busy", "Two.", "Two.")
    else:
        assert (text, result.status) == ("One.", "waiting")


async def test_taking_back_removes_one_swipe_with_its_memory(stage):
    await turn(stage, "a")
    before = await stage.chat("c")
    await turn(stage, "b", swipe=True)
    assert (await roll_back(stage, take_back_reply=True)).reply_taken_back
    assert await stage.chat("c") == before
    assert sql(stage, "SELECT count(*) FROM memos WHERE key LIKE 'memory:%'") == [(1,)]
    assert "already" in (await refusal(roll_back(stage, take_back_reply=True))).message
    assert await turn(stage, "c") == "ac"
    await roll_back(stage, "start", take_back_reply=True)
    assert await said(stage) == ["Hi.", "Reply.", "Hi."]


async def test_nothing_is_undone_if_the_chat_has_moved_on(stage):
    first = await stage.play(REPLY, "One.", chat="c", message="Hi.")
    await stage.play(REPLY, "Two.", chat="c", swipe=True)
    error = await refusal(roll_back(stage, "start", run=first.run_id, take_back_reply=True))
    assert (error.code, await said(stage)) == ("chat.cursor_conflict", ["Hi.", "Two."])
    async with stage.host() as host:
        assert await host.files(first.run_id) == first.files


async def test_what_cannot_be_taken_back(stage):
    async def reason(chats=None):
        async with stage.host(chats) as host:
            return (await refusal(host.rollback("last", take_back_reply=True))).message

    await stage.play(REPLY, "One.")
    assert "saved no reply" in await reason()
    await stage.play(REPLY, "One.", chat="c", message="Hi.")
    assert "has no `take_back`" in await reason(chats=object())
    await stage.play(REPLY, "More.", chat="c", generation="continue")
    assert "continued an earlier reply" in await reason()
    gated = REPLY_THEN_MORE.replace("id: more,", "id: more, approvalRequired: true,")
    await stage.play(gated, "Two.", chat="c", message="Hi.")
    assert "Cancel it first" in await reason()


async def test_a_fork_cannot_take_its_parents_reply_back(stage, model):
    await stage.play(REPLY_THEN_MORE, "One.", "More.", chat="c", message="Hi.")
    model.says("Other.")
    async with stage.host() as host:
        await (await host.fork("last", "more", save=False)).result()
    assert "saved no reply" in (await refusal(roll_back(stage, take_back_reply=True))).message
    assert await said(stage) == ["Hi.", "One."]


async def test_a_call_that_was_never_answered_is_not_rolled_past(stage):
    bank = Bank()
    note = "{id: note, tool: workspace.write_file, args: {path: scratch/a.md, content: A}}"
    await suspended(stage, bank, bank.pay, PAY.replace("nodes: [", f"nodes: [{note}, "))
    refused = await refusal(roll_back(stage, "start"))
    assert (refused.code, "began a call" in refused.message) == ("rollback.unsafe", True)


async def test_a_node_is_not_left_to_cache_half_of_its_work(stage):
    plan = """
    nodes:
      - id: kept
        cacheKey: chat.turn
        nodes:
          - {id: draft, prompt: Write., writeTo: output/main.md}
          - {id: revise, prompt: Revise., writeTo: output/main.md, approvalRequired: true}
    """
    await stage.play(plan, "One.", chat="c", message="Hi.")
    refused = await refusal(roll_back(stage, "start"))
    assert (refused.code, "cache only part" in refused.message) == ("rollback.unsafe", True)
