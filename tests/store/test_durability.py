import asyncio
import random
import sqlite3
import stat
import sys

import pytest

from tests.host.plans import REPLY, REPLY_THEN_MORE, asked, card_file, refusal, said, sql
from tests.support import on_postgres
from tests.support.model import COMMIT, FINISH, Held, write

NO_MODEL = "commit: false\nstate: {n: {type: integer, default: 0}}\nnodes: [{id: a, set: {n: 1}}]"


def stored_types(stage):
    return [kind for (kind,) in sql(stage, "SELECT type FROM events ORDER BY run, seq")]


async def collect(events):
    return [event async for event in events]


async def test_a_request_is_stored_before_it_reaches_the_server(stage):
    run = await stage.play(REPLY, lambda request: stored_types(stage)[-1])
    assert run.reply == "model_request_created"


@pytest.mark.parametrize(
    ("kind", "status", "requests", "chat"),
    [
        ("model_request_created", "failed", 0, ["Hi."]),
        ("commit_requested", "failed", 1, ["Hi."]),
        ("run_committed", "partial_success", 1, ["Hi.", "Out."]),
    ],
)
async def test_a_failed_append_stops_the_run_and_publishes_nothing_more(
    stage, model, kind, status, requests, chat
):
    model.otherwise = "Out."
    async with stage.host() as host:
        await host.runs()
        # An overflow reaches Python as the same class of error as a full disk.
        fault = f"WHEN new.type = '{kind}' BEGIN SELECT abs(-9223372036854775808); END"
        add, drop = f"CREATE TRIGGER fault BEFORE INSERT ON events {fault}", "DROP TRIGGER fault"
        if on_postgres.is_on():
            fault = f"CHECK (1 / (type <> '{kind}')::int = 1)"
            add = f"ALTER TABLE events ADD CONSTRAINT fault {fault}"
            drop = "ALTER TABLE events DROP CONSTRAINT fault"
        sql(stage, add)
        run = await host.start(stage.compile(REPLY_THEN_MORE), chat="c", message="Hi.")
        published, result = await collect(run.events()), await run.result()
        assert (result.status, result.error.code) == (status, "store.write_failed")
        assert (len(model.requests), await said(stage)) == (requests, chat)
        assert [event.type for event in published] == stored_types(stage)
        assert (await host.find(run.id)).status == "interrupted"
        sql(stage, drop)
        assert (await (await host.resume(run.id)).result()).status == "completed"
        again = await host.start(stage.compile(REPLY), chat="c", message="Again.")
        assert (await again.result()).status == "completed"


async def test_an_owner_whose_run_was_taken_over_writes_nothing_more(stage, model):
    def take_over(request):
        last = "SELECT run, seq + 1, 0, 'clock_read', payload FROM events ORDER BY seq DESC LIMIT 1"
        sql(stage, f"INSERT INTO events {last}")
        return "Stale."

    model.says(take_over)
    async with stage.host() as host:
        result = await (await host.start(stage.compile(REPLY), chat="c", message="Hi.")).result()
    assert (result.error.code, await said(stage)) == ("store.lease_lost", ["Hi."])


async def test_early_late_and_abandoned_subscribers_all_see_the_stored_journal(stage, model):
    model.says(held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(REPLY))
        early, with_deltas, abandoned = run.events(), run.events(deltas=True), run.events()
        await anext(abandoned)
        await asked(held)
        late = run.events(after=2)
        held.release()
        seen, streamed, rest = await asyncio.gather(*map(collect, (early, with_deltas, late)))
        stored = await host.events(run.id)
        assert seen == stored == await collect(run.events()) and rest == stored[2:]
    assert [event.seq for event in stored] == list(range(1, len(stored) + 1))
    assert [event for event in streamed if event.type != "model_delta"] == stored != streamed


@pytest.mark.sqlite
async def test_a_newer_store_is_refused_and_untouched(stage):
    await stage.play(REPLY, "Ok.")
    sql(stage, "PRAGMA user_version = 2")
    before = (stage.home / "store.sqlite").read_bytes()
    assert (await refusal(stage.play(REPLY))).code == "store.newer_format"
    assert (stage.home / "store.sqlite").read_bytes() == before


@pytest.mark.sqlite
async def test_a_file_that_is_no_store_is_named_and_untouched(stage):
    stage.home.mkdir()
    (path := stage.home / "store.sqlite").write_text("Someone's notes. " * 20)
    error = await refusal(stage.play(REPLY))
    assert error.code == "store.open_failed" and str(path) in error.message
    assert path.read_text() == "Someone's notes. " * 20


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.sqlite
async def test_only_its_owner_can_read_the_store(stage):
    await stage.play(REPLY, "Ok.")
    assert stat.S_IMODE((stage.home / "store.sqlite").stat().st_mode) == 0o600


@pytest.mark.parametrize("length", [75, 500])
@pytest.mark.sqlite
async def test_disk_grows_with_what_changed(stage, model, length):
    """Every run freezes the card and the history, and its prompt repeats them."""
    dice = random.Random(1)
    model.otherwise = lambda request: dice.randbytes(length).hex()
    plan, card = stage.compile(REPLY), card_file(stage, description=dice.randbytes(4000).hex())
    sizes = []
    for _ in range(2):
        async with stage.host() as host:
            for _ in range(50):
                message = dice.randbytes(length).hex()
                run = await host.start(plan, chat="c", message=message, card=card)
                await run.result()
            assert await host.events(run.id) == await collect(run.events())
        sizes.append((stage.home / "store.sqlite").stat().st_size)
    assert len(await said(stage)) == 200
    assert len(str(model.requests[-1])) > 30_000
    assert (sizes[1] - sizes[0]) / 50 < 25_000


@pytest.mark.sqlite
async def test_a_round_is_one_synced_transaction_which_runs_share(stage, model, monkeypatch):
    connect, statements = sqlite3.connect, []

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    async def commits(*awaitables):
        before = statements.count("COMMIT")
        await asyncio.gather(*awaitables)
        return statements.count("COMMIT") - before

    async def play(plan, *replies):
        model.says(*replies)
        assert (await (await host.start(plan)).result()).status == "completed"

    monkeypatch.setattr(sqlite3, "connect", traced)
    more, end = write(mode="append"), write(mode="append") + COMMIT + FINISH
    plain, idle = stage.compile("default-writer"), stage.compile(NO_MODEL)
    async with stage.host() as host:
        await play(plain, end)
        assert await commits(play(plain, *[more] * 5, end)) == await commits(play(plain, end)) + 5
        assert await commits(*(play(idle) for _ in range(10))) <= 3 * await commits(play(idle))
    assert "PRAGMA synchronous = FULL" in statements
    assert sql(stage, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.sqlite
@pytest.mark.parametrize("line", ['{"mes": "Cut', '{"mes": null}', "[]"])
async def test_a_damaged_message_is_named_and_no_model_sees_the_chat(stage, model, line):
    await stage.play(REPLY, "One.", chat="c", message="Hi.")
    sql(stage, f"UPDATE messages SET line = '{line}' WHERE position = 0")
    error = await refusal(stage.play(REPLY, "Two.", chat="c", message="Again."))
    assert (error.code, len(model.requests)) == ("store.damaged", 1)


@pytest.mark.sqlite
async def test_a_run_with_a_damaged_journal_does_not_go_on(stage, model):
    run = await stage.play(REPLY.replace("id: say,", "id: say, approvalRequired: true,"))
    sql(stage, "UPDATE events SET payload = CAST('{' AS BLOB) WHERE seq = 2")
    async with stage.host() as host:
        error = await refusal(host.approve(run.run_id))
    assert (error.code, model.requests) == ("store.damaged", [])
    assert f"Event 2 of {run.run_id}" in error.message
