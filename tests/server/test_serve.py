"""`callsheet serve` as a process: what it prints, and how it stops and starts again."""

import asyncio
import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from callsheet import UsageError
from callsheet.server.plans import Plans
from callsheet.server.serving import check_exposure, listen
from callsheet.server.tokens import given_token, kept_token
from callsheet.store.runs import Runs
from tests.cli.shell import PROGRAM, posix_only
from tests.server.serving import ASKING, PLAN, ended, pack, refusal, start, streamed
from tests.support.model import Held
from tests.support.server import Served


@contextmanager
def serving(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "serve", folder, "--port", "0"], **pipes) as process:
        try:
            said = "".join(process.stdout.readline() for _ in range(4))
            url, process.token = re.search(r"(http://127.0.0.1:\d+)/#token=(\S+)", said).groups()
            assert f"{url}/v1\n" in said
            headers = {"Authorization": f"Bearer {process.token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as client:
                yield process, client
        finally:
            process.kill()


@posix_only
def test_a_stop_keeps_paid_work_and_the_next_server_goes_on(stage, model, monkeypatch):
    monkeypatch.delenv("CALLSHEET_TOKEN", raising=False)
    stage.home.mkdir()
    (stage.home / "config.yaml").write_text(json.dumps(model.config()))
    model.says(draft := Held("Draft."), stuck := Held(), polish := Held())
    folder = pack(stage)
    with serving(folder) as (first, client):
        run = start(client, chat="evening", message="Hello.")
        draft.asked.wait(30)
        slow = start(client)
        stuck.asked.wait(30)
        with client.stream("GET", f"{run}/stream") as stream:
            first.send_signal(signal.SIGTERM)
            assert "Stopping" in first.stderr.readline()
            late = client.post("/api/runs", json={"plan": "scene"})
            assert refusal(late) == (503, "server.stopping")
            draft.release()
            lines = stream.iter_lines()
            next(line for line in lines if "model_completed" in line)
            first.send_signal(signal.SIGINT)
            assert (first.wait(30), first.stderr.read()) == (0, "")
    assert len(model.requests) == 2

    model.otherwise = "Polished."
    with serving(folder) as (second, client):
        assert second.token == first.token
        polish.asked.wait(30)
    with Served(stage, folder) as third:
        assert ended(third.client, slow)["status"] == "completed"
        assert ended(third.client, run)["reply"] == "Polished."
        turns = third.client.get(f"{run}/turns").json()
        assert [turn["text"] for turn in turns if turn["nodeId"] == "draft"] == ["Draft."]
    assert list((stage.home / "serving").iterdir()) == []
    assert (stage.home / "server-token").stat().st_mode & 0o077 == 0


async def test_a_run_interrupted_elsewhere_is_left_alone(stage, model):
    model.says(held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(PLAN))
        await asyncio.to_thread(held.asked.wait, 30)
        await host.suspend(0)
        assert (await run.result()).status == "interrupted"
    with Served(stage, pack(stage)) as served:
        assert served.client.get("/api/runs/last").json()["status"] == "interrupted"
    assert len(model.requests) == 1


async def test_a_run_can_be_cancelled_while_it_is_being_suspended(stage, model):
    model.says(held := Held())
    async with stage.host() as host:
        run = await host.start(stage.compile(PLAN))
        await asyncio.to_thread(held.asked.wait, 30)
        suspending = asyncio.create_task(host.suspend(60))
        await asyncio.sleep(0.01)
        assert (await run.cancel()).status == "cancelled"
        await suspending


def test_a_turn_that_waits_for_its_chat_does_not_start_during_a_stop(stage, model):
    model.says(held := Held())
    with Served(stage, pack(stage)) as served, ThreadPoolExecutor() as pool:
        start(served.client, chat="evening", message="One.")
        held.asked.wait(30)
        body = {"plan": "scene", "chat": "evening", "message": "Two."}
        queued = pool.submit(served.client.post, "/api/runs", json=body)
        while served.site.runs_under_way < 2:
            served.call(asyncio.sleep(0.001))
        served.call(served.site.stop(0))
        assert refusal(queued.result()) == (503, "server.stopping")
        assert len(served.client.get("/api/chats/evening/messages").json()) == 1


@pytest.mark.parametrize(
    ("address", "names", "has_token"),
    [("0.0.0.0", [], True), ("0.0.0.0", ["desk"], False), ("", [], False), ("::1", ["a:1"], True)],
)
def test_other_machines_are_let_in_only_on_purpose(address, names, has_token):
    check_exposure("0.0.0.0", ["desk", "fd00::1"], has_own_token=True)
    with pytest.raises(UsageError, match="--allow-host"):
        check_exposure(address, names, has_token)


def test_what_cannot_be_served_is_told_at_once(stage, monkeypatch):
    with listen("127.0.0.1", 0) as taken, pytest.raises(UsageError, match="--port 0"):
        listen(*taken.getsockname())
    with pytest.raises(UsageError, match="no file or folder"):
        Plans([stage.folder / "missing"])
    with pytest.raises(UsageError, match="holds no pack"):
        Plans([stage.folder])
    folder = pack(stage)
    assert Plans([stage.folder, folder / "pack.yaml"]).names() == ["scene"]
    (stage.folder / "scene.yaml").write_text(PLAN)
    with pytest.raises(UsageError, match="both be called `scene`"):
        Plans([folder, stage.folder / "scene.yaml"])
    monkeypatch.setenv("CALLSHEET_TOKEN", "hunter2")
    with pytest.raises(UsageError, match="16 to 512") as refused:
        given_token()
    assert "hunter2" not in refused.value.message


def test_a_token_file_saved_by_an_editor_is_read(stage):
    token = kept_token(stage.home)
    (stage.home / "server-token").write_bytes(f"\ufeff{token}\r\n".encode())
    assert kept_token(stage.home) == token


def test_a_run_is_marked_before_the_store_has_it(stage, model, monkeypatch):
    create, marked = Runs.create, []

    async def watched(runs, first, *rest):
        marked.append((stage.home / "serving" / first.run_id).exists())
        return await create(runs, first, *rest)

    monkeypatch.setattr(Runs, "create", watched)
    model.otherwise = "Words."
    with Served(stage, pack(stage)) as served:
        ended(served.client, start(served.client))
    assert (marked, list((stage.home / "serving").iterdir())) == ([True], [])


def test_an_approved_run_that_waited_for_its_chat_at_a_stop_is_resumed(stage, model):
    model.says("Draft.", held := Held())
    model.otherwise = "Words."
    folder = pack(stage, plan=ASKING)
    with Served(stage, folder) as served, ThreadPoolExecutor() as pool:
        run = start(served.client, chat="evening", message="One.")
        streamed(served.client, run, until="plan_node_awaiting_approval")
        start(served.client, chat="evening", message="Two.")
        held.asked.wait(30)
        approving = pool.submit(served.client.post, f"{run}/approve")
        while served.client.get(run).json()["status"] == "waiting":
            served.call(asyncio.sleep(0.001))
        served.call(served.site.stop(0))
        assert refusal(approving.result()) == (503, "server.stopping")
    with Served(stage, folder) as served:
        assert ended(served.client, run)["error"]["code"] == "chat.cursor_conflict"


def test_a_server_with_no_model_says_so_as_it_starts():
    with serving("writer") as (process, _):
        assert "No model is set" in process.stderr.readline()
