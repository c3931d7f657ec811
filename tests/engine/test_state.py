"""Typed state, and results that are cached from run to run."""

import pytest

from tests.host.plans import card_file
from tests.support.model import Status

SAY = "{id: say, prompt: Say it., writeTo: output/main.md}"
TRUST = "trust: {type: integer, maximum: 100, default: 50}"


def keeping(fields, assignments="", output="state"):
    step = f"{{id: keep, set: {{{assignments}}}}}," if assignments else ""
    return f"state: {{{fields}}}\nnodes: [{step} {SAY}]\noutputs: {{it: {output}}}"


@pytest.fixture
def turn(stage, model):
    model.otherwise = "Ok."

    async def turn(spec, *replies, **options):
        message = None if options.get("swipe") else "Hi."
        run = await stage.play(spec, *replies, chat="c", message=message, **options)
        turn.run = run
        return run.outputs.get("it")

    return turn


async def test_each_turn_counts_once(turn):
    spec = keeping(TRUST, "trust: state.trust + 1", "state.trust")
    assert [await turn(spec), await turn(spec), await turn(spec, swipe=True)] == [51, 52, 52]
    assert await turn(spec, Status(400)) is None
    assert await turn(spec) == 53


async def test_paths_are_set_from_the_state_as_it_was(turn):
    fields = (
        "who: {type: string, default: Ann}, list: {type: array, default: [1, 2]},"
        "scores: {type: object, additionalProperties: {type: integer}, default: {}}"
    )
    spec = keeping(fields, """who: '"Bo"', "scores[state.who]": 3, "list[-1]": 9""")
    assert await turn(spec) == {"who": "Bo", "list": [1, 9], "scores": {"Ann": 3}}
    assert (await turn(spec))["scores"] == {"Ann": 3, "Bo": 3}


async def test_a_value_must_fit_its_field(turn):
    await turn(keeping(TRUST, "trust: state.trust * 3"))
    assert turn.run.code == "state.invalid"
    assert "`state.trust` cannot be set" in turn.run.error.message


async def test_fields_may_come_and_go(turn):
    await turn(keeping(TRUST, "trust: 80"))
    mood = "mood: {type: string, default: calm}"
    assert await turn(keeping(mood)) == {"mood": "calm"}
    assert await turn(keeping(f"{TRUST}, {mood}")) == {"trust": 80, "mood": "calm"}


async def test_an_object_gains_its_new_properties(turn):
    stats = "stats: {type: object, properties: {%s}, default: {%s}}"
    await turn(keeping(stats % ("hp: {type: integer}", "hp: 9"), "stats.hp: 2"))
    grown = stats % ("hp: {type: integer}, mp: {type: integer}", "hp: 9, mp: 5")
    assert await turn(keeping(grown)) == {"stats": {"hp": 2, "mp": 5}}


@pytest.mark.parametrize("meanwhile", ["", """trust: '"high"'"""])
async def test_a_value_that_no_longer_fits_is_kept(turn, meanwhile):
    await turn(keeping(TRUST, "trust: 80"))
    assert await turn(keeping("trust: {type: string, default: low}", meanwhile)) != {"trust": 80}
    assert turn.run.payloads("state_field_reset")[0]["field"] == "trust"
    assert await turn(keeping(TRUST)) == {"trust": 80}


DICE = """
nodes:
  - {id: roll, tool: dice.roll, args: {formula: %s}, cacheKey: chat.turn}
  - {id: say, prompt: Say it., writeTo: output/main.md}
outputs: {it: nodes.roll.rolls}
"""


async def test_swipes_do_not_reroll_cached_dice(turn):
    first = await turn(DICE % "20d20")
    assert await turn(DICE % "20d20", swipe=True) == first
    assert await turn(DICE % "20d20 + 1", swipe=True) != first, "the node changed"
    assert await turn(DICE % "20d20") != first, "the key changed"


async def test_a_cached_group_replays_its_writes_and_state(turn, model):
    spec = f"""
    state: {{{TRUST}}}
    nodes:
      - id: once
        cacheKey: '"always"'
        nodes:
          - {{id: think, prompt: Think., writeTo: plan/a.md}}
          - {{id: log, tool: workspace.write_file, args: {{path: persist/n, mode: append, content: x}}}}
          - {{id: keep, set: {{trust: 7}}}}
      - {SAY}
    outputs: {{it: "[nodes.think.text, state.trust]"}}
    """  # noqa: E501
    await turn(spec, "Thought.", Status(400))
    assert [await turn(spec), await turn(spec)] == [["Thought.", 7]] * 2
    assert (turn.run.files["plan/a.md"], turn.run.files["persist/n"]) == ("Thought.", "xx")
    assert len(model.requests) == 4


async def test_another_card_does_not_reuse_a_cached_result(turn, stage):
    first = await turn(DICE % "20d20", card=card_file(stage))
    assert await turn(DICE % "20d20", swipe=True, card=card_file(stage)) == first
    assert await turn(DICE % "20d20", swipe=True, card=card_file(stage, scenario="Rain.")) != first


async def test_expressions_know_the_chat_and_the_kind_of_generation(turn):
    spec = f"nodes: [{SAY}]\noutputs: {{it: '[chat.turn, chat.lastMessage, run.generationType]'}}"
    assert await turn(spec) == [1, "Hi.", "normal"]
    assert await turn(spec, swipe=True) == [1, "Hi.", "swipe"]
