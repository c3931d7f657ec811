"""Rules that whole runs try, on a plan that calls no model and in a home that is thrown away."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.errors import CallsheetError
from callsheet.host import shortcuts
from callsheet.host.conformance.probe import Breach, Probe, expect
from callsheet.host.conformance.rules import Rules
from callsheet.host.host import Host
from callsheet.host.runs import Run, RunResult
from callsheet.host.starting.requests import RunOptions

RULES = Rules()
# The reply spells out which earlier runs' state reached this one.
_PLAN = """
kind: Plan
id: trail
profileId: {extends: writer, tools: {allow: [workspace.*, chat.*]}}
inputs:
  step: {type: string}
state:
  trail: {type: string, default: ""}
nodes:
  - {id: look, tool: chat.search, args: {query: lantern, limit: 2}}
  - {id: draft, tool: workspace.write_file, args: {path: output/main.md, content: Draft.}}
  - {id: publish, tool: workspace.commit}
  - id: revise
    tool: workspace.write_file
    args: {path: output/main.md, content: "{{ state.trail }}{{ inputs.step }}"}
  - {id: republish, tool: workspace.commit}
  - {id: remember, set: {trail: "text('output/main.md')"}}
outputs:
  hits: nodes.look.hits
"""


@cache
def _plan() -> CompiledPlan:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "trail.yaml")).write_text(_PLAN, encoding="utf-8")
        return shortcuts.compile(path)


@asynccontextmanager
async def _hosting(chat: Probe) -> AsyncIterator[Host]:
    with TemporaryDirectory() as home:
        try:
            async with Host(home, config={}, chats=chat.store) as host:
                yield host
        except CallsheetError as error:
            raise Breach(f"Callsheet stopped with {error.code}: {error.message}") from error


async def _completed(chat: Probe, starting: Awaitable[Run]) -> RunResult:
    result = await (await starting).result()
    if chat.store.breach:
        raise chat.store.breach
    if result.error:
        raise Breach(f"A run failed with {result.error.code}: {result.error.message}")
    return result


async def _turn(host: Host, chat: Probe, step: str, /, **options: Unpack[RunOptions]) -> RunResult:
    options = {**options, "chat": chat.name, "inputs": {"step": step}}
    return await _completed(chat, host.start(_plan(), **options))


@RULES.rule("In whole runs, state follows the replies through swipes, regenerations and forks.")
async def runs_remember(chat: Probe) -> None:
    async with _hosting(chat) as host:
        await _turn(host, chat, "a", message="One.")
        await _turn(host, chat, "b", message="Two.")
        await _turn(host, chat, "c", generation="regenerate")
        await chat.expect_texts("after two turns and a regeneration", "One.", "a", "Two.", "ac")
        swiped = await _turn(host, chat, "d", generation="swipe")
        await _completed(chat, host.fork(swiped.run_id, "look", inputs={"step": "e"}))
        await _turn(host, chat, "f", message="Three.")
        await _turn(host, chat, "g", generation="continue")
    when = "after a swipe, its fork, a turn and a continuation"
    await chat.expect_texts(when, "One.", "a", "Two.", "ae", "Three.", "aef aeg")


@RULES.rule("In a whole run, `chat.search` finds messages older than those that the run was given.")
async def runs_search(chat: Probe) -> None:
    for text in ("A lantern.", "A lantern?", "The Lanterns.", "A jacklantern.", "Dark.", "Cold."):
        await chat.add(text)
    async with _hosting(chat) as host:
        result = await _turn(host, chat, "a", message="Look back.")
    expect("The positions of `lantern`", [hit["index"] for hit in result.outputs["hits"]], [2, 1])


@RULES.rule(
    "Once a swipe is taken back, the next run has the state of the one before.", "take_back"
)
async def runs_take_back(chat: Probe) -> None:
    async with _hosting(chat) as host:
        await _turn(host, chat, "a", message="One.")
        swiped = await _turn(host, chat, "b", generation="swipe")
        await host.rollback(swiped.run_id, take_back_reply=True)
        await _turn(host, chat, "c", message="Two.")
    await chat.expect_texts("after the next turn", "One.", "a", "Two.", "ac")
