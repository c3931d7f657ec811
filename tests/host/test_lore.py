"""Lorebooks and macros, through whole runs."""

import json
import re
from pathlib import Path

import pytest

import callsheet
from tests.support.model import Status, call

SAY = "{id: say, prompt: Say it., writeTo: output/main.md}"
MANUAL = (Path(__file__).parents[2] / "docs/cards.md").read_text("utf-8")
BOOK, LISTING = re.findall(r"```\w+\n(.*?)\n```", MANUAL, re.DOTALL)[1:]


@pytest.fixture
def save(tmp_path):
    def save(name, value):
        (path := tmp_path / name).write_text(json.dumps(value), "utf-8")
        return path

    return save


@pytest.fixture
def turn(stage, model):
    model.otherwise = "Ok."

    async def turn(message, *replies, spec=f"nodes: [{SAY}]", **options):
        """The prompt."""
        await stage.play(spec, *replies, chat="c", message=message, swipe=not message, **options)
        return json.dumps(model.requests[-1]["messages"], ensure_ascii=False)

    return turn


def looking(tool, args, allow="worldinfo.*"):
    return (
        f"kind: Plan\nid: look\ncommit: false\nprofileId: reader\noutputs: {{it: nodes.look}}\n"
        f"nodes: [{{id: look, tool: worldinfo.{tool}, args: {args}}}]\n---\n"
        f"kind: Profile\nid: reader\ntools: {{allow: [{allow}]}}"
    )


@pytest.fixture
def sea(save):
    card = save("card.json", {"name": "Maren"})
    books = [save("sea.json", json.loads(BOOK))]
    return {"card": card, "lorebooks": books, "message": "Is the lamp lit?"}


async def test_the_manual_lists_what_a_model_is_shown(stage, model, sea):
    spec = "commit: false\nnodes: [{id: work, prompt: Work., allowedTools: [worldinfo.*]}]"
    await stage.play(spec, call("worldinfo.read_activated"), call("workspace.finish"), **sea)
    *prompt, last = model.requests[1]["messages"]
    assert last["content"] == LISTING
    assert "Maren buys oil" in str(prompt)
    assert "survived" not in str(prompt)


async def test_only_activated_entries_can_be_read(stage, sea):
    run = await stage.play(looking("read_activated", "{entries: [{ref: sea.1}]}"), **sea)
    assert run.outputs["it"]["entries"][0]["text"] == "Pike is a smuggler."
    run = await stage.play(looking("read_activated", "{entries: [{ref: sea.2}]}"), **sea)
    assert run.code == "worldinfo.not_activated"
    assert "survived" not in str(run.events)


async def test_search_covers_every_entry_and_must_be_named(stage, sea):
    run = await stage.play(looking("search", "{query: WRECK nobody}", "worldinfo.search"), **sea)
    assert [hit["ref"] for hit in run.outputs["it"]["hits"]] == ["sea.2"]
    with pytest.raises(callsheet.SpecError, match="does not allow"):
        stage.compile(looking("search", "{query: wreck}"))


async def test_swipes_and_failures_do_not_move_timers(turn, save):
    book = save("b.json", {"entries": {0: {"key": ["gull"], "content": "LORE", "cooldown": 3}}})
    prompts = [await turn("A gull.", Status(400), lorebooks=[book])]
    prompts += [await turn(message) for message in ("A gull.", None, "A gull.", None, "A gull.")]
    assert ["LORE" in prompt for prompt in prompts] == [True, True, True, False, False, True]


async def test_lore_scans_further_back_than_the_frame_reads(turn, save):
    book = save("b.json", {"entries": {0: {"key": ["gull"], "content": "LORE", "scanDepth": 5}}})
    frame = "{components: [{type: WorldInfo}]}"
    spec = f"nodes: [{{id: say, prompt: Say it., writeTo: output/main.md, context: {frame}}}]"
    prompts = [await turn(said, spec=spec, lorebooks=[book]) for said in ("A gull.", *"abc")]
    assert ["LORE" in prompt for prompt in prompts] == [True, True, True, False]


async def test_a_greeting_sets_variables_and_each_turn_counts_once(turn, save, stage):
    card = {"name": "Maren", "first_mes": "{{.n = 10}}Hail, <USER> {{roll:d1}}."}
    card = save("card.json", card | {"description": "N{{.n++}} P{{pick:a,b,c,d,e,f,g,h}}"})
    prompts = [await turn("{{.n = 0}}", Status(400), card=card)]
    prompts += [await turn(message) for message in ("Hi.", None, "Hi.")]
    counts, picks = zip(*(re.search(r"N(\d+) P(.)", p).groups() for p in prompts), strict=True)
    assert (counts, len(set(picks))) == (("11", "11", "11", "12"), 1)
    assert (await stage.chat("c"))[0]["mes"] == "Hail, User 1."


async def test_a_real_book_fires_within_chinese_prose(turn, corpus):
    prompt = await turn(
        "我去找宝玉说话。", lorebooks=[corpus / "tavern/lorebooks/hongloumeng.json"]
    )
    assert "怡红院是贾宝玉在大观园中的居所" in prompt
