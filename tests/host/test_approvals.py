"""Each `stage.host()` is a new owner of the store, as another process would be."""

import asyncio
import time

import pytest

import callsheet
from callsheet.gateway import shorthands
from tests.host.plans import REPLY, card_file
from tests.support.model import COMMIT, FINISH, Held, last_of, text_of, write

GATED = """
budget: {maxSeconds: 60}
nodes:
  - {id: draft, prompt: Write., writeTo: output/main.md}
  - {id: publish, tool: workspace.commit, approvalRequired: true, timeoutSeconds: 30}
"""
BRANCHES = """
nodes:
  - id: both
    parallel: true
    nodes:
      - {id: left, prompt: Left., writeTo: output/main.md, approvalRequired: true}
      - {id: right, prompt: Right., writeTo: plan/right.md, approvalRequired: %s}
"""
CAREFUL = "kind: Profile\nid: careful\nextends: default-writer\ntools: {requireApproval: [%s]}\n"


async def answer(stage, action, run="last", *arguments, **options):
    async with stage.host() as host:
        return await stage.watch(host, await getattr(host, action)(run, *arguments, **options))


async def pending(stage):
    async with stage.host() as host:
        return await host.approvals("last")


async def test_days_of_waiting_count_for_nothing(stage, monkeypatch):
    assert (await stage.play(GATED, "Draft.", chat="c", message="Hi.")).status == "waiting"
    (asked,) = await pending(stage)
    assert (asked.node_id, asked.reply) == ("publish", "Draft.")
    assert asked.diff.endswith("+Draft.")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3 * 86_400)
    run = await answer(stage, "approve", edits={"output/main.md": "Mine."})
    assert (run.status, (await stage.chat("c"))[-1]["mes"]) == ("completed", "Mine.")
    assert run.events[-1].time - run.events[0].time > 86_400
    async with stage.host() as host:
        total = (await host.report("last")).total
    assert total.children[-1].seconds <= total.seconds < 60
    assert total.seconds == pytest.approx(run.usage.seconds, abs=0.001)


async def test_a_model_is_told_why_its_call_was_refused(stage, model):
    plan = CAREFUL % "workspace.write_file"
    await stage.play(plan, write("Grim."), write("Kind."), COMMIT + FINISH, message="Hi.")
    assert "+Grim." in (await pending(stage))[0].diff
    run = await answer(stage, "reject", reason="Too grim.")
    assert (run.status, run.files) == ("waiting", {})
    assert "Too grim." in last_of(model.requests[1])
    assert (await answer(stage, "approve")).reply == "Kind."


async def test_the_automatic_commit_can_need_approval(stage):
    plan = CAREFUL % "workspace.commit" + "---\nkind: Plan\nid: scene\nprofileId: careful\n"
    plan += "nodes: [{id: draft, prompt: Write., writeTo: output/main.md}]"
    await stage.play(plan, "Draft.", chat="c", message="Hi.")
    assert [(a.node_id, a.reply) for a in await pending(stage)] == [("(commit)", "Draft.")]
    assert (await answer(stage, "reject")).code == "approval.rejected"
    assert len(await stage.chat("c")) == 1


async def test_two_branches_wait_and_are_answered_in_turn(stage):
    await stage.play(BRANCHES % "true", "Right.", "Left.")
    left, right = await pending(stage)
    with pytest.raises(callsheet.UsageError, match="left, right"):
        await answer(stage, "approve")
    assert (await answer(stage, "approve", "last", "right")).status == "waiting"
    with pytest.raises(callsheet.UsageError, match="not waiting"):
        await answer(stage, "approve", seq=right.seq)
    assert (await answer(stage, "approve", seq=left.seq)).reply == "Left."


async def test_an_answer_reaches_the_host_that_drives_a_sibling(stage, model):
    held = Held("Right.")
    model.says(held, lambda _: held.release() or "Left.")
    async with stage.host() as host:
        run = await host.start(stage.compile(BRANCHES % "false"))
        assert await asyncio.to_thread(held.asked.wait, 30)
        assert (await answer(stage, "approve")).reply == (await run.result()).reply == "Left."


async def test_of_answers_given_at_once_one_counts(stage):
    await stage.play(GATED, "Draft.", chat="c", message="Hi.")
    answers = (answer(stage, "approve") for _ in range(3))
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert {each.code for each in outcomes} <= {None, "approval.none_pending"}
    run = await answer(stage, "resume")
    assert run.types.count("plan_node_approved") == run.types.count("run_committed") == 1


async def test_a_missing_key_or_connection_leaves_the_run_waiting(stage, model):
    await stage.play(GATED, "Draft.")
    keyed = model.config()
    keyed["connections"]["desk"]["apiKeyEnv"] = "CALLSHEET_UNSET_KEY"
    for config, said in ((keyed, "needs a key"), ({}, "needs the connection")):
        async with callsheet.Host(stage.home, config=config) as host:
            with pytest.raises(callsheet.UsageError, match=said):
                await host.approve("last")
            assert (await host.find("last")).status == "waiting"
    assert (await answer(stage, "approve")).reply == "Draft."


async def test_a_run_goes_on_with_its_shorthand(stage, model, monkeypatch):
    monkeypatch.setitem(shorthands._PROVIDERS, "ollama", ("openai-chat", model.url, None))
    model.says("Right.", "Left.")
    async with callsheet.Host(stage.home, model="ollama/tiny") as host:
        await host.start(stage.compile(BRANCHES % "false"))
    async with callsheet.Host(stage.home) as host:
        assert (await (await host.approve("last")).result()).reply == "Left."
    assert model.requests[-1]["model"] == "tiny"


async def test_a_chat_that_moved_on_refuses_the_late_commit(stage):
    late = await stage.play(GATED, "Late.", chat="c", message="One.")
    await stage.play("default-writer", write() + COMMIT + FINISH, chat="c", message="Two.")
    run = await answer(stage, "approve", late.run_id)
    assert (run.code, run.files["output/main.md"]) == ("chat.cursor_conflict", "Late.")


async def test_a_run_that_waits_after_its_commit_holds_the_chat_until_cancelled(stage):
    plan = GATED.replace(", approvalRequired: true", "")
    plan += "  - {id: note, prompt: Note., writeTo: persist/n.md, approvalRequired: true}"
    await stage.play(plan, "Out.", chat="c", message="One.")
    with pytest.raises(callsheet.UsageError) as refused:
        await stage.play(plan, chat="c", message="Two.")
    assert refused.value.code == "chat.busy"
    async with callsheet.Host(stage.home) as host:
        assert (await host.cancel("last")).status == "cancelled"
        assert await host.approvals("last") == []
    assert (await stage.play(plan, "Next.", chat="c", message="Two.")).reply == "Next."


async def test_a_waiting_run_keeps_the_plan_the_card_and_the_model_that_it_began_with(stage, model):
    plan = stage.file(REPLY.replace("id: say,", "id: say, approvalRequired: true,"))
    await stage.play(plan, "Ok.", card=card_file(stage, description="Old."), message="Hi.")
    plan.write_text(plan.read_text().replace("Reply.", "Edited."))
    card_file(stage, description="New.")
    async with stage.host(modelId="newer") as host:
        await host.approve("last")
    (request,) = model.requests
    assert (request["model"], last_of(request)) == ("scripted", "Reply.")
    assert "Old." in text_of(request)
