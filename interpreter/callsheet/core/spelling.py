"""Wording that messages share: the name that a misspelt one was meant to be, lists and counts."""

from collections.abc import Collection, Iterable
from itertools import islice

_LONGEST_NAME = 200
_MOST_CHOICES = 30


def suggest(word: str, candidates: Iterable[str]) -> str | None:
    """The nearest candidate, or None if none is near enough to be worth offering.

    Case, `_` and `-` make no difference, so `max_rounds` finds `maxRounds`.
    """
    if len(word) > _LONGEST_NAME:
        return None
    wanted = _fold(word)
    best, allowed = None, min(3, max(len(wanted) // 3, len(wanted) > 1))
    for candidate in candidates:
        folded = _fold(candidate)
        if candidate == word or abs(len(folded) - len(wanted)) > allowed:
            continue
        if (edits := _edits(wanted, folded, allowed)) <= allowed:
            best, allowed = candidate, edits - 1
    return best


def _fold(word: str) -> str:
    return word.casefold().replace("_", "").replace("-", "")


def _edits(one: str, other: str, limit: int) -> int:
    """Insertions, deletions, replacements and swaps of neighbours; inexact once past `limit`."""
    shared = 0
    while shared < min(len(one), len(other)) and one[shared] == other[shared]:
        shared += 1
    one, other = one[shared:], other[shared:]
    if not one or not other or limit == 0:
        return max(len(one), len(other))
    rests = [(one[1:], other[1:]), (one[1:], other), (one, other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return 1 + min(_edits(*rest, limit - 1) for rest in rests)


def choices_help(word: object, choices: Collection[str]) -> str:
    """Help for a word that is not among the choices."""
    if isinstance(word, str) and (meant := suggest(word, choices)):
        return f"Did you mean `{meant}`?"
    return f"Choose from: {listed(choices, _MOST_CHOICES).removesuffix('.')}." if choices else ""


def listed(words: Iterable[str], most: int = 8) -> str:
    """The first few words, without reading the rest."""
    first = list(islice(words, most + 1))
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
