import json

import pytest

from callsheet.compiler import SpecError, compile_path, dump_compiled, lint_paths
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.tools import BUILTIN_TOOLS

PLAN = """\
kind: Plan
id: {id}
nodes:
  - id: reply
    prompt: |
      Say 你好 😀,
      {{{{ user }}}}.
    reads: [pack/notes/style.md]
    writeTo: output/main.md
"""
PACK = {
    "p/pack.yaml": "name: p\nmain: first\ncard: ./card.png\n",
    "p/card.png": b"\x89PNG\xff",
    "p/first.yaml": PLAN.format(id="first"),
    "p/more/second.yml": PLAN.format(id="second"),
    "p/preset.json": '{\n\t"kind": "Preset",\n\t"id": "cool"\n}',
    "p/notes/style.md": "\ufeffBe\r\nbrief.",
    "p/skills/a/data.yaml": "not: a document",
    "p/.env.txt": "KEY=1",
    "p/inner/pack.yaml": "name: inner\nmain: default-writer\n",
    "p/inner/own.md": "Not the outer pack's.",
}


def codes(path):
    return [found.code for found in lint_paths([path], BUILTIN_TOOLS)]


def test_a_pack_embeds_its_text_and_its_card(write):
    graph = compile_path(write(PACK) / "p", BUILTIN_TOOLS)
    assert graph.card == b"\x89PNG\xff"
    assert graph.files == {
        "pack/notes/style.md": "Be\nbrief.",
    }
    assert graph.skills == {"a/data.yaml": b"not: a document"}


@pytest.mark.parametrize(
    ("path", "main"),
    [
        ("pack.yaml", "first"),
        ("more/second.yml", "second"),
        ("preset.json", "first"),
        ("inner", "default-writer"),
    ],
)
def test_what_a_path_in_a_pack_runs(write, monkeypatch, path, main):
    monkeypatch.chdir(write(PACK) / "p")
    assert compile_path(path, BUILTIN_TOOLS).main == main


def test_lint_searches_folders_and_reports_each_fault_once(write):
    folder = write(PACK | {"p/inner/x.yaml": "kind: Preset", "lone.yaml": "id: x"})
    found = lint_paths([folder, folder / "p/inner/x.yaml"], BUILTIN_TOOLS)
    assert [each.file for each in found] == [
        str(folder / n) for n in ("lone.yaml", "p/inner/x.yaml")
    ]


def test_a_broken_file_does_not_make_its_ids_unknown(write):
    assert codes(write(PACK | {"p/first.yaml": "kind: ["}) / "p") == ["yaml-syntax"]


@pytest.mark.parametrize("target", ["secret.md", "."])
def test_no_link_leads_out_of_a_pack(write, target):
    folder = write(PACK | {"secret.md": "Mine."})
    (folder / "p/link.md").symlink_to(folder / target)
    assert codes(folder / "p") == ["outside-pack"]


def test_a_link_within_a_pack_is_followed(write):
    folder = write(PACK) / "p"
    (folder / "link.md").symlink_to("notes/style.md")
    assert compile_path(folder, BUILTIN_TOOLS).files["pack/link.md"] == "Be\nbrief."


def test_a_card_is_in_the_pack(write):
    manifest = "{name: p, main: first, card: ../secret.json}"
    assert codes(write(PACK | {"secret.json": "{}", "p/pack.yaml": manifest}) / "p") == [
        "missing-file"
    ]


@pytest.mark.parametrize("limit", ["PACK_FILES", "PACK_BYTES", "PLAN_NODES", "DOCUMENT_BYTES"])
def test_limits(write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert set(codes(write(PACK) / "p")) == {"too-large"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_on_windows_compiles_the_same(write, encoding):
    clean = compile_path(write(PACK) / "p", BUILTIN_TOOLS)
    saved = PACK["p/first.yaml"].replace("\n", "\r\n").encode(encoding)
    assert compile_path(write({"p/first.yaml": saved}) / "p", BUILTIN_TOOLS) == clean


def test_paths_that_hold_nothing_to_run(write):
    folder = write({"preset.yaml": "{kind: Preset, id: p}"})
    assert codes(folder / "preset.yaml") == []
    with pytest.raises(SpecError, match="nothing-to-run"):
        compile_path(folder / "preset.yaml", BUILTIN_TOOLS)
    with pytest.raises(UsageError, match="is not a pack"):
        compile_path(folder, BUILTIN_TOOLS)
    with pytest.raises(UsageError, match="`default-writer`"):
        compile_path("default-writter", BUILTIN_TOOLS)


def test_a_compiled_file_loads_as_it_was_and_is_no_part_of_its_pack(write):
    graph = compile_path(write(PACK) / "p", BUILTIN_TOOLS)
    folder = write({"p/out.json": dump_compiled(graph)}) / "p"
    assert compile_path(folder / "out.json", BUILTIN_TOOLS) == graph
    assert compile_path(folder, BUILTIN_TOOLS) == graph


@pytest.mark.parametrize(
    ("key", "value", "code"),
    [
        ("main", "other", "invalid-graph"),
        ("format", "callsheet.plan/9", "invalid-graph"),
        ("files", {"pack/notes/style.md": "", "output/main.md": ""}, "invalid-path"),
        ("node.profileId", "other", "invalid-graph"),
        ("node.plain", True, "invalid-graph"),
        ("node.locked", False, "unlocked-node"),
        ("node.maxRounds", 81, "exceeds-profile"),
        ("node.prompt", "{{ nodes.reply.text }}", "used-too-early"),
        ("node.returns", {"$ref": "file:///nowhere.json"}, "invalid-schema"),
        ("node.grant.tools", ["shell.run"], "unknown-tool"),
        ("node.grant.writable.roots", ["output", "pack"], "invalid-graph"),
        ("profiles.writer.tools.deny", ["workspace.*"], "tool-not-allowed"),
    ],
)
def test_an_edited_compiled_file_meets_the_same_rules(write, key, value, code):
    data = json.loads(dump_compiled(compile_path(write(PACK) / "p", BUILTIN_TOOLS)))
    *steps, last = key.split(".")
    part = data
    for step in steps:
        part = data["plans"]["first"]["nodes"][0] if step == "node" else part[step]
    part[last] = value
    with pytest.raises(SpecError) as raised:
        compile_path(write({"out.json": json.dumps(data)}) / "out.json", BUILTIN_TOOLS)
    assert [found.code for found in raised.value.diagnostics] == [code]


@pytest.mark.parametrize(
    "key", ["mcpServers: {a: {command: a}}", "connections: {}", "models: {}", "connectionRef: a"]
)
@pytest.mark.parametrize("head", ["name: p\nmain: first", "kind: Profile\nid: a"])
def test_a_pack_cannot_name_what_only_a_host_may(write, head, key):
    name = "pack" if head.startswith("name") else "profile"
    assert codes(write(PACK | {f"p/{name}.yaml": f"{head}\n{key}"}) / "p") == ["unknown-key"]
