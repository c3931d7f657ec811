"""Real kills and real races. CALLSHEET_KILLS and CALLSHEET_RACES ask for more of them."""

import os
import random
import sys
import time
from collections import Counter
from functools import partial
from itertools import count

import pytest

from tests.host.plans import asked
from tests.recovery import children as acts
from tests.recovery.children import children, race
from tests.recovery.scene import Turn, answer, node_of
from tests.support.model import Held, text_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")

KILLS = int(os.environ.get("CALLSHEET_KILLS", "6"))
RACES = int(os.environ.get("CALLSHEET_RACES", "1"))
COUNTING = """
state: {turns: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: "Turn {{ state.turns }}.", writeTo: output/main.md}
  - {id: count, set: {turns: state.turns + 1}}
"""


def seconds_to_take(turn):
    with children(turn, acts.take) as (child,):
        began = time.monotonic()
        child.go()
        assert child.hear().status == "completed"
        return time.monotonic() - began


@pytest.mark.timeout(120 + 5 * KILLS)
async def test_a_kill_at_a_random_moment(tmp_path, model, first, second):
    """Every turn is recovered and checked, but only a kill in the midst of a run is counted."""
    dice, stops = random.Random(7), Counter()
    span = seconds_to_take(Turn(tmp_path / "timed", model))
    for number in count():
        expected, after = (second, first.turn) if number % 2 else (first, None)
        turn = Turn(tmp_path / f"kill{number}", model, after=after)
        with children(turn, acts.take) as (child,):
            child.go()
            time.sleep(dice.uniform(0, span))  # noqa: ASYNC251 - nothing else is running
        found = await expected.recover(turn)
        if not found:
            span *= 1.05
        elif found[-1].type == "run_completed":
            span *= 0.9
        else:
            stops[found[-1].type] += 1
        if stops.total() == KILLS:
            break
    print(f"{number + 1} kills; within a run: {dict(stops)}")


@pytest.mark.parametrize(
    ("size", "code"), [(1000, "store.open_failed"), (500_000, "store.write_failed")]
)
@pytest.mark.sqlite
async def test_the_system_refuses_a_write(tmp_path, model, first, size, code):
    turn = Turn(tmp_path / "limited", model)
    (error,) = race(turn, partial(acts.take_within, size))
    assert error.code == code and "disk I/O error" in error.message
    await first.recover(turn)


async def killed_while_judging(turn, model):
    held = Held()
    model.otherwise = lambda request: held if node_of(text_of(request)) == "judge" else answer
    with children(turn, acts.take) as (child,):
        child.go()
        await asked(held)
    held.release()
    model.otherwise = answer


@pytest.mark.parametrize("attempt", range(RACES))
async def test_two_processes_resume_one_run(tmp_path, model, first, attempt):
    await killed_while_judging(turn := Turn(tmp_path / "race", model), model)
    async with turn.host() as host:
        found = await turn.journal(host)
        assert race(turn, acts.statuses, acts.statuses) == [{"interrupted"}] * 2
        assert race(turn, acts.resume, acts.resume) == [await host.result("last")] * 2
        await first.check(turn, host, found)
        since = [event.type for event in await host.events("last", len(found))]
    assert since.count("run_resumed") == 1


@pytest.mark.parametrize("attempt", range(RACES))
async def test_ten_processes_race_on_one_chat_in_a_new_store(stage, model, attempt):
    def echo(request):
        *_, said, turn = (line for line in text_of(request).splitlines() if line)
        return f"{said} {turn}"

    model.otherwise, turn, plan = echo, Turn(stage.home, model), stage.compile(COUNTING)
    texts = [f"Racer {number}." for number in range(10)]
    results = race(turn, *(partial(acts.say, plan, text) for text in texts))
    assert [getattr(result, "status", result) for result in results] == ["completed"] * 10
    async with turn.host() as host:
        chat = [message.text for message in await turn.messages(host)]
    assert sorted(chat[::2]) == texts and len(model.requests) == 10
    assert chat[1::2] == [f"{said} Turn {number}." for number, said in enumerate(chat[::2])]


@pytest.mark.timeout(120 + 10 * RACES)
async def test_a_cancel_races_the_commit(tmp_path, model):
    waiting, dice, endings = Turn(tmp_path / "waiting", model), random.Random(7), Counter()
    assert (await waiting.play(approve=False)).status == "waiting"
    # The cancel moves later while it wins and earlier while it loses, and so closes on the commit.
    lag = 0.0
    for number in range(6 * RACES):
        turn = Turn(tmp_path / f"race{number}", model, after=waiting)
        approved, cancelled = race(
            turn, acts.approve, acts.cancel, delays=[max(-lag, 0), max(lag, 0)]
        )
        async with turn.host() as host:
            result, types = await host.result("last"), [e.type for e in await host.events("last")]
            replies = [message.text for message in (await turn.messages(host))[1:]]
            memory = await host.chat_memory("c")
        assert result == cancelled and result.status in ("cancelled", "completed")
        assert approved == result or approved.code == "approval.none_pending"
        assert replies == ["The reply."] * types.count("run_committed")
        assert replies == ([result.reply] if result.reply else [])
        assert bool(memory.files) == (result.status == "completed")
        assert [t for t in types if t in ("run_cancelled", "run_completed")] == types[-1:]
        endings[result.status, "commit_requested" in types, len(replies)] += 1
        lag += dice.uniform(0, 0.02) * (-1 if replies else 1)
    print(dict(endings))
