"""The characters that text from a user or a model may not bring to a terminal."""

import re

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""They command a terminal, reorder or break a line, or cannot be encoded. Tab and newline pass."""


def harmless(text: str) -> str:
    """Control characters are spelt as JSON spells them, so that JSON keeps its meaning."""
    lines = text.replace("\r\n", "\n")
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", lines)


def one_line(text: str) -> str:
    return harmless(" ".join(text.split()))
