"""Store each long text of a chat once.

Every run freezes its plan, card and history, and every node's prompt repeats them. So in a large
JSON value each long string is replaced by byte 0x01, which JSON never holds raw, and its digest.
A history of short messages is as long, so stretches of a list are then replaced in the same way.

A tool call's arguments are JSON within a string, and the file that it writes repeats one of them.
Byte 0x02 and a digest stand for such a text, escaped once more.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from zlib import crc32

import msgspec

from callsheet.core.errors import StoreError
from callsheet.store.database import Query, Transaction

DIGESTS_AT_ONCE = 500
_LARGE_VALUE_BYTES = 600
_LONG_STRING_BYTES = 200
_ITEMS_PER_STRETCH = 8
_BETWEEN_ITEMS = b"},{"
_AS_IT_IS, _ESCAPED = b"\x01", b"\x02"
# What a model wrote may leave a string open. Matching that too keeps the search linear.
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)', re.DOTALL)
_REFERENCE = re.compile(rb"([\x01\x02])([0-9a-f]{32})")


def pack(transaction: Transaction, workspace_id: str, value: bytes) -> bytes:
    if len(value) < _LARGE_VALUE_BYTES:
        return value
    texts: dict[str, bytes] = {}

    def refer(literal: bytes, mark: bytes = _AS_IT_IS) -> bytes:
        if len(literal) < _LONG_STRING_BYTES:
            return literal
        digest = blake2b(literal, digest_size=16).hexdigest()
        texts[digest] = literal
        return mark + digest.encode()

    def refer_within(arguments: bytes) -> bytes:
        written = msgspec.json.decode(arguments).encode()
        if _REFERENCE.search(written):
            return arguments
        parts = [
            _escaped(part) if len(part) < _LONG_STRING_BYTES else refer(part, _ESCAPED)
            for part in _STRING.split(written)
        ]
        return b'"%b"' % b"".join(parts)

    parts = _STRING.split(value)
    for at in range(1, len(parts), 2):
        if len(string := parts[at]) >= _LONG_STRING_BYTES:
            is_arguments = parts[at - 2 : at] == [b'"arguments"', b":"]
            parts[at] = refer(refer_within(string) if is_arguments else string)
    packed = b"".join(parts)
    first, *stretches = _stretches(packed)
    if stretches:
        # The two ends differ from run to run, so sharing them would save nothing.
        packed = _BETWEEN_ITEMS.join([first, *map(refer, stretches[:-1]), stretches[-1]])
    transaction.executemany(
        "INSERT INTO texts VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(workspace_id, digest, literal) for digest, literal in sorted(texts.items())],
    )
    return packed


def unpack(query: Query, workspace_id: str, values: Sequence[bytes]) -> list[bytes]:
    """Each text is fetched once, and those of one depth together."""
    wanted = list({digest for value in values for digest in references(value)})
    if not wanted:
        return list(values)
    found: dict[str, bytes] = {}
    for start in range(0, len(wanted), DIGESTS_AT_ONCE):
        some = wanted[start : start + DIGESTS_AT_ONCE]
        sql = f"SELECT digest, literal FROM texts WHERE {among(some)}"
        found.update(query(sql, [workspace_id, *some]))
    if len(found) < len(wanted):
        raise StoreError("store.damaged", f"A stored text of {workspace_id} is missing.")
    whole = dict(zip(found, unpack(query, workspace_id, list(found.values())), strict=True))

    def restore(named: re.Match[bytes]) -> bytes:
        text = whole[named[2].decode()]
        return _escaped(text) if named[1] == _ESCAPED else text

    return [_REFERENCE.sub(restore, value) for value in values]


def among(digests: Sequence[str]) -> str:
    """A condition whose values are a workspace, then the digests."""
    return f"workspace_id = ? AND digest IN ({', '.join('?' * len(digests))})"


def references(packed: bytes) -> list[str]:
    """The digests that it names. Their texts may name more."""
    return [digest.decode() for _, digest in _REFERENCE.findall(packed)]


def _escaped(text: bytes) -> bytes:
    return msgspec.json.encode(text.decode(errors="replace"))[1:-1]


def _stretches(value: bytes) -> Iterator[bytes]:
    """An item's own bytes decide whether a cut follows it, so cuts stay as the history slides."""
    items, start = value.split(_BETWEEN_ITEMS), 0
    for end, item in enumerate(items, 1):
        if end == len(items) or crc32(item) % _ITEMS_PER_STRETCH == 0:
            yield _BETWEEN_ITEMS.join(items[start:end])
            start = end
