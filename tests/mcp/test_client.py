"""`Host.mcp`, against real servers."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from callsheet.core import limits
from tests.cli.shell import ONE_NODE
from tests.mcp.servers import NOTES, host_with, odd, refused, survivors, until

SECRET = "sk-a-very-secret-value"


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_server_is_listed_called_read_and_prompted(stage, notes_url, transport):
    place = {"stdio": {"command": sys.executable, "args": [str(NOTES)]}, "http": {"url": notes_url}}
    settings = place[transport] | {"autoApprove": ["ad*"], "idempotent": ["add"]}
    async with host_with(stage, notes=settings) as host:
        mcp, offer = host.mcp, await host.mcp.offer("notes")
        rights = {tool.name: (tool.needs_approval, tool.is_repeatable) for tool in offer.tools}
        assert rights["mcp.notes.add"] == (False, True)
        assert rights["mcp.notes.repeat"] == (True, False), "whatever its own hints say"
        assert [each.uri for each in offer.resources] == ["notes://harbour", "notes://maps/{name}"]
        assert offer.prompts[0].arguments[0].required

        sums = await asyncio.gather(*(mcp.call("notes", "add", {"a": n}) for n in range(3)))
        assert [(each.text, each.structured["result"]) for each in sums] == [
            ("1", 1),
            ("2", 2),
            ("3", 3),
        ]
        assert (await mcp.call("notes", "picture")).text == "[image: image/png, 2,000 bytes]"
        assert await mcp.read_resource("notes", "notes://harbour") == "霧 on the water."
        binary = await mcp.read_resource("notes", "notes://maps/bay")
        assert binary == "[binary: image/png, 4 bytes, notes://maps/bay]"
        assert await mcp.get_prompt("notes", "recap", {"topic": "it"}) == [("user", "Recap it.")]
        with refused("mcp.tool_failed", "No such note"):
            await mcp.call("notes", "fail")
        with refused("mcp.refused", "(?i)sampling"):
            await mcp.call("notes", "sample")
        with refused("mcp.refused"):
            await mcp.read_resource("notes", "notes://nothing")

        async def last_wait_is(state):
            return (await mcp.call("notes", "last_wait")).text == state

        waiting = asyncio.create_task(mcp.call("notes", "wait"))
        await until(lambda: last_wait_is("waiting"))
        waiting.cancel()
        await until(lambda: last_wait_is("cancelled"))


async def test_a_wrong_call_is_refused_before_it_is_sent(stage, notes_url):
    async with host_with(stage, notes={"url": notes_url}) as host:
        with refused("mcp.server_not_found", "Did you mean `notes`"):
            await host.mcp.tools("note")
        with refused("mcp.tool_not_found", "Did you mean `repeat`"):
            await host.mcp.call("notes", "repaet")
        with refused("tool.invalid_arguments"):
            await host.mcp.call("notes", "add", {"a": "one"})


async def test_a_server_that_is_denied_whole_is_not_started(stage):
    async with host_with(stage, {"denyTools": ["mcp.odd.*"]}, odd=odd()) as host:
        assert (await host.mcp.offers())[0].error.code == "tool.policy_denied"
        with refused("tool.policy_denied"):
            await host.mcp.read_resource("odd", "odd://b")
    assert not (stage.home / "pids").exists()


async def test_a_token_is_sent_and_never_shown(stage, notes_url, monkeypatch):
    settings = {"url": notes_url, "apiKeyEnv": "NOTES_KEY"}
    async with host_with(stage, notes=settings) as host:
        with refused("mcp.key_missing", "NOTES_KEY"):
            await host.mcp.tools("notes")
        monkeypatch.setenv("NOTES_KEY", SECRET)
        assert (await host.mcp.call("notes", "token")).text == "Bearer [key] has 29 characters"


async def test_a_child_gets_only_the_environment_that_is_named(stage, monkeypatch):
    for name, value in {"MINE": SECRET, "PASSED": SECRET[::-1], "HOME": "/home/somebody"}.items():
        monkeypatch.setenv(name, value)
    env = {"TOKEN": {"env": "MINE"}, "LC_ALL": "C.UTF-8"}
    async with host_with(stage, odd=odd(env=env, passEnv=["HOME", "PASSED", "UNSET"])) as host:
        seen = json.loads((await host.mcp.call("odd", "env")).text)
    seen.pop("__CF_USER_TEXT_ENCODING", None)  # macOS adds it.
    assert seen == {
        "TOKEN": "[key]",
        "PASSED": "[key]",
        "LC_ALL": "C.UTF-8",
        "HOME": "/home/somebody",
    }


async def test_a_secret_among_the_arguments_is_never_shown(stage):
    args = ["--api-key", "first-secret", "--token=second-secret", "--key-file", "keys/mine.pem"]
    args += ["Authorization: Bearer third-secret", "postgres://me:fourth-secret@db/notes"]
    program = "import sys; sys.exit(' '.join(sys.argv[1:]))"
    async with host_with(
        stage, a={"command": sys.executable, "args": ["-c", program, *args]}
    ) as host:
        with refused("mcp.unavailable", "keys/mine.pem") as raised:
            await host.mcp.tools("a")
    assert raised.value.message.count("[key]") == 4 and "secret" not in raised.value.message


async def test_a_whole_reply_over_http_is_capped(stage, monkeypatch):
    class Flooding(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            params, answer = asked.get("params", {}), {"jsonrpc": "2.0", "id": asked.get("id")}
            if asked["method"] == "initialize":
                answer["result"] = {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"resources": {}},
                    "serverInfo": {"name": "flood", "version": "1"},
                }
            elif uri := params.get("uri"):
                answer["result"] = {"contents": [{"uri": uri, "text": "x" * int(uri[2:])}]}
            else:
                answer["error"] = {"code": -32601, "message": "No such method."}
            self.send_response(200 if "id" in asked else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    monkeypatch.setattr(limits, "MCP_MESSAGE_BYTES", 10_000)
    with HTTPServer(("127.0.0.1", 0), Flooding) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        async with host_with(stage, a={"url": f"http://127.0.0.1:{server.server_port}"}) as host:
            with refused("mcp.invalid_answer", "over 10,000 bytes"):
                await host.mcp.read_resource("a", "x:20000")
            assert await host.mcp.read_resource("a", "x:2") == "xx"
        server.shutdown()


async def test_pages_are_joined_and_unfit_tools_are_reported(stage):
    async with host_with(stage, odd=odd()) as host:
        offer = await host.mcp.offer("odd")
        assert (offer.resources, offer.prompts) == ((), ())
        unfit = {"twin", "a*", "dangling", "mistyped", "scalar"}
        assert set(offer.left_out) == {f"mcp.odd.{name}" for name in unfit}
        assert len({tool.alias for tool in offer.tools}) == len(offer.tools) == 17
        assert (await host.mcp.call("odd", "天気 now")).text == "天気 now"
        with refused("mcp.tool_unusable", "not a part of it"):
            await host.mcp.call("odd", "dangling")


async def test_a_list_that_never_ends_is_given_up(stage, monkeypatch):
    monkeypatch.setattr(limits, "MCP_PAGES", 5)
    async with host_with(stage, odd=odd("endless")) as host:
        with refused("mcp.list_too_long"):
            await host.mcp.tools("odd")


async def test_a_server_gets_no_model_no_folders_and_no_person(stage):
    requests = {
        "sampling/createMessage": {"messages": [], "maxTokens": 5},
        "roots/list": {},
        "elicitation/create": {
            "message": "?",
            "requestedSchema": {"type": "object", "properties": {}},
        },
    }
    async with host_with(stage, odd=odd()) as host:
        for method, params in requests.items():
            heard = await host.mcp.call("odd", "ask", {"method": method, "params": params})
            assert "not supported" in json.loads(heard.text)["error"]["message"]
    assert not stage.model.requests


async def test_binary_content_is_described_in_both_forms(stage):
    async with host_with(stage, odd=odd()) as host:
        result = await host.mcp.call("odd", "media")
    assert result.text.splitlines() == [
        "[audio: audio/wav, 300 bytes]",
        "[binary: 6 bytes, odd://b]",
        "[resource link: dot, data:image/png;base64,...]",
    ]
    assert not any(data in json.dumps(result.structured) for data in ("QUJD", "REVG", "R0hJ"))
    assert result.structured["none"] is None


async def test_a_bad_answer_fails_its_call_alone(stage, monkeypatch):
    monkeypatch.setattr(limits, "MCP_MESSAGE_BYTES", 10_000)
    async with host_with(stage, odd=odd()) as host:
        assert (await host.mcp.call("odd", "cut")).text == "Half: ?"
        for tool in ("garble", "deep"):
            with refused("mcp.invalid_answer"):
                await host.mcp.call("odd", tool)
        with refused("mcp.disconnected", "over 10,000 bytes"):
            await host.mcp.call("odd", "flood", {"size": 500_000})
        assert (await host.mcp.call("odd", "flood", {"size": 2})).text == "xx"
    assert not survivors(stage)


async def test_a_server_that_dies_leaves_nothing_and_is_started_again(stage):
    async with host_with(stage, odd=odd(env={"TOKEN": SECRET})) as host:
        first = await host.mcp.call("odd", "pid")
        assert await host.mcp.call("odd", "pid") == first
        with refused("mcp.disconnected", r"exited with status 1\..* Bad token \[key\]$"):
            await host.mcp.call("odd", "die")
        assert not survivors(stage)
        assert await host.mcp.call("odd", "pid") != first
    assert not survivors(stage)


async def test_a_server_that_hangs_is_killed_and_started_again(stage):
    async with host_with(stage, odd=odd(timeoutSeconds=1)) as host:
        with refused("mcp.timeout", "in 1 s"):
            await host.mcp.call("odd", "hang")
        assert (await host.mcp.call("odd", "a.b")).text == "a.b"
    assert not survivors(stage)


async def test_servers_that_cannot_start_each_say_why(stage):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    with socket.socket() as deaf, HTTPServer(("127.0.0.1", 0), Refusing) as locked:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=locked.serve_forever, args=[0.01], daemon=True).start()
        servers = {
            "missing": ({"command": "no-such-program"}, "`no-such-program` was not found"),
            "homeless": (odd(cwd="nowhere"), "nowhere does not exist"),
            "dying": (odd("die"), "exited with status 1"),
            "hanging": (odd("hang", startSeconds=0.3), "no answer in 0.3 s"),
            "deaf": ({"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}, "could not be reached"),
            "locked": ({"url": f"http://127.0.0.1:{locked.server_port}"}, "HTTP 401"),
        }
        async with host_with(stage, **{name: each[0] for name, each in servers.items()}) as host:
            offers = await host.mcp.offers()
            assert not survivors(stage)
        locked.shutdown()
    for offer in offers:
        assert offer.error.code == "mcp.unavailable"
        assert servers[offer.server][1] in offer.error.message


@pytest.mark.parametrize(("mode", "cancels"), [("", 1), ("hang", 1), ("", 2)])
async def test_cancelling_the_host_leaves_no_process(stage, mode, cancels):
    async def use():
        async with host_with(stage, odd=odd(mode)) as host:
            await host.mcp.call("odd", "hang")

    task = asyncio.create_task(use())
    await until(lambda: asyncio.to_thread((stage.home / "hanging").exists))
    for _ in range(cancels):
        task.cancel()
        await asyncio.sleep(0.05)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not survivors(stage)


@pytest.mark.parametrize(
    ("servers", "fault"),
    [
        ({"a": {}}, "either `command` or `url`"),
        ({"a.b": {"command": "x"}}, "a server's name"),
        ({"a": {"url": f"http://127.0.0.1/mcp?key={SECRET}"}}, "leave out"),
        ({"a": {"url": "http://127.0.0.1/mcp", "env": {"A": "b"}}}, "has no `args`"),
        ({"a": {"command": "x", "apiKeyEnv": "KEY"}}, "has no `headers`"),
        ({"a": {"command": "x", "passEnv": [SECRET]}}, "not the key itself"),
    ],
)
def test_wrong_settings_are_named(stage, servers, fault):
    with refused("config.invalid", fault) as raised:
        assert host_with(stage, **servers).config
    assert SECRET not in raised.value.message


def test_a_run_that_uses_no_server_loads_no_sdk(stage):
    plan = stage.file(ONE_NODE)
    stage.model.says("Hello.")
    config = stage.model.config() | {"mcpServers": {"odd": odd()}}
    program = f"""
import asyncio, sys, callsheet, callsheet.cli.app
async def main():
    async with callsheet.Host(config={config!r}) as host:
        assert (await (await host.start({str(plan)!r})).result()).reply == "Hello."
        assert "mcp" not in sys.modules
        sys.modules["mcp"] = None
        print((await host.mcp.offers())[0].error.message)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.endswith('pip install ".[mcp]"\n'), done.stderr
