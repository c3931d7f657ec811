"""Chats with the game-turn pack, and what a request may hold."""

import re
from pathlib import Path

import openai
import pytest

from tests.support.chatting import ask, assistant, client_of, user
from tests.support.model import text_of
from tests.support.server import Served

ROOT = Path(__file__).parents[2]
OPENING = [{"role": "system", "content": "You are Ada."}, assistant("Ada looks up.")]
ECHO = """
inputs: {mood: {type: string, default: calm}}
nodes: [{id: say, prompt: "Be {{ inputs.mood }}.", writeTo: output/main.md}]
"""


@pytest.fixture
def served(stage):
    with Served(stage, ROOT / "specs/game-turn", stage.file(ECHO)) as served:
        yield served


@pytest.fixture
def client(served):
    return client_of(served)


@pytest.fixture
def turn(client, model):
    def turn(history, words, change, **options):
        model.says(words, {"shifts": [{"name": "Ada", "change": change}]})
        heard = ask(client, "game-turn", history, **options)
        panel = re.fullmatch(rf"{words}\n\n> \*\*d20:\*\* (\d+) · \*\*Ada\*\* (\d+)", heard.reply)
        heard.roll, heard.regard = map(int, panel.groups())
        heard.history = [*history, assistant(heard.reply)]
        return heard

    return turn


@pytest.mark.parametrize("stream", [False, True])
def test_state_follows_a_chat_through_swipes_deletions_and_branches(turn, model, stream):
    def after(earlier, said, words, change):
        return turn([*earlier.history, user(said)], words, change, stream=stream)

    first = turn([*OPENING, user("I bow.")], "She nods.", 1, stream=stream)
    second = after(first, "I sing.", "She claps.", 2)
    swipe = after(first, "I sing.", "She winces.", -4)
    assert (first.regard, second.regard, swipe.regard) == (51, 53, 47)
    assert swipe.roll == second.roll
    assert after(swipe, "I stop.", "She sighs.", 1).regard == 48
    swiped_back = after(second, "I stop.", "She begs.", 5)
    assert swiped_back.regard == 58
    assert after(first, "I delete the song.", "She waits.", 3).regard == 54
    last = after(swiped_back, "I go on in the other branch.", "She beams.", 1)
    assert last.regard == 59
    assert "warning" not in last.progress
    assert not any("d20" in text_of(request) for request in model.requests)


def test_an_edited_reply_is_passed_over_aloud(turn):
    first = turn([*OPENING, user("I bow.")], "She nods.", 1)
    history = [*first.history, user("I sing.")]
    turn(history, "She claps.", 5)
    third = turn([*history, assistant("She weeps."), user("I stop.")], "She sighs.", 1)
    assert third.regard == 52
    assert third.progress.startswith("- warning: no state was found for the last reply")


@pytest.mark.parametrize(
    "template",
    [
        "<think>{}</think>\n{}",
        "Ada: <think>\n{}\n</think>\n\n{}",
        "<|channel>thought\n{}<channel|>\n\n{}",
    ],
)
def test_a_reply_is_continued_though_its_progress_comes_back_with_it(turn, client, model, template):
    first = turn([*OPENING, user("I bow.")], "She nods.", 1)
    *before, _ = first.history
    sent_back = assistant(template.format(first.progress.strip(), first.reply))
    model.says("And smiles.", {"shifts": [{"name": "Ada", "change": 3}]})
    more = ask(
        client, "game-turn", [*before, sent_back], extra_headers={"X-Generation": "continue"}
    )
    assert more.reply.startswith("\n\nAnd smiles.")
    whole = assistant(sent_back["content"] + more.reply)
    assert turn([*before, whole, user("I sing.")], "She claps.", 1).regard == 54
    assert not any("dice.roll" in text_of(request) for request in model.requests)


def test_headers_name_the_chat_and_the_kind_of_generation(turn, client, model):
    ours, other = ({"extra_headers": {"X-Chat-Id": name, "X-Generation": ""}} for name in "ab")
    history = [*turn([*OPENING, user("I bow.")], "She nods.", 4, **ours).history, user("I sing.")]
    assert turn(history, "She claps.", 1, **other).regard == 51
    assert turn(history, "She claps.", 1, **ours).regard == 55
    model.says("A summary.")
    quiet = ask(client, "game-turn", history, extra_headers={"X-Generation": "quiet"})
    assert quiet.reply == "A summary."


def test_parts_roles_names_and_inputs_reach_the_model_and_sampling_does_not(client, model):
    model.says("Hm.")
    parts = [{"type": "text", "text": text} for text in ("One.", "Two.")]
    messages = [{"role": "developer", "content": "Rules."}, user(parts) | {"name": "Bo"}]
    ignored = {"temperature": 1.75, "max_tokens": 7, "stop": ["\nBo:"], "seed": 3, "tools": []}
    ask(client, "spec1", messages, extra_body={"inputs": {"mood": "grim"}}, n=1, **ignored)
    (request,) = model.requests
    assert re.search(r"Rules\..*Bo: One\.\nTwo\..*Be grim\.", text_of(request), re.DOTALL)
    assert not [name for name, value in ignored.items() if request.get(name) == value]


def test_what_a_plan_cannot_honour_is_refused_before_any_run(served, client):
    tool = {"type": "function", "function": {"name": "f", "arguments": "{}"}}
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    for words, options in [
        ("offers tools", {"tools": [tool]}),
        (r"messages\[0\] is a tool call", {"messages": [assistant(None) | {"tool_calls": [tool]}]}),
        (r"messages\[1\] is a tool call", {"messages": [user("A."), {"role": "tool"}]}),
        ("image_url", {"messages": [user([image])]}),
        ("`n` asks for 2", {"n": 2}),
        ("response_format", {"response_format": {"type": "json_object"}}),
        ("X-Chat-Id header still holds a macro", {"extra_headers": {"X-Chat-Id": "{{.key}}"}}),
        ("Did you mean `swipe`", {"extra_headers": {"X-Generation": "swipes"}}),
        ("mood", {"extra_body": {"inputs": {"mood": 3}}}),
        ("messages", {"messages": []}),
        ("role", {"messages": [{"role": "narrator", "content": "A."}]}),
    ]:
        with pytest.raises(openai.BadRequestError, match=words):
            ask(client, "spec1", **options)
    with pytest.raises(openai.NotFoundError, match="Did you mean `game-turn`"):
        ask(client, "game-trun", stream=True)
    assert served.call(served.site.host.runs()) == []


def test_the_manuals_example_runs(served, client, model, monkeypatch, capsys):
    assert [each.id for each in client.models.list()] == ["game-turn", "spec1"]
    page = (ROOT / "docs/sillytavern.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("CALLSHEET_TOKEN", served.token)
    shift = {"shifts": [{"name": "Ada", "change": 2}]}
    model.says("She nods.", shift, "She claps.", shift)
    example, replaced = re.subn(r"http://127\.0\.0\.1:\d+", served.url, example)
    assert replaced == 1
    exec(example, {})
    assert capsys.readouterr().out.endswith("**Ada** 54\n")
