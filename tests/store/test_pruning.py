import asyncio
import time

import pytest

from callsheet.store.database import Database
from tests.host.plans import REPLY, asked, background, card_file, refusal, sql
from tests.host.test_memory import NOTE, TURN, turn
from tests.support.model import Held

GATED = "nodes: [{id: say, prompt: Reply., writeTo: output/main.md, approvalRequired: true}]"
ALL = {"older_than": 0, "keep": 0}


async def prune(stage, **options):
    async with stage.host() as host:
        return await host.prune(**options)


async def test_a_run_goes_only_if_it_is_old_and_not_among_the_newest(stage, monkeypatch):
    ids = [(await stage.play(REPLY, "Hi.")).run_id for _ in range(3)]
    assert (await prune(stage, keep=0)).runs == []
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 31 * 86_400)
    assert (await prune(stage)).runs == []
    assert (await prune(stage, keep=1)).runs == ids[:2]
    assert (await prune(stage, keep=0)).freed_bytes > 0
    assert [sql(stage, f"SELECT * FROM {t}") for t in ("runs", "events", "texts")] == [[]] * 3


async def test_runs_that_can_go_on_stay(stage, model):
    await stage.play(GATED)
    sql(stage, "UPDATE runs SET status = 'running'")
    await stage.play(GATED)
    model.says(held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(REPLY))
        await asked(held)
        assert [r.status for r in await host.runs()] == ["running", "waiting", "interrupted"]
        done = await prune(stage, **ALL)
        assert (done.runs, done.freed_bytes) == ([], 0)
        held.release()
        assert (await stage.watch(host, run)).status == "completed"


async def test_only_the_memory_of_deleted_replies_goes(stage, model):
    card, long = card_file(stage, description="A lighthouse keeper."), "long " * 600
    await stage.play(background(NOTE), {"word": "0"}, chat="c", card=card)
    await turn(stage, long)
    await turn(stage, "b", swipe=True)
    await turn(stage, "undone " * 600)
    async with stage.host() as host:
        await host.undo("c")
        before = sql(stage, "SELECT count(*) FROM texts")
        foreseen = await host.prune(**ALL, dry_run=True)
        assert (len(await host.runs()), sql(stage, "SELECT count(*) FROM texts")) == (4, before)
        done = await host.prune(**ALL)
        assert (len(done.runs), done.memories) == (4, 1)
        for field in ("runs", "memories", "texts", "freed_bytes"):
            assert getattr(done, field) == getattr(foreseen, field)
        assert sql(stage, "SELECT * FROM texts WHERE instr(literal, 'undone')") == []
        await host.choose_swipe("c", 1)
    assert await turn(stage, "c") == f"0{long}c"
    assert "A lighthouse keeper." in str(model.requests[-1])
    async with stage.host() as host:
        for _ in range(2):
            await host.undo("c")
        await host.prune(**ALL)
        assert (await host.chat_memory("c")).files == {"persist/notes.md": "0"}


async def test_the_memory_of_a_hosts_own_chats_stays(stage):
    from callsheet.store import Store

    elsewhere = Store(stage.folder / "elsewhere")
    options = {"chat": "c", "message": "Hi.", "config": {"chats": elsewhere.chats}}
    await stage.play(TURN, {"word": "a"}, "Reply.", **options)
    assert (await prune(stage, **ALL)).memories == 0
    run = await stage.play(TURN, {"word": "b"}, "Reply.", **options)
    await elsewhere.aclose()
    assert run.files["persist/notes.md"] == "ab"


async def test_texts_within_texts_stay(stage):
    messages = [{"role": "user", "content": f"{n} " * 150} for n in range(60)]
    run = await stage.play(REPLY, "Hi.", messages=messages)
    assert sql(stage, "SELECT 1 FROM texts WHERE instr(literal, x'01')")
    assert (await prune(stage)).texts == 0
    async with stage.host() as host:
        assert await host.events("last") == run.events


async def test_a_run_that_starts_during_the_sweep_keeps_its_texts(stage, monkeypatch):
    await stage.play(REPLY, "One.", chat="c", message="Hi.")
    write, started = Database.write, []

    async def late(database, work, **names):
        if not started and not sql(stage, "SELECT 1 FROM runs"):
            started.append(None)
            started.append(await stage.play(REPLY, "Two.", chat="c", message="Hi."))
        return await write(database, work, **names)

    monkeypatch.setattr(Database, "write", lambda *a, **k: asyncio.ensure_future(late(*a, **k)))
    await prune(stage, **ALL)
    async with stage.host() as host:
        assert await host.events("last") == started[1].events


@pytest.mark.parametrize(
    "options", [{"keep": -1}, {"older_than": -1}, {"older_than": float("nan")}]
)
async def test_wrong_numbers(stage, options):
    assert (await refusal(prune(stage, **options))).code == "call.invalid_option"
