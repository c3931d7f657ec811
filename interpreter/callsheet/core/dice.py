"""Dice formulas, for the `dice.roll` tool and the `roll` macro."""

import re
from random import Random

MOST_DICE = 1000
FORMULA_HELP = f"Write it like 1d20 or 2d6+3, with at most {MOST_DICE} dice."
_TERM = r"(?a)([+-])(?:(\d{0,3})d(\d{1,6})|(\d{1,9}))"


def throw(formula: str, chance: Random) -> tuple[list[int], int] | None:
    """Each die and the total, if it is a formula."""
    text = "".join(part.strip() for part in re.split(r"([+-])", formula.lower()))
    text = text if text.startswith(("+", "-")) else f"+{text}"
    terms = re.findall(_TERM, text)
    counts = [int(count or 1) if int(sides) else 0 for _, count, sides, _ in terms if sides]
    is_whole = not re.sub(_TERM, "", text)
    if not (is_whole and counts and all(counts) and sum(counts) <= MOST_DICE):
        return None
    rolls, total = [], 0
    for sign, count, sides, constant in terms:
        dice = [chance.randint(1, int(sides)) for _ in range(int(count or 1)) if sides]
        rolls += dice
        total += (sum(dice) + int(constant or 0)) * (-1 if sign == "-" else 1)
    return rolls, total
