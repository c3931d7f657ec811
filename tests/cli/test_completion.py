import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.shell import ONE_NODE, PROGRAM, posix_only


@pytest.fixture
def tab(shell, monkeypatch):
    def press(line):
        with monkeypatch.context() as patch:
            patch.setenv("_CALLSHEET_COMPLETE", "bash_complete")
            patch.setenv("COMP_WORDS", f"callsheet {line}")
            patch.setenv("COMP_CWORD", str(len(line.split(" "))))
            patch.setattr("click.shell_completion.echo", lambda text, **_: printed.append(text))
            printed = []
            assert shell().status == 0
        (text,) = printed
        return (text.decode() if isinstance(text, bytes) else text).split()

    return press


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("li", ["plain,lint"]),
        ("chats ex", ["plain,export"]),
        ("run my", ["file,my"]),
        ("lint one tw", ["file,tw"]),
        ("run my --card in", ["file,in"]),
        ("--home aw", ["dir,aw"]),
        ("run my -m he", []),
        ("cat last ", []),
        ("show --config absent.yaml ", []),
    ],
)
def test_commands_and_paths(tab, line, offered):
    assert tab(line) == offered


def test_runs_chats_and_files_come_from_the_chosen_home(tab, shell, stage, model):
    model.says("Hello.", "Hello.")
    for chat in ("evening", "even;ing"):
        run = shell("run", stage.file(ONE_NODE), "--chat", chat, "-m", "Hi.", "--json").json

    assert tab("show ")[:2] == ["plain,last", f"plain,{run['runId']}"]
    assert tab("run my --chat ev") == tab("chats delete ev") == ["plain,evening"]
    assert tab("cat last out") == ["plain,output/main.md"]
    assert tab("--home away show ") == ["plain,last"]


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_manuals_line_works_in_bash(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")
    line = next(part for part in manual.split("`") if "bash_source" in part)
    (program := tmp_path / "callsheet").write_text(f'#!/bin/sh\nexec {shlex.join(PROGRAM)} "$@"\n')
    program.chmod(0o700)
    script = f"""PATH={shlex.quote(str(tmp_path))}:$PATH; {line}
        COMP_WORDS=(callsheet doc) COMP_CWORD=1; _callsheet_completion callsheet; echo $COMPREPLY"""
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert done.stdout == "doctor\n", done.stderr
