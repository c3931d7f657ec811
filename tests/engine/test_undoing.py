"""Undoing and caching nodes that have changed the same file or state field."""

import asyncio

import pytest

from tests.support.model import FINISH, Held, Status, text_of, write

WRITE = "tool: workspace.write_file, args: {path: plan/a.md, content: '%s'}"


@pytest.mark.parametrize("change", [WRITE, "set: {n: %s}"], ids=["file", "state"])
async def test_nested_undoing_survives_a_value_that_came_back(stage, model, change):
    model.otherwise = Status(400)
    spec = f"""
    commit: false
    state: {{n: {{type: integer, default: 0}}}}
    nodes:
      - {{id: first, {WRITE % 0}}}
      - id: outer
        onFailure: skip
        nodes:
          - {{id: away, {change % 1}}}
          - id: middle
            onFailure: skip
            nodes:
              - {{id: back, {change % 0}}}
              - id: inner
                onFailure: skip
                nodes: [{{id: again, {change % 2}}}, {{id: a, prompt: Fail.}}]
              - {{id: b, prompt: Fail.}}
          - {{id: c, prompt: Fail.}}
    outputs: {{n: state.n}}
    """
    run = await stage.play(spec)
    assert (run.status, run.files, run.outputs) == ("completed", {"plan/a.md": "0"}, {"n": 0})


SHARED = """
nodes:
  - id: both
    parallel: true
    nodes:
      - {id: slow, prompt: Slow., writableFiles: [scratch/**], %s}
      - {id: other, prompt: Other., writableFiles: [scratch/**]}
  - {id: say, tool: workspace.write_file, args: {path: output/main.md, content: Done.}}
"""


def log(text, mode="append"):
    return write(text, "scratch/log.md", mode=mode)


async def interleaved(stage, model, spec, first, *last):
    """`slow` writes, `other` appends, and then `slow` goes on."""
    others, slows = Held(log("B") + FINISH), Held(last[0])
    turns = {"Slow.": [first, slows, *last[1:]], "Other.": [others]}

    def answer(request):
        reply = turns["Slow." if "Slow." in text_of(request) else "Other."].pop(0)
        return reply(request) if callable(reply) else reply

    model.otherwise = answer
    async with stage.host() as host, asyncio.timeout(30):
        run = await host.start(stage.compile(spec), chat="c", message="Hi.")
        async for event in run.events():
            if event.type == "workspace_file_written":
                (others if event.payload["nodeId"] == "slow" else slows).release()
        return await stage.watch(host, run)


async def test_undoing_keeps_what_a_concurrent_node_appended_in_between(stage, model):
    run = await interleaved(
        stage, model, SHARED % "onFailure: skip", log("a"), log("c"), Status(400)
    )
    assert (run.status, run.files["scratch/log.md"]) == ("completed", "aBc")


@pytest.mark.parametrize("mode", ["append", "replace"])
async def test_a_cache_holds_none_of_a_concurrent_nodes_appends(stage, model, mode):
    spec = SHARED % "cacheKey: '1'"
    run = await interleaved(stage, model, spec, log("a", mode), log("c") + FINISH)
    assert run.files["scratch/log.md"] == "aBc"
    again = await stage.play(spec, FINISH, chat="c", message="Again.")
    assert (again.status, again.files["scratch/log.md"]) == ("completed", "ac")


async def test_a_cache_holds_nothing_that_was_undone(stage, model):
    model.otherwise = Status(400)
    append = "tool: workspace.write_file, args: {path: output/main.md, mode: append, content: %s}"
    spec = f"""
    nodes:
      - id: once
        cacheKey: '1'
        nodes:
          - {{id: kept, {append % "a"}}}
          - id: undone
            onFailure: skip
            nodes: [{{id: lost, {append % "b"}}}, {{id: fail, prompt: Fail.}}]
          - {{id: last, {append % "c"}}}
    """
    replies = [(await stage.play(spec, chat="c", message="Hi.")).reply for _ in range(2)]
    assert (replies, len(model.requests)) == (["ac", "ac"], 1)
