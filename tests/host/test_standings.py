"""A host keeps what it has folded of a stored run, which must never show in its answers."""

import asyncio

LONG = """
commit: false
state: {seen: {type: array, default: []}}
outputs: {seen: state.seen}
nodes:
  - id: outer
    repeat: {max: 12}
    nodes: [{id: inner, repeat: {max: 25}, nodes: [{id: add, set: {seen: "state.seen + [1]"}}]}]
  - {id: gate, approvalRequired: true, set: {seen: "[2]"}}
"""


async def test_a_second_look_shows_what_another_host_has_done(stage):
    await stage.play(LONG)
    async with stage.host() as looking:
        first, second = await asyncio.gather(looking.state("last"), looking.state("last"))
        assert first == second == {"seen": [1] * 300}
        assert len(await looking.approvals("last")) == 1
        async with stage.host() as other:
            ended = await (await other.approve("last")).result()
        assert await looking.result("last") == ended
        assert await looking.approvals("last") == []

        (await looking.state("last"))["seen"].append("mine")
        (await looking.result("last")).outputs["seen"].append("mine")
        assert (
            await looking.state("last") == (await looking.result("last")).outputs == {"seen": [2]}
        )


async def test_any_stretch_of_a_long_journal_is_read_exactly(stage):
    events = (await stage.play(LONG)).events
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert len(events) > 1001
    async with stage.host() as host:
        for after, limit in [(0, 200), (1, 201), (0, 1000), (len(events) - 400, 900), (3, 0)]:
            assert await host.events("last", after, limit) == events[after : after + limit]
