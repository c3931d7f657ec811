"""A server that goes away, and a process that stands still."""

import asyncio
import threading

import pytest

from callsheet import Reply
from callsheet.core.events import Event
from callsheet.core.ports import Memo
from callsheet.store.postgres import Postgres, listener
from tests.host.plans import REPLY, asked, refusal
from tests.store.postgres.places import host_for, rows, store_at
from tests.support.model import Held

pytestmark = pytest.mark.cluster


async def collect(events):
    return [event async for event in events]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_runs_and_followers_wait_out_an_absence_longer_than_the_lease(
    server, url, stage, model, mode
):
    model.says(held := Held())
    async with host_for(stage, leaseSeconds=2) as host, host_for(stage) as other:
        run = await host.start(stage.compile(REPLY), chat="c", message="Hi.")
        await asked(held)
        await other.runs()
        followed = asyncio.create_task(collect(other.follow(run.id)))
        await asyncio.to_thread(server.stop, mode)
        await asyncio.sleep(2.1)
        await asyncio.to_thread(server.start)
        assert (await other.find(run.id)).status == "running"
        await asyncio.to_thread(server.stop, mode)
        held.release()
        await asyncio.to_thread(server.start)
        assert (await run.result()).status == "completed"
        assert await followed == await host.events(run.id)
        assert len(await other.chat_messages("c")) == 2 and len(model.requests) == 1


async def test_the_wait_is_bounded_and_the_store_comes_back(server, url, stage, monkeypatch):
    async with store_at(url, stage) as store:
        await store.chats.open("c")
        await asyncio.to_thread(server.stop)
        with monkeypatch.context() as patch:
            patch.setattr("callsheet.store.postgres.server.STORE_PATIENCE_SECONDS", 0.1)
            calls = store.chats.open("c"), store.memos.put("w", [Memo("k", 1)])
            errors = await asyncio.gather(*map(refusal, calls))
        await asyncio.to_thread(server.start)
        assert [error.code for error in errors] == ["store.read_failed", "store.write_failed"]
        assert await store.memos.put("w", [Memo("k", 1, 0)])


async def test_an_owner_writes_nothing_from_the_moment_that_its_run_is_taken(url, stage, model):
    model.says("Hello.")
    async with host_for(stage) as host:
        await (await host.start(stage.compile(REPLY))).result()
        first, second, *_ = await host.events("last")
    async with store_at(url, stage, 3600) as old, store_at(url, stage) as new:
        log, chat = (
            await old.runs.create(Event(1, "run_1", 0, first.fact)),
            await old.chats.open("c"),
        )
        assert await new.runs.steer("run_1", None) is None
        rows(url, "DELETE FROM owners")
        taken = await new.runs.steer("run_1", None)
        events = [Event(2, "run_1", 0, second.fact)]
        reply = Reply("commit_1", chat.cursor, "append", "Ines", "Stale.", {}, run_id="run_1")
        for write in (
            log.append(events, [Memo("stale", 1)]),
            log.append(events, [Memo("stale", 1, 7)]),
            old.chats.save_reply(chat.stable_id, reply),
        ):
            assert (await refusal(write)).code == "store.lease_lost"
        assert rows(url, "SELECT key FROM memos UNION SELECT line FROM messages") == []
        assert await taken.append(events)


async def test_a_writer_that_stands_still_loses_its_locks_and_then_works_once(url, stage):
    frozen, other, thaw, seen = Postgres(url, 3), Postgres(url, 15), threading.Event(), []

    def count(transaction, pause=lambda: None):
        ((number,),) = transaction.execute("SELECT count(*) FROM leases")
        seen.append(number)
        pause()
        transaction.execute("INSERT INTO leases VALUES (?, '')", [str(number)])
        return number

    slow = frozen.write(
        lambda transaction: count(transaction, thaw.wait), alone=["count"], shared=["w"]
    )
    while not seen:  # noqa: ASYNC110 - another thread
        await asyncio.sleep(0.01)
    try:
        assert await other.write(lambda transaction: "free", alone=["x"], shared=["w"]) == "free"
        assert rows(url, "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'")
        assert await other.write(count, alone=["count"]) == 0
    finally:
        thaw.set()
    assert await slow == 1
    await asyncio.gather(frozen.aclose(), other.aclose())


async def test_other_processes_are_told_and_need_not_poll(url, stage, model, monkeypatch):
    monkeypatch.setattr(listener, "_POLL_SECONDS", 900)
    model.says(held := Held())
    async with (
        host_for(stage, leaseSeconds=3600) as host,
        host_for(stage, leaseSeconds=3600) as other,
        asyncio.timeout(30),
    ):
        run = await host.start(stage.compile(REPLY), chat="c", message="Hi.")
        await asked(held)
        waiting = asyncio.create_task(other.undo("c"))
        followed = asyncio.create_task(collect(other.follow(run.id)))
        await asyncio.sleep(0.3)
        assert (await other.cancel(run.id)).status == "cancelled"
        assert (await followed)[-1].type == "run_cancelled"
        assert [message.text for message in await waiting] == ["Hi."]
    held.release()


async def test_racing_processes_lose_no_update(url, stage):
    async def add_up(store):
        for _ in range(20):
            while True:
                memo = await store.memos.first("w", ["n"]) or Memo("n", 0, 0)
                if await store.memos.put("w", [Memo("n", memo.value + 1, memo.version)]):
                    break
            await store.chats.add((await store.chats.open("c")).stable_id, "user", "", "Hi.")

    async with store_at(url, stage) as a, store_at(url, stage) as b, store_at(url, stage) as c:
        await asyncio.gather(*map(add_up, [a, b, c] * 2))
        assert (await a.memos.first("w", ["n"])).value == (await a.chats.open("c")).length == 120


async def test_pruning_among_writers_of_one_workspace_takes_no_text_in_use(url, stage, model):
    model.otherwise, plan = "Hello.", stage.compile(REPLY)
    messages = [{"role": "user", "content": f"{n} " * 150} for n in range(20)]

    async def play(host):
        for _ in range(8):
            run = await host.start(plan, messages=messages, recognise=True)
            assert (await run.result()).status == "completed"

    async with host_for(stage) as a, host_for(stage) as b, host_for(stage) as pruner:
        playing, pruned = asyncio.gather(play(a), play(b), play(b)), 0
        while not playing.done():
            pruned += len((await pruner.prune(older_than=0, keep=1)).runs)
            for run in await pruner.runs():
                assert await pruner.events(run.run_id)
        await playing
        assert pruned
