"""A host's functions as tools."""

import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated

import pytest
from pydantic import Field

import callsheet
from callsheet import ToolContext, UsageError, tool
from tests.host.plans import sql
from tests.support.model import call, last_of, tools_of
from tests.support.tools import asking, calling, play


@dataclass
class Booking:
    day: date
    nights: int = 1


def book(day: date, /, json: Annotated[int, Field(gt=0, description="Nights.")] = 2) -> Booking:
    """Book a room."""
    return Booking(day.replace(year=day.year + 1), json)


async def test_a_model_sees_the_signature_and_the_function_gets_its_own_types(stage, model):
    calls = [call("host.book", day=day) for day in ("soon", "2030-05-01")]
    run = await play(stage, [book], asking("host.book"), *calls, "Booked.")
    assert (run.status, run.tool_errors) == ("completed", ["tool.invalid_arguments"])
    assert model.requests[0]["tools"][0]["function"] == {
        "name": "host_book",
        "description": "Book a room.",
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "required": ["day"],
            "properties": {
                "day": {"type": "string", "format": "date"},
                "json": {"type": "integer", "exclusiveMinimum": 0, "default": 2}
                | {"description": "Nights."},
            },
        },
    }
    assert json.loads(last_of(model.requests[2])) == {"day": "2031-05-01", "nights": 2}


def test_lint_knows_the_arguments_and_the_result(stage):
    def codes(args, field, tools=(book,)):
        more = f"{{id: say, prompt: '{{{{ nodes.act.{field} }}}}', writeTo: output/main.md}}"
        path = stage.file(calling("host.book", args, more))
        return [found.code for found in callsheet.lint(path, tools=tools)]

    assert codes("{day: '2030-05-01'}", "nights") == []
    assert codes("{day: '2030-05-01'}", "nihgts") == ["unknown-field"]
    assert codes("{dya: '2030-05-01'}", "nights") == ["unknown-argument"]
    assert "unknown-tool" in codes("{}", "nights", ())


async def test_methods_and_partials_are_tools_under_the_names_given(stage, model):
    class Inn:
        @tool(name="inn.rooms")
        async def rooms(self) -> int:
            return 4

        def greet(self, word: str, name: str) -> str:
            """Greet a guest."""
            return f"{word}, {name}."

    tools = [Inn().rooms, tool(name="hail")(partial(Inn().greet, "Hail"))]
    calls = call("inn.rooms") + call("host.hail", name="Bo")
    await play(stage, tools, asking("inn.rooms, host.hail"), calls, "So.")
    assert tools_of(model.requests[0]) == ["inn_rooms", "host_hail"]
    assert model.requests[0]["tools"][1]["function"]["description"] == "Greet a guest."
    assert [m["content"] for m in model.requests[1]["messages"][-2:]] == ["4", "Hail, Bo."]


def untyped(x): ...
def starred(*x: int): ...
def opaque(x: threading.Thread): ...
def unresolved(x: "Nowhere"): ...  # noqa: F821
def generating():
    yield


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([untyped], "no type for its parameter `x`"),
        ([starred], "Name each parameter"),
        ([opaque], "no JSON Schema.*Thread"),
        ([unresolved], "Nowhere"),
        ([generating], "is a generator"),
        ([lambda: 1], "needs a name"),
        (["book"], "not a function"),
        (book, "must be a list"),
        ([tool(name="x" * 60)(book)], "at most 64"),
        ([tool(name="chat.book")(book)], "reserved"),
        ([tool(name="mcp.inn.book")(book)], "reserved"),
        ([tool(timeout=0)(book)], "timeout"),
        ([tool(budget=0)(book)], "budget"),
        ([tool(permission="control")(book)], "permission"),
        ([book, tool(book)], "defined twice"),
        ([tool(name="a.b_c")(book), tool(name="a_b.c")(book)], "both be `a_b_c`"),
        ([tool(name="workspace_read.file")(book)], "`workspace.read_file` would both"),
    ],
)
def test_a_faulty_definition_is_refused_at_once(tools, words):
    with pytest.raises(UsageError, match=words):
        callsheet.Host(tools=tools)


async def test_a_tool_error_goes_back_to_the_model(stage, model):
    def act() -> None:
        raise callsheet.ToolError("Shut \ud800.", hint="Knock.")

    run = await play(stage, [act], asking("host.act"), call("host.act"), "So.")
    assert run.status == "completed"
    assert last_of(model.requests[1]) == "Error (tool.failed): Shut ?. Knock."


@pytest.mark.parametrize("kind", [OSError, TimeoutError, SystemExit, partial(UsageError, "x")])
async def test_the_text_of_any_other_exception_reaches_only_the_log(stage, caplog, kind):
    async def act() -> None:
        raise kind("hunter2")

    run = await play(stage, [act], asking("host.act"), call("host.act"))
    assert run.code == "tool.crashed"
    assert "hunter2" not in str(run.events)
    assert "hunter2" in caplog.text


@pytest.mark.parametrize(
    ("result", "code"),
    [
        ("hunter2", "tool.invalid_result"),
        ([object()], "tool.invalid_result"),
        (["x" * 1_000_000], "tool.result_too_large"),
    ],
)
async def test_a_result_must_fit_its_type_and_the_limit(stage, result, code):
    @tool(permission="read")
    def act() -> list[str]:
        return result

    run = await play(stage, [act], calling("host.act"))
    assert run.code == code
    assert "hunter2" not in str(run.events)


async def test_a_write_whose_result_is_too_large_counts_as_unanswered(stage):
    def act() -> str:
        return "x" * 1_000_000

    assert (await play(stage, [act], calling("host.act"))).code == "tool.outcome_unknown"


@pytest.mark.parametrize("is_safe", [True, False])
async def test_a_timeout_says_whether_the_call_may_have_happened(stage, model, is_safe):
    released = threading.Event()

    @tool(timeout=0.02, idempotent=is_safe)
    def act() -> None:
        released.wait(30)

    run = await play(stage, [act], asking("host.act"), call("host.act"), "So.")
    released.set()
    assert run.tool_errors == ["tool.timeout" if is_safe else "tool.outcome_unknown"]
    assert ("may have taken effect" in last_of(model.requests[1])) is not is_safe


async def test_an_approval_shows_the_whole_call_and_the_context_outlasts_it(stage, model):
    seen, secret, text = [], {"key": "hunter2"}, "long " * 100

    @tool(approval=True)
    def act(text: str, context: ToolContext[dict]) -> None:
        seen.append(context)

    model.says(call("host.act", text=text), "So.")
    async with stage.host(tools=[act]) as host:
        plan = stage.file(asking("host.act"))
        run = await host.start(plan, chat="inn", message="Hi.", context=secret)
        assert ((await run.result()).status, seen) == ("waiting", [])
        (asked,) = await host.approvals(run.id)
        assert (asked.args, asked.outcome_unknown) == ({"text": text}, False)
        done = await stage.watch(host, await host.approve(run.id))
    assert [(c.run_id, c.chat, c.value) for c in seen] == [(run.id, "inn", secret)]
    assert "hunter2" not in str(done.events)
    assert list(model.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["text"]


async def test_a_subagent_needs_the_approval_too(stage, model):
    plan = """
        kind: Profile
        id: lead
        tools: {allow: [workspace.*, host.*]}
        delegation: {subagents: [aide]}
        ---
        kind: Profile
        id: aide
        tools: {allow: [host.*]}
    """
    path = stage.file(plan)
    delegate = call("agent.delegate", profileId="aide", task="Book.") + call("agent.await")
    model.says(delegate, call("host.book", day="2030-05-01"))
    async with stage.host(tools=[tool(approval=True)(book)]) as host:
        run = await host.start(path, message="Hi.")
        assert (await run.result()).status == "waiting"
        (asked,) = await host.approvals(run.id)
    assert (asked.tool, "/" in asked.node_id) == ("host.book", True)


async def test_a_host_that_lacks_a_tool_or_its_context_is_refused_and_the_run_waits_on(stage):
    @tool(approval=True)
    def act(context: ToolContext[list]) -> None:
        context.value.append("done")

    plan, notes = callsheet.compile(stage.file(calling("host.act")), tools=[act]), []
    async with stage.host(tools=[act]) as host:
        with pytest.raises(UsageError, match="needs a context"):
            await host.start(plan)
        run = await host.start(plan, context=[])
    async with stage.host() as bare:
        for attempt in (bare.start(plan), bare.approve(run.id), bare.fork(run.id, "act")):
            with pytest.raises(UsageError, match=r"host\.act, which this host lacks"):
                await attempt
        assert [each.status for each in await bare.runs()] == ["waiting"]
    async with stage.host(tools=[act]) as host:
        with pytest.raises(UsageError, match="needs a context"):
            await host.approve(run.id)
        await host.approve(run.id, context=notes)
    assert notes == ["done"]


async def test_the_hosts_policy_covers_its_tools_and_a_misspelling_is_caught(stage):
    def host(pattern, *tools):
        return stage.host(tools=tools, policy={"denyTools": [pattern]})

    plan = stage.file(calling("host.book", "{day: '2030-05-01'}"))
    async with host("host.b*", book) as strict:
        assert (await (await strict.start(plan)).result()).error.code == "plan.policy_violation"
    async with host("host.bok", book) as careless:
        with pytest.raises(UsageError, match=r"did you mean `host\.book`"):
            await careless.start(plan)
    async with host("host.book") as other:
        assert await other.tools()
    async with host("chart.*", tool(name="chart.draw")(book)) as near:
        assert "chart.draw" not in [each.name for each in await near.tools()]
    async with host("worksapce.*") as careless:
        with pytest.raises(UsageError, match="names no tool"):
            await careless.tools()


def test_tests_and_previews_never_call_the_function(stage):
    @tool(approval=True)
    def act() -> Booking:
        pytest.fail("It was called.")

    more = "{id: say, prompt: 'For {{ nodes.act.nights }}.', writeTo: output/main.md}"
    test = """
kind: Test
id: books
turns:
  - script: {act: [{result: {day: '2030-05-01', nights: 3}}]}
    expect: [nodes.act.nights == 3]
  - expect: [run.status == 'completed']
"""
    path = stage.file(f"{calling('host.act', '{}', more)}\n---{test}")
    assert callsheet.test(path, tools=[act]).passed
    assert "nodes.act" in asyncio.run(callsheet.preview(path, "say", tools=[act])).placeholders
    assert "requireApproval" in json.dumps(callsheet.explain(path, tools=[act]).as_json())


@pytest.mark.parametrize(
    ("policy", "refusals"), [("", 1), (", maxCallsPerTool: {host.book: 2}", 0)]
)
async def test_a_tools_own_budget_holds_where_the_profile_is_silent(stage, policy, refusals):
    plan = asking("host.book").replace("maxCallsPerRun: 3", f"maxCallsPerRun: 3{policy}")
    twice = call("host.book", day="2030-05-01") * 2
    run = await play(stage, [tool(budget=1)(book)], plan, twice, "Booked.")
    assert (run.status, run.tool_errors) == ("completed", ["tool.budget_exhausted"] * refusals)


async def test_a_call_is_stored_before_the_function_runs(stage):
    async def peek() -> str:
        return sql(stage, "SELECT type FROM events ORDER BY seq")[-1][0]

    run = await play(stage, [peek], calling("host.peek"))
    assert run.payloads("tool_call_completed")[0]["value"] == "tool_call_started"
