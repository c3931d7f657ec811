import asyncio

import pytest

from tests.support.model import COMMIT, FINISH, Held, write

FORKED = """
nodes:
  - id: both
    parallel: true
    nodes: [{id: left, prompt: Left.}, {id: right, prompt: Right.}]
  - {id: last, prompt: "{{ nodes.left.text }} {{ nodes.right.text }}", writeTo: output/main.md}
"""
SCRIPTS = {
    "tools": ("default-writer", [write("Done."), COMMIT, FINISH]),
    "parallel": (FORKED, ["One.", "Two.", "Done."]),
}


@pytest.mark.parametrize("held_at", range(3))
@pytest.mark.parametrize("name", SCRIPTS)
async def test_no_call_is_lost_or_paid_for_twice(stage, model, name, held_at):
    spec, replies = SCRIPTS[name]
    held = Held(replies[held_at])
    model.says(*replies[:held_at], held, *replies[held_at + 1 :])
    async with stage.host() as host:
        run = await host.start(stage.compile(spec), chat="evening", message="Hello.")
        await asyncio.to_thread(held.asked.wait, 30)
        asyncio.get_running_loop().call_later(0.01, held.release)
        await host.suspend()
        assert (await run.result()).status == "interrupted"
    async with stage.host() as host:
        played = await stage.watch(host, await host.resume(run.id))
    assert (played.status, played.reply) == ("completed", "Done.")
    assert played.usage.model_calls == len(model.requests) == 3
    assert [line["mes"] for line in await stage.chat("evening")] == ["Hello.", "Done."]
