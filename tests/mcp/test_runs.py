"""What the client gives a run."""

import json
from importlib import import_module

import pytest

import callsheet
from tests.gateway.test_conformance import PROVIDERS
from tests.mcp.servers import host_with, odd, refused, survivors
from tests.support.model import FINISH, call, write

AGENT = """
profileId: {tools: {allow: [workspace.*, mcp.odd.*]}}
nodes: [{id: work, prompt: Work., expectedArtifacts: [output/main.md]}]
"""


@pytest.mark.parametrize("name", PROVIDERS)
async def test_every_provider_takes_odd_names_and_schemas(stage, name):
    module, _, kind = name.partition(".")
    provider = getattr(import_module(f"tests.gateway.strict.{module}"), kind)()
    config = {
        "connections": {"a": provider.connection()},
        "models": {"*": {"connection": "a", "modelId": "main"}},
        "mcpServers": {"odd": odd(autoApprove=["*"])},
    }
    try:
        async with callsheet.Host(stage.home, config=config) as host:
            alias = (await host.mcp.tool("odd", "天気 now")).alias
            provider.replies += [call(alias), write(), FINISH]
            played = await stage.watch(host, await host.start(stage.compile(AGENT)))
    finally:
        provider.close()
    assert (played.status, provider.refusals) == ("completed", [])
    assert played.payloads("tool_call_completed")[0]["text"] == "天気 now"
    sent = json.dumps(provider.requests[0]["tools"])
    assert '"any": {"type": "array", "items": {}}' in sent
    assert '"items": [' not in sent
    assert '"anyOf": [{"properties"' not in sent


async def test_a_plan_reads_a_result_and_a_large_one_becomes_a_file(stage, notes_url):
    plan = """
    profileId: {tools: {allow: [workspace.*, mcp.notes.*]}}
    nodes:
      - {id: sum, tool: mcp.notes.add, args: {a: 2}}
      - {id: long, tool: mcp.notes.repeat, args: {text: 霧 and rain, times: 150000}}
      - {id: say, tool: workspace.write_file, args: {path: output/main.md, content: Done.}}
    outputs: {sum: nodes.sum.structured.result, head: nodes.long.text, file: nodes.long.file}
    """
    async with host_with(stage, notes={"url": notes_url, "autoApprove": ["*"]}) as host:
        played = await stage.watch(host, await host.start(stage.compile(plan)))
    total, head, path = played.outputs.values()
    assert total == 3
    assert len(head) < 3_000 and path in head
    assert played.files[path] == "霧 and rain" * 150_000


async def test_a_model_hears_of_a_death_and_no_secret_is_journaled(stage):
    stage.model.says(call("mcp.odd.die"), call("mcp.odd.env"), write(), FINISH)
    settings = odd(autoApprove=["*"], env={"TOKEN": "sk-a-very-secret-value"})
    async with host_with(stage, odd=settings) as host:
        played = await stage.watch(host, await host.start(stage.compile(AGENT)))
    assert (played.status, played.tool_errors) == ("completed", ["tool.outcome_unknown"])
    assert "may have taken effect" in json.dumps(stage.model.requests[1])
    assert "very-secret" not in repr(played.events) + repr(stage.model.requests)
    assert not survivors(stage)


ONE_CALL = """
commit: false
profileId: {tools: {allow: [mcp.odd.*]}}
nodes: [{id: it, tool: mcp.odd.%s}]
"""


@pytest.mark.parametrize(
    ("idempotent", "code", "retried"),
    [([], "tool.outcome_unknown", "waiting"), (["die"], "mcp.disconnected", "failed")],
)
async def test_a_retry_asks_before_it_repeats_a_lost_call(stage, idempotent, code, retried):
    async with host_with(stage, odd=odd(autoApprove=["*"], idempotent=idempotent)) as host:
        first = await stage.watch(host, await host.start(stage.compile(ONE_CALL % "die")))
        assert first.code == code and "exited with status 1" in first.error.message
        assert (await (await host.resume("last")).result()).status == retried


@pytest.mark.parametrize(("approved", "status"), [([], "waiting"), (["*"], "failed")])
async def test_a_run_does_not_go_on_without_its_server(stage, approved, status):
    async with host_with(stage, odd=odd(autoApprove=approved)) as host:
        run = await host.start(stage.compile(ONE_CALL % "die"))
        assert (await run.result()).status == status
    async with host_with(stage) as host:
        with refused("mcp.unknown_server"):
            await host.resume(run.id)
        assert [each.status for each in await host.runs()] == [status]
