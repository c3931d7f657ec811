from itertools import count

import pytest

import callsheet
from tests.support.model import FINISH, call, last_of, text_of, tools_of

LOOP = """
commit: false
profileId: {tools: %s}
nodes:
  - {id: work, prompt: Work., %s}
"""
LOOK = """
commit: false
profileId: {tools: {allow: [mcp.lib.*]}}
nodes:
  - {id: look, tool: %s, args: %s}
outputs: {found: nodes.look.text}
"""
OWLS = LOOK % ("mcp.lib.search", "{query: owls}")


def offered(request):
    return [name.removeprefix("mcp_lib_") for name in tools_of(request) if name.startswith("mcp")]


async def refusal(host, plan, **options):
    with pytest.raises(callsheet.UsageError) as caught:
        await host.start(plan, **options)
    return caught.value


async def test_names_are_settled_when_a_run_starts(stage, model, library):
    async def play(spec, *replies):
        model.says(*replies)
        due = len(model.requests) + len(replies)
        played = await stage.watch(host, await host.start(stage.compile(spec)))
        assert (played.error, len(model.requests)) == (None, due)
        return played

    async with stage.host(**library.config()) as host:
        for policy, keys in [
            ('{allow: ["*"]}', ""),
            ("{allow: [mcp.lib.*, dice.*]}", 'allowedTools: ["*"]'),
            ('{allow: [mcp.lib.*], deny: ["*lib*"]}', ""),
        ]:
            await play(LOOP % (policy, keys), FINISH)
            assert offered(model.requests[-1]) == []
        assert library.seen == []

        played = await play(OWLS)
        assert played.outputs == {"found": "found owls"}
        (warning,) = played.payloads("mcp_left_out")
        assert warning["name"] == "mcp.lib.odd*name"

        policy = '{allow: [mcp.*], deny: ["*burn"]}'
        await play(LOOP % (policy, ""), call("mcp.lib.search", query="bats"), FINISH)
        assert offered(model.requests[-1]) == ["everything", "search"]
        assert last_of(model.requests[-1]) == "found bats"

        await play(LOOP % ("{allow: [mcp.lib.search]}", "allowedTools: [mcp.*]"), FINISH)
        assert offered(model.requests[-1]) == ["search"]

        # A step that a model plans gets no tool that its stretch's profile denies.
        steps = [{"id": "next", "prompt": "Go.", "allowedTools": ["mcp.lib.*"]}]
        free = f"mode: free\ncommit: false\nprofileId: {{tools: {policy}}}\nnodes: []"
        played = await play(free, call("plan.update", nodes=steps), FINISH, FINISH)
        assert (played.status, played.tool_errors) == ("completed", [])
        assert offered(model.requests[-1]) == ["everything", "search"]

        team = """
        commit: false
        profileId:
          tools: {allow: [mcp.lib.*]}
          delegation: {subagents: [{tools: {allow: [mcp.lib.s*]}}]}
        nodes: [{id: lead, prompt: Lead.}]
        """
        (helper,) = stage.compile(team).profile.delegation.subagents
        task = call("agent.delegate", profileId=helper, task="Look.")
        played = await play(team, task + FINISH, call("task.return", result="Done."))
        assert played.status == "completed"
        assert ["search"] in map(offered, model.requests[-3:])

        recalled = """
        commit: false
        profileId: {tools: {allow: [mcp.lib.*]}}
        nodes:
          - {id: look, tool: mcp.lib.search, args: {query: owls}}
          - id: tell
            prompt: Tell.
            writeTo: output/main.md
            context: {components: [{type: ToolResults, tools: [%s]}]}
        """
        for pattern, is_shown in [('"*"', False), ("mcp.lib.*", True)]:
            await play(recalled % pattern, "Told.")
            assert ("found owls" in text_of(model.requests[-1])) == is_shown

        asked, runs = len(model.requests), len(await host.runs())
        for spec, words in [
            (LOOK % ("mcp.lib.serch", "{}"), "node `look`: There is no tool `mcp.lib.serch`. Did"),
            (LOOK % ("mcp.lib.search", "{}"), "needs `query`"),
            (LOOK % ("mcp.lib.search", "{query: a, limit: many}"), "`limit` does not fit"),
            (LOOP % ("{allow: [mcp.lib.*]}", "allowedTools: [mcp.lib.z*]"), "`mcp.lib.z*`"),
            (LOOP % ("{allow: [mcp.lib.*], deny: [mcp.lib.brun]}", ""), "mean `mcp.lib.burn`"),
            (LOOP % ("{allow: [mcp.lib.*], deny: [mcp.lob.burn]}", ""), "mean `mcp.lib.burn`"),
            (LOOP % ("{allow: [mcp.lob.*]}", ""), "mean `lib`? If not, add to config.yaml"),
        ]:
            error = await refusal(host, stage.compile(spec), chat="talk", message="Hello.")
            assert words in error.message
        assert (len(model.requests), len(await host.runs())) == (asked, runs)
        assert await host.list_chats() == []

        first = await play(OWLS)
        edited = OWLS.replace("outputs", "  - {id: b, tool: mcp.lib.burn, args: {title: x}}\n#")
        fork = await host.fork(first.run_id, "look", plan=stage.compile(edited))
        results = (await stage.watch(host, fork)).payloads("tool_call_completed")
        assert [each["value"]["text"] for each in results] == ["found owls", "burnt x"]

        narrow = LOOP % ("{allow: [mcp.lib.*, workspace.*]}", "visibleFiles: [output/]")

        def read_it(request):
            path = last_of(request).split()[-1].rstrip("]")
            return call("workspace.read_file", path=path)

        played = await play(narrow, call("mcp.lib.everything"), read_it, FINISH)
        assert "FINIS" in last_of(model.requests[-1])
        assert [path for path in played.files if path.startswith("mcp/lib/results/")]
    assert library.seen == ["start"]


@pytest.mark.parametrize("pattern", ["mcp.*", "mcp.lib.*", "*"])
async def test_a_denied_server_is_not_started(stage, model, library, pattern):
    config = library.config(policy={"denyTools": [pattern]})
    played = await stage.play(OWLS, config=config)
    assert (played.code, library.seen) == ("plan.policy_violation", [])


async def test_a_deny_that_names_no_server_is_refused(stage, library):
    with pytest.raises(callsheet.UsageError, match="servers: lib"):
        await stage.play(OWLS, config=library.config(policy={"denyTools": ["mcp.lob.*"]}))


@pytest.mark.parametrize(
    ("spec", "codes"),
    [
        (OWLS, []),
        (OWLS.replace("look.text", "look.structured.anything"), []),
        (OWLS.replace("look.text", "look.txet"), ["unknown-field"]),
        (OWLS.replace("mcp.lib.*", '"*"'), ["tool-not-allowed"]),
        (LOOK % ("mcp.lib.*", "{}"), ["unknown-tool"]),
        (LOOP % ("{allow: [mcp.lib]}", ""), ["unknown-tool"]),
        (LOOP % ("{allow: [mcp.lib.*]}", "allowedTools: [mcp.web.*]"), ["unknown-tool"]),
        (LOOP % ("{allow: [mcp.lib.*]}", "writeTo: mcp/lib/x.md"), ["unwritable-file"]),
        (LOOP % ("{toolDescriptions: {mcp.lib.a: {properties: {b: c}}}}", ""), []),
    ],
    ids=count(),
)
def test_lint_checks_what_it_can_with_no_server(stage, spec, codes):
    assert [each.code for each in callsheet.lint(stage.file(spec))] == codes


async def test_a_preview_starts_no_server(stage, library):
    spec = """
    commit: false
    profileId: {tools: {allow: [mcp.lib.*]}}
    nodes:
      - {id: look, tool: mcp.lib.search, args: {query: owls}}
      - {id: tell, prompt: "{{ nodes.look.text }}", reads: [mcp/lib/resources/style.md]}
    """
    config = stage.model.config(**library.config())
    prompt = await callsheet.preview(stage.file(spec), "tell", home=stage.home, config=config)
    assert "[placeholder: nodes.look" in prompt.messages[-1].text
    assert "[mcp/lib/resources/style.md]" in prompt.messages[-1].text
    assert library.seen == []


async def test_a_call_that_the_host_has_not_approved_waits_for_a_person(stage, library):
    async with stage.host(**library.config(approved=["search"])) as host:
        run = await host.start(stage.compile(LOOK % ("mcp.lib.burn", "{title: maps}")))
        waiting = await stage.watch(host, run)
        assert (waiting.status, "tool_call_started" in waiting.types) == ("waiting", False)
        done = await stage.watch(host, await host.approve(run.id))
    assert done.outputs == {"found": "burnt maps"}
    steps = [kind.removeprefix("tool_call_") for kind in done.types if "tool_call" in kind]
    assert steps == ["requested", "awaiting_approval", "approved", "started", "completed"]


async def test_a_plan_is_linked_again_when_its_servers_tools_change(stage, library):
    owls = stage.compile(OWLS)
    async with stage.host(**library.config()) as host:
        for plan in (owls, owls, stage.compile(LOOK % ("mcp.lib.burn", "{title: the shelf}"))):
            played = await stage.watch(host, await host.start(plan))
            assert (played.status, len(played.payloads("mcp_left_out"))) == ("completed", 1)
        assert (await refusal(host, owls)).code == "mcp.plan_mismatch"
