import json

from tests.support.model import call, text_of, write

TALK = [
    {"role": ("user", "assistant")[n % 2], "content": f"line {n} " + "x" * 80} for n in range(41)
]
SEED = "{id: seed, tool: workspace.write_file, args: {path: plan/big.md, content: %s}}" % (
    "y" * 700
)


def framed(components, budget=16000, keys=""):
    return f"""
    nodes:
      - {SEED}
      - id: say
        prompt: Go.
        writeTo: output/main.md
        context: {{budget: {budget}, components: {components}}}
        {keys}
    """


async def test_components_arrive_in_order_with_their_roles(stage, model, tmp_path):
    card = {
        "name": "Oda",
        "description": "{{char}} likes {{User}}. {{ 1 + 1 }}",
        "first_mes": "Hm.",
    }
    (tmp_path / "card.json").write_text(json.dumps(card))
    spec = framed(
        "[{type: CharacterInstructions}, {type: Text, text: 'Turn {{ chat.turn }}'},"
        " {type: ChatHistory}, {type: Text, text: Psst., role: user}]"
    )
    run = await stage.play(
        spec, "Ok", chat="c", message="Hi", card=tmp_path / "card.json", user="Ren"
    )
    assert [(m["role"], m["content"]) for m in model.requests[0]["messages"]] == [
        ("system", "Oda likes Ren. {{ 1 + 1 }}\n\nTurn 1"),
        ("assistant", "Hm."),
        ("user", "Hi"),
        ("user", "Psst."),
        ("user", "Go."),
    ]
    used = [use["type"] for use in run.payloads("context_assembled")[0]["components"]]
    assert used == ["CharacterInstructions", "Text", "ChatHistory", "Text", "Task"]


async def test_history_keeps_its_latest_messages(stage, model):
    for spec in (
        framed("[{type: ChatHistory, last: 8}]"),
        framed("[{type: ChatHistory, budget: 300}]"),
        framed("[{type: ChatHistory}]", budget=300),
        framed("[{type: ChatHistory}]", keys="contextBudget: 300"),
    ):
        await stage.play(spec, "Ok", messages=[{"role": "system", "content": "Rules."}, *TALK])
        sent = text_of(model.requests[-1])
        assert sent.startswith("Rules.") and "line 40" in sent and "line 30" not in sent


async def test_a_small_window_shrinks_the_prompt_and_the_reply(stage, model):
    await stage.play(
        framed("[{type: ChatHistory}]"), "Ok", messages=TALK, config={"contextWindow": 512}
    )
    assert len(text_of(model.requests[0])) / 4 + model.requests[0]["max_tokens"] <= 512


async def test_the_lowest_priority_gives_way_with_an_event(stage, model):
    components = "[{type: WorkspaceFile, path: plan/big.md, priority: -1}, {type: ChatHistory}]"
    run = await stage.play(framed(components, budget=250), "Ok", messages=TALK[:3])
    assert "yyy" not in text_of(model.requests[0]) and "line 0" in text_of(model.requests[0])
    assert run.payloads("context_component_skipped")[0]["component"] == "WorkspaceFile"


async def test_a_component_can_be_truncated(stage, model):
    await stage.play(
        framed("[{type: WorkspaceFile, path: plan/big.md, overflow: truncate}]", 60), "Ok"
    )
    assert 50 < text_of(model.requests[0]).count("y") < 200


async def test_what_is_required_must_fit_and_exist(stage, model):
    run = await stage.play(framed("[{type: WorkspaceFile, path: plan/big.md, required: true}]", 60))
    assert run.code == "context.overflow"
    run = await stage.play(framed("[{type: WorkspaceFile, path: persist/a.md, required: true}]"))
    assert (run.code, model.requests) == ("context.required_missing", [])


async def test_a_hidden_file_fails_the_run(stage, model):
    spec = f"""
    inputs: {{path: string}}
    nodes:
      - {SEED}
      - {{id: a, prompt: "{{{{ text(inputs.path) }}}}", visibleFiles: [output/**], writeTo: output/main.md}}
    """  # noqa: E501
    run = await stage.play(spec, inputs={"path": "plan/big.md"})
    assert (run.code, model.requests) == ("context.hidden_resource", [])


async def test_a_file_in_the_prompt_counts_as_read(stage):
    spec = f"""
    nodes:
      - {SEED}
      - {{id: a, prompt: Go., reads: [plan/big.md], expectedArtifacts: [plan/big.md, output/main.md]}}
    """  # noqa: E501
    run = await stage.play(spec, write(path="plan/big.md") + write() + call("workspace.finish"))
    assert (run.status, run.tool_errors) == ("completed", [])


async def test_an_oversized_message_is_named_as_the_cause(stage):
    run = await stage.play("default-writer", message="word " * 20_000)
    assert run.code == "context.overflow" and "Shorten that message" in run.error.message


async def test_a_component_past_its_own_budget_is_dropped_or_fails_the_run(stage, model):
    component = "[{type: WorkspaceFile, path: plan/big.md, budget: 20, overflow: %s}]"
    run = await stage.play(framed(component % "fail"))
    assert (run.code, model.requests) == ("context.overflow", [])
    run = await stage.play(framed(component % "drop"), "Ok")
    assert "context_component_skipped" in run.types and "yyy" not in text_of(model.requests[0])
