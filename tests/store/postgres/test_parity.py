"""The same answers from both databases, and from a copy."""

import asyncio
import random
from contextlib import aclosing

import pytest

import callsheet
from callsheet.core.ports import Memo
from callsheet.core.words import matches, phrases_of
from callsheet.store import Store
from callsheet.store.postgres import copying
from tests.host.plans import REPLY, asked, refusal
from tests.store.postgres.places import config_for, host_for, rows, store_at
from tests.store.test_pruning import GATED
from tests.support.model import Held
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.cluster

WORDS = [
    "灯塔",
    "塔",
    "守塔人",
    "，",
    "light",
    "lighthouse",
    "li",
    "it's",
    "Ünï",
    "ДОМ",
    "a%b",
    "\\",
    "\0",
]
NAMES = ["a", "B", "a b", "a\0b", "a\1", "a\1\1\0\2", "_", "é", "'; --", "\\", "%s?", "灯", "😀"]


async def test_search_finds_the_same(url, stage):
    dice = random.Random(1)
    texts = [dice.choice(["", " "]).join(dice.choices(WORDS, k=5)) for _ in range(60)]
    texts.append("塔 " * 20_000 + "守塔人 " + "x" * 5000)
    queries = [
        dice.choice(" -").join(dice.choices(WORDS, k=dice.randint(1, 2))) for _ in range(150)
    ]
    async with aclosing(Store(stage.home)) as sqlite, store_at(url, stage) as postgres:
        for store in (sqlite, postgres):
            chat = (await store.chats.open("c")).stable_id
            for position, text in enumerate(texts):
                await store.chats.add(chat, "user" if position % 2 else "assistant", "", text)
            for query in [*queries, "守塔人", "lig", "xxx"]:
                due = [n for n in range(60, -1, -1) if matches(texts[n], phrases_of(query))]
                assert await store.chats.search(chat, query, 99, None, 99) == due
                by_user = [n for n in due if n % 2 and n < 50][:3]
                assert await store.chats.search(chat, query, 50, "user", 3) == by_user


async def test_any_text_is_kept_and_ordered_by_code_point(url, stage):
    async with store_at(url, stage) as store:
        for name in NAMES:
            await store.chats.add((await store.chats.open(name)).stable_id, "user", name, name)
            await store.memos.put("w", [Memo(f"k:{name}", name), Memo(f"K:{name}", "")])
        summaries = await store.shelf.summaries()
        assert [chat.name for chat in summaries] == sorted(NAMES)
        assert await store.memos.under("w", ["j:"] * 60 + ["k:"], str) == [[]] * 60 + [
            sorted(NAMES)
        ]
        for chat in summaries:
            assert (await store.chats.read(chat.stable_id, 0, 1))[0].text == chat.name


async def test_a_job_that_fails_harms_no_other_in_its_batch(url, stage):
    async with store_at(url, stage) as store:
        puts = (store.memos.put("w", [Memo("n", 1), Memo(key, 1)]) for key in ("a", "\ud800", "b"))
        first, second, third = await asyncio.gather(*puts, return_exceptions=True)
        assert (first, type(second), third) == (True, UnicodeEncodeError, True)
        assert (await store.memos.first("w", ["n"])).version == 2


async def test_a_copy_is_whole_and_goes_on(url, stage, model, tmp_path):
    (file := tmp_path / "odd.jsonl").write_text(
        '{"name": "\\ud800", "mes": "灯塔 \\u0000\\ud800"}\n'
    )
    await stage.play(REPLY, "A lighthouse. " * 300, chat="c\0", message="Hi.")
    waiting = await stage.play(GATED, "Later.", chat="d", message="Hi.")

    async def contents(host):
        runs, chats = await host.runs(), await host.list_chats()
        lines = [[line async for line in host.export_chat(chat.name)] for chat in chats]
        return runs, chats, lines, [await host.events(run.run_id) for run in runs]

    async with stage.host() as old, host_for(stage) as new:
        await old.import_chat(file, "odd")
        counts = await new.copy_store()
        assert (counts["runs"], counts["search"]) == (2, counts["messages"])
        assert await contents(new) == await contents(old)
        assert (await refusal(new.copy_store())).code == "store.not_empty"
        model.otherwise = "More."
        assert (await (await new.approve(waiting.run_id)).result()).status == "completed"
        run = await new.start(stage.compile(REPLY), chat="e", message="Hi.")
        assert (await run.result()).reply == "More."
    async with store_at(url, stage) as store:
        chat = await store.chats.find("c\0")
        assert await store.chats.search(chat.stable_id, "light", 9, None, 9) == [1]


async def test_a_copy_that_is_refused_or_differs_keeps_nothing(url, stage, model, monkeypatch):
    model.says(held := Held())
    async with stage.host() as old, host_for(stage) as new:
        assert (await refusal(new.copy_store())).code == "store.not_found"
        run = await old.start(stage.compile(REPLY))
        await asked(held)
        assert (await refusal(old.copy_store())).code == "store.not_configured"
        assert (await refusal(new.copy_store())).code == "store.busy"
        held.release()
        await run.result()
        stored = copying._stored
        monkeypatch.setattr(copying, "_stored", lambda *at: (row[::-1] for row in stored(*at)))
        assert (await refusal(new.copy_store())).code == "store.copy_differs"
        assert await new.runs() == []


async def test_a_newer_store_is_refused_and_untouched(url, stage):
    rows(url, "CREATE TABLE callsheet_format AS SELECT 2 AS version")
    async with host_for(stage) as host:
        for call in (host.runs(), host.start(stage.compile(REPLY))):
            assert (await refusal(call)).code == "store.newer_format"
    assert rows(url, "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema") == [(1,)]


@pytest.mark.parametrize(
    ("password", "code"),
    [
        ("secret", "store.open_failed"),
        ("secret@secret", "store.invalid_url"),
        ("secret/secret", "store.invalid_url"),
        ("secret%zz", "store.invalid_url"),
    ],
)
async def test_no_error_shows_the_password(url, stage, monkeypatch, password, code):
    monkeypatch.setenv("STORE_URL", url.replace(PASSWORD, password))
    async with host_for(stage) as host:
        error = await refusal(host.runs())
    assert error.code == code and "secret" not in error.message and error.__cause__ is None


async def test_a_preview_sees_the_store_and_a_backup_is_left_to_pg_dump(url, stage, model):
    model.says("A lighthouse.")
    async with host_for(stage) as host:
        await (await host.start(stage.compile(REPLY), chat="c", message="Hi.")).result()
        assert "pg_dump" in (await refusal(host.backup(stage.folder / "copy"))).message
    preview = await callsheet.preview(
        stage.compile(REPLY),
        "say",
        home=stage.home,
        config=config_for(stage),
        chat="c",
        message="More.",
    )
    assert "A lighthouse." in str(preview)
    assert rows(url, "SELECT count(*) FROM messages") == [(2,)] and not stage.home.exists()
