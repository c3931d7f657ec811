"""Who plays in a run, and from which lorebooks.

What the call gives wins, then what the chat was given before, then the pack's card, then the card
of a pack that the chat met earlier. A chat keeps what was read, so the files may move or change.
"""

from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path

import msgspec
from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import limits
from callsheet.core.chat import Card
from callsheet.core.errors import UsageError
from callsheet.core.facts import FeatureIgnored
from callsheet.core.inputs import Scene
from callsheet.core.lore import Lorebook
from callsheet.core.ports import Memo
from callsheet.core.records import Record
from callsheet.host.starting.requests import RunOptions
from callsheet.store.memos import Memos
from callsheet.tavern.cards import linked_book_notice, read_card_file
from callsheet.tavern.lorebooks import embedded_book, read_lorebook

_KEY = "cast"


class Character(Record, frozen=True):
    card: Card
    book: str | None = None
    unsupported: tuple[str, ...] = ()
    linked_book: str = ""


class Choices(Record, frozen=True):
    """What a call gives, or a chat remembers. None leaves a choice open.

    Books are JSON text, which the store then reads as one value however many entries they have.
    """

    character: Character | None = None
    user: str | None = None
    persona: str | None = None
    lorebooks: tuple[str, ...] | None = None
    pack_character: Character | None = None
    told: tuple[tuple[str, str], ...] = ()
    """What the chat's user has been warned of."""


class Cast:
    """Reads every file when it is made, so that a bad one is refused before anything is stored."""

    def __init__(self, plan: CompiledPlan, options: RunOptions) -> None:
        self._pack_books = [_pack_book(data, name) for name, data in plan.lorebooks.items()]
        self._remembered = Choices()
        self._choices = _given(plan, options)

    async def recall(self, memos: Memos, workspace_id: str) -> None:
        if memo := await memos.first(workspace_id, [_KEY]):
            self._remembered = msgspec.convert(memo.value, Choices)
            given = msgspec.structs.asdict(self._choices)
            made = {name: value for name, value in given.items() if value is not None}
            self._choices = replace(self._remembered, **made)

    async def remember(self, memos: Memos, workspace_id: str) -> None:
        if (choices := replace(self._choices, told=self._ignored)) != self._remembered:
            await memos.put(workspace_id, [Memo(_KEY, choices)])

    @property
    def scene(self) -> Scene:
        choices, card = self._choices, self._character.card if self._character else None
        return Scene(card, choices.user or "User", persona=choices.persona or "")

    @property
    def books(self) -> list[Lorebook]:
        own = [self._character.book] if self._character and self._character.book else []
        return [*map(_decoded, (*(self._choices.lorebooks or ()), *own)), *self._pack_books]

    @property
    def warnings(self) -> list[FeatureIgnored]:
        return [
            FeatureIgnored(*each) for each in self._ignored if each not in self._remembered.told
        ]

    @property
    def _character(self) -> Character | None:
        return self._choices.character or self._choices.pack_character

    @cached_property
    def _ignored(self) -> tuple[tuple[str, str], ...]:
        """Not to be read before `recall`, which may add a card and books."""
        books, found = self.books, []
        if character := self._character:
            is_at_hand = any(book.name == character.linked_book for book in books)
            settled = linked_book_notice(character.linked_book) if is_at_hand else None
            file = f"card {character.card.name}"
            found += [(file, words) for words in character.unsupported if words != settled]
        found += [(f"lorebook {book.name}", words) for book in books for words in book.unsupported]
        return tuple(found)


def read_given(path: str | PathLike[str], kind: str, limit: int) -> bytes:
    """One byte more than the limit is enough for its reader to refuse it."""
    try:
        with Path(path).open("rb") as file:
            return file.read(limit + 1)
    except (OSError, ValueError, TypeError) as error:
        message = f"The {kind} {path} cannot be read: {getattr(error, 'strerror', error)}."
        raise UsageError(f"{kind}.unreadable", message) from None


def _given(plan: CompiledPlan, options: RunOptions) -> Choices:
    character = books = None
    if (path := options.get("card")) is not None:
        character = _character(read_given(path, "card", limits.CARD_BYTES), str(path))
    if (paths := options.get("lorebooks")) is not None:
        if not isinstance(paths, list | tuple):
            raise UsageError("run.invalid_request", "`lorebooks` must be a list of files.")
        books = tuple(dict.fromkeys(map(_given_book, paths)))
    packed = None if plan.card is None else _pack_character(plan.card)
    if packed and options.get("messages") is not None:
        # A finished prompt already describes its character.
        packed = Character(Card(packed.card.name, nickname=packed.card.nickname))
    return Choices(character, options.get("user"), options.get("persona"), books, packed)


def _given_book(path: str | PathLike[str]) -> str:
    return _encoded(read_lorebook(read_given(path, "lorebook", limits.LOREBOOK_BYTES), str(path)))


def _character(data: bytes, source: str) -> Character:
    file = read_card_file(data, source)
    book = None
    if file.book:
        named = file.book | {"name": file.book.get("name") or file.card.name}
        book = _encoded(embedded_book(named, source))
    return Character(file.card, book, file.unsupported, file.linked_book)


@lru_cache(maxsize=4)
def _pack_character(data: bytes) -> Character:
    return _character(data, "of the pack")


@lru_cache(maxsize=16)
def _pack_book(data: bytes, name: str) -> Lorebook:
    return read_lorebook(data, name)


def _encoded(book: Lorebook) -> str:
    return msgspec.json.encode(book).decode()


@lru_cache(maxsize=16)
def _decoded(text: str) -> Lorebook:
    return msgspec.json.decode(text, type=Lorebook)
