import json
from itertools import combinations_with_replacement, product
from pathlib import Path

import pytest

from callsheet.compiler import compile_path, dump_compiled, lint_paths
from callsheet.compiler.rules.overlaps import overlapping
from callsheet.core import limits
from callsheet.core.paths import glob_matches
from callsheet.tools import BUILTIN_TOOLS

SCENE = Path(__file__).parent / "scene.yaml"
COUNTER = {"type": "integer", "default": 0}
COMMIT = {"id": "publish", "tool": "workspace.commit"}
TWICE = {"max": 2}
EACH = {"in": "[1, 2]", "max": 2}


def plan(*nodes, id="p", **keys):
    head = {"kind": "Plan", "id": id, "state": {"n": COUNTER, "m": COUNTER}}
    return json.dumps({**head, "nodes": nodes, **keys}) + "\n---\n"


def ask(id, prompt="Go.", **keys):
    return {"id": id, "prompt": prompt, **keys}


def group(*nodes, id="g", **keys):
    return {"id": id, "nodes": nodes, **keys}


def reader(source="nodes.a.text", **keys):
    return ask("r", "{{ " + source + " }}", **keys)


def tool(id, name, **args):
    return {"id": id, "tool": f"workspace.{name}", "args": args}


REPLY = ask("reply", writeTo="output/main.md")


@pytest.fixture
def codes(linted):
    return lambda text: [found.code for found in linted(text)]


def test_a_whole_scene_is_clean_and_survives_being_written_out(write):
    assert lint_paths([SCENE], BUILTIN_TOOLS) == []
    graph = compile_path(SCENE, BUILTIN_TOOLS)
    assert graph.last_committer.id == "publish"
    file = write({"scene.json": dump_compiled(graph)}) / "scene.json"
    assert dump_compiled(compile_path(file, BUILTIN_TOOLS)) == dump_compiled(graph)


def test_numbers_and_booleans_are_expressions(compiled):
    loop = group(
        {"id": "s", "set": {"n": -5}}, when=True, cacheKey=1.5, repeat=TWICE | {"until": False}
    )
    graph = compiled(plan(loop, REPLY, outputs={"one": 1}))
    node = graph.plan.nodes[0]
    assert (node.when, node.cache_key, node.repeat.until) == ("true", "1.5", "false")
    assert (node.nodes[0].assignments, graph.plan.outputs) == ({"n": "-5"}, {"one": "1"})


FIRST = "chat.turn == 1"


@pytest.mark.parametrize(
    ("nodes", "code"),
    [
        ([ask("a", when=FIRST), reader()], "maybe-missing"),
        ([ask("a", when=FIRST), reader(when=FIRST)], None),
        ([group(ask("a"), when=FIRST), group(reader(), id="h", when=FIRST)], None),
        ([ask("a", when=FIRST), reader(when="nodes.a is defined")], None),
        ([ask("a", when=FIRST), group(reader(), when="nodes.a is defined")], None),
        ([ask("a", when=FIRST), ask("b", when=FIRST), reader()], "maybe-missing"),
        ([ask("a", when=FIRST, onFailure="skip"), reader(when=FIRST)], "maybe-missing"),
        ([ask("a", when="state.n > 0"), reader(when="state.n > 0")], "maybe-missing"),
        ([ask("a", when="exists(char)"), reader(when="exists(char)")], "maybe-missing"),
        ([group(ask("a"), reader(), when="state.n > 0", onFailure="skip")], None),
        ([group(ask("a"), onFailure="skip"), reader()], "maybe-missing"),
        ([group(ask("a", when="loop.last"), reader(when="loop.last"), repeat=TWICE)], None),
        (
            [
                group(
                    ask("a", when="loop.last"),
                    group(reader(when="loop.last"), id="h", repeat=TWICE),
                    repeat=TWICE,
                )
            ],
            "maybe-missing",
        ),
        ([group(reader(), ask("a"), repeat=TWICE)], "used-too-early"),
        ([group(ask("a"), repeat=TWICE | {"until": "nodes.a.text"}), reader()], None),
        ([group(ask("a"), when="loop.first", repeat=TWICE)], "unknown-name"),
        ([group(ask("a"), reader("nodes.a.text ~ (item + loop.index)"), forEach=EACH)], None),
        ([group(ask("a"), forEach=EACH), reader()], "unknown-field"),
        ([group(ask("a"), forEach=EACH), reader("item")], "unknown-name"),
        ([group(ask("a", when="item > 1"), forEach=EACH), reader("nodes.a[0].text")], None),
        ([group(ask("a"), forEach=EACH, when=FIRST), reader("nodes.a[0].text")], "maybe-missing"),
        (
            [
                group(group(ask("a"), id="h", forEach=EACH), forEach=EACH),
                reader("nodes.a[0][1].text"),
            ],
            None,
        ),
        ([group(ask("a"), reader(), parallel=True)], "used-too-early"),
        ([group(group(ask("a"), reader(), id="h"), ask("b"), parallel=True)], None),
        ([group(ask("a"), ask("b"), parallel=True), reader()], None),
        (
            [
                group(
                    reader(reads=["plan/a.md"], source="1"),
                    ask("a", writeTo="plan/a.md"),
                    repeat=TWICE,
                )
            ],
            "never-written",
        ),
        (
            [
                group(
                    ask("r", reads=["plan/a.md"], when="not loop.first"),
                    ask("a", writeTo="plan/a.md"),
                    repeat=TWICE,
                )
            ],
            None,
        ),
    ],
)
def test_what_a_node_can_read(codes, nodes, code):
    assert codes(plan(*nodes, REPLY)) == ([code] if code else [])


def test_a_profiles_template_is_checked_for_each_node_that_uses_it(codes):
    profile = "{kind: Profile, id: x, instructions: {agentSystemPrompt: '{{ loop.index }}'},"
    profile += " context: {components: [{type: AgentInstructions}]}}"
    loop = group(ask("a", profileId="x"), repeat=TWICE)
    assert codes(plan(loop, REPLY) + profile) == []
    assert codes(plan(loop, ask("b", profileId="x"), REPLY) + profile) == ["unknown-name"]


def test_outputs_read_files_as_the_runs_profile_does(codes):
    keys = {"profileId": {"workspace": {"visibleRoots": ["output"]}}}
    assert codes(plan(REPLY, outputs={"a": "text('output/main.md')"}, **keys)) == []
    assert codes(plan(REPLY, outputs={"a": "text('plan/a.md')"}, **keys)) == ["hidden-file"]


WRITER = ask("w", writeTo="persist/a.md")
SETTER = {"id": "w", "set": {"n": 1}}
FRAME = {"components": [{"type": "WorkspaceFile", "path": "persist/"}]}


def inline(node, **keys):
    return {"id": "sub", "planId": {"state": {"n": COUNTER}, "nodes": [node], **keys}}


@pytest.mark.parametrize(
    ("one", "other", "is_race"),
    [
        (WRITER, ask("b", writeTo="persist/b.md"), False),
        (ask("a"), ask("b"), False),
        (ask("a", reads=["persist/a.md"]), ask("b", reads=["persist/a.md"]), False),
        (WRITER, ask("b", expectedArtifacts=["persist/a.md"]), True),
        (WRITER, ask("b", writableFiles=["persist/"]), True),
        (WRITER, ask("b", reads=["persist/*.txt"]), False),
        (WRITER, ask("b", context=FRAME), True),
        (WRITER, ask("b", when="exists('persist/a.md')"), True),
        (WRITER, tool("b", "read_file", path="persist/a.md"), True),
        (WRITER, tool("b", "write_file", path="persist/a.md", content=""), True),
        (WRITER, tool("b", "list_files"), True),
        (WRITER, tool("b", "list_files", path="plan"), False),
        (WRITER, inline(ask("b", reads=["persist/a.md"])), True),
        (group(WRITER, ask("c", reads=["persist/a.md"]), id="h"), ask("b"), False),
        (SETTER, {"id": "b", "set": {"m": "state.m + 1"}}, False),
        (SETTER, {"id": "b", "set": {"n": 2}}, True),
        (SETTER, ask("b", "{{ state }}"), True),
        (SETTER, inline(ask("b"), outputs={"n": "state.n"}), True),
    ],
)
def test_parallel_branches(codes, one, other, is_race):
    for branches in ((one, other), (other, one)):
        found = codes(plan(group(*branches, parallel=True), REPLY))
        assert found == ["parallel-conflict"] * is_race


@pytest.mark.parametrize(
    ("other", "path", "severities"),
    [
        (WRITER, "persist/{{ char }}.md", ["warning"]),
        (WRITER, "{{ char }}", ["warning"]),
        (WRITER, "persist/b-{{ char }}.md", []),
        (WRITER, "plan/{{ char }}", []),
        (WRITER, "{{ char", ["error"]),
        (tool("w", "read_file", path="plan/{{ char }}.md"), "plan/{{ char }}.md", ["warning"]),
        (tool("w", "list_files", path="plan/{{ char }}"), "plan/Ann/a.md", ["warning"]),
    ],
)
def test_a_templated_path_that_may_race_is_a_warning(linted, other, path, severities):
    one = tool("b", "write_file", path=path, content="")
    for branches in ((one, other), (other, one)):
        found = linted(plan(group(*branches, parallel=True), REPLY))
        assert [each.severity for each in found] == severities


def test_a_possible_race_does_not_hide_a_certain_one(linted):
    vague = tool("v", "write_file", path="persist/{{ char }}.md", content="")
    both = group(vague, ask("b", writeTo="persist/a.md"), id="h")
    [found] = linted(plan(group(WRITER, both, parallel=True), REPLY))
    assert found.severity == "error"


def test_no_two_patterns_that_share_a_file_are_missed():
    names = ["a", "ab", "a*", "*b", "?", "**"]
    patterns = ["/".join(parts) for n in (1, 2, 3) for parts in product(names, repeat=n)][::3]
    files = ["/".join(parts) for n in (1, 2, 3) for parts in product(["a", "b", "ab"], repeat=n)]
    matched = {each: {file for file in files if glob_matches(each, file)} for each in patterns}
    pairs = combinations_with_replacement(patterns, 2)
    sharing = {frozenset((one, other)) for one, other in pairs if matched[one] & matched[other]}
    assert sharing <= set(map(frozenset, overlapping(patterns, str)))


def call(id, plan_id, **keys):
    return {"id": id, "planId": plan_id, **keys}


def test_a_sub_plan_is_held_once_and_only_the_main_plan_commits_unasked(compiled):
    graph = compiled(plan(REPLY, id="sub") + plan(call("a", "sub"), call("b", "sub")))
    nodes = {id: [node.id for node in each.nodes] for id, each in graph.plans.items()}
    assert nodes == {"p": ["a", "b", "(commit)"], "sub": ["reply"]}


def test_the_last_committer_is_the_last_to_run(compiled):
    sub = plan(REPLY, COMMIT, id="sub")
    graph = compiled(sub + plan(call("a", "sub")))
    assert [node.id for node in graph.plan.nodes] == ["a"]
    assert graph.last_committer is graph.plans["sub"].nodes[1]
    graph = compiled(sub + plan(call("a", "sub"), COMMIT | {"when": FIRST}))
    assert graph.last_committer is graph.plan.nodes[1]


def test_a_plan_that_does_not_commit_needs_no_reply(compiled, codes):
    graph = compiled(plan(ask("a"), commit=False))
    assert (graph.last_committer, graph.must_commit) == (None, False)
    assert codes(plan(inline(COMMIT), commit=False)) == ["misplaced-commit"]
    assert codes(plan(REPLY, inline(COMMIT) | {"onFailure": "skip"})) == ["misplaced-commit"]


def test_a_sub_plan_reads_what_its_caller_wrote_wherever_it_is_defined(codes):
    sub = plan(ask("a", reads=["output/main.md"]), id="sub")
    other = plan(REPLY, id="other")
    assert codes(sub + other + plan(REPLY, call("a", "sub"))) == []
    assert codes(sub + other + plan(REPLY, call("a", "subb"))) == ["unknown-id"]
    assert codes(sub + other + plan(call("a", "sub"), REPLY)) == ["never-written"]


def test_a_profiles_inline_plan_can_call_a_plan_of_the_profiles_name(write):
    profile = "{kind: Profile, id: p, plan: {nodes: [{id: a, planId: p}]}}"
    folder = write({"pack.yaml": "{name: n, main: {extends: p}}", "a.yaml": plan(REPLY) + profile})
    assert lint_paths([folder], BUILTIN_TOOLS) == []


@pytest.mark.parametrize(("calls", "depth"), [(2, 30), (1, limits.PLAN_DEPTH + 1)])
def test_sub_plans_cannot_multiply_or_nest_without_end(codes, calls, depth):
    plans = (
        plan(*(call(f"c{each}", f"p{level + 1}") for each in range(calls)), id=f"p{level}")
        for level in range(depth)
    )
    assert codes("".join(plans) + plan(REPLY, id=f"p{depth}")) == ["too-large"]


def test_sub_plans_may_nest_to_the_limit_and_wrap_a_list_at_each_level(codes):
    outputs = {"x": "[" * 50 + "nodes.c.x" + "]" * 50}
    levels = range(limits.PLAN_DEPTH)
    plans = (plan(call("c", f"p{level + 1}"), id=f"p{level}", outputs=outputs) for level in levels)
    assert codes("".join(plans) + plan(REPLY, id=f"p{len(levels)}", outputs={"x": 1})) == []


@pytest.mark.parametrize(("called", "code"), [("gone", "invalid-graph"), ("p", "cycle")])
def test_an_edited_call_is_refused(compiled, write, called, code):
    graph = json.loads(dump_compiled(compiled(plan(inline(REPLY)))))
    graph["plans"]["p"]["nodes"][0]["planId"] = called
    file = write({"plan.json": json.dumps(graph)}) / "plan.json"
    assert [found.code for found in lint_paths([file], BUILTIN_TOOLS)] == [code]
