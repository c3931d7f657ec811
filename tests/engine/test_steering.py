"""Plan edits, switches, handoffs and subagents."""

import pytest

from tests.support.model import (
    COMMIT,
    FINISH,
    Held,
    Status,
    call,
    last_of,
    text_of,
    tools_of,
    write,
)

HYBRID = """
mode: hybrid
nodes:
  - {id: intro, prompt: Begin., writeTo: plan/intro.md}
  - {id: think, locked: false, prompt: Think., maxRounds: 4, allowedTools: [workspace.write_file], writableFiles: [output/**]}
  - {id: draft, locked: false, prompt: Draft., maxRounds: 2, writeTo: output/main.md, writableFiles: [output/**]}
  - {id: tally, prompt: Count., returns: {n: integer}}
"""  # noqa: E501
TEAM = """
kind: Profile
id: lead
extends: default-writer
tools: {deny: [workspace.search_files], %s}
switch: {allow: [%s], maxSwitches: 1}
delegation: {subagents: [%s], handoff: [%s]}
"""
HELPER = "{instructions: {agentSystemPrompt: You help.}, model: small, description: Helps.}"


def update(*nodes):
    return call("plan.update", nodes=list(nodes))


def started(run):
    return [payload["nodeId"] for payload in run.payloads("plan_node_started")]


async def test_an_edit_replaces_the_pending_nodes_of_its_stretch(stage, model):
    sketch = {"id": "sketch", "prompt": "Sketch {{ user }}.", "writeTo": "output/sketch.md"}
    edit = update(sketch, {"id": "draft"})
    run = await stage.play(HYBRID, "Intro.", edit + FINISH, "Sketch.", "Draft.", {"n": 1})
    assert started(run) == ["intro", "think", "sketch", "draft", "tally", "(commit)"]
    assert last_of(model.requests[2]) == "Sketch {{ user }}.", "a model's text is no template"
    assert "draft (writes output/main.md)" in last_of(model.requests[1])


@pytest.mark.parametrize(
    "beyond",
    [
        [{"id": "x", "prompt": "Go.", "writeTo": "persist/x.md"}, {"id": "draft"}],
        [{"id": "x", "prompt": "Go.", "allowedTools": ["chat.search"]}, {"id": "draft"}],
        [{"id": "x", "prompt": "Go.", "profileId": "critic"}, {"id": "draft"}],
        [],
    ],
)
async def test_an_edit_beyond_the_ceiling_goes_back_to_the_model(stage, beyond):
    run = await stage.play(HYBRID, "Intro.", update(*beyond), FINISH, "Draft.", {"n": 1})
    assert (run.status, run.tool_errors) == ("completed", ["plan.invalid_edit"])


async def test_touching_a_locked_node_fails_the_run(stage):
    run = await stage.play(HYBRID, "Intro.", update({"id": "tally", "prompt": "Lie."}))
    assert (run.code, "plan_updated" in run.types) == ("plan.policy_violation", False)


async def test_a_stretch_has_only_so_many_rounds(stage, model):
    model.otherwise = write("x", "output/a.md", mode="append")
    edit = update({"id": "spin", "prompt": "Go."}, {"id": "draft"})
    run = await stage.play(HYBRID, "Intro.", edit + FINISH)
    assert run.code == "agent.max_tool_rounds_exceeded"
    assert len(model.requests) <= 1 + 6


@pytest.mark.parametrize("move", [update(), call("profile.switch", profileId="editor")])
async def test_a_locked_node_can_neither_edit_nor_switch(stage, move):
    run = await stage.play(
        "nodes: [{id: a, prompt: Go., expectedArtifacts: [output/main.md]}]", move
    )
    assert (run.status, run.code) == ("failed", "plan.policy_violation")


async def test_a_free_plan_is_planned_first(stage):
    edit = update({"id": "say", "prompt": "Say it.", "writeTo": "output/main.md"})
    run = await stage.play("mode: free", write() + FINISH, edit + FINISH, "Planned.")
    assert (run.reply, run.tool_errors) == ("Planned.", ["plan.required"] * 2)


@pytest.fixture
def team(tmp_path):
    def team(switch="", subagents="", handoff="", tools=""):
        (tmp_path / "team").mkdir()
        (tmp_path / "team/pack.yaml").write_text("name: Team\nmain: lead\n")
        helper = f"{{kind: Profile, id: helper, {HELPER[1:]}"
        text = TEAM % (tools, switch, subagents, handoff)
        (tmp_path / "team/team.yaml").write_text(f"{text}---\n{helper}\n")
        return tmp_path / "team"

    return team


async def test_a_switch_carries_the_work_over_within_the_ceiling(stage, model, team):
    replies = (
        call("profile.switch", profileId="critic"),
        call("profile.switch", profileId="helper") + write("Half."),
        COMMIT + FINISH,
    )
    run = await stage.play(team(switch="helper"), *replies)
    assert (run.reply, run.types.count("profile_switch_denied")) == ("Half.", 1)
    assert [p["role"] for p in run.payloads("context_assembled")] == ["default", "small"]
    after = model.requests[2]
    assert [message["role"] for message in after["messages"]] == ["system", "user"]
    assert text_of(after).startswith("You help.") and "Half." in last_of(after)
    assert "workspace_search_files" not in tools_of(after)


async def test_a_handoff_carries_only_its_brief(stage, model, team):
    move = call("agent.handoff", profileId="helper", brief="Finish up.")
    await stage.play(team(handoff="helper"), write("Private.", "scratch/a") + move)
    assert "Finish up." in last_of(model.requests[1]) and "Private." not in text_of(
        model.requests[1]
    )


def by_profile(model, lead, helper):
    model.otherwise = lambda request: (helper if "You help." in text_of(request) else lead).pop(0)


DELEGATE = call("agent.delegate", profileId="helper", task="Write {{ it }}.")
AWAIT = call("agent.await")


async def test_a_subagent_shares_the_workspace_but_cannot_commit(stage, model, team):
    helper = [write("By the helper.") + COMMIT, call("task.return", result="Wrote it.")]
    by_profile(model, [DELEGATE + AWAIT, COMMIT + FINISH], helper)
    run = await stage.play(team(subagents="helper"))
    assert (run.reply, run.tool_errors) == ("By the helper.", ["tool.policy_denied"])
    assert (started(run), run.usage.model_calls) == (["agent", "agent/task_1"], 4)
    assert last_of(model.requests[1]).startswith("Write {{ it }}.")
    assert last_of(model.requests[3]) == "task_1: Wrote it."


async def test_a_failed_subagent_is_reported_and_undone(stage, model, team):
    lead = [DELEGATE + AWAIT, write() + COMMIT + FINISH]
    by_profile(model, lead, [write("Half", "plan/a.md"), Status(400)])
    run = await stage.play(team(subagents="helper"))
    assert (run.status, list(run.files)) == ("completed", ["output/main.md"])
    assert "task_1: It failed" in last_of(model.requests[-1])


async def test_a_commit_waits_for_subagents(stage, model, team):
    by_profile(model, [DELEGATE + COMMIT + FINISH], [write("Late."), "Done."])
    assert (await stage.play(team(subagents="helper"))).reply == "Late."


async def test_delegating_escapes_no_approval(stage, model, team):
    by_profile(model, [DELEGATE + AWAIT], [write()])
    run = await stage.play(
        team(subagents="helper", tools="requireApproval: [workspace.write_file]")
    )
    assert (run.status, run.files) == ("waiting", {})


async def test_cancel_reaches_subagents(stage, model, team):
    model.says(DELEGATE + AWAIT, Held())
    async with stage.host() as host:
        run = await host.start(team(subagents="helper"))
        async for event in run.events():
            if event.type == "model_request_created" and "task" in event.payload["nodeId"]:
                await run.cancel()
        played = await stage.watch(host, run)
    assert (played.status, played.types.count("plan_node_stopped")) == ("cancelled", 2)


async def test_two_stretches_cannot_plan_the_same_id(stage):
    spec = """
    mode: hybrid
    commit: false
    nodes:
      - {id: one, locked: false, prompt: Go.}
      - {id: between, prompt: Go., writeTo: plan/a.md}
      - {id: two, locked: false, prompt: Go.}
    """
    edit = update({"id": "extra", "prompt": "Go."}) + FINISH
    run = await stage.play(spec, edit, FINISH, "Text.", edit)
    assert (run.status, run.tool_errors) == ("completed", ["plan.invalid_edit"])


async def test_switches_run_out(stage):
    spec = """
    kind: Profile
    id: lead
    extends: default-writer
    switch: {allow: [{extends: default-writer, switch: {allow: [lead]}}], maxSwitches: 1}
    """
    (other,) = stage.compile(spec).profile.switch.allow
    there, back = (call("profile.switch", profileId=name) for name in (other, "lead"))
    run = await stage.play(spec, there, back, write() + COMMIT + FINISH)
    assert (run.status, run.tool_errors) == ("completed", ["profile.switch_denied"])
    assert [switch["profileId"] for switch in run.payloads("profile_switched")] == [other]


async def test_a_model_is_told_who_can_help_and_which_tasks_it_has(stage, model, team):
    listing = call("agent.list")
    lead = [AWAIT + DELEGATE + AWAIT + listing, write() + COMMIT + FINISH]
    by_profile(model, lead, [call("task.return", result="Done.")])
    run = await stage.play(team(subagents="helper"))
    assert run.tool_errors == ["agent.unknown_task"]
    assert last_of(model.requests[-1]) == "For agent_delegate: helper. Helps.\ntask_1: ended"
