"""How files have changed, as a unified diff.

difflib lays the hunks out, but rapidfuzz matches the lines: difflib's own matching takes minutes
on a long file with many changes.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from callsheet.workspace.files import Workspace

# In pairs of lines. The shortest diff takes a bit of memory for each, and any diff takes time.
_SHORTEST_UP_TO = 2 * 10**8
_MATCHED_UP_TO = 10**10
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = r"(?s)[^\W\u3040-\u9fff]+|."


def diff_of(before: Mapping[str, str | None], after: Workspace) -> str:
    """For a quick look at the words: line endings and empty files do not show."""
    return "\n".join(
        line
        for path, text in sorted(before.items())
        if text != after.text(path)
        if (hunks := [*_hunks((text or "").splitlines(), (after.text(path) or "").splitlines())])
        for line in (f"--- a/{path}", f"+++ b/{path}", *hunks)
    )


def exact_diff(path: str, before: str | None, after: str | None) -> str:
    """As git writes it. None stands for no file."""
    lines = [f"diff --git a/{path} b/{path}"]
    if before is None or after is None:
        lines.append(f"{'new' if before is None else 'deleted'} file mode 100644")
    if before or after:
        lines.append("--- /dev/null" if before is None else f"--- a/{path}")
        lines.append("+++ /dev/null" if after is None else f"+++ b/{path}")
    for line in _hunks(_LINE.findall(before or ""), _LINE.findall(after or "")):
        lines.append(line.removesuffix("\n"))
        if not line.endswith("\n") and not line.startswith("@"):
            lines.append("\\ No newline at end of file")
    return "\n".join(lines) + "\n"


def word_changes(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Stretches of text, each with its sign in a diff: a space, a minus or a plus."""
    old, new = re.findall(_WORD, before), re.findall(_WORD, after)
    for tag, old_start, old_stop, new_start, new_stop in _Matched(old, new).get_opcodes():
        yield " " if tag == "equal" else "-", "".join(old[old_start:old_stop])
        if tag != "equal":
            yield "+", "".join(new[new_start:new_stop])


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for group in _Matched(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
        for tag, old_start, old_stop, new_start, new_stop in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_stop])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_stop])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


class _Matched(SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        numbers: dict[str, int] = {}
        self._old, self._new = (
            [numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new)
        )

    def get_matching_blocks(self) -> list[Any]:
        from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

        old, new = self._old, self._new
        head = Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        pairs = (len(old) - head - tail) * (len(new) - head - tail)
        if pairs > _MATCHED_UP_TO:
            return [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
        edits = (Indel if pairs <= _SHORTEST_UP_TO else Levenshtein).editops(old, new)
        return [(block.a, block.b, block.size) for block in edits.as_matching_blocks()]

    opcodes = None
    """Where difflib keeps what it makes of the blocks."""
