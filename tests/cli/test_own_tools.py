"""`--tools`, and the examples of docs/tools.md."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.cli.shell import posix_only
from tests.support.model import call, last_of, text_of
from tests.support.tools import calling

PAGE = (Path(__file__).parents[2] / "docs/tools.md").read_text(encoding="utf-8")

DYING = """
import os, signal
from pathlib import Path

def pay(coins: int) -> None:
    with open("ledger", "a") as ledger:
        ledger.write(f"{coins}\\n")
    if Path("ledger").read_text().count("\\n") == 1:
        os.kill(os.getpid(), signal.SIGKILL)

print("Loaded.")
TOOLS = [pay]
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("shop", None)


def test_the_examples_run(shell, model, capsys):
    (shop, program), (scene, buy) = blocks("python"), blocks("yaml")
    for name, text in {"shop.py": shop, "scene.yaml": scene, "buy.yaml": buy}.items():
        Path(name).write_text(text)
    model.says(call("host.price", item="lantern"), "Three coins.")
    lint, run = (shell(*shlex.split(line)[1:]) for line in blocks("sh")[0].splitlines())
    assert (lint.err, run.status, run.out) == ("No problems.\n", 0, "Three coins.\n")
    assert "rope for 3 coins" in text_of(model.requests[0])
    assert last_of(model.requests[1]) == '{"item":"lantern","coins":12}'
    assert shell("lint", "scene.yaml").status == 1
    for command in ("explain", "compile", "explain --node draft"):
        assert shell(*command.split(), "scene.yaml", "--tools", "shop").status == 0
    assert shell("test", "--from-run", "last").status == 0
    exec(program, {"__name__": "__main__"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", program)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "FileNotFoundError"),
        ("def helper(): ...", "no list `TOOLS`"),
        ("\n1 / 0", "mine.py, line 2"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_module_that_cannot_be_used_is_a_wrong_call(shell, text, words):
    if text:
        Path("mine.py").write_text(text)
    done = shell("compile", "default-writer", "--tools", "mine.py")
    assert (done.status, done.out) == (2, "")
    assert words in done.err


@posix_only
def test_a_call_is_not_repeated_after_a_kill(shell, stage):
    Path("bank.py").write_text(DYING)
    plan = stage.file(calling("host.pay", "{coins: 3}"))
    assert shell.spawn("run", plan, "--tools", "bank.py").wait() == -9
    refused = shell("resume", "last")
    assert refused.status == 2 and "--tools MODULE" in refused.err
    waiting = shell("resume", "last", "--tools", "bank.py")
    assert (waiting.status, waiting.out, Path("ledger").read_text()) == (3, "", "3\n")
    assert "act: outcome unknown. host.pay was called and never answered" in waiting.err
    (approve,) = re.findall(r"callsheet (approve .*)", waiting.err)
    assert shell(*shlex.split(approve)).status == 0
    assert Path("ledger").read_text() == "3\n3\n"
