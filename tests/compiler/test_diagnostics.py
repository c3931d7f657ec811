import json
import os
import re
from pathlib import Path

import pytest

from callsheet.compiler import SpecError, compile_path, lint_paths, render_diagnostics
from callsheet.tools import BUILTIN_TOOLS

FAULTS = Path(__file__).parent / "faults"
MANUAL = (Path(__file__).parents[2] / "docs/language.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", MANUAL))
DOCUMENTS = "---\n".join(text for name, text in EXAMPLES.items() if name != "pack.yaml")


@pytest.mark.parametrize("name", sorted(path.stem for path in FAULTS.glob("*.yaml")))
def test_wording_and_place(name, snapshot, monkeypatch):
    monkeypatch.chdir(FAULTS)
    snapshot.snapshot_dir = FAULTS
    found = lint_paths([f"{name}.yaml"], BUILTIN_TOOLS)
    snapshot.assert_match(render_diagnostics(found), f"{name}.txt")


def test_the_manuals_examples_make_a_sound_pack(write):
    assert len(EXAMPLES) == MANUAL.count("```yaml")
    folder = write(EXAMPLES)
    assert lint_paths([folder], BUILTIN_TOOLS) == []
    assert compile_path(folder, BUILTIN_TOOLS).main == "scene"


def mutations(pattern, change):
    stride = 1 if os.environ.get("CALLSHEET_MUTATIONS") == "all" else 5
    for found in list(re.finditer(pattern, DOCUMENTS))[::stride]:
        line = DOCUMENTS.count("\n", 0, found.start()) + 1
        yield found[0], line, DOCUMENTS[: found.start()] + change(found) + DOCUMENTS[found.end() :]


def test_each_misspelt_key_gives_one_diagnostic_on_its_line(linted):
    chosen_by_the_creator = {"length", "score", "notes", "cast", "scores", "votes", "speaker"}
    for key, line, text in mutations(r"(?<![\w.])[a-z]\w+(?=:\s)", lambda key: key[0] + "x"):
        if key not in chosen_by_the_creator:
            assert [found.line for found in linted(text)] == [line], (key, line)


@pytest.mark.parametrize("value", ["[[]]", "null"])
def test_each_value_of_the_wrong_type_gives_at_most_one_diagnostic(linted, value):
    for old, line, text in mutations(r"(?m)(?<=\w: )[\w./-]+(?=[,}]|$)", lambda _: value):
        found = linted(text)
        # Null stands for "left out" where a key is optional, and that may matter further on.
        assert len(found) <= 1 if value == "null" else [f.line for f in found] == [line], old


def test_compile_raises_with_every_diagnostic():
    with pytest.raises(SpecError) as raised:
        compile_path(FAULTS / "keys.yaml", BUILTIN_TOOLS)
    assert raised.value.diagnostics == lint_paths([FAULTS / "keys.yaml"], BUILTIN_TOOLS)
    assert "Did you mean `prompt`?" in str(raised.value)


def test_a_warning_does_not_stop_a_compile(compiled, linted):
    text = "{kind: Profile, id: p, tools: {deny: [web.*]}}"
    assert [found.severity for found in linted(text)] == ["warning"]
    assert compiled(text).profile.tools.deny == ("web.*",)


def test_json_and_github_formats(linted):
    found = linted("kind: Preset\nid: p\ntop_p: 1\n")
    assert json.loads(render_diagnostics(found, "json")) == [
        {
            "code": "unknown-key",
            "severity": "error",
            "message": "`top_p` is not a key here.",
            "file": found[0].file,
            "line": 3,
            "column": 1,
            "help": "Did you mean `topP`?",
        }
    ]
    assert render_diagnostics(found, "github").endswith(
        "line=3,col=1,title=unknown-key::`top_p` is not a key here. Did you mean `topP`?\n"
    )


@pytest.mark.parametrize("format", ["text", "json", "github"])
def test_a_document_cannot_write_to_the_terminal(linted, format):
    found = linted('kind: Preset\nid: p\n"\\e[2J\\n::error::\\x9b\u202e": 1\n')
    shown = render_diagnostics(found, format)
    assert "unknown-key" in shown
    assert not re.search("[\x1b\x9b\u202e]|\n::", shown)


def test_a_long_line_is_cut_around_the_fault(linted):
    found = linted("{kind: Preset, id: p, stop: [" + "word, " * 200 + "5]}")
    excerpt, carets = render_diagnostics(found).splitlines()[3:5]
    assert len(excerpt) < 200
    assert excerpt[carets.index("^")] == "5"
