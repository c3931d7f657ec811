import re
from pathlib import Path

import pytest

import callsheet
from callsheet.core import limits
from callsheet.host.testing.runner import run_tests
from callsheet.tools import BUILTIN_TOOLS
from tests.support.model import text_of

PAGE = Path(__file__).parents[3] / "docs" / "mcp.md"
TELL = """
commit: false
nodes:
  - {id: tell, writeTo: output/main.md, prompt: "%s", reads: [%s], context: {components: [%s]}}
"""
STYLE = "Be brief, {{ user }} {{char}}."


def framed(component):
    return TELL % ("Tell.", "", component)


async def test_resources_and_prompts_are_frozen_into_the_run(stage, model, library, monkeypatch):
    async def play(spec):
        model.says("Told.")
        return await stage.watch(host, await host.start(stage.compile(spec)))

    async with stage.host(**library.config(approved=["prompts/t*"])) as host:
        played = await play(TELL % ("Tell.", '"**"', ""))
        assert (played.status, library.seen) == ("completed", [])

        resource = "{type: McpResource, server: lib, uri: 'book://style'}"
        prompt = "{type: McpPrompt, server: lib, name: tone, args: {mood: '{{ char }}'}}"
        spec = TELL % ("{{ text('mcp/lib/resources/style.md') }}", "", f"{resource}, {prompt}")
        first = await play(spec)
        said = text_of(model.requests[-1])
        assert (said.count(STYLE), "Sound {{ char }}." in said) == (2, True)
        assert library.seen == ["start", "read book://style"]

        model.says("Again.")
        fork = await host.fork(first.run_id, "tell", plan=stage.compile(spec + "  # Edited."))
        assert (await fork.result()).status == "completed"
        assert (text_of(model.requests[-1]), len(library.seen)) == (said, 2)

        played = await play(TELL % ("Tell.", "mcp/lib/", ""))
        assert {path.removeprefix("mcp/lib/resources/") for path in played.files} == {
            *(".._map_ north", "style.md", "twin", "twin~2", "output/main.md")
        }
        assert "Here be dragons." in text_of(model.requests[-1])

        played = await play(framed("{type: McpResource, server: lib, uri: 'secret://keys'}"))
        assert played.payloads("mcp_left_out")[0]["name"] == "secret://keys"

        monkeypatch.setattr(limits, "MCP_FETCHES", 3)
        monkeypatch.setattr(limits, "MCP_FETCHED_CHARS", 20)
        for spec, words in [
            (TELL % ("Tell.", "mcp/lib/resources/stile.md", ""), "mean `mcp/lib/resources/style"),
            (TELL % ("Tell.", "mcp/web/resources/a", ""), "`web`, which is not configured"),
            (TELL % ("Tell.", "mcp/lib/", ""), "more than 3 resources"),
            (framed(resource), "more than 20 characters"),
            (framed("{type: McpPrompt, server: lib, name: tune, required: true}"), "mean `tone`"),
            (
                framed("{type: McpResource, server: lib, uri: 'secret://{name}', required: true}"),
                "does not list it",
            ),
        ]:
            with pytest.raises(callsheet.UsageError, match=re.escape(words)):
                await host.start(stage.compile(spec))
    assert not [line for line in library.seen if "secret" in line]


async def test_a_prompt_takes_arguments_only_with_the_hosts_leave(stage, library):
    spec = framed("{type: McpPrompt, server: lib, name: tone, args: {mood: sly}}")
    with pytest.raises(callsheet.UsageError, match="add `prompts/tone` to"):
        await stage.play(spec, config=library.config(approved=["search"]))
    assert library.seen == []


async def test_a_denied_server_gives_no_resource(stage, library):
    config = library.config(policy={"denyTools": ["mcp.lib.*"]})
    spec = framed("{type: McpResource, server: lib, uri: 'book://style'}")
    played = await stage.play(spec, "Told.", config=config)
    assert "denies" in played.payloads("mcp_left_out")[0]["reason"]
    assert library.seen == []


async def test_the_manuals_example_passes_its_test_with_no_server(stage):
    blocks = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (verdict,) = (await run_tests([stage.file("---\n".join(blocks[1:3]))], (), BUILTIN_TOOLS)).tests
    assert (verdict.failures, verdict.placeholders) == ([], [])
