import asyncio

import pytest

import callsheet
from tests.host.plans import REPLY, REPLY_THEN_MORE, asked, refusal, said
from tests.support.model import COMMIT, FINISH, Held, Status, call, last_of, text_of, write

TWO = """
nodes:
  - {id: outline, prompt: Outline., writeTo: plan/outline.md}
  - {id: say, prompt: Reply., writeTo: output/main.md}
"""
COUNTED = "state: {turns: {type: integer, default: 0}}" + REPLY_THEN_MORE
COUNTED += "  - {id: count, set: {turns: state.turns + 1}}\n"
CHAT = {"chat": "c", "message": "Hi."}


async def resumed(stage, run, *replies, **config):
    stage.model.says(*replies)
    async with stage.host(**config) as host:
        return await stage.watch(host, await host.resume(run.run_id))


async def test_a_retry_pays_only_for_what_failed_and_leaves_its_parent_alone(stage, model):
    failed = await stage.play(TWO, "Plan.", Status(400), **CHAT)
    retry = await resumed(stage, failed, "Done.")
    assert (retry.status, len(model.requests)) == ("completed", 3)
    assert (retry.usage.model_calls, retry.usage.inherited.model_calls) == (1, 2)
    assert (await resumed(stage, failed)).run_id == retry.run_id
    assert await said(stage) == ["Hi.", "Done."]
    async with stage.host() as host:
        assert await host.events(failed.run_id) == failed.events
        assert [run.parent for run in await host.runs()] == [failed.run_id, None]


async def test_a_failed_retry_is_retried_in_its_turn(stage):
    failed = await stage.play(TWO, "Plan.", Status(400), **CHAT)
    again = await resumed(stage, failed, Status(400))
    done = await resumed(stage, failed, "Done.")
    assert (done.reply, done.payloads("run_forked")[-1]["parent"]) == ("Done.", again.run_id)


@pytest.mark.parametrize("options", [CHAT, {}])
async def test_two_hosts_share_one_retry(stage, model, options):
    failed = await stage.play(REPLY, Status(400), **options)
    one, other = await asyncio.gather(resumed(stage, failed, "Done."), resumed(stage, failed))
    assert (one.run_id, one.reply, len(model.requests)) == (other.run_id, "Done.", 2)


async def test_a_partial_run_keeps_its_message_and_hands_its_state_on(stage):
    partial = await stage.play(COUNTED, "Said.", Status(400), **CHAT)
    assert (await resumed(stage, partial, "More.")).status == "completed"
    assert (await stage.chat("c"))[-1]["swipes"] == ["Said."]
    following = await stage.play(COUNTED, "Next.", "More.", **CHAT)
    assert following.events[0].fact.state == {"turns": 1}


async def test_a_call_that_a_cancel_dropped_is_asked_again(stage, model):
    model.says("Plan.", held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(TWO), **CHAT)
        await asked(held)
        cancelled = await run.cancel()
    assert (await resumed(stage, cancelled, "Done.")).reply == "Done."
    assert model.requests[1] == model.requests[2]


@pytest.mark.parametrize(
    ("keys", "bad", "good", "code"),
    [
        ("writeTo: output/main.md, retries: 0", [" "], ["Done."], "model.empty_reply"),
        ("writeTo: output/main.md, retries: 1", [" ", " "], [" ", "Done."], "model.empty_reply"),
        ("writeTo: output/main.md, timeoutSeconds: 0.5", [Held], ["Done."], "node.timeout"),
        ("maxRounds: 1", [write("Done.")], [FINISH], "agent.max_tool_rounds_exceeded"),
        ("retries: 0", [call("nothing")] * 3, [write("Done.") + FINISH], "agent.repeated_tool"),
        ("retries: 0", ["Prose."] * 2, [write("Done.") + FINISH], "model.tool_call_required"),
        ("retries: 0", [COMMIT], [write("Done.") + FINISH], "plan.policy_violation"),
    ],
)
async def test_the_failing_node_gets_a_fresh_allowance(stage, model, keys, bad, good, code):
    if "writeTo" not in keys:
        keys += ", allowedTools: [workspace.write_file], expectedArtifacts: [output/main.md]"
    replies = (Held() if reply is Held else reply for reply in bad)
    failed = await stage.play(f"nodes: [{{id: say, prompt: Go., {keys}}}]", *replies)
    assert failed.code.startswith(code)
    retry = await resumed(stage, failed, *good)
    assert (retry.reply, retry.usage.model_calls) == ("Done.", len(good))
    if code == "plan.policy_violation":
        assert "not allowed here" in last_of(model.requests[-1])


async def test_a_rejected_approval_is_asked_again(stage):
    gated = TWO + "  - {id: publish, tool: workspace.commit, approvalRequired: true}"
    waiting = await stage.play(gated, "Plan.", "Done.", **CHAT)
    async with stage.host() as host:
        assert (await (await host.reject(waiting.run_id)).result()).status == "failed"
        retry = await (await host.resume(waiting.run_id)).result()
        assert retry.status == "waiting"
        assert (await (await host.approve(retry.run_id)).result()).reply == "Done."


async def test_a_budget_is_not_reset_but_can_be_raised(stage):
    one, two = ({"policy": {"budget": {"maxModelCalls": n}}} for n in (1, 2))
    failed = await stage.play(TWO, "Plan.", config=one)
    assert (await resumed(stage, failed, **one)).code == "budget.exceeded"
    assert (await resumed(stage, failed, "Done.", **two)).reply == "Done."


async def test_another_model_goes_on_in_a_new_conversation(stage, model):
    failed = await stage.play("writer", write("Draft."), Status(400), message="Hi.")
    model.says(COMMIT + FINISH)
    async with callsheet.Host(stage.home, config=model.config(), model="desk/other") as host:
        retry = await stage.watch(host, await host.resume(failed.run_id))
    request = model.requests[-1]
    assert (retry.reply, request["model"]) == ("Draft.", "other")
    assert "Draft." in text_of(request)
    assert not any(message["role"] == "tool" for message in request["messages"])


async def test_a_chat_that_has_moved_on_refuses_a_retry(stage, model):
    failed = await stage.play(REPLY, Status(400), **CHAT)
    await stage.play(REPLY, "Later.", **CHAT)
    assert (await refusal(resumed(stage, failed))).code == "chat.moved_on"
    assert len(model.requests) == 2


async def test_files_that_were_rolled_back_stay_so(stage):
    plan = TWO.replace(
        "  - {id: say", "  - {id: worse, prompt: No., writeTo: plan/outline.md}\n  - {id: say"
    )
    failed = await stage.play(plan, "Good.", "Bad.", Status(400))
    async with stage.host() as host:
        await host.rollback(failed.run_id, "outline")
    assert (await resumed(stage, failed, "Done.")).files["plan/outline.md"] == "Good."


async def test_retries_follow_a_chat_that_is_renamed(stage, model):
    await stage.play(REPLY, Status(400), chat="old", message="Hi.")
    model.says(Status(400), "Hello.")
    async with stage.host() as host:
        await host.rename_chat("old", "new")
        for status in ("failed", "completed"):
            assert (await (await host.resume("last")).result()).status == status
        assert [run.chat for run in await host.runs()] == ["new"] * 3
        assert [each.text for each in await host.chat_messages("new")] == ["Hi.", "Hello."]
