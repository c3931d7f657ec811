"""Dice that the host rolls, so that no model chooses how they fall."""

import json
from random import Random, SystemRandom

from callsheet.core.dice import FORMULA_HELP, throw
from callsheet.core.errors import ToolError
from callsheet.core.records import JsonObject
from callsheet.tools.outcome import Outcome, Surroundings


async def roll_dice(_: Surroundings, args: JsonObject) -> Outcome:
    return rolled(args["formula"], SystemRandom())


def rolled(formula: str, chance: Random) -> Outcome:
    if not (thrown := throw(formula, chance)):
        raise ToolError("dice.invalid_formula", f"{formula!r} is not a dice formula.", FORMULA_HELP)
    rolls, total = thrown
    value = {"formula": formula, "rolls": rolls, "total": total}
    return Outcome(f"{formula}: rolled {rolls}, total {total}.", value)


def rolls_in(text: str) -> list[int]:
    """The dice in what a model was told, which is all that the journal keeps of its roll."""
    rolls: list[int] = json.loads(text[text.index("[") : text.index("]") + 1])
    return rolls
