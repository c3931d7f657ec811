"""A profile with no plan: one unlocked tool loop, in which the model commits."""

from tests.support.model import COMMIT, FINISH, call, last_of, text_of, tools_of, write

LIST = call("workspace.list_files")


def profile(keys):
    return f"kind: Profile\nid: mine\nextends: default-writer\n{keys}"


async def test_the_timeline_of_a_run(stage, snapshot):
    run = await stage.play(
        "default-writer", write("One."), write(" Two.", mode="append") + COMMIT, FINISH, chat="c"
    )
    assert (run.status, run.reply, run.usage.model_calls) == ("completed", "One. Two.", 3)
    lines = (f"{e.seq} {e.level} {e.type} {e.payload.get('tool', '')}".strip() for e in run.events)
    snapshot.assert_match("\n".join(lines) + "\n", "timeline.txt")


async def test_the_prompt_only_grows(stage, model):
    await stage.play("default-writer", write(), write("+", mode="append"), "Oops", COMMIT + FINISH)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == before["tools"]


async def test_neither_prose_nor_tool_results_reach_the_chat(stage):
    await stage.play(
        "default-writer", "Prose.", write(), LIST, COMMIT, FINISH, chat="c", message="Hi"
    )
    assert [line["mes"] for line in await stage.chat("c")] == ["Hi", "The reply."]


async def test_drift_is_captured_and_gets_one_reminder(stage, model):
    run = await stage.play("default-writer", "First.", "Second.")
    assert (run.status, run.code, run.reply) == ("failed", "model.tool_call_required", None)
    assert run.files["output/direct_output.md"] == "Second."
    assert "write output/main.md, then call workspace_commit" in last_of(model.requests[1])
    assert run.error.event_seq == run.events[-1].seq


async def test_drift_after_a_commit_is_partial_success(stage):
    run = await stage.play("default-writer", write() + COMMIT, "Done!", "Really.", chat="c")
    assert (run.status, run.code) == ("partial_success", "model.tool_call_required")
    assert [line["mes"] for line in await stage.chat("c")] == [run.reply] == ["The reply."]


async def test_a_foreground_run_commits_before_it_finishes(stage):
    run = await stage.play("default-writer", write() + FINISH, COMMIT, FINISH)
    assert (run.status, run.tool_errors) == ("completed", ["agent.commit_required"])


async def test_a_background_run_need_not(stage):
    run = await stage.play(profile("run: {presentation: background}"), FINISH, chat="c")
    assert (run.status, run.reply, await stage.chat("c")) == ("completed", None, [])


async def test_finish_waits_for_the_other_calls_of_its_reply(stage):
    run = await stage.play("default-writer", FINISH + write() + COMMIT)
    assert (run.status, run.reply) == ("completed", "The reply.")


async def test_a_missing_required_artifact_fails_the_run(stage):
    run = await stage.play("default-writer", write(path="scratch/a.md") + write(" \n") + COMMIT)
    assert (run.status, run.code) == ("failed", "artifact.missing")
    assert run.files["scratch/a.md"] == "The reply."


async def test_rounds_run_out(stage):
    run = await stage.play(profile("tools: {maxRounds: 2}"), LIST, LIST, LIST)
    assert (run.code, run.usage.model_calls) == ("agent.max_tool_rounds_exceeded", 2)


async def test_calls_run_out_but_the_model_can_still_finish(stage):
    spec = profile("tools: {maxCallsPerRun: 3, maxCallsPerTool: {workspace.list_files: 1}}")
    more = write("!", mode="append")
    run = await stage.play(spec, LIST + LIST + write("a") + more + more, COMMIT + FINISH)
    assert (run.reply, run.tool_errors) == ("a!", ["tool.budget_exhausted"] * 2)


async def test_a_denied_tool_is_neither_offered_nor_run(stage, model):
    run = await stage.play(
        profile("tools: {deny: [workspace.search_files]}"),
        call("workspace.search_files", query="x") + LIST,
        write() + COMMIT + FINISH,
        config={"policy": {"denyTools": ["workspace.list_*"]}},
    )
    assert (run.status, run.tool_errors) == ("completed", ["tool.policy_denied"] * 2)
    assert not {"workspace_search_files", "workspace_list_files"} & {*tools_of(model.requests[0])}


async def test_mistakes_go_back_to_the_model_with_a_hint(stage, model):
    mistakes = [("workspace_wirte_file", "{}"), ("workspace_write_file", '{"path": ')]
    mistakes += [*call("workspace.write_file", path=3), ("workspace_list_files", "[]")]
    run = await stage.play("default-writer", mistakes, write() + COMMIT + FINISH)
    assert run.tool_errors == ["tool.unknown"] + ["tool.invalid_arguments"] * 3
    assert {e.level for e in run.events if e.type == "tool_call_failed"} == {"warn"}
    assert "Did you mean workspace_write_file?" in text_of(model.requests[1])
    asked, *answers = model.requests[1]["messages"][-5:]
    assert [c["id"] for c in asked["tool_calls"]] == [a["tool_call_id"] for a in answers]


async def test_the_same_failure_three_times_running_ends_the_node(stage):
    bad = write(path="../x")
    run = await stage.play("default-writer", bad, bad, LIST, bad + bad + bad, bad, bad, bad)
    assert (run.code, run.usage.model_calls) == ("agent.repeated_tool_failure", 6)


async def test_edits_are_echoed_in_the_first_rounds_only(stage, model):
    patch = call("workspace.apply_patch", path="output/main.md", old_string="a", new_string="AA")
    replies = write("a b"), patch, write(" c", mode="append"), COMMIT + FINISH
    run = await stage.play(profile("run: {hydrateRounds: 2}"), *replies)
    assert ["<file" in last_of(request) for request in model.requests] == [
        False,
        False,
        True,
        False,
    ]
    assert "AA b" in last_of(model.requests[2])
    assert run.types.count("context_tool_result_hydrated") == 1


async def test_a_profile_rewords_its_tools(stage, model):
    words = "{description: Put it down., properties: {path: Where.}}"
    await stage.play(profile(f"tools: {{toolDescriptions: {{workspace.write_file: {words}}}}}"))
    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert tools["workspace_write_file"]["description"] == "Put it down."
    described = {n: t["parameters"]["properties"].get("path") for n, t in tools.items()}
    assert described["workspace_write_file"]["description"] == "Where."
    assert described["workspace_read_file"]["description"] != "Where."


async def test_a_profiles_own_instructions_replace_the_standard_ones_whole(stage, model):
    await stage.play("default-writer")
    await stage.play(profile("instructions: {agentSystemPrompt: Mine.}"))
    standard, own = (request["messages"][0]["content"] for request in model.requests)
    assert "workspace_commit" in standard and own == "Mine."


async def test_a_profile_sees_and_writes_only_its_own_roots(stage):
    spec = profile("workspace: {visibleRoots: [output, plan], writableRoots: [output]}")
    beyond = write(path="plan/a.md") + call("workspace.read_file", path="persist/a.md")
    run = await stage.play(spec, beyond, write() + COMMIT + FINISH)
    assert run.tool_errors == ["workspace.path_not_writable", "workspace.path_not_visible"]
