from importlib.resources import files

import pytest

import callsheet
from tests.support.model import text_of

TAVERN = files("callsheet.examples") / "tavern"
ARRIVAL = "I push the door open and shake the rain from my coat."
WELCOME = 'Maren sets down a mug. "Sit by the fire, traveller, before you flood my floor."'


async def test_a_turn_is_committed_and_the_next_one_remembers_it(stage, model):
    first = await stage.play(TAVERN, WELCOME, {"title": "A wet guest"}, chat="inn", message=ARRIVAL)
    assert (first.status, first.reply) == ("completed", WELCOME)
    assert "Drowned Bell" in text_of(model.requests[0])
    assert "about 40 words" in text_of(model.requests[0]).lower()

    options = {"chat": "inn", "message": "A room?", "inputs": {"length": 120}}
    second = await stage.play(TAVERN, WELCOME, {"title": "Two coppers"}, **options)
    assert WELCOME in text_of(model.requests[2])
    assert "about 120 words" in text_of(model.requests[2]).lower()
    assert second.files["persist/scenes.md"] == "1. A wet guest\n2. Two coppers\n"


@pytest.mark.embedded
@pytest.mark.timeout(600)  # The first run downloads the model.
def test_the_embedded_model_replies_in_character():
    result = callsheet.run(TAVERN, model="local", chat="inn", message=ARRIVAL)
    assert result.status == "completed", result.error
    assert "Maren" in result.reply and '"' in result.reply
    assert 10 <= len(result.reply.split()) <= 120
