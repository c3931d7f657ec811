"""Check the files that a pack carries unread, since the compiler knows no SillyTavern format."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from callsheet.core.errors import UsageError
from callsheet.host.authoring.macro_checks import check_macros
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.located import Source
from callsheet.spec.packs import Pack


def check_carried_files(pack: Pack) -> Iterator[Diagnostic]:
    yield from check_macros(pack)
    if pack.card is None and not pack.lorebooks and not pack.skills:
        return
    readers: list[tuple[str, Callable[[], object]]] = [
        (name, partial(_read_lorebook, data, name)) for name, data in pack.lorebooks.items()
    ]
    if pack.card is not None:
        readers.append((pack.card_name, partial(_read_card, pack.card, pack.card_name)))
    if pack.skills:
        from callsheet.tavern.skills import skills_in_pack

        readers.append(("skills", partial(skills_in_pack, pack.skills)))
    for name, read in readers:
        try:
            read()
        except UsageError as error:
            yield Source(str(pack.folder / name)).diagnostic("unreadable", error.message)


# The language server checks a pack at every keystroke, and these files are large and seldom change.
@lru_cache(maxsize=8)
def _read_lorebook(data: bytes, name: str) -> None:
    from callsheet.tavern.lorebooks import read_lorebook

    read_lorebook(data, name)


@lru_cache(maxsize=2)
def _read_card(data: bytes, name: str) -> None:
    from callsheet.tavern.cards import read_card_file
    from callsheet.tavern.lorebooks import embedded_book

    if book := read_card_file(data, name).book:
        embedded_book(book, name)
