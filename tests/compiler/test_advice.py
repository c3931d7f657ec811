"""The rules that judge meaning: what they catch, and above all what they leave alone."""

import json
import random
from itertools import product
from pathlib import Path

import pytest

import callsheet
from callsheet.compiler import render_diagnostics
from callsheet.compiler.rules.outcomes import Condition, outcomes
from callsheet.expressions import Scope, evaluate
from callsheet.spec.library import standard
from callsheet.spec.loader import parse, read_source

STATE = {
    "n": {"type": "integer", "minimum": 0, "maximum": 10, "default": 0},
    "x": {"type": "number", "default": 0},
    "mood": {"enum": ["calm", "wild"], "default": "calm"},
}
REPLY = {"id": "reply", "prompt": "Reply.", "writeTo": "output/main.md"}
BUMP = {"id": "bump", "set": {"n": "1"}}


@pytest.fixture
def codes(linted):
    def codes(*nodes, **keys):
        plan = {"kind": "Plan", "id": "p", "state": STATE, "nodes": [REPLY, *nodes], **keys}
        return [each.code for each in linted(json.dumps(plan, indent=1))]

    return codes


def ask(id="ask", **keys):
    return {"id": id, "prompt": "Say.", "writeTo": f"plan/{id}.md", **keys}


@pytest.mark.parametrize(
    ("when", "code"),
    [
        ("false", "unreachable"),
        ("state.n > 3 and state.n < 4", "unreachable"),
        ("state.x > 3 and state.x < 4", None),
        ("state.n < -1", "unreachable"),
        ("char == 'Ann' and char == 'Bo'", "unreachable"),
        ("char != 'Ann' or char != 'Bo'", "constant-condition"),
        ("state.mood not in ['calm', 'wild']", "unreachable"),
        ("user and not user", "unreachable"),
        ("'state.n > 3'", "constant-condition"),
        ("state.n % 2 == 0 and state.n > 9", None),
        ("state.n == 'high'", "type-mismatch"),
    ],
)
def test_a_when(codes, when, code):
    assert codes(ask(when=when)) == ([code] if code else [])


def test_a_when_contradicts_its_groups_only_if_nothing_changes_between(codes):
    group, inner = {"id": "g", "when": "state.n > 5"}, ask(when="state.n < 2")
    assert codes(group | {"nodes": [inner]}) == ["unreachable"]
    assert codes(group | {"nodes": [BUMP, inner]}) == []


def test_a_loop_limits_its_index(codes):
    loop = {"id": "g", "repeat": {"max": 3}}
    assert codes(loop | {"nodes": [ask(when="loop.index > 3")]}) == ["unreachable"]
    assert codes(loop | {"nodes": [ask(when="loop.index > 2")]}) == []


def test_no_outcome_that_can_happen_is_ruled_out():
    chance = random.Random(5)

    def condition(depth):
        if depth == 0:
            sign = chance.choice(["<", "<=", "==", "!=", ">", ">="])
            return f"{chance.choice('ab')} {sign} {chance.randint(-2, 4) / 2}"
        word, negation = chance.choice(["and", "or"]), chance.choice(["", "not "])
        return f"{negation}({condition(depth - 1)} {word} {condition(depth - 1)})"

    scopes = [Scope({"a": a, "b": b}, str) for a, b in product(range(-2, 4), repeat=2)]
    for source in (condition(2) for _ in range(100)):
        happen = {evaluate(source, scope) for scope in scopes}
        assert outcomes([Condition(source)], lambda _: {"type": "integer"}) == happen, source


@pytest.mark.parametrize(
    ("first", "warns"),
    [
        ({"type": "WorldInfo"}, True),
        ({"type": "WorldInfo", "position": "before"}, False),
        ({"type": "WorkspaceFile", "path": "persist/notes.md"}, True),
        ({"type": "Text", "text": "{{ state.n }}"}, True),
        ({"type": "Text", "text": "{{ state.n }}", "depth": 1}, False),
        ({"type": "Text", "text": "You are {{ char }}."}, False),
    ],
)
def test_what_may_come_before_the_history(codes, first, warns):
    frame = {"components": [first, {"type": "ChatHistory"}]}
    assert codes(ask(context=frame)) == ["cache-order"] * warns


def test_a_budget_need_cover_only_what_is_sure_to_run(codes):
    assert codes(ask(), budget={"maxModelCalls": 1}) == ["budget-too-small"]
    assert codes(ask(when="state.n > 1"), budget={"maxModelCalls": 1}) == []
    assert codes(budget={"maxTokens": 2}) == ["budget-too-small"]


def test_a_context_budget_holds_the_prompt_and_what_is_required(codes):
    long = {"type": "Text", "text": "word " * 500}
    assert codes(ask(context={"components": [long]}, contextBudget=200)) == []
    required = {"components": [long | {"required": True}]}
    assert codes(ask(context=required, contextBudget=200)) == ["budget-too-small"]
    assert codes(ask(context=required | {"budget": 200})) == ["budget-too-small"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{{char}} meets {{user}}.", []),
        ("{{if x}}a{{else}}b{{/if}}", ["tavern-macro"]),
        ("{% raw %}{{roll:d6}} <USER>{% endraw %}", []),
        ('<USER>Hi</USER> {"n": 1}', []),
        ("{char} and {char}", ["unfilled-placeholder"]),
    ],
)
def test_habits_in_a_prompt(codes, prompt, expected):
    assert codes(ask(prompt=prompt)) == expected


def test_a_cause_in_another_file_is_named(linted):
    found = linted(json.dumps({"kind": "Plan", "id": "p", "nodes": [REPLY | {"maxRounds": 999}]}))
    assert found[0].cause.source_line.strip().startswith("maxRounds:")
    assert "::: stdlib_profiles/" in render_diagnostics(found)


def test_the_standard_library_is_found_whole_and_has_no_warning():
    folder = Path(__file__).parents[2] / "stdlib_profiles"
    written = [tree for file in folder.glob("*.yaml") for tree in parse(read_source(file), [])]
    names = {(tree["kind"].value, tree["id"].value) for tree in written}
    assert {(each.kind, each.id) for each in standard()} == names
    assert callsheet.lint(folder) == []


SLIP = {"type": "integer", "maximun": 3}


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [{"type": "null"}, SLIP]},
        {"$ref": "#/$defs/die", "$defs": {"die": SLIP}},
        {"type": "array", "prefixItems": [SLIP]},
        {"type": "object", "patternProperties": {"^a": SLIP}},
        {"not": SLIP},
    ],
)
def test_a_misspelt_keyword_is_found_in_any_part_of_a_schema(codes, schema):
    assert codes(inputs={"die": schema}) == ["unknown-key"]


def test_a_backreference_that_quotes_have_eaten_is_refused(codes):
    assert codes(ask(when=r'matches(char, "(\w+) \1")')) == ["invalid-pattern"]
    assert codes(ask(when=r'matches(char, "(\w+) \\1")')) == []


def test_a_comparison_with_the_largest_numbers_is_left_alone(codes):
    assert codes(ask(when="inputs.n > 1e308"), inputs={"n": "integer"}) == []


def call(tool, **args):
    return {"id": "call", "tool": tool, "args": args}


@pytest.mark.parametrize(
    ("node", "code"),
    [
        (ask(writeTo="plan/{{ char }}.md"), "invalid-path"),
        (ask(reads=["plan/{{ char }}.md"]), "invalid-path"),
        (ask(when='exists("plan/{{ char }}.md")'), "invalid-path"),
        (call("workspace.write_file", path="persits/{{ char }}.md", content=""), "invalid-path"),
        (call("workspace.write_file", path="pack/{{ char }}.md", content=""), "unwritable-file"),
        (call("workspace.write_file", path="persist/{{ char }}.md", content=""), None),
        (call("workspace.write_file", path="{{ char }}/a.md", content=""), None),
        (call("workspace.read_file", path="pack/{{ char }}.md"), None),
        (call("workspace.read_file", path="pack/rules.md"), "missing-file"),
        (call("workspace.list_files", path="pack/rules"), None),
        (ask(prompt='{{ text("pack/rules.md") }}'), "missing-file"),
        (ask(prompt='{{ json("pack/rules.json").dice | default(2) }}'), None),
        (ask(prompt='{{ text("pack/rules.md") }}', when='exists("pack/rules.md")'), None),
        (call("dice.roll", formula="2x6"), "invalid-argument"),
        (call("dice.roll", formula="2d6 + 1"), None),
        (call("dice.roll", formula="{{ state.n }}d6"), None),
    ],
)
def test_what_cannot_work_in_a_run_is_found_before_it(codes, node, code):
    assert codes(node) == ([code] if code else [])
