"""Macros, case by case."""

import re
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from callsheet.context.macros import Macros
from callsheet.core.chat import Card, ChatMessage
from callsheet.core.errors import CallsheetError
from callsheet.core.inputs import Scene

SCENE = Scene(
    Card("Maren", description="{{char}} keeps the light.", scenario="A{{scenario}}B"),
    user="Ann",
    persona="{{user}} sails.",
    history=(
        ChatMessage("1", "assistant", "Who goes?"),
        ChatMessage("2", "user", "{{setvar::hp::0}}{{trim}}<BOT>, or::not"),
        ChatMessage("3", "user", "Unseen.", hidden=True),
    ),
    variables={"hp": 7, "name": "Bo", "bag": '["rope"]'},
    now="2026-03-09T15:04:05+08:00",
)
SAID = SCENE.history[1].text


def expand(text, **changes):
    return Macros(replace(SCENE, **changes)).expand(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{Char}} {{ USER }} <USER> <bot> {{group}}", "Maren Ann Ann Maren Maren"),
        ("{{description}} {{persona}}", "Maren keeps the light. Ann sails."),
        ("{{scenario}}", "AB"),
        ("{{lastCharMessage}} {{lastMessageId}}", "Who goes? 2"),
        ("{{time::UTC-2}} {{time_UTC+0}}", "5:04 AM 7:04 AM"),
        ("{{setvar::a::x::y}}{{getvar::a}}", "x::y"),
        ("{{setvar::hp::}}[{{getvar::hp}}{{getvar::none}}]", "[]"),
        ("{{setvar::好感::3}}{{addvar::好感::1.5}}{{getvar::好感}}", "4.5"),
        ("{{addvar::name::b}}{{.name}} {{addvar::bag::oar}}{{.bag}}", 'Bob ["rope","oar"]'),
        ("{{incvar::hp}} {{decvar::new}} {{.hp++}} {{.hp--}}", "8 -1 9 8"),
        ("{{setglobalvar::g::1}}{{$g}}{{.g}}{{getglobalvar::hp}}", "117"),
        ("{{.hp += 2}}{{.hp -= 10}}{{.hp}} {{.name -= 1}}{{.name}}", "-1 Bo"),
        ("{{.a = 0}}{{.a || x}} {{.a ?? x}} {{.b ??= y}}{{.b}} {{.a ||= z}}{{.a}}", "x 0 yy zz"),
        ("{{.hp == 7}} {{.hp != 7}} {{.hp >= 8}} {{.hp < 10}}", "true false false true"),
        ("{{hasvar::hp}}{{deletevar::hp}} {{hasvar::hp}}", "true false"),
        ("{{setvar::{{char}}_hp::{{getvar::hp}}}}{{getvar::Maren_hp}}", "7"),
        ("{{setvar a}}\n  one\n    two\n{{/setvar}}{{.a}}", "one\n  two"),
        ("{{setvar::a::{{newline}}x }}{{.a}}", "\nx"),
        ("a{{// {{setvar::hp::0}} }}{{//}}b{{.hp++}}{{///}}{{.hp}}", "a7"),
        ("a \r\n\n{{//x}}{{trim}}\n{{//y}}\n b", "a  b"),
        ("a\n{{noop}}{{trim}}\nb{{space::2}}{{trim}} c {{/trim}}", "a\nb  c"),
        ("{{if .hp}}a{{if !.hp}}b{{else}}c{{/if}}{{else}}d{{/if}}", "ac"),
        ("{{if personality}}{{.hp++}}{{else}} none {{/if}}{{.hp}}", "none7"),
        ("{{if {{.hp > 9}}}}a{{/if}}{{if off::b}}{{if description::c}}", "c"),
        ("{{#if 1}} a {{/if}}", " a "),
        (r"{{random:a\,b}} {{pick::a,b::a,b}} {{random}}", "a,b a,b "),
        ("{{roll:3d1+2}} {{roll 1}} [{{roll::dice}}]", "5 1 []"),
        ("{{what::{{char}}:: b}} {{ 1 + 2 }} {{}}", "{{what::Maren:: b}} {{ 1 + 2 }} {{}}"),
        ("{{getvar::hp {{char}} a::b", "{{getvar::hp Maren a::b"),
        ("}} {{if 1}}a {{/else}} {{char::x}}", "}} {{if 1}}a {{/else}} {{char::x}}"),
        (r"{{{user}}} \{\{user\}\} {{.hp}}", "{Ann} {{user}} 7"),
    ],
)
def test_expansion(text, expected):
    assert expand(text) == expected


def test_the_manual_is_right():
    manual = (
        (Path(__file__).parents[2] / "docs/cards.md").read_text("utf-8").split("\n## Macros")[1]
    )
    examples = re.findall(r"^\| `(.+)` \| `(.+)` \|$", manual, re.MULTILINE)
    assert len(examples) > 5
    assert [(text, expand(text)) for text, _ in examples] == examples


@pytest.mark.parametrize(
    "text",
    [
        "{{lastMessage}}",
        "{{setvar::said::{{lastUserMessage}}}}{{getvar::said}}",
        "{{random:{{lastChatMessage}}}}",
        "{{if 1}}{{lastMessage}}{{/if}}",
    ],
)
def test_what_was_said_is_never_expanded(text):
    assert expand(text + "{{.hp}}") == SAID + "7"


def test_variables_pass_from_text_to_text_but_not_into_the_scene():
    macros = Macros(SCENE)
    assert macros.expand("{{.hp = 1}}{{original}}!", original="{{.hp++}} {{char}}") == "2 Maren!"
    assert (macros.expand("{{.hp}}"), SCENE.variables["hp"]) == ("2", 7)


def test_random_follows_the_run_and_pick_the_chat():
    rolls, picks = "{{random:a,b,c}}{{roll:d6}}" * 10, "{{pick:a,b,c}}" * 20
    assert expand(rolls, seed=1) == expand(rolls, seed=1) != expand(rolls, seed=2)
    assert expand(picks, seed=1) == expand(picks, seed=2) != expand(picks, chat_seed="other")
    assert set(expand(picks)) == set("abc")


@pytest.mark.parametrize(
    "text",
    [
        "{{reverse::" * 5000 + "}}" * 5000,
        "{{if 1}}" * 2000 + "{{/if}}" * 2000,
        "{{.a = ha}}" + "{{.a += {{.a}}}}" * 60,
        "{{.a = {{space::9999}}}}" + "{{.a}}" * 2000,
        "{{roll:999d6}}" * 200,
        "{{" * 200_000,
    ],
    ids=["nested", "blocks", "doubling", "wide", "dice", "braces"],
)
def test_runaway_macros_are_refused(text):
    with pytest.raises(CallsheetError) as caught:
        expand(text)
    assert caught.value.code == "macro.too_large"


def test_any_text_expands_and_unknown_macros_lose_nothing():
    chance = Random(4)
    inert = ["{{", "}}", "{", "}", "::", ":", " ", "\n", "x", "#", "雨", "{{/x}}", "{{x"]
    active = [*inert, "{{if ", "{{/if}}", "{{else}}", "{{.a", "+=", "{{random", ",", "\\", "{{//"]
    for _ in range(500):
        text = "".join(chance.choices(inert, k=12))
        assert expand(text) == text
        text = "".join(chance.choices(active, k=12))
        assert expand(text) == expand(text)
