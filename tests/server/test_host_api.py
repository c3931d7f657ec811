import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import callsheet
from callsheet.core import limits
from callsheet.core.model import Native
from tests.server.serving import ASKING, PLAN, ended, pack, refusal, start, streamed
from tests.support import model as scripted
from tests.support.model import Held, Status
from tests.support.server import Served

MANUAL = (Path(__file__).parents[2] / "docs/server.md").read_text("utf-8")


def test_a_run_is_started_read_and_rolled_back(stage, model):
    model.says("Draft.", "Polished.")
    with Served(stage, pack(stage)) as served:
        client = served.client

        def get(path, **query):
            return client.get(path, params=query).raise_for_status().json()

        run = start(client, **json.loads(re.search(r"-d '(.*)'", MANUAL)[1]))
        events = streamed(client, run)
        shown = get(run)
        assert (shown["status"], shown["reply"]) == ("completed", "Polished.")
        assert (shown["chat"], shown["usage"]["modelCalls"]) == ("evening", 2)
        assert "about 60 words" in scripted.text_of(model.requests[0])
        assert [each["runId"] for each in get("/api/runs")] == [shown["runId"]]
        assert get("/api/runs", before=shown["runId"]) == []

        assert get(f"{run}/events") == events
        assert get(f"{run}/events", after=2, limit=3) == events[2:5]
        assert streamed(client, run, params={"after": 4}) == events[4:]
        again = client.get(f"{run}/stream?after=1", headers={"Last-Event-ID": "6"})
        assert re.findall(r"(?m)^id: (\d+)$", again.text) == [str(e["seq"]) for e in events[6:]]

        turns = [(turn["nodeId"], turn["text"]) for turn in get(f"{run}/turns")]
        assert turns == [("draft", "Draft."), ("polish", "Polished.")]
        assert get(f"{run}/state") == {"turns": 1}
        assert get(f"{run}/files") == [{"path": "output/main.md", "chars": 9}]
        assert get(f"{run}/files", at="start") == []
        assert get(f"{run}/files/output/main.md", at="draft")["text"] == "Draft."
        assert get(f"{run}/checkpoints")[0]["nodeId"] == "draft"
        assert "+Polished." in get(f"{run}/diff", start="polish")["files"][0]["patch"]
        assert [chat["name"] for chat in get("/api/chats")] == ["evening"]
        assert get("/api/chats/evening/messages", last=1)[0]["text"] == "Polished."

        undone = client.post(f"{run}/rollback", json={"to": "draft", "takeBackReply": True})
        assert undone.json()["restored"] == ["output/main.md"]
        assert [each["role"] for each in get("/api/chats/evening/messages")] == ["user"]

        assert refusal(client.get(f"{run}/files?at=nowhere")) == (404, "run.no_such_point")
        assert refusal(client.get(f"{run}/files/plan.yaml")) == (404, "workspace.not_found")
        assert refusal(client.get("/api/runs/nothing/stream")) == (404, "run.not_found")
        assert refusal(client.post(f"{run}/approve")) == (409, "approval.none_pending")


def test_runs_are_approved_rejected_retried_and_forked(stage, model):
    model.says("Draft.", "Polished.", "Again.", Status(400), "Retried.", "Other.")
    with Served(stage, pack(stage, plan=ASKING), pack(stage, "direct")) as served:
        client = served.client
        run = start(client, messages=[{"role": "user", "content": "Hello."}])
        streamed(client, run, until="status_changed")
        (asked,) = client.get(f"{run}/approvals").json()
        assert client.post(f"{run}/approve", json={"seq": asked["seq"] + 1}).status_code == 409
        with client.stream("GET", f"{run}/stream") as through_the_wait:
            body = {"node": "polish", "seq": asked["seq"], "edits": {"output/main.md": "Mine."}}
            assert client.post(f"{run}/approve", json=body).status_code == 202
            assert b"run_completed" in through_the_wait.read()
        assert "Mine." in client.get(f"{run}/events").text

        fork = client.post(f"{run}/fork", json={"node": "polish", "plan": "direct", "save": False})
        assert fork.json()["parent"] in run
        assert ended(client, "/api/runs/last")["reply"] == "Again."

        client.post(f"{run}/fork", json={"node": "polish", "plan": "direct"})
        assert ended(client, "/api/runs/last")["status"] == "failed"
        assert client.get("/api/runs/last/turns").json()[-1]["error"]["code"].startswith("model.")
        client.post("/api/runs/last/resume")
        assert ended(client, "/api/runs/last")["reply"] == "Retried."

        streamed(client, run := start(client), until="status_changed")
        client.post(f"{run}/reject", json={"reason": "Too dull."})
        assert "Too dull." in ended(client, run)["error"]["message"]


def test_runs_past_the_limit_are_refused_until_one_ends(stage, model):
    model.says("Draft.", held := Held(), "Polished.")
    with Served(stage, pack(stage, plan=ASKING), max_runs=1) as served:
        client = served.client
        streamed(client, waiting := start(client), until="status_changed")
        running = start(client)
        held.asked.wait(30)
        for path, body in [
            ("/api/runs", {"plan": "scene"}),
            (f"{waiting}/approve", {}),
            (f"{waiting}/resume", None),
            (f"{waiting}/fork", {"node": "draft"}),
        ]:
            assert refusal(busy := client.post(path, json=body)) == (429, "server.busy")
            assert busy.json()["error"]["retryable"]
        assert client.post(f"{running}/cancel").json()["status"] == "cancelled"
        assert client.post(f"{waiting}/approve").status_code == 202
        assert ended(client, waiting)["reply"] == "Polished."


def test_native_data_stays_in_the_journal(stage, model, monkeypatch):
    send = scripted._Handler._send
    signed = '"reasoning_details": [{"type": "reasoning.encrypted", "data": "SEALED"}], "role"'

    def send_signed(handler, status, kind, body):
        send(handler, status, kind, body.replace('"role"', signed))

    monkeypatch.setattr(scripted._Handler, "_send", send_signed)
    model.says(held := Held("Draft."), "Polished.")
    with Served(stage, pack(stage)) as served:
        run = start(served.client)
        with served.client.stream("GET", f"{run}/stream?deltas=true") as live:
            lines = live.iter_lines()
            next(lines)
            held.release()
            text = "\n".join(lines)
        assert "SEALED" not in text
        assert re.search(r'\n\ndata: [^\n]*"model_delta"', text), "a delta has no id"
        for path in ("events", "turns", "stream"):
            shown = served.client.get(f"{run}/{path}").text
            assert "Draft." in shown and "SEALED" not in shown
        kept = served.call(served.site.host.events("last"))
        parts = [p for e in kept if e.type == "model_completed" for p in e.fact.message.parts]
        assert "SEALED" in repr([part for part in parts if isinstance(part, Native)])


def test_edits_are_picked_up_and_broken_ones_are_not_run(stage, model):
    model.otherwise = "Words."
    folder = pack(stage)
    with Served(stage, folder) as served:
        client, plans = served.client, served.site.plans
        assert served.call(plans.get("scene")) is served.call(plans.get("scene"))
        (folder / "plan.yaml").write_text(PLAN.replace("Polish {{", "Shorten {{"))
        ended(client, start(client))
        assert "Shorten Words." in scripted.text_of(model.requests[-1])

        (folder / "more").mkdir()
        start(client)
        (folder / "more/extra.yaml").write_text("kind: Plam\nid: extra\n")
        refused = client.post("/api/runs", json={"plan": "scene"})
        assert refusal(refused) == (422, "spec.invalid")
        assert str(stage.folder) not in refused.text
        (listed,) = client.get("/api/plans").json()
        assert listed["diagnostics"][0]["file"] == "scene/more/extra.yaml"
        assert client.post("/api/lint", json={"plan": "scene"}).json() == listed["diagnostics"]
        assert len(client.get("/api/runs").json()) == 2

        (folder / "more/extra.yaml").unlink()
        start(client)
        shutil.rmtree(folder)
        gone = client.post("/api/runs", json={"plan": "scene"})
        assert "moved or removed" in gone.text and str(stage.folder) not in gone.text


def test_the_library_is_listed_linted_and_previewed(stage, model):
    denying = {"policy": {"denyTools": ["chat.*"]}}
    with Served(stage, pack(stage), "default-writer", config=denying) as served:
        client = served.client
        titles = {plan["name"]: plan["title"] for plan in client.get("/api/plans").json()}
        assert titles == {"scene": "The scene", "default-writer": "default-writer"}
        plan = client.get("/api/plans/scene").json()
        assert plan["inputs"]["length"]["default"] == 100
        assert list(plan["nodes"].items())[:2] == [("draft", "model"), ("count", "set")]
        assert "Did you mean `scene`?" in client.get("/api/plans/scenes").text

        tools = [tool["name"] for tool in client.get("/api/tools").json()]
        assert "workspace.commit" in tools and "chat.search" not in tools
        assert "default-writer" in [each["id"] for each in client.get("/api/profiles").json()]
        assert client.get("/api/profiles?plan=scene").json()[0]["settings"]["frame"]
        assert client.get("/api/skills").json() == []

        def lint(text):
            found = client.post("/api/lint", json={"text": text}).json()
            return [(each["file"], each["line"], each["code"]) for each in found]

        assert lint(PLAN) == lint("\ufeff" + PLAN.replace("\n", "\r\n")) == []
        assert [each[:2] for each in lint(PLAN.replace("inputs.len", "in.len"))] == [
            ("text.yaml", 10)
        ]
        assert lint("a: [") and lint(str(stage.folder / "scene/plan.yaml"))
        assert refusal(client.post("/api/lint", json={})) == (400, "request.invalid")

        body = {"plan": "scene", "node": "polish", "chat": "new", "message": "Knock knock."}
        prompt = client.post("/api/preview", json=body)
        assert "Knock knock." in prompt.text and "nodes.draft" in prompt.json()["placeholders"]
        assert (model.requests, client.get("/api/chats").json()) == ([], [])

        paths = client.get("/api/openapi.json").json()["paths"]
        for path, methods in paths.items():
            if path.startswith("/api/") and "/timeline" not in path:
                listed = re.sub(r"\{(\w+)\}", lambda found: found[1].upper(), path)
                assert all(f"`{verb.upper()} {listed}" in MANUAL for verb in methods), path


def test_open_streams_are_limited(stage, model, monkeypatch):
    monkeypatch.setattr(limits, "SERVER_STREAMS", 1)
    model.says(held := Held("Draft."), "Polished.")
    with Served(stage, pack(stage)) as served:
        run = start(served.client)
        with served.client.stream("GET", f"{run}/stream"):
            assert refusal(served.client.get(f"{run}/stream")) == (429, "server.busy")
        held.release()
        assert 200 in (served.client.get(f"{run}/stream").status_code for _ in range(1000))


def test_a_preview_uses_the_configuration_that_the_server_read(stage, model):
    (file := stage.folder / "elsewhere.yaml").write_text(json.dumps(model.config()))
    host = callsheet.Host(stage.home, config=file)
    with Served(SimpleNamespace(host=lambda: host), pack(stage)) as served:
        served.client.get("/api/tools")
        file.write_text("models: [half edited")
        previewed = served.client.post("/api/preview", json={"plan": "scene", "node": "draft"})
    assert previewed.status_code == 200, previewed.text
