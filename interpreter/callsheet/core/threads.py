"""A thread: a chat that its client keeps, and that reaches us only as finished prompts.

Each reply leaves a mark under a digest of its text. When that text comes back in a later prompt,
the mark leads to the reply's memory.
"""

from hashlib import blake2b

from callsheet.core.records import Record


class Mark(Record, frozen=True):
    reply_id: str
    """The run that wrote the reply."""
    parent: str
    """The reply that it went on from. Empty for the first of a thread."""
    first: str
    """The first reply of its thread."""
    opening: str
    """A digest of the prompt which that first reply answered."""
    turn: int
    time: float
    heard: tuple[int, ...]
    """Checksums of the lines of the last few messages before it."""
    started_from: str
    """The key of the memory that stands in for its own, if its run did not complete."""
    body: str | None = None
    """What prompts see of the reply, if part of it is only for display."""


class Thread(Record, frozen=True):
    mark: Mark
    """What this run's reply will leave."""
    cache_scopes: tuple[str, ...]
    """Where `cacheKey` results are looked for. New ones go to the first."""
    continued: tuple[str, str] | None = None
    """The reply that ends the prompt, as shown and as prompted. A client may add the new to it."""


def mark_prefix(reply: str) -> str:
    return f"mark:{blake2b(unspaced(reply), digest_size=16).hexdigest()}:"


def unspaced(text: str) -> bytes:
    """Clients trim and rewrap what they are given, so white space does not count."""
    # With the spaces gone first, `split` need not make a string of every word.
    return "".join(text.replace(" ", "").split()).encode()
