import json

import pytest

from tests.host.plans import sql
from tests.support.model import FINISH, write

LOOP = "nodes: [{id: say, prompt: Write., expectedArtifacts: [output/main.md]}]"
PASSAGE = 'Landmark: she said "塔\\",\n{},{} é.\t' + "The tide came in. " * 50


def copies(stage):
    columns = ("payload FROM events", "literal FROM texts")
    return sum(v.count(b"Landmark") for c in columns for (v,) in sql(stage, f"SELECT {c}"))


async def test_a_tool_call_and_the_file_that_it_writes_share_their_text(stage):
    text = "The tide went out. " * 20 + PASSAGE
    arguments = json.dumps({"path": "output/main.md", "content": text}, ensure_ascii=False)
    run = await stage.play(LOOP, [("workspace_write_file", arguments)], FINISH)
    assert copies(stage) == 1
    async with stage.host() as host:
        assert (await host.prune()).texts == 0
        assert await host.events("last") == run.events


@pytest.mark.parametrize(
    "arguments",
    [
        json.dumps({"path": "output/main.md", "content": PASSAGE}),
        '{"content": "' + PASSAGE,
        '{"content": "' + "塔" * 400 + "\\",
        '{"content": "\x01' + "0" * 32 + "\x02" + "f" * 32 + "a" * 900 + '"}',
        '{"' + '\\"' * 100_000,
    ],
    ids=["ascii escapes", "left open", "last backslash", "like a reference", "quotes"],
)
async def test_arguments_are_read_back_as_the_model_wrote_them(stage, arguments):
    run = await stage.play(LOOP, [("workspace_write_file", arguments)], write(), FINISH)
    assert run.status == "completed"
    async with stage.host() as host:
        assert await host.events("last") == run.events
