"""`callsheet mcp` and `/api/mcp`."""

import json
import re
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from pathlib import Path
from types import SimpleNamespace

import callsheet
from tests.cli.shell import Shell
from tests.mcp.servers import host_with
from tests.server.serving import refusal
from tests.support.server import Served


def test_the_command_line(stage, notes_url):
    shell, servers = Shell(), {"notes": {"url": notes_url}, "gone": {"command": "no-such-program"}}
    assert "No MCP servers" in shell("mcp", "list").err
    stage.home.mkdir(exist_ok=True)
    (stage.home / "config.yaml").write_text(json.dumps({"mcpServers": servers}))
    listed = shell("mcp", "list")
    assert listed.status == 1
    assert "mcp.notes.add(a, b) [needs approval]: Add two numbers." in listed.out
    assert "error[mcp.unavailable]" in listed.out
    assert shell("mcp", "list", "notes", "--json").json[0]["prompts"][0]["name"] == "recap"
    assert shell("mcp", "call", "notes", "repeat", "text=7", "times=2").out == "77\n"
    added = shell("mcp", "call", "notes", "add", "b=3", "--args", '{"a": 2}', "--json")
    assert added.json == {"text": "5", "structured": {"result": 5}}
    assert shell("mcp", "call", "notes", "fail").status == 1
    assert shell("mcp", "call", "notes", "add", "--args", "[]").status == 2
    assert shell("mcp", "read", "notes", "notes://harbour").out == "霧 on the water.\n"
    assert shell("mcp", "prompt", "notes", "recap", "topic=it").out == "user: Recap it.\n"


def test_over_http_only_approved_and_undenied_tools_run(stage, notes_url):
    notes = {"url": notes_url, "autoApprove": ["add", "picture"]}
    host = host_with(stage, {"denyTools": ["mcp.notes.picture"]}, notes=notes)
    with Served(SimpleNamespace(host=lambda: host)) as served:

        def post(path, **body):
            return served.client.post(f"/api/mcp/{path}", json=body)

        listed = served.client.get("/api/mcp")
        assert notes_url not in listed.text
        assert list(listed.json()[0]["leftOut"]) == ["mcp.notes.picture"]
        assert served.client.get("/api/mcp/notes").json() == listed.json()[0]
        assert post("notes/call", tool="add", args={"a": 2}).json()["text"] == "3"
        assert post("notes/read", uri="notes://harbour").json() == {"text": "霧 on the water."}
        prompted = post("notes/prompt", name="recap", args={"topic": "it"})
        assert prompted.json() == [{"role": "user", "text": "Recap it."}]
        assert refusal(post("notes/call", tool="fail")) == (403, "mcp.approval_required")
        assert refusal(post("notes/call", tool="picture")) == (403, "tool.policy_denied")
        assert refusal(post("other/call", tool="add")) == (404, "mcp.server_not_found")
        assert refusal(post("notes/call", tool="add", command="x")) == (400, "request.invalid")


async def test_the_examples_of_the_manual(stage, notes_url):
    page = (Path(__file__).parents[2] / "docs/mcp.md").read_text(encoding="utf-8")
    first, _, _, program, second, plan = re.findall(r"```(?:yaml|python)\n(.*?)```", page, re.S)
    stage.home.mkdir()
    for text, names in ((first, ("notes", "wiki")), (second, ("files", "everything"))):
        (stage.home / "config.yaml").write_text(text)
        assert callsheet.Host().mcp.names == names
    stage.compile(plan)
    (stage.home / "config.yaml").write_text(
        json.dumps({"mcpServers": {"notes": {"url": notes_url}}})
    )
    await eval(
        compile(program, "mcp.md", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT), {"callsheet": callsheet}
    )
