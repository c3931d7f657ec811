"""Histories that do not fit, and tool loops that outgrow their context."""

import json
import re
from itertools import pairwise

import pytest

import callsheet
from tests.support.model import FINISH, Answer, Status, call, last_of, text_of, write


def said(n, filler="x" * 120):
    return f"<{n}> {filler}"


def answering(history="", keys=""):
    frame = f"{{components: [{{type: ChatHistory, budget: 1500, {history}}}]}}"
    return f"{{id: say, prompt: Go., writeTo: output/main.md, context: {frame}, {keys}}}"


def numbers_in(request):
    return [int(n) for n in re.findall(r"<(\d+)>", text_of(request))]


def is_summary(request):
    return "Summarise this part" in last_of(request)


@pytest.fixture
def talk(stage, model, tmp_path):
    def reply(request):
        numbers = numbers_in(request)
        return f"S{numbers[0]}-{numbers[-1]}" if is_summary(request) else said(numbers[-1] + 1)

    async def talk(spec, turns, after=0):
        model.otherwise, plan = reply, stage.compile(spec)
        async with stage.host() as host:
            if after:
                lines = ({"name": "N", "is_user": n % 2 == 0, "mes": said(n)} for n in range(after))
                (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
                await host.import_chat(path, "c")
            runs = []
            for turn in range(turns):
                run = await host.start(plan, chat="c", message=said(after + 2 * turn))
                runs.append(await stage.watch(host, run))
            return runs

    return talk


async def test_history_is_trimmed_in_blocks(talk, model):
    await talk(f"nodes: [{answering()}]", 60)
    windows = [numbers_in(request) for request in model.requests[20:]]
    assert all(18 <= len(w) <= 38 and w == list(range(w[0], w[-1] + 1)) for w in windows)
    assert 2 <= sum(a[0] != b[0] for a, b in pairwise(windows)) <= 6


async def test_summaries_join_up_with_the_history_and_are_written_once(talk, model):
    runs = await talk(f"nodes: [{answering('overflow: summarize')}]", 50)
    asked = [last_of(request) for request in model.requests if is_summary(request)]
    assert (
        len(set(asked)) == len(asked) == sum(r.types.count("summary_created") for r in runs) <= 12
    )
    last = model.requests[-1]
    assert int(re.findall(r"S\d+-(\d+)", text_of(last))[-1]) + 1 == numbers_in(last)[0]
    assert all(len(text_of(r)) / 3.5 < 1500 for r in model.requests if not is_summary(r))


async def test_a_long_chat_gets_a_capped_number_of_summaries_shared_by_its_nodes(talk, model):
    frame = "{components: [{type: ChatHistory, budget: 5000, overflow: summarize}]}"
    nodes = ", ".join(
        f"{{id: n{n}, prompt: Go., writeTo: output/{n}.md, context: {frame}}}" for n in "ab"
    )
    spec = f"commit: false\nnodes: [{{id: both, parallel: true, nodes: [{nodes}]}}]"
    (run,) = await talk(spec, 1, after=5000)
    assert (run.status, run.usage.model_calls) == ("completed", 6 + 2)


async def test_an_edit_invalidates_a_summary(stage, model):
    class Chats:
        texts = [said(n) for n in range(65)]

        async def open(self, name):
            return callsheet.ChatInfo(name, "0", len(self.texts), 1)

        async def read(self, stable_id, start, stop):
            return [
                callsheet.ChatMessage(str(n), "user", self.texts[n]) for n in range(start, stop)
            ]

    model.otherwise, chats = "Ok.", Chats()
    spec = f"commit: false\nnodes: [{answering('overflow: summarize')}]"

    async def summaries():
        run = await stage.play(spec, chat="c", config={"chats": chats})
        return run.types.count("summary_created")

    assert [await summaries(), await summaries()] == [1, 0]
    chats.texts[numbers_in(model.requests[0])[0]] = said(0, "y" * 120)
    assert await summaries() == 1


async def test_a_summary_that_fails_is_not_passed_over(stage, model):
    messages = [{"role": "user", "content": said(n)} for n in range(65)]
    run = await stage.play(
        f"nodes: [{answering('overflow: summarize')}]", Status(400), messages=messages
    )
    assert run.status == "failed" and "summary_" in run.error.message


async def test_a_full_tool_loop_is_compacted(stage, model):
    spec = """
    nodes:
      - {id: a, prompt: Work., contextBudget: 1200, allowedTools: [workspace.write_file],
         expectedArtifacts: [output/main.md]}
    """
    steps = [write(said(n, "z" * 600), mode="append") for n in range(12)]
    run = await stage.play(spec, *steps, FINISH)
    assert (run.status, len(re.findall("<", run.reply))) == ("completed", 12)
    assert 1 <= run.types.count("context_compacted") <= 6
    assert all(p["reserved"]["inputTokens"] <= 1200 for p in run.payloads("model_request_created"))
    reopened = [r for r in model.requests[1:] if len(r["messages"]) == 2]
    assert last_of(reopened[0]).startswith("Work.")
    assert "Wrote output/main.md" in last_of(reopened[0])


async def test_after_compaction_a_file_must_be_read_again(stage):
    spec = "nodes: [{id: a, prompt: Go., contextBudget: 3000, expectedArtifacts: [output/main.md]}]"
    patch = call("workspace.apply_patch", path="output/main.md", old_string="a", new_string="b")
    run = await stage.play(spec, write("a" + "z" * 12000), patch, FINISH)
    assert run.tool_errors == ["workspace.unread_file"]


async def test_chinese_is_estimated_high(stage, model):
    messages = [{"role": "user", "content": said(n, "雨" * 100)} for n in range(50)]
    await stage.play(f"nodes: [{answering()}]", "Ok.", messages=messages)
    assert 400 <= text_of(model.requests[0]).count("雨") <= 1000


async def test_reported_usage_corrects_later_estimates(stage, model):
    messages = [{"role": "user", "content": said(n)} for n in range(32)]
    first = answering().replace("say", "first").replace("output/main", "plan/a")
    spec = f"nodes: [{first}, {answering(keys='contextBudget: 1500')}]"
    await stage.play(spec, Answer("A", usage=(2600, 1)), "B", messages=messages)
    assert len(numbers_in(model.requests[0])) == 32
    assert len(numbers_in(model.requests[1])) <= 18


async def test_a_run_reads_only_the_end_of_a_long_chat(stage, model):
    class Chats:
        given = 0

        async def open(self, name):
            return callsheet.ChatInfo(name, "0", 100_000, 50_000)

        async def read(self, stable_id, start, stop):
            self.given += stop - start
            return [callsheet.ChatMessage(str(n), "user", said(n)) for n in range(start, stop)]

    spec, chats = f"commit: false\nnodes: [{answering()}]", Chats()
    run = await stage.play(spec, "Ok.", chat="c", config={"chats": chats})
    assert numbers_in(model.requests[0])[-1] == 99_999
    assert chats.given < 2000 and run.files == {"output/main.md": "Ok."}


async def test_a_profile_chooses_who_summarises(stage, model):
    scribe = "{summary: {profileId: {instructions: {agentSystemPrompt: Shorten.}}}}"
    messages = [{"role": "user", "content": said(n)} for n in range(65)]
    spec = f"profileId: {scribe}\nnodes: [{answering('overflow: summarize')}]"
    await stage.play(spec, "Short.", "Ok.", messages=messages)
    summary, _ = model.requests
    assert is_summary(summary) and text_of(summary).startswith("Shorten.")
