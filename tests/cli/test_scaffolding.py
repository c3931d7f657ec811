import json
import re
import shlex

import pytest

from callsheet.cli.output import shell_words


def test_a_new_pack_does_all_that_init_suggests(shell, model):
    made = shell("init", "my pack")
    model.says({"action": "risky"}, "The door gives way with a crash.")
    suggested = re.findall(r"^  callsheet (.*?)(?: --model local)?$", made.err, re.MULTILINE)
    linted, tested, ran = (shell(*shlex.split(line)) for line in suggested)

    assert (linted.status, linted.out) == (0, "")
    assert tested.out == "ok    risk-raises-the-tension\n1 test: 1 passed, 0 failed.\n"
    assert (ran.status, ran.out) == (0, "The door gives way with a crash.\n")
    assert not any("tools" in request for request in model.requests)


def test_each_file_names_a_schema_that_is_there(shell, tmp_path):
    shell("init", "new")
    files = list((tmp_path / "new").glob("*.yaml"))
    assert len(files) == 3
    for file in files:
        hook = re.match(r"# yaml-language-server: \$schema=(.+)", file.read_text("utf-8"))
        assert "properties" in json.loads((file.parent / hook[1]).read_text("utf-8"))


@pytest.mark.parametrize(("taken", "folder"), [("tests.yaml", "."), ("notes", "notes")])
def test_nothing_is_overwritten(shell, tmp_path, taken, folder):
    (tmp_path / taken).write_text("mine")
    before = sorted(tmp_path.iterdir())
    done = shell("init", folder)

    assert (done.status, done.out) == (2, "")
    assert taken in done.err
    assert (tmp_path / taken).read_text() == "mine"
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("example", ["tavern", "ticket-triage"])
def test_an_example_is_copied_with_its_other_files(shell, example):
    made = shell("init", "mine", "--example", example)
    suggested = re.findall(r"^  callsheet (.*)$", made.err, re.MULTILINE)
    assert [shell(*line.split()).status for line in suggested] == [0, 0, 0]


def test_an_unknown_example_lists_the_others(shell):
    done = shell("init", "mine", "--example", "schemas")
    assert done.status == 2
    assert "critics, game-turn" in done.err


def test_commands_to_copy_are_quoted_as_windows_needs(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert shell_words(r"packs\inn", "my pack") == r'packs\inn "my pack"'
