"""`kill` lets a command stop what it has started."""

import json
import subprocess
import time

import pytest

from tests.cli.shell import ONE_NODE, Terminal, finish, posix_only
from tests.mcp.servers import odd, survivors
from tests.support.model import Held

pytestmark = posix_only


def test_sigterm_leaves_no_mcp_server_behind(shell, stage):
    (stage.home / "config.yaml").write_text(json.dumps({"mcpServers": {"odd": odd()}}))
    process = shell.spawn("mcp", "call", "odd", "hang")
    while not (stage.home / "hanging").exists():
        time.sleep(0.01)
    process.terminate()
    assert (finish(process).status, survivors(stage)) == (130, [])


@pytest.mark.parametrize("command", ["run", "chat"])
def test_sigterm_cancels_the_run_and_ends_the_command(shell, stage, model, command):
    model.says(held := Held())
    process = shell.spawn(command, stage.file(ONE_NODE), stdin=subprocess.PIPE)
    process.stdin.write(b"Hello.\n")
    process.stdin.flush()
    assert held.asked.wait(30)
    process.terminate()
    assert process.wait(30) == 130
    assert b"Traceback" not in process.stderr.read()
    assert shell("show", "last", "--json").json["status"] == "cancelled"


@pytest.mark.parametrize(
    ("command", "waiting"),
    [(["chat", "writer"], "\n>\n"), (["chats", "delete", "c"], "Delete")],
)
def test_sigterm_ends_a_wait_for_the_keyboard(shell, stage, model, command, waiting):
    model.says("Hello.")
    shell("run", stage.file(ONE_NODE), "--chat", "c")
    terminal = Terminal(shell, *command, PROMPT_TOOLKIT_NO_CPR="1")
    terminal.wait_for(waiting)
    terminal.process.terminate()
    assert terminal.finish() == 130
    assert "Traceback" not in terminal.text
    assert shell("chats", "export", "c").status == 0
