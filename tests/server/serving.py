"""Plans and habits that the host API's tests share."""

import json

PLAN = """
kind: Plan
id: scene
inputs:
  length: {type: integer, default: 100}
state:
  turns: {type: integer, default: 0}
nodes:
  - id: draft
    prompt: Reply in about {{ inputs.length }} words.
    writeTo: output/main.md
  - id: count
    set: {turns: state.turns + 1}
  - id: polish
    prompt: Polish {{ nodes.draft.text }}
    writeTo: output/main.md
"""
ASKING = PLAN + "    approvalRequired: true\n"


def pack(stage, name="scene", plan=PLAN):
    folder = stage.folder / name
    folder.mkdir()
    (folder / "pack.yaml").write_text(f"name: The {name}\nmain: scene\n")
    (folder / "plan.yaml").write_text(plan)
    return folder


def start(client, plan="scene", **body):
    response = client.post("/api/runs", json={"plan": plan, **body})
    assert response.status_code == 202, response.text
    return f"/api/runs/{response.json()['runId']}"


def streamed(client, run, until=None, **options):
    """To the run's end, or to the first event of that type."""
    events = []
    with client.stream("GET", f"{run}/stream", **options) as response:
        for line in response.iter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line[5:]))
                if events[-1]["type"] == until:
                    break
    return events


def ended(client, run):
    streamed(client, run)
    return client.get(run).json()


def refusal(response):
    error = response.json()["error"]
    assert list(error) == ["code", "message", "runId", "eventSeq", "retryable", "details"]
    return response.status_code, error["code"]
