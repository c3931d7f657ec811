import subprocess
import sys
from pathlib import Path

import pytest
import pytest_asyncio
from pygls.uris import to_fs_path

import callsheet
from callsheet.host.authoring.schemas import schemas
from callsheet.lsp.place import TOOL_KEYS
from tests.lsp.editor import CURSOR, covered, started

in_one_loop = pytest.mark.asyncio(loop_scope="module")

PROFILES = """\
kind: Profile
id: keeper
description: Keeps the inn.
---
kind: ContextFrame
id: short
components: [{type: ChatHistory}]
---
kind: ToolPolicy
id: careful
allow: [workspace.*]
---
kind: Preset
id: warm
temperature: 0.9
"""
PLAN = """\
kind: Plan
id: turn
inputs:
  topics: {type: array, default: [], items: {type: object, properties: {名字: {type: string}}}}
state:
  trust: {type: integer, default: 5}
nodes:
  - id: judge
    profileId: keeper
    prompt: Judge.
    returns: {score: integer}
  - id: first-draft
    prompt: Write.
    writeTo: output/main.md
"""
LAST = "  - id: last\n    prompt: Sum up.\n    returns: {gist: string}\n"


def node(text):
    return f"{PLAN}  - id: new\n    {text}\n{LAST}"


def text_from(location):
    lines = Path(to_fs_path(location.uri)).read_text("utf-8").split("\n")
    return "\n".join(lines[location.range.start.line :])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor(home):
    async with started(home) as editor:
        yield editor


@pytest.fixture
def plan(tmp_path):
    pack = tmp_path / "我的 pack"
    pack.mkdir()
    manifest = "name: Inn\nmain: turn\n"
    files = {"pack.yaml": manifest, "plan.yaml": PLAN, "profiles.yaml": PROFILES, "rules.md": "Hi"}
    for name, text in files.items():
        (pack / name).write_text(text, "utf-8")
    return pack / "plan.yaml"


@in_one_loop
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_an_unsaved_slip_is_shown_as_the_linter_words_it(editor, plan, ending):
    text = node('prompt: "她笑了😀🎲 {{ state.trsut }}"\n    returns: {a: string}')
    text = text.replace("\n", ending)
    errors = [each for each in await editor.type(plan, text) if each.severity == 1]
    assert [covered(text, each.range) for each in errors] == ["trsut"]
    plan.write_bytes(text.encode())
    [said] = [each for each in callsheet.lint(plan) if each.severity == "error"]
    assert (errors[0].code, errors[0].message) == (said.code, f"{said.message}\n{said.help}")
    assert await editor.type(plan, PLAN) == []


@in_one_loop
async def test_a_cause_is_a_related_place(editor, plan):
    [found] = await editor.type(plan, PLAN + "    prompt: Again.\n")
    [related] = found.related_information
    assert PLAN.split("\n")[related.location.range.start.line] == "    prompt: Write."


@in_one_loop
async def test_a_byte_order_mark_shifts_nothing(editor, plan):
    text = "\ufeff" + PLAN.replace("Plan", "Plann")
    assert [covered(text, each.range) for each in await editor.type(plan, text)] == ["Plann"]


@in_one_loop
async def test_findings_in_other_files_come_and_go(editor, plan):
    profiles, renamed = plan.with_name("profiles.yaml"), PROFILES.replace("keeper", "host")
    await editor.type(profiles, renamed)
    assert [covered(PLAN, each.range) for each in editor.shown[plan.as_uri()]] == ["keeper"]
    await editor.type(profiles, PROFILES)
    assert editor.shown[plan.as_uri()] == []
    await editor.type(profiles, renamed)
    editor.close(profiles)
    assert await editor.published(plan) == []


@in_one_loop
async def test_a_file_changed_on_disk_is_read_again(editor, plan):
    assert await editor.type(plan, PLAN) == []
    plan.with_name("profiles.yaml").write_text(PROFILES.replace("keeper", "keepex"))
    assert [each.code for each in await editor.type(plan, PLAN)] == ["unknown-id"]


@in_one_loop
async def test_other_programs_yaml_is_left_alone(editor, tmp_path):
    others = {
        "compose.yaml": "services: [\n",
        "upgrade.yaml": "apiVersion: v1\nkind: Plan\n",
        "config.yaml": "models: 3\n",
        "theirs/pack.yaml": "ref: x\nname: y\n",
    }
    (tmp_path / "theirs").mkdir()
    for name, text in others.items():
        (path := tmp_path / name).write_text(text)
        editor.send(path, text)
        assert await editor.complete_at(editor.place(path, text + CURSOR)) == {}
    (lone := tmp_path / "lone.yaml").touch()
    assert await editor.type(lone, "kind: Plan\nid: a\nnodse: []\n")
    assert [uri for uri in editor.shown if uri.startswith(tmp_path.as_uri())] == [lone.as_uri()]
    assert await editor.type(lone, "kind: Pl\nid: a\n")


@in_one_loop
async def test_the_configuration_is_checked_and_never_quoted(editor, home):
    (config := home / "config.yaml").touch()
    text = "connections:\n  a: {format: embedded, apiKeyEnv: sk-Secret}\n"
    [found] = await editor.type(config, text)
    assert found.range.start.line == 1
    assert "Secret" not in found.message
    assert "dice.roll" in await editor.complete(config, "policy:\n  denyTools: [‸")


COMPLETIONS = [
    (node("‸"), "prompt tool set planId nodes when", "id kind"),
    (node("prompt: Hi\n    wri‸"), "writeTo returns", "prompt tool args"),
    (node("tool: dice.roll\n    args: {‸"), "formula", "path"),
    (node("onFailure: ‸"), "fail skip", "prompt"),
    (node("prompt: Hi\n    returns: {a: ‸}"), "string integer", "prompt"),
    (node("profileId: k‸"), "keeper writer", "short prompt"),
    (node("context: ‸"), "short", "keeper"),
    (node("planId: ‸"), "turn", "keeper"),
    (node("tool: work‸"), "dice.roll workspace.read_file", "workspace.finish"),
    (node("prompt: Hi\n    allowedTools: [dice.roll, ‸"), "workspace.finish", "prompt"),
    (node("prompt: Hi\n    reads: [pack/‸]"), "pack/rules.md", "prompt"),
    (node('prompt: "她😀 {{ ‸'), "state nodes char words", "loop result"),
    (node("prompt: |\n      Hi\n      {{ nodes.‸"), "judge first-draft", "last new"),
    (node("prompt: Hi {{ nodes.judge.s‸ }}"), "score text", "gist"),
    (node("prompt: Hi {{ nodes['‸"), "first-draft", "last"),
    (node("prompt: Hi {{ char | ‸"), "upper truncate", "state"),
    (node("prompt: Hi {% for t in inputs.topics %}{{ t.‸"), "名字", "topics"),
    (node("prompt: Hi {{ char }} ‸"), "", "state"),
    (node("prompt: Hi # {{ ‸"), "", "state"),
    (node("prompt: Hi\n    when: state.‸"), "trust", "topics"),
    (node("prompt: Hi\n    checks: [{that: words(r‸"), "result", "that"),
    (node("set: {‸}"), "trust", "state"),
    (node("tool: dice.roll\n    args: {formula: '{{ state.‸"), "trust", "state"),
    (node("nodes: [{id: in, prompt: a}]\n    repeat: {max: 2, until: nodes.‸}"), "in", "last"),
    (
        node("forEach: {in: inputs.topics, max: 2}\n    nodes: [{id: a, prompt: '{{ item.‸'}]"),
        "名字",
        "topics",
    ),
    (PLAN + "outputs:\n  a: nodes.‸", "judge first-draft", "trust"),
    (node("prompt: Hi {{ state.‸").replace("Judge.", "a: b: c"), "trust", "topics"),
    (node("prompt: Hi {{ state.‸").replace("integer}\n  - id: f", "\n  - id: f"), "trust", "a"),
    (node("prompt: Hi {{ state.‸").replace("\n", "\r\n"), "trust", "topics"),
    (PLAN + "---\nkind: Test\nid: a\n‸", "turns", "nodes"),
    (PLAN + "---\nkind: Test\nid: a\nplan: ‸", "turn keeper", "short"),
    (PLAN + "---\nkind: Test\nid: a\nturns: [{expect: [‸", "reply outputs nodes", "result"),
    (PLAN + "---\nkind: Test\nid: a\nturns: [{expect: [nodes.judge.‸", "score", "reply"),
    (PLAN + "---\nkind: Test\nid: a\nturns:\n  - script:\n      ‸", "judge", "score"),
    (PLAN + "  - i‸\n    prompt: Hi\n", "id", "prompt"),
    ("‸", "kind id", "nodes"),
    ("kind: ‸", "Plan Profile ContextFrame", "id"),
    (PLAN + "---\nkind: Profile\n‸", "id extends tools", "nodes"),
    (PLAN + "---\nkind: Profile\nid: a\ntools: ‸", "careful", "warm"),
    (PLAN + "---\nkind: Profile\nid: a\npreset: ‸", "warm", "careful"),
    (PLAN + "---\nkind: Profile\nid: a\ntools:\n  maxCallsPerTool:\n    ‸", "dice.roll", "allow"),
    (PLAN + "---\nkind: ContextFrame\nid: a\ncomponents:\n  - type: Plan‸", "Text Plan", "role"),
    (PLAN + "---\nkind: ContextFrame\nid: a\ncomponents: [{type: Text, ‸}]", "text role", "last"),
    (PLAN + "---\nkind: Preset\nid: a\nprompts: [{id: a, text: '{{ ‸'}]", "", "state"),
]


@in_one_loop
@pytest.mark.parametrize(("text", "wanted", "unwanted"), COMPLETIONS, ids=range(len(COMPLETIONS)))
async def test_completion_offers_what_suits_the_place(editor, plan, text, wanted, unwanted):
    offered = set(await editor.complete(plan, text))
    assert offered >= set(wanted.split())
    assert not offered & set(unwanted.split())


@in_one_loop
async def test_a_profile_is_offered_the_names_of_the_plan_that_uses_it(editor, plan):
    marked = PROFILES.replace("---", "instructions:\n  agentSystemPrompt: A {{ state.‸\n---", 1)
    assert list(await editor.complete(plan.with_name("profiles.yaml"), marked)) == ["trust"]


@in_one_loop
@pytest.mark.parametrize(
    ("line", "label", "replaced", "written"),
    [
        ("prompt: Hi\n    wri‸", "writeTo", "wri", "writeTo: "),
        ("tool: dice.r‸", "dice.roll", "dice.r", "dice.roll"),
        ("prompt: 😀你好 {{ state.tr‸ }}", "trust", "tr", "trust"),
        ('prompt: "{{ nodes.fi‸ }}"', "first-draft", ".fi", "['first-draft']"),
        ("prompt: A {{ nodes.fi‸ }}", "first-draft", ".fi", '["first-draft"]'),
    ],
)
async def test_a_completion_replaces_what_was_typed(editor, plan, line, label, replaced, written):
    item = (await editor.complete(plan, node(line)))[label]
    assert covered(node(line), item.text_edit.range) == replaced
    assert item.text_edit.new_text == written
    assert item.documentation


@in_one_loop
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("prompt: Hi\n    wri‸teTo: plan/a.md", "The file to which the reply is saved."),
        ("tool: dice‸.roll", "Roll dice fairly.\n\nArguments: formula."),
        ("prompt: 😀 {{ nodes.judge.sc‸ore }}", "nodes.judge.score: a whole number"),
        ("prompt: A {{ cl‸amp(1, 2, 3) }}", "clamp(value, low, high)"),
        ("profileId: kee‸per", "A Profile. Keeps the inn."),
        ("prompt: |\n      Rule: {{ state.tr‸ust }}: so", "state.trust: a whole number"),
        ("prompt: Plain wo‸rds", None),
    ],
)
async def test_hover_describes_the_word(editor, plan, line, said):
    assert await editor.hover(plan, node(line)) == said


@in_one_loop
@pytest.mark.parametrize(
    ("line", "file", "found"),
    [
        ("profileId: ke‸eper", "profiles.yaml", "kind: Profile\nid: keeper"),
        ("profileId: wri‸ter", "writers.yaml", "kind: Profile\nid: writer"),
        ("prompt: A {{ nodes.ju‸dge.score }}", "plan.yaml", "  - id: judge"),
        ("prompt: A {{ nodes['first-d‸raft'] }}", "plan.yaml", "  - id: first-draft"),
        ("prompt: A {{ nodes.judge.sc‸ore }}", "plan.yaml", "    returns: {score"),
        ("prompt: A\n    when: state.tr‸ust > 1", "plan.yaml", "  trust:"),
        ("set: {tr‸ust: 1}", "plan.yaml", "  trust:"),
        ("prompt: A {{ inputs.top‸ics }}", "plan.yaml", "  topics:"),
        ("prompt: A {{ text('pack/ru‸les.md') }}", "rules.md", "Hi"),
        ("prompt: A\n    reads: [pack/ru‸les.md]", "rules.md", "Hi"),
    ],
)
async def test_definition_leads_to_where_it_is_written(editor, plan, line, file, found):
    location = await editor.define(plan, node(line))
    assert location.uri.endswith(f"/{file}")
    assert text_from(location).startswith(found)


@in_one_loop
async def test_the_manifest_leads_to_its_plan_and_its_files(editor, plan):
    manifest = plan.with_name("pack.yaml")
    assert (await editor.define(manifest, "name: a\nmain: tu‸rn")).uri == plan.as_uri()
    (book := plan.with_name("lore.json")).write_text('{"entries": {}}')
    found = await editor.define(manifest, "name: a\nmain: turn\nlorebooks: [lo‸re.json]")
    assert found.uri == book.as_uri()


def test_the_keys_that_hold_tools_exist():
    models = {k: v for each in schemas().values() for k, v in each["definitions"].items()}
    for model, keys in TOOL_KEYS.items():
        assert set(keys) <= set(models[model]["properties"])


def test_without_pygls_the_command_names_the_extra():
    main = "import sys; sys.modules['pygls'] = None; from callsheet.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", main, "lsp"], capture_output=True, text=True)
    assert done.returncode == 2
    assert ".[lsp]" in done.stderr
