"""The examples of docs/hosting.md, and a host's own chat store, which is the bot's."""

import asyncio
import io
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from callsheet import CHAT_RULES
from tests.host.plans import REPLY, asked, sql
from tests.host.test_memory import TURN
from tests.support.model import Held, call, last_of, text_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language, page="hosting.md", start=""):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n({start}.*?)```", text, re.DOTALL)


(BOT,) = blocks("python", start="# bot.py")
EXAMPLES = [block for block in blocks("python") if block != BOT]


@pytest.fixture
def configured(stage, model, monkeypatch):
    (config,) = blocks("yaml", start="connections:")
    config, replaced = re.subn(r'http://[^"]+', model.url, config)
    assert replaced == 1
    stage.home.mkdir()
    (stage.home / "config.yaml").write_text(config)
    monkeypatch.chdir(stage.folder)
    monkeypatch.setenv("DESK_KEY", "key-for-the-test")


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.setitem(sys.modules, "bot", module := ModuleType("bot"))
    exec(BOT, vars(module))
    return module


@pytest.fixture
def chats(bot):
    return bot.History()


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_run_with_the_example_config(stage, model, configured, example, capsys):
    stage.file(REPLY).rename(stage.folder / "scene.yaml")
    model.says("It creaks.")
    exec(example, {"__name__": "__main__"})
    assert capsys.readouterr().out.endswith("completed It creaks.\n")


def test_the_bot_keeps_its_history_and_calls_its_tool(
    stage, model, configured, monkeypatch, capsys
):
    (stage.folder / "bot.yaml").write_text(*blocks("yaml", start="# bot.yaml"))
    monkeypatch.setattr(sys, "stdin", io.StringIO("An ale.\n\nAnd a cider.\n"))
    model.says(call("host.order", drink="ale"), "One ale.")
    model.says(call("host.order", drink="cider"), "Coming.")
    exec(BOT, {"__name__": "__main__"})
    assert capsys.readouterr().out == "One ale.\nComing.\n"
    assert "On the tab: ale, cider." in last_of(model.requests[-1])
    assert "One ale." in text_of(model.requests[-1])
    assert sql(stage, "SELECT * FROM chats") == []


def test_the_bots_history_keeps_the_rules_in_both_ways_of_checking(bot, capsys):
    script, with_pytest = blocks("python", "chat-stores.md")
    exec(script, {})
    required = [rule for rule in CHAT_RULES if rule.needs is None]
    assert capsys.readouterr().out == f"{len(required)} rules kept\n"
    exec(with_pytest, names := {})
    names["test_history"](required[0])
    with pytest.raises(pytest.skip.Exception, match="has no take_back"):
        names["test_history"](CHAT_RULES[-1])


def test_the_manual_lists_the_rules():
    table = "".join(f"| `{rule.name}` | {rule.says} |\n" for rule in CHAT_RULES)
    assert f"| --- |\n{table}\n" in (DOCS / "chat-stores.md").read_text(encoding="utf-8")


async def test_notes_follow_the_hosts_own_message_ids(stage, model, chats):
    async def turn(word, **options):
        script = [{"word": word}, f"Reply {word}."]
        run = await stage.play(TURN, *script, config={"chats": chats}, chat="c", **options)
        return run.files["persist/notes.md"]

    await turn("a", message="One.")
    await turn("b", message="Two.")
    assert await turn("c", swipe=True) == "ac"
    assert [m.text for m in chats.messages["c"]] == ["One.", "Reply a.", "Two.", "Reply c."]
    del chats.messages["c"][2:]
    assert await turn("d", message="Three.") == "ad"
    assert "Reply a." in text_of(model.requests[-1])
    assert sql(stage, "SELECT * FROM chats") == []


async def test_the_hosts_store_decides_what_a_conflict_is(stage, model, chats):
    model.says(held := Held())
    async with stage.host(chats) as host:
        run = await host.start(stage.compile(REPLY), chat="c", message="Hi.")
        await asked(held)
        await chats.add("c", "user", "Bo", "Wait.")
        held.release()
        assert (await run.result()).error.code == "chat.cursor_conflict"


async def test_a_commit_is_stored_first_and_stands_against_a_late_cancel(stage, model, chats):
    save, saving, go_on = chats.save_reply, asyncio.Event(), asyncio.Event()

    async def slowly(*arguments):
        saving.set()
        await go_on.wait()
        return await save(*arguments)

    chats.save_reply = slowly
    model.says("Out.")
    async with stage.host(chats) as host:
        run = await host.start(stage.compile(REPLY), chat="c", message="Hi.")
        await saving.wait()
        last_stored = (await host.events(run.id))[-1].type
        cancelling = asyncio.create_task(run.cancel())
        await asyncio.sleep(0.01)
        go_on.set()
        assert (await cancelling).reply == chats.messages["c"][-1].text == "Out."
    assert last_stored == "commit_requested"


async def test_an_error_in_the_hosts_store_fails_the_run_without_quoting_it(stage, chats):
    async def broken(*_):
        raise OSError("password=hunter2")

    chats.save_reply = broken
    run = await stage.play(REPLY, "Out.", config={"chats": chats}, chat="c", message="Hi.")
    assert (run.status, run.files["output/main.md"]) == ("failed", "Out.")
    assert "hunter2" not in str(run.events)
