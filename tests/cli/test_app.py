import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from callsheet.cli.app import app
from tests.cli.shell import ONE_NODE, finish

MANUAL = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")


def commands(group=app, above=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))
        else:
            yield " ".join((*above, name))


@pytest.mark.parametrize("name", list(commands()))
def test_every_command_has_an_example_and_is_in_the_manual(shell, name):
    assert f"Example:\n    callsheet {name}" in shell(*name.split(), "--help").out
    assert re.search(rf"^\| (`[^|]*`, )?`{name}", MANUAL, re.MULTILINE)


def test_the_manuals_session_runs(shell, model):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", MANUAL, re.S))
    Path("scene.yaml").write_text(blocks["yaml"])
    model.says("First.", "Second.")
    for line in blocks["sh"].splitlines():
        done = shell(*shlex.split(line)[1:])
        assert done.status == 0, done.err
    assert json.loads(done.out.splitlines()[-1])["swipes"] == ["First.", "Second."]


def test_version(shell):
    assert shell("--version").out == f"callsheet {version('callsheet')}\n"


@pytest.mark.parametrize("before", [True, False])
def test_home_and_config_go_on_either_side_of_the_command(shell, stage, model, before):
    Path("other.yaml").write_text(json.dumps(model.config(modelId="other")))
    places, call = ["--home", "away", "--config", "other.yaml"], ["run", stage.file(ONE_NODE)]
    model.says("Hello.")
    assert shell(*(places + call if before else call + places)).status == 0
    assert model.requests[0]["model"] == "other"
    assert len(shell("runs", "--json", "--home", "away").json) == 1
    assert shell("runs", "--json").json == []


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("lnt", "No such command"),
        ("lint", "Missing argument"),
        ("lint absent.yaml", "no file or folder absent.yaml"),
        ("show last", "error[run."),
        ("chats export absent", "absent"),
        ("run default-writer --model opnai/x", "Did you mean `openai`?"),
        ("run default-writer --swipe", "name the chat"),
        ("run default-writer --card absent.json", "absent.json"),
        ("run default-writer --config absent.yaml", "absent.yaml"),
        ("compile default-writer -o absent/plan.json", "cannot be written"),
        ("show \udcff", "not valid Unicode"),
    ],
    ids=ascii,
)
def test_a_wrong_call_exits_with_2(shell, call, said):
    done = shell(*call.split())
    assert (done.status, done.out) == (2, "")
    assert said in done.err


def test_lint_in_each_format(shell, stage):
    bad = stage.file(ONE_NODE.replace("writeTo", "writeToo"))
    text = shell("lint", bad)
    assert text.status == 1
    assert "writeTo`?" in text.out
    found = shell("lint", bad, "--format", "json").json[0]
    assert list(found) == ["code", "severity", "message", "file", "line", "column", "help"]
    assert shell("lint", bad, "--format", "github").out.startswith("::error file=")
    assert shell("run", bad).status == shell("compile", bad).status == 2


def test_lint_loads_nothing_that_only_a_run_needs(shell, stage):
    done = finish(shell.spawn("lint", stage.file(ONE_NODE), env={"PYTHONPROFILEIMPORTTIME": "1"}))
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert done.status == 0
    assert "click" in loaded
    assert not loaded & {"callsheet.engine", "callsheet.store.store", "httpx", "rich", "sqlite3"}


def test_a_compiled_plan_runs_and_replaces_only_its_like(shell, stage, model):
    source = stage.file(ONE_NODE)
    for _ in range(2):
        assert shell("compile", source, "-o", "plan.json").status == 0
    assert shell("compile", source, "-o", source).status == 2
    assert shell("compile", source).out == Path("plan.json").read_text(encoding="utf-8")
    model.says("Hello.")
    assert shell("run", "plan.json").out == "Hello.\n"
