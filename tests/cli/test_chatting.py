import io
import json
import re
import shlex
from pathlib import Path

from tests.cli.shell import ONE_NODE, Terminal, posix_only
from tests.host.plans import card_file
from tests.support.model import Held


def texts(shell, name="c"):
    return [json.loads(line)["mes"] for line in shell("chats", "export", name).out.splitlines()[1:]]


def test_a_piped_session_obeys_each_line(shell, stage, model, monkeypatch):
    script = "One\\\ntwo\n/swipe\n/prev\n/continue\n/swipe 9\n/udno\n//etc\n/regenerate\n/undo\n"
    script += "/impersonate\n/state\n/help\n/quit\nUnsent"
    monkeypatch.setattr("sys.stdin", io.StringIO(script))
    model.says("A", "B", "C", "D", "E", "F")
    card = card_file(stage, first_mes="Hello.")
    done = shell("chat", stage.file(ONE_NODE), "--chat", "c", "--card", card)
    assert done.status == 0
    assert done.out.split()[:8] == ["A", "B", "A", "C", "D", "E", "F", "{"]
    for told in ("Ines: Hello.", "Swipe 1 of 2.", "no swipe 9", "Did you mean /undo?"):
        assert told in done.err
    assert texts(shell) == ["Hello.", "One\ntwo", "A C"]


@posix_only
def test_ctrl_c_cancels_each_run_and_the_session_goes_on(shell, stage, model):
    import signal

    held = [Held(), Held()]
    model.says(*held, "Answered.", "I wave")
    terminal = Terminal(
        shell, "chat", stage.file(ONE_NODE), "--chat", "c", PROMPT_TOOLKIT_NO_CPR="1"
    )
    terminal.wait_for("/help lists")
    for request, keys in zip(held, ["ac\x1b[Db\x05\x1b\rd\r", "/regenerate\r"], strict=True):
        terminal.type("\n>\n", keys)
        assert request.asked.wait(30)
        terminal.process.send_signal(signal.SIGINT)
        terminal.screen.reset()
        terminal.wait_for("ancelled")
    terminal.type("\n>\n", "/regenerate\r")
    terminal.wait_for("Answered.")
    terminal.type("\n>\n", "/impersonate\r")
    terminal.type("> I wave", "\x03")
    terminal.type("\n>\n", "\x04")
    assert terminal.finish() == 0
    assert texts(shell) == ["abc\nd", "Answered."]
    for request in held:
        request.release()


@posix_only
def test_deleting_asks_first(shell, stage, model):
    model.says("A")
    shell("run", stage.file(ONE_NODE), "--chat", "c")
    assert "--yes" in shell("chats", "delete", "c").err
    assert [chat["name"] for chat in shell("chats", "list", "--json").json] == ["c"]
    terminal = Terminal(shell, "chats", "delete", "c")
    terminal.type("[y/N]", "y\n")
    assert terminal.finish() == 0
    assert shell("chats", "list", "--json").json == []


def test_two_generation_flags_are_refused(shell, stage):
    done = shell("run", stage.file(ONE_NODE), "--chat", "c", "--swipe", "--quiet")
    assert done.status == 2 and "--swipe cannot go with --quiet" in done.err


def test_the_commands_of_the_manual_work(shell, stage, model, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/chats.md").read_text(encoding="utf-8")
    stage.file(ONE_NODE).rename("scene.yaml")
    Path("Seraphina.jsonl").write_text('{"name":"Seraphina","mes":"You are awake."}')
    monkeypatch.setattr("sys.stdin", io.StringIO())
    model.says(*["Words."] * 9)
    commands = re.findall(r"^callsheet (.*)", manual, re.MULTILINE)
    assert [shell(*shlex.split(command)).status for command in commands] == [0] * 10


def test_a_chat_is_exported_to_a_new_file(shell, stage, model):
    model.says("你好。")
    shell("run", stage.file(ONE_NODE), "--chat", "c", "-m", "Hi.")
    assert [shell("chats", "export", "c", "-o", "c.jsonl").status for _ in range(2)] == [0, 2]
    assert Path("c.jsonl").read_bytes() == shell("chats", "export", "c").out.encode()
