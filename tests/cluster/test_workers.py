"""The host's API, when workers drive."""

import asyncio
import os
import signal
import sys

import pytest

import callsheet
from tests.cluster.support import (
    COUNTING,
    GATED,
    PEEKING,
    TWO_CALLS,
    asked,
    histories,
    status_of,
    texts_in,
    until,
    working,
)
from tests.support.model import Held, Status, last_of
from tests.support.temporal import Cluster, Temporal

pytestmark = pytest.mark.cluster

MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("desk")
server.tool(name="peek")(lambda: "Seen.")
server.run()
"""


async def test_a_run_is_queued_until_a_worker_comes(cluster, stage, model):
    model.says("Hello.")
    async with cluster.host() as host:
        run = await host.start(stage.compile(COUNTING), chat="tale", message="Hi.")
        assert await status_of(host, run) == (await host.result(run.id)).status == "queued"
        assert await run.reply() is None
        with pytest.raises(callsheet.UsageError, match="is queued"):
            await host.delete_chat("tale")

        async def watch():
            return [event.type async for event in run.events()]

        watching, ending = asyncio.create_task(watch()), asyncio.create_task(run.result())
        async with working(cluster):
            assert (await ending).reply == await run.reply() == "Hello."
        assert (await watching)[-1] == "run_completed"


async def test_a_waiting_run_holds_no_worker_and_goes_on_when_approved(cluster, stage, model):
    model.otherwise = "Fine."
    async with cluster.host() as host:
        async with working(cluster, concurrency=1):
            first, second = [await host.start(stage.compile(GATED), chat=c) for c in "ab"]
            assert [(await run.result()).status for run in (first, second)] == ["waiting"] * 2
            assert (await (await host.reject(second.id)).result()).status == "failed"
        await host.approve(first.id, edits={"output/main.md": "Better."})
        assert (await host.result(first.id)).status == "queued"
        assert await host.approvals(first.id) == []
        async with working(cluster):
            assert (await first.result()).reply == "Better."


async def test_an_approval_that_comes_as_the_wait_begins_is_not_lost(cluster, stage, model):
    gates = [
        f"  - {{id: g{n}, tool: dice.roll, args: {{formula: 1d6}}, approvalRequired: true}}"
        for n in range(10)
    ]
    plan = "\n".join(["nodes:", *gates, "  - {id: say, prompt: Go., writeTo: output/main.md}"])
    model.says("Through.")
    # No sweep comes in time to cover for a lost dispatch.
    cluster.config["temporal"]["heartbeatSeconds"] = 3600
    async with cluster.host() as host, working(cluster):
        run = await host.start(stage.compile(plan))
        async for event in host.follow(run.id):
            if event.type.endswith("awaiting_approval"):
                await host.approve(run.id, seq=event.seq)
        assert await run.reply() == "Through."


async def test_a_retry_and_a_fork_go_to_workers(cluster, stage, model):
    model.says("Draft.", Status(400), "Retried.", "Forked.")
    async with cluster.host() as host, working(cluster):
        run = await host.start(stage.compile(TWO_CALLS), chat="tale", message="Hi.")
        assert (await run.result()).status == "failed"
        retry = await host.resume(run.id)
        assert (await retry.result()).reply == "Retried."
        assert (await (await host.fork(retry.id, "say")).result()).reply == "Forked."
        assert len(model.requests) == 4


async def test_a_queued_run_is_cancelled_with_no_worker(cluster, stage, model):
    async with cluster.host() as host:
        run = await host.start(stage.compile(COUNTING), chat="tale", message="Hi.")
        assert (await run.cancel()).status == "cancelled"
        await host.undo("tale")
        async with working(cluster):
            await histories(host)
    assert model.requests == []


async def test_a_run_whose_only_worker_is_frozen_is_cancelled(cluster, stage, model):
    model.says(held := Held())
    (worker,) = cluster.workers(1)
    async with cluster.host() as host:
        run = await host.start(stage.compile(COUNTING), chat="tale", message="Hi.")
        await asked(held)
        worker.send_signal(signal.SIGSTOP)
        assert (await run.cancel()).status == "cancelled"
        before = await host.events(run.id)
        held.release()
        worker.send_signal(signal.SIGCONT)
        await histories(host)
        worker.terminate()
        assert await asyncio.to_thread(worker.wait) == 0
        assert await host.events(run.id) == before
        assert await texts_in(host, "tale") == ["Hi."]


async def test_turns_of_a_chat_keep_their_order_and_take_no_slot_to_wait(cluster, stage, model):
    model.otherwise, plan, waits = last_of, stage.compile(COUNTING), asyncio.Event()
    async with cluster.host(on_chat_busy=waits.set) as host:
        await host.start(plan, chat="tale", message="0")
        later = []
        for number in "123":
            later.append(asyncio.create_task(host.start(plan, chat="tale", message=number)))
            await waits.wait()
            await asyncio.sleep(0.1)
        assert await texts_in(host, "tale") == ["0"]
        async with working(cluster, concurrency=1):
            await (await asyncio.gather(*later))[-1].result()
        texts = await texts_in(host, "tale")
        assert texts[::2] == list("0123")
        assert all(f"Turn {n}." in reply for n, reply in enumerate(texts[1::2]))


async def test_an_approved_run_has_its_chat_before_the_next_turn(cluster, stage, model):
    model.otherwise, waits = last_of, asyncio.Event()
    async with cluster.host() as host, cluster.host(on_chat_busy=waits.set) as other:
        async with working(cluster):
            run = await host.start(stage.compile(GATED), chat="tale", message="0")
            await run.result()
        await host.approve(run.id)
        turn = asyncio.create_task(other.start(stage.compile(COUNTING), chat="tale", message="1"))
        await waits.wait()
        async with working(cluster, concurrency=1):
            assert "Turn 1." in (await (await turn).result()).reply


async def test_an_approval_outlives_a_host_that_was_waiting_for_the_chat(cluster, stage, model):
    model.says("Gated.", held := Held(), "Elsewhere.")
    waits, plan = asyncio.Event(), stage.compile(COUNTING)
    async with cluster.host(on_chat_busy=waits.set) as host, working(cluster, concurrency=2):
        gated = await host.start(stage.compile(GATED), chat="tale", message="0")
        await gated.result()
        ahead = await host.start(plan, chat="tale", message="1")
        await asked(held)
        approving = asyncio.create_task(host.approve(gated.id))
        await waits.wait()
        approving.cancel()
        assert (await (await host.start(plan, chat="other")).result()).reply == "Elsewhere."
        held.release()
        assert (await ahead.result()).status == "completed"
        assert (await gated.result()).error.code == "chat.cursor_conflict"


async def test_a_worker_that_lacks_a_key_or_a_tool_leaves_the_run_for_another(
    cluster, stage, model, monkeypatch
):
    @callsheet.tool(name="desk.peek", permission="read")
    def peek() -> str:
        """Look."""
        return "Seen."

    cluster.config["connections"]["desk"]["apiKeyEnv"] = "DESK_KEY"
    worker = cluster.spawn("worker", env=dict(os.environ))
    monkeypatch.setenv("DESK_KEY", "sk-only-on-some")
    model.otherwise = "Done."
    plan = callsheet.compile(stage.file(PEEKING), tools=[peek])
    async with cluster.host(tools=[peek]) as host:
        runs = [await host.start(plan), await host.start(stage.compile(COUNTING))]
        worker.until_it_says("desk.peek").until_it_says("DESK_KEY").terminate()
        assert [await status_of(host, run) for run in runs] == ["queued"] * 2
        async with working(cluster, tools=[peek]):
            assert [(await run.result()).status for run in runs] == ["completed"] * 2
            for history in (await histories(host)).values():
                assert not any(word in str(history.events) for word in ("DESK_KEY", "desk.peek"))


async def test_a_worker_that_lacks_an_mcp_server_leaves_the_run_for_another(cluster, stage, model):
    worker = cluster.workers(1)[0]
    (server := stage.folder / "desk.py").write_text(MCP_SERVER)
    cluster.config["mcpServers"] = {"desk": {"command": sys.executable, "args": [str(server)]}}
    model.says("Done.")
    async with cluster.host() as host:
        run = await host.start(stage.compile(PEEKING.replace("desk.peek", "mcp.desk.peek")))
        worker.until_it_says("`desk`, which is not configured").terminate()
        assert await status_of(host, run) == "queued" and model.requests == []


async def test_a_prompt_waits_for_the_state_of_a_reply_whose_run_is_queued(cluster, stage, model):
    late = """
    state: {turns: {type: integer, default: 0}}
    nodes:
      - {id: say, prompt: "Turn {{ state.turns }}.", writeTo: output/main.md}
      - {id: publish, tool: workspace.commit}
      - {id: judge, prompt: Judge.}
      - {id: count, set: {turns: state.turns + 1}}
    """
    model.says("Hello.", held := Held())
    model.otherwise, plan = last_of, stage.compile(late)
    said = [("user", "Hi."), ("assistant", "Hello."), ("user", "More.")]
    messages = [{"role": role, "content": text} for role, text in said]
    async with cluster.host() as host:
        async with working(cluster):
            first = await host.start(plan, messages=messages[:1], recognise=True)
            await asked(held)
        assert (await status_of(host, first), await first.reply()) == ("queued", "Hello.")
        second = asyncio.create_task(host.start(plan, messages=messages, recognise=True))
        assert not (await asyncio.wait([second], timeout=0.2))[0]
        async with working(cluster):
            assert "Turn 1." in (await (await second).result()).reply


async def test_workers_on_one_machine_can_share_sqlite(cluster, stage, model):
    del cluster.config["store"]
    model.says(held := Held(), "Again.")
    (worker,) = cluster.workers(1)
    async with cluster.host() as host:
        run = await host.start(stage.compile(COUNTING), chat="tale", message="Hi.")
        await asked(held)
        worker.kill()
        worker.wait()
        assert await status_of(host, run) == "queued"
        async with working(cluster):
            assert (await run.result()).reply == "Again."


async def test_no_text_or_key_reaches_temporal(cluster, stage, model, monkeypatch):
    cluster.config["connections"]["desk"]["apiKeyEnv"] = "DESK_KEY"
    monkeypatch.setenv("DESK_KEY", "secret-key")
    model.says("secret-reply", Status(400, "secret-error"))
    plan = stage.compile(COUNTING.replace("Turn", "secret-prompt"))
    async with cluster.host() as host, working(cluster):
        for status in ("completed", "failed"):
            run = await host.start(plan, chat="secret-chat", message="secret-message")
            assert (await run.result()).status == status
        for run_id, history in (await histories(host)).items():
            stored = b"".join(event.SerializeToString() for event in history.events)
            assert run_id.encode() in stored and b"secret-" not in stored


async def test_sigterm_keeps_the_call_under_way_and_hands_the_run_back(cluster, stage, model):
    model.says(held := Held("Draft."), "Polished.")
    # So only a prompt handing back lets the run go on.
    cluster.config["temporal"]["heartbeatSeconds"] = 3600
    (worker,) = cluster.workers(1)
    async with cluster.host() as host:
        run = await host.start(stage.compile(TWO_CALLS))
        await asked(held)
        worker.terminate()
        worker.until_it_says("Stopping")
        late = await host.start(stage.compile(COUNTING))
        held.release()
        assert await asyncio.to_thread(worker.wait) == 0
        assert [await status_of(host, each) for each in (run, late)] == ["queued"] * 2
        assert len(model.requests) == 1
        await late.cancel()
        async with working(cluster):
            result = await run.result()
        assert (result.reply, result.usage.model_calls) == ("Polished.", 2)


async def test_a_second_signal_stops_a_worker_at_once(cluster, stage, model):
    model.says(held := Held())
    (worker,) = cluster.workers(1, "--patience", 600)
    async with cluster.host() as host:
        run = await host.start(stage.compile(COUNTING))
        await asked(held)
        worker.terminate()
        worker.until_it_says("Stopping").terminate()
        assert await asyncio.to_thread(worker.wait, 20) == 0
        assert await status_of(host, run) == "queued"


async def test_runs_outlive_a_temporal_that_was_down_and_forgot_them(
    cluster, tmp_path, stage, model, caplog
):
    model.otherwise, plan = "Done.", stage.compile(COUNTING)
    with Temporal() as temporal:
        own = Cluster(tmp_path, temporal, cluster.config, heartbeatSeconds=1)
        async with own.host() as host, own.host() as newcomer:
            forgotten = await host.start(plan)
            temporal.stop()
            unheard = await host.start(plan)
            assert f"{unheard.id} stays queued" in caplog.text
            assert list((await host.health()).faults) == ["temporal"]
            with pytest.raises(callsheet.UsageError, match=f"Temporal at {temporal.address}"):
                await newcomer.start(plan, chat="tale", message="Hi.")
            assert len(await host.runs()) == 2 and await host.list_chats() == []
            temporal.start()
            async with working(own):
                assert [(await run.result()).reply for run in (forgotten, unheard)] == ["Done."] * 2

                async def is_ready():
                    return (await host.health()).is_ready

                await until(is_ready)


async def test_a_namespace_that_does_not_exist_is_refused(cluster, stage):
    cluster.config["temporal"]["namespace"] = "misspelt"
    async with cluster.host() as host:
        with pytest.raises(callsheet.UsageError, match="misspelt"):
            await host.start(stage.compile(COUNTING))


def test_the_command_line_runs_and_approves(cluster, stage, model):
    model.says("Hello.")
    cluster.spawn("worker")
    assert cluster.spawn("run", stage.file(GATED), "--chat", "tale").wait() == 3
    approving = cluster.spawn("approve", "last")
    assert approving.wait() == 0 and "Hello." in approving.said
