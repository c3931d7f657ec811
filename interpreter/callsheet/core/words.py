"""The rule by which a search matches a message, with an index or without.

Text is folded and cut into terms: words, or single characters in scripts that put no spaces
between words. Each word of a query must appear as a run of neighbouring terms.
"""

import re
from typing import NamedTuple
from unicodedata import normalize

# Thai, Lao, Myanmar, Khmer, symbols, kana, Han, Hangul (whose particles join the word), emoji.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U0001f000-\U0001faff\U00020000-\U0003ffff"
)
# These count as terms, so that the characters on either side are not neighbours.
_PAUSES = "，。！？、；："
_TERM = rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}{_PAUSES}]"
# The same on ASCII, and far quicker to compile.
_ASCII_TERM = "[a-z0-9]+"
STEM_CHARS = 3
"""A word of this length or more also finds the words that begin with it."""


class Phrase(NamedTuple):
    terms: tuple[str, ...]

    @property
    def is_stem(self) -> bool:
        return len(self.terms[-1]) >= STEM_CHARS

    @property
    def spaced(self) -> str:
        """What to look for among a text's terms, with a space on either side of each."""
        return f" {' '.join(self.terms)}{'' if self.is_stem else ' '}"


def terms_of(text: str) -> list[str]:
    return re.findall(_ASCII_TERM if text.isascii() else _TERM, _folded(text))


def phrases_of(query: str) -> list[Phrase]:
    words = dict.fromkeys(tuple(terms_of(word)) for word in re.split(rf"[\s{_PAUSES}]+", query))
    return [Phrase(terms) for terms in words if terms]


def matches(text: str, phrases: list[Phrase]) -> bool:
    folded = _folded(text)
    # Most messages fail this, which costs far less than cutting them into terms.
    if not phrases or not all(term in folded for phrase in phrases for term in phrase.terms):
        return False
    spaced = f" {' '.join(terms_of(text))} "
    return all(phrase.spaced in spaced for phrase in phrases)


def offset_of(text: str, phrase: Phrase) -> int:
    """Roughly where the phrase is, to centre an excerpt on."""
    start = r"\b" if phrase.terms[0].isascii() else ""
    pattern = start + r"[\W_]*".join(map(re.escape, phrase.terms))
    found = re.search(pattern, _folded(text), re.ASCII)
    return found.start() if found else 0


def _folded(text: str) -> str:
    return normalize("NFC", text.casefold())
