"""What the page is told of a run. tests/browser has the page itself."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet.core.errors import UsageError
from callsheet.core.facts import ModelCompleted
from callsheet.core.model import Message, Native
from callsheet.host.views.redlines import redlines
from callsheet.host.views.timelines import Timeline
from callsheet.workspace.diffs import exact_diff
from tests.support.model import FINISH, Answer, Status, call, write

LOOP = """
nodes:
  - id: again
    repeat: {max: 3}
    nodes: [{id: draft, prompt: Write., writeTo: output/main.md}]
  - {id: never, when: "false", prompt: Write., writeTo: output/main.md}
  - id: both
    parallel: true
    nodes:
      - {id: left, title: The left one, prompt: Write., writeTo: scratch/left.md}
      - {id: right, prompt: Write., writeTo: scratch/right.md}
"""
TOOL_LOOP = "nodes: [{id: work, prompt: Write., expectedArtifacts: [output/main.md]}]"


async def played(stage, plan, *replies):
    price = {"input": 1, "output": 10}
    run = await stage.play(plan, *replies, config={"price": price}, chat="evening", message="Hi.")
    async with stage.host() as host:
        return await host.find(run.run_id), run.events


def timeline_of(events):
    timeline = Timeline(events[0])
    timeline.extend(events)
    return timeline


def boxes(nodes):
    for box in nodes:
        yield box
        yield from boxes(box.nodes)


async def test_the_outline_has_one_box_for_each_node_from_start_to_end(stage):
    info, events = await played(stage, LOOP, *[Answer("Rain.", usage=(900, 10))] * 5)
    timeline, names = Timeline(events[0]), ["again", "draft", "never", "both", "left", "right"]
    for event in events:
        timeline.extend([event])
        shown = list(boxes(timeline.view(info, 1, None, False).nodes))
        assert [box.name for box in shown] == [*names, "(commit)"], event
    assert [(box.label, box.kind, box.status, box.times, box.tokens) for box in shown] == [
        ("again", "loop", "completed", 1, 2730),
        ("draft", "model", "completed", 3, 2730),
        ("never", "model", "skipped", 1, 0),
        ("both", "parallel", "completed", 1, 1820),
        ("The left one", "model", "completed", 1, 910),
        ("right", "model", "completed", 1, 910),
        ("Send the reply", "tool", "completed", 1, 0),
    ]
    assert shown[1].cost == pytest.approx(0.003)
    assert timeline.view(info, 999, None, False) == timeline_of(events).view(info, 999, None, False)


async def test_a_step_whose_process_has_gone_is_not_shown_as_running(stage):
    info, events = await played(stage, LOOP, *["Rain."] * 5)
    asked = next(event.seq for event in events if event.type == "model_request_created")
    gone = msgspec.structs.replace(info, status="interrupted")
    view = timeline_of(events[:asked]).view(gone, 9, None, False)
    assert [box.status for box in boxes(view.nodes)][:3] == [
        "interrupted",
        "interrupted",
        "pending",
    ]
    assert view.run.status == "interrupted"


async def test_entries_are_paged_and_narrowed(stage):
    info, events = await played(stage, LOOP, *[{"faults": ["damp", "cold"]}] * 5)
    view = timeline_of(events).view(info, 2, "draft", False)
    assert view.earlier == 4
    assert [(entry.node_id, entry.kind, entry.text) for entry in view.entries] == [
        ("draft#3", "step", ""),
        ("draft#3", "turn", "faults: damp; cold"),
    ]


async def test_each_turn_shows_the_prompt_as_it_was_then(stage):
    long = "Rain. " * 500
    missing = call("workspace.read_file", path="output/nothing.md")
    info, events = await played(stage, TOOL_LOOP, missing, write(long) + FINISH)
    timeline = timeline_of(events)
    entries = timeline.view(info, 99, "work", False).entries
    assert [entry.headline for entry in entries[1:]] == [
        "Asked scripted",
        "Could not use workspace.read_file",
        "Asked scripted",
        "Wrote output/main.md",
        "Finished its work",
    ]
    first, _, second, written, _ = (timeline.detail(entry.seq) for entry in entries[1:])
    for detail, request in zip((first, second), stage.model.requests, strict=True):
        assert detail.sent[-1].text.endswith(request["messages"][-1]["content"][-20:])
    assert second.sent[: len(first.sent) + 1] == first.sent + first.received
    assert [use.type for use in second.components[len(first.components) :]] == ["EarlierTurns"]
    assert long in [passage.text for passage in written.sent]
    with pytest.raises(UsageError, match="neither a model turn nor a tool call"):
        timeline.detail(1)


async def test_native_data_is_never_shown(stage):
    info, events = await played(stage, TOOL_LOOP, write(), FINISH)

    def signed(event):
        if not isinstance(event.fact, ModelCompleted):
            return event
        message = Message("assistant", (*event.fact.message.parts, Native("claude", "SIGNATURE")))
        fact = msgspec.structs.replace(event.fact, message=message)
        return msgspec.structs.replace(event, fact=fact)

    timeline = timeline_of([*map(signed, events)])
    view = timeline.view(info, 99, None, False)
    details = [timeline.detail(entry.seq) for entry in view.entries if entry.has_detail]
    assert details and b"SIGNATURE" not in msgspec.json.encode([view, details])


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("She let out a breath.", "She shut the door.", ["let out a breath", "shut the door"]),
        ("她拿起铁钥匙。", "她拿起铜钥匙。", ["铁", "铜"]),
        (None, "New.", ["New."]),
        ("Old.", None, ["Old."]),
    ],
)
def test_a_redline_marks_whole_phrases(before, after, changes):
    (file,) = redlines(exact_diff("output/main.md", before, after))
    assert file.path == "output/main.md"
    assert [mark.text for mark in file.passages[0] if mark.change != "kept"] == changes


LINES = st.lists(st.sampled_from(["a b", "b  a c", "", "-- a/x", "++ b/x", "\\", "\r"]), max_size=3)


@settings(derandomize=True, database=None, deadline=None)
@given(LINES, LINES)
def test_a_redline_loses_nothing_of_either_text(old, new):
    before, after = "\n".join([*old, "End"]), "\n".join([*new, "End."])
    (file,) = redlines(exact_diff("output/main.md", before, after))
    (marks,) = file.passages
    assert "".join(mark.text for mark in marks if mark.change != "added") == before
    assert "".join(mark.text for mark in marks if mark.change != "removed") == after


async def test_a_call_that_leaves_the_run_shows_how_long_it_took(stage):
    _, events = await played(stage, TOOL_LOOP, call("dice.roll", formula="d6"), write() + FINISH)
    rolled, written, *_ = (event.seq for event in events if event.type == "tool_call_completed")
    # The result follows its `tool_call_started`, here by a second and a half.
    times = {event.seq: events[0].time + 1.5 * (event.seq >= rolled) for event in events}
    timeline = timeline_of([msgspec.structs.replace(e, time=times[e.seq]) for e in events])
    assert msgspec.structs.astuple(timeline.detail(rolled).received[-1]) == ("took", "1.50 s")
    assert [passage.label for passage in timeline.detail(written).received] == ["result"]


async def test_a_failed_run_says_why_and_keeps_its_checkpoint(stage):
    info, events = await played(stage, TOOL_LOOP, write("Half."), Status(400, "No such model."))
    error = events[-1].payload["error"]
    assert (info.status, events[-1].type) == ("failed", "run_failed")
    assert list(error) == ["code", "message", "runId", "eventSeq", "retryable", "details"]
    assert (error["code"], error["details"]["fixBy"]) == ("model.request_rejected", "host")
    last = timeline_of(events).view(info, 99, None, True).entries[-1]
    assert last.headline == "The run failed" and "No such model." in last.text
    async with stage.host() as host:
        assert await host.files_at(info.run_id, 1) == {"output/main.md": "Half."}
