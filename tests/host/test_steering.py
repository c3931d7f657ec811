"""Queueing, cancelling and stopping, in one process and across several."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

import callsheet
from tests.host.plans import REPLY, REPLY_THEN_MORE, asked, refusal, said, sql
from tests.support import on_postgres
from tests.support.model import Held, text_of

CHILD = """
import callsheet, json, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
plan, home, config = sys.argv[1:]
try:
    print(callsheet.run(plan, home=home, config=json.loads(config), chat="c", message="A").status)
except KeyboardInterrupt:
    print("KeyboardInterrupt")
"""


@pytest.fixture
async def child(stage, model):
    """Another process, whose run in the chat `c` is waiting for the model."""
    model.says(held := Held("a"))
    arguments = [stage.file(REPLY), stage.home, json.dumps(model.config())]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", on_postgres.script(CHILD), *arguments, stdout=subprocess.PIPE
    )
    process.held = held
    try:
        await asked(held)
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def printed(process):
    return (await process.communicate())[0].decode().strip()


async def test_a_chat_takes_one_foreground_run_at_a_time(stage, model):
    model.says(held := Held("a"), "elsewhere", "b")
    plan = stage.compile(REPLY)
    async with stage.host() as host:
        await host.start(plan, chat="c", message="A")
        await asked(held)
        second = asyncio.create_task(host.start(plan, chat="c", message="B"))
        other = await (await host.start(plan, chat="other", message="Hi.")).result()
        assert other.reply == "elsewhere" and not second.done()
        held.release()
        await second
    assert await said(stage) == ["A", "a", "B", "b"]


async def test_a_run_waits_for_another_process(stage, model, child):
    model.says("elsewhere", "b")
    plan = stage.compile(REPLY)
    async with stage.host() as host:
        second = asyncio.create_task(host.start(plan, chat="c", message="B"))
        await (await host.start(plan, chat="other", message="Hi.")).result()
        assert not second.done()
        child.held.release()
        await second
    assert await printed(child) == "completed"
    assert await said(stage) == ["A", "a", "B", "b"]


@pytest.mark.sqlite
async def test_a_killed_owner_is_noticed_at_once(stage, child):
    async with stage.host() as host:
        assert (await host.find("last")).status == "running"
        child.kill()
        await child.wait()
        assert (await host.result("last")).status == "interrupted"
        assert (await host.cancel("last")).status == "cancelled"
    await stage.play(REPLY, "b", chat="c", message="B")
    assert await said(stage) == ["A", "B", "b"]


async def test_no_turn_misses_the_state_of_a_run_killed_after_its_commit(stage, model):
    spec = stage.file("""
    state: {n: {type: integer, default: 0}}
    nodes:
      - {id: say, prompt: Say it., writeTo: output/main.md}
      - {id: out, tool: workspace.commit}
      - {id: judge, prompt: Judge., writeTo: plan/a.md}
      - {id: count, set: {n: state.n + 1}}
    outputs: {n: state.n}
    """)
    model.says("a", held := Held())
    model.otherwise = "Ok."
    options = f"home={str(stage.home)!r}, config={model.config()!r}, chat='c', message='A'"
    script = f"import callsheet; callsheet.run({str(spec)!r}, {options})"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", on_postgres.script(script))
    assert await asyncio.to_thread(held.asked.wait, 60)
    process.kill()
    await process.wait()
    on_postgres.outlive(stage.home)
    async with stage.host() as host:
        with pytest.raises(callsheet.UsageError, match="interrupted"):
            await host.start(spec, chat="c", message="B")
        await (await host.resume("last")).result()
    assert (await stage.play(spec, chat="c", message="B")).outputs == {"n": 2}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send one process a Ctrl-C")
async def test_ctrl_c_cancels_a_blocking_run(stage, child):
    child.send_signal(signal.SIGINT)
    assert await printed(child) == "KeyboardInterrupt"
    async with stage.host() as host:
        assert (await host.events("last"))[-1].type == "run_cancelled"


async def test_another_process_cancels_through_the_inbox(stage, child):
    async with stage.host() as host:
        assert (await host.cancel("last")).status == "cancelled"
    assert await printed(child) == "cancelled"
    assert await said(stage) == ["A"]
    assert sql(stage, "SELECT * FROM inbox") == []


async def test_a_cancel_that_is_in_the_inbox_before_the_commit_wins(stage, model):
    def cancel_and_answer(request):
        command = """CAST('{"action":"cancel"}' AS BLOB)"""
        sql(stage, f"INSERT INTO inbox (run, command) SELECT id, {command} FROM runs")
        return "Too late."

    run = await stage.play(REPLY, cancel_and_answer, chat="c", message="A")
    assert (run.status, await said(stage)) == ("cancelled", ["A"])


@pytest.mark.parametrize("committed", [[], ["Out."]])
async def test_a_cancel_is_no_failure_and_keeps_only_what_was_committed(stage, model, committed):
    model.says(*committed, held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(REPLY_THEN_MORE), chat="c", message="A")
        await asked(held)
        result = await run.cancel()
        assert result == await host.cancel(run.id) == await run.cancel()
    assert (result.status, result.error) == ("cancelled", None)
    assert result.reply == next(iter(committed), None)
    assert await said(stage) == ["A", *committed]


async def test_leaving_waits_for_runs(stage, model):
    model.says("a")
    async with stage.host() as host:
        await host.start(stage.compile(REPLY), chat="c", message="A")
    assert await said(stage) == ["A", "a"]
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_leaving_on_an_exception_cancels_runs(stage, model):
    model.says(held := Held())
    with pytest.raises(ZeroDivisionError):
        async with stage.host() as host:
            run = await host.start(stage.compile(REPLY))
            await asked(held)
            raise ZeroDivisionError
    assert (await run.result()).status == "cancelled"


async def test_giving_up_a_wait_stops_neither_the_run_nor_the_chat(stage, model):
    model.says(held := Held("a"), "c")
    plan = stage.compile(REPLY)
    async with stage.host() as host:
        run = await host.start(plan, chat="c", message="A")
        waits = [run.result(), host.start(plan, chat="c", message="B")]
        tasks = [asyncio.create_task(wait) for wait in waits]
        await asked(held)
        for task in tasks:
            task.cancel()
        held.release()
        await host.start(plan, chat="c", message="C")
    assert await said(stage) == ["A", "a", "C", "c"]


def test_the_blocking_form(stage, model):
    model.says("Done.")
    result = callsheet.run(stage.file(REPLY), config=model.config(), message="Begin here.")
    assert (result.status, result.reply, result.usage.model_calls) == ("completed", "Done.", 1)
    assert "Begin here." in text_of(model.requests[0])


async def test_the_blocking_form_explains_itself_in_async_code():
    async def call():
        callsheet.run("default-writer")

    assert (await refusal(call())).code == "run.loop_running"
