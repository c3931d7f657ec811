"""A unified diff as an editor marks a manuscript: word by word, since a paragraph is one line."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from callsheet.core.records import Record
from callsheet.workspace.diffs import word_changes

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Mark(NamedTuple):
    change: Literal["kept", "removed", "added"]
    text: str


class Redline(Record, frozen=True):
    path: str
    passages: list[list[Mark]]
    """The changed parts of the file, each with a little of what surrounds it."""


def redlines(patch: str) -> list[Redline]:
    found: list[Redline] = []
    lines = iter(patch.split("\n"))
    for line in lines:
        if line.startswith(("--- a/", "+++ b/")) and not (found and found[-1].path == line[6:]):
            found.append(Redline(line[6:], []))
        elif hunk := _HUNK.match(line):
            before, after = _sides(lines, int(hunk[1] or 1), int(hunk[2] or 1))
            found[-1].passages.append(_marks(before, after))
    return found


def _sides(lines: Iterator[str], old_count: int, new_count: int) -> tuple[str, str]:
    """Lines are counted, as a line of the text may look like a heading of the patch."""
    old: list[str] = []
    new: list[str] = []
    while len(old) < old_count or len(new) < new_count:
        line = next(lines)
        if line[0] in " -":
            old.append(line[1:])
        if line[0] in " +":
            new.append(line[1:])
    return "\n".join(old), "\n".join(new)


def _marks(before: str, after: str) -> list[Mark]:
    marks: list[Mark] = []
    changed = {"-": "", "+": ""}

    def close() -> None:
        marks.extend([Mark("removed", changed["-"]), Mark("added", changed["+"])])
        changed.update({"-": "", "+": ""})

    stretches = list(word_changes(before, after))
    for place, (sign, text) in enumerate(stretches):
        if sign != " ":
            changed[sign] += text
        elif text == " " and 0 < place < len(stretches) - 1:
            # A space that both sides happen to share would cut a rewritten phrase into pieces.
            changed.update({side: f"{words} " for side, words in changed.items()})
        else:
            close()
            marks.append(Mark("kept", text))
    close()
    return [mark for mark in marks if mark.text]
