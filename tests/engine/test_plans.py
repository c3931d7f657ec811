"""Strict plans of model nodes and tool nodes."""

import pytest

from tests.support.model import COMMIT, FINISH, Answer, call, last_of, text_of, tools_of, write

OUTLINE = "{id: outline, prompt: Plan it., writeTo: plan/outline.md}"
SAY = "{id: say, prompt: Say it., writeTo: output/main.md}"
LONG_ENOUGH = """[{that: 'words(text("output/main.md")) >= 3', message: Too short.}]"""


def loop(keys=""):
    return f"nodes: [{{id: draft, prompt: Go., expectedArtifacts: [output/main.md], {keys}}}]"


async def test_results_and_files_pass_from_node_to_node(stage, model):
    spec = f"""
    inputs: {{length: {{type: integer, default: 300}}}}
    nodes:
      - {OUTLINE}
      - id: middle
        nodes:
          - {{id: judge, prompt: Judge., returns: {{score: integer}}}}
          - {{id: look, tool: workspace.read_file, args: {{path: plan/outline.md, max_chars: "{{{{ nodes.judge.score }}}}"}}}}
      - id: say
        reads: [plan/*.md, scratch/**]
        prompt: "{{{{ inputs.length }}}} words on {{{{ nodes.look.text }}}}"
        writeTo: output/main.md
    """  # noqa: E501
    run = await stage.play(spec, "Rain {{ user }}", {"score": 4}, "It rains.", chat="c")
    assert (run.status, run.reply, run.usage.model_calls) == ("completed", "It rains.", 3)
    file = '<file path="plan/outline.md">\nRain {{ user }}\n</file>'
    assert last_of(model.requests[2]) == f"{file}\n\n300 words on Rain"
    assert [tools_of(request) for request in model.requests] == [[], [], []]
    assert "Rain" not in text_of(model.requests[1]), "each node is a fresh conversation"


async def test_a_node_has_its_own_profile_preset_and_model(stage, model):
    spec = """
    nodes:
      - id: say
        model: fast
        profileId:
          instructions: {agentSystemPrompt: "Be {{ char }}."}
          preset: {temperature: 0.5, maxOutputTokens: 77}
        prompt: Go.
        writeTo: output/main.md
    """
    run = await stage.play(spec, "Hi.")
    request = model.requests[0]
    assert request["messages"][0] == {"role": "system", "content": "Be Assistant."}
    assert (request["temperature"], request["max_tokens"]) == (0.5, 77)
    assert run.payloads("context_assembled")[0]["role"] == "fast"


@pytest.mark.parametrize(
    "reply", ['{"n": 2}', '```json\n{"n": 2}\n```', 'Here:\n```\n{"n":2}\n```\nOk']
)
async def test_json_may_be_fenced(stage, reply):
    run = await stage.play(
        f"nodes: [{{id: a, prompt: N., returns: {{n: integer}}}}, {SAY}]", reply, "x"
    )
    assert run.payloads("plan_node_completed")[0]["result"]["n"] == 2


async def test_a_bad_result_goes_back_with_the_reason(stage, model):
    spec = f"""
    nodes:
      - {{id: a, prompt: N., returns: {{n: integer}}, checks: [{{that: result.n > 1}}]}}
      - {SAY}
    """
    run = await stage.play(spec, "two", {"n": "2"}, {"n": 1})
    assert (run.code, run.usage.model_calls) == ("node.check_failed", 3)
    assert "not one JSON object" in last_of(model.requests[1])
    assert "must be a whole number" in last_of(model.requests[2])
    assert run.error.message.startswith("Node `a`: After 3 tries")


async def test_a_reply_is_saved_only_once_it_passes(stage):
    spec = f"nodes: [{{id: a, prompt: Go., writeTo: output/main.md, checks: {LONG_ENOUGH}}}]"
    run = await stage.play(spec, "", "No.", "Yes, it is.")
    assert [p["content"] for p in run.payloads("workspace_file_written")] == [run.reply]


async def test_prose_ends_a_loop_only_after_its_artifacts_and_checks(stage, model):
    replies = "Early.", write("No."), "Done.", write("Yes, it is."), "Done."
    run = await stage.play(loop(f"checks: {LONG_ENOUGH}"), *replies)
    assert (run.status, run.reply) == ("completed", "Yes, it is.")
    assert [p["reason"] for p in run.payloads("feedback_given")] == ["drift", "result"]


async def test_finish_is_refused_until_then_too(stage):
    spec = loop(f"checks: {LONG_ENOUGH}, retries: 1")
    run = await stage.play(spec, FINISH, write("No.") + FINISH, FINISH)
    assert run.tool_errors == ["artifact.missing", "node.check_failed"]
    assert (run.status, run.code) == ("failed", "node.check_failed")


@pytest.mark.parametrize("forbidden", [call("workspace.list_files"), COMMIT])
async def test_a_locked_node_fails_at_once_on_a_tool_it_does_not_allow(stage, model, forbidden):
    run = await stage.play(
        loop("allowedTools: [workspace.write_file]"), forbidden + write(), chat="c"
    )
    assert tools_of(model.requests[0]) == ["workspace_write_file", "workspace_finish"]
    assert (run.status, run.code, run.files) == ("failed", "plan.policy_violation", {})
    assert "plan_policy_violation" in run.types
    assert run.error.event_seq == run.events[-1].seq


async def test_a_locked_node_writes_only_its_own_files(stage):
    writes = write(path="persist/a.md") + write(path="scratch/a.md") + write()
    run = await stage.play(loop(), writes + FINISH)
    assert run.tool_errors == ["workspace.path_not_writable"]
    assert run.files.keys() == {"scratch/a.md", "output/main.md"}


async def test_a_node_has_its_own_round_limit(stage):
    run = await stage.play(loop("maxRounds: 1"), write(), FINISH)
    assert (run.code, run.usage.model_calls) == ("agent.max_tool_rounds_exceeded", 1)


async def test_a_node_that_names_the_commit_must_make_it(stage):
    spec = loop("allowedTools: [workspace.write_file, workspace.commit]")
    run = await stage.play(spec, write() + FINISH, COMMIT + FINISH, chat="c")
    assert (run.tool_errors, run.types.count("run_committed")) == (["agent.commit_required"], 1)


async def test_tool_nodes_obey_the_host_and_the_path_rules(stage):
    spec = """
    inputs: {path: string}
    nodes: [{id: a, tool: workspace.write_file, args: {path: "{{ inputs.path }}", content: x}}]
    """
    run = await stage.play(spec, inputs={"path": "../x"})
    assert (run.status, run.code) == ("failed", "workspace.invalid_path")
    denied = {"policy": {"denyTools": ["workspace.write_file"]}}
    run = await stage.play(spec, inputs={"path": "output/main.md"}, config=denied)
    assert (run.code, run.files) == ("plan.policy_violation", {})


@pytest.mark.parametrize(
    ("finish", "code"), [("length", "model.truncated"), ("content_filter", "model.refused")]
)
async def test_a_broken_reply_fails_the_run_and_keeps_the_workspace(stage, finish, code):
    run = await stage.play(f"nodes: [{OUTLINE}, {SAY}]", "Beats.", Answer("Half", finish=finish))
    assert (run.status, run.code, run.files) == ("failed", code, {"plan/outline.md": "Beats."})
    assert run.types[-3:] == ["model_failed", "plan_node_failed", "run_failed"]


async def test_a_node_with_no_tools_has_only_its_retries_however_it_errs(stage):
    run = await stage.play(f"nodes: [{SAY}]", *(call(f"invented_{n}") for n in range(5)))
    assert (run.status, run.usage.model_calls) == ("failed", 3)


async def test_a_file_that_is_to_be_read_must_exist(stage, model):
    spec = "nodes: [{id: say, prompt: Go., reads: [persist/notes.md], writeTo: output/main.md}]"
    run = await stage.play(spec)
    assert (run.status, model.requests) == ("failed", [])
    assert "persist/notes.md" in run.error.message


async def test_a_node_does_not_run_the_plan_of_its_profile(stage, model):
    own = "{plan: {nodes: [{id: other, prompt: Other., writeTo: output/main.md}]}}"
    spec = f"nodes: [{{id: say, profileId: {own}, prompt: Mine., writeTo: output/main.md}}]"
    run = await stage.play(spec, "Done.")
    assert (run.status, [last_of(request) for request in model.requests]) == (
        "completed",
        ["Mine."],
    )
