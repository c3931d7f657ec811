import io
import re
import shlex
from pathlib import Path

import pytest

from tests.support.model import COMMIT, FINISH, text_of, write
from tests.tavern.made import preset, profile, prompt, saved

MANUAL = (Path(__file__).parents[2] / "docs/presets.md").read_text("utf-8")


def test_the_manuals_examples_work(shell, stage, model):
    saved(stage.folder, preset(prompt("main", "Rhyme."), "chatHistory", openai_max_tokens=300))
    model.otherwise = write() + COMMIT + FINISH
    lines = re.search(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1].splitlines()
    done = [shell(*shlex.split(line)[1:]) for line in lines]
    assert [each.status for each in done] == [0] * 4
    assert "warning[preset]: Replies are limited to 300" in done[0].err
    assert "  - Replies are limited to 300" in done[1].err
    assert model.requests == [model.requests[0]] * 3
    assert "Rhyme." in text_of(model.requests[0])

    path = stage.file(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert shell("run", "default-writer", "--preset", path, "-m", "Hi.").status == 0
    assert "Keep it short." in text_of(model.requests[-1])


def test_a_preset_that_serves_no_profile_is_warned_of(shell, stage, model):
    model.says(write() + COMMIT + FINISH)
    own = stage.file("kind: Profile\nid: own\nextends: default-writer\npreset: {topK: 1}")
    done = shell("run", own, "--preset", saved(stage.folder, preset()), "-m", "Hi.")
    assert "this one is not used" in done.err


def test_a_file_is_never_replaced(shell, stage):
    path = saved(stage.folder, profile())
    before = path.read_text()
    done = shell("import", path, "-o", path)
    assert (done.status, path.read_text()) == (2, before)
    assert shell("import", path).out.startswith("kind: Profile\n")


@pytest.mark.parametrize(
    ("name", "value", "status", "words"),
    [
        ("a.json", {"name": "A", "first_mes": "<% x %>"}, 0, "EJS"),
        ("a.json", {"entries": {"0": {"key": ["a"], "vectorized": True}}}, 0, "Vector"),
        ("a.jsonl", {}, 2, "callsheet chats import"),
        ("SKILL.md", {}, 2, "callsheet skills import"),
    ],
)
def test_other_files_are_not_converted(shell, stage, name, value, status, words):
    done = shell("import", saved(stage.folder, value, name), "-o", "out.yaml")
    assert (done.status, done.out, Path("out.yaml").exists()) == (status, "", False)
    assert words in done.err


def test_a_chat_is_told_what_its_preset_loses(shell, stage, monkeypatch):
    file = saved(stage.folder, preset(prompt("main", "Rhyme."), openai_max_tokens=300))
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert "warning[preset]: Replies are" in shell("chat", "writer", "--preset", file).err
