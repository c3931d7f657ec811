"""Read a character card of any version, as JSON, PNG or CHARX. Its images are not kept."""

from collections.abc import Iterator

from callsheet.core import limits
from callsheet.core.chat import Card, Speaker
from callsheet.core.errors import UsageError
from callsheet.core.records import Json, JsonObject, Record
from callsheet.tavern.typed import Refusal, clean, json_object

_FIELDS = {
    "name": ("name", "char_name"),
    "description": ("description", "char_persona"),
    "personality": ("personality",),
    "scenario": ("scenario", "world_scenario"),
    "greeting": ("first_mes", "char_greeting"),
    "examples": ("mes_example", "example_dialogue"),
    "system_prompt": ("system_prompt",),
    "post_history": ("post_history_instructions",),
    "nickname": ("nickname",),
}
_ROLES: dict[str, Speaker] = {
    spelling: role
    for number, role in enumerate[Speaker](("system", "user", "assistant"))
    for spelling in (role, str(number))
}
PROFILES_NOTICE = "Its TauriTavern profiles are not used until `callsheet import` converts them."
SKILLS_NOTICE = "Its skills are used only if you install them, with `callsheet skills import`."
_CHARX_CARD = "card.json"
# A CHARX may follow a JPEG, so that it shows as a picture.
_ARCHIVE_STARTS = (b"PK", b"\xff\xd8\xff")
_SCRIPT_EXTENSIONS = {
    "regex_scripts": "Its regex scripts are not run",
    "tavern_helper": "Its Tavern Helper scripts are not run",
    "TavernHelper_scripts": "Its Tavern Helper scripts are not run",
    "risuai": "Its RisuAI settings and scripts are not used",
}


class CardFile(Record, frozen=True):
    card: Card
    book: JsonObject | None = None
    """Its `character_book`, as written."""
    unsupported: tuple[str, ...] = ()
    """A sentence on each thing that it uses and a run does not honour."""
    extensions: JsonObject = {}
    linked_book: str = ""
    """The name of the lorebook that SillyTavern would use with it."""


def read_card_file(data: bytes, source: str) -> CardFile:
    def refusal(reason: str) -> UsageError:
        return UsageError("card.invalid", f"The card {source} {reason}.")

    root = _json_in(data, refusal)
    # From version 2 the fields are under `data`, and any flat ones are stale copies.
    fields = root | _object(root.get("data"))
    extensions = _object(root.get("extensions")) | _object(fields.get("extensions"))
    card = _card(fields, _object(extensions.get("depth_prompt")), refusal)
    book = fields.get("character_book") or None
    if not isinstance(book, dict | None):
        raise refusal("has a `character_book` that is not an object")
    unsupported = dict.fromkeys(_unsupported(card, fields, extensions))
    return CardFile(card, book, tuple(unsupported), extensions, _linked_book(extensions))


def bundled(extensions: JsonObject, kind: str) -> list[Json]:
    """The `skills` or `agentProfiles` that TauriTavern packs into a card or a preset."""
    items = _object(_object(extensions.get("tauritavern")).get(kind)).get("items")
    return items if isinstance(items, list) else []


def _json_in(data: bytes, refusal: Refusal) -> JsonObject:
    if len(data) > limits.CARD_BYTES:
        raise refusal(f"is larger than {limits.CARD_BYTES:,} bytes")
    if data.startswith(b"\x89PNG"):
        from callsheet.tavern.card_images import card_in_image

        data = card_in_image(data, refusal)
    elif data.startswith(_ARCHIVE_STARTS):
        from callsheet.tavern.archives import read_archive

        if not (data := read_archive(data, refusal, [_CHARX_CARD]).get(_CHARX_CARD, b"")):
            raise refusal(f"is an archive with no {_CHARX_CARD} at its root")
    elif data.startswith(b"RIFF"):
        raise refusal("is a WebP image. Export the character as PNG or JSON")
    return json_object(data, refusal)


def _card(fields: JsonObject, note: JsonObject, refusal: Refusal) -> Card:
    def text(key: str, value: Json) -> str:
        if isinstance(value, dict | list):
            raise refusal(f"has a `{key}` that is not text")
        return "" if value is None else clean(value)

    texts = {}
    for name, keys in _FIELDS.items():
        key = next((key for key in keys if fields.get(key) is not None), keys[0])
        texts[name] = text(key, fields.get(key))
    if not texts["name"].strip():
        raise refusal("has no `name`")
    listed = fields.get("alternate_greetings")
    others = listed if isinstance(listed, list) else [listed]
    said = [texts["greeting"], *(text("alternate_greetings", each) for each in others)]
    texts["greeting"], *alternates = [each for each in said if each.strip()] or [""]
    depth = text("depth_prompt.depth", note.get("depth")).strip().removesuffix(".0") or "4"
    if not depth.isdecimal() or len(depth) > 9:
        raise refusal(f"has a `depth_prompt.depth` of {depth[:20]!r}, which is not a count")
    return Card(
        **texts,
        note=text("depth_prompt.prompt", note.get("prompt")),
        note_depth=int(depth),
        note_role=_ROLES.get(str(note.get("role")), "system"),
        alternate_greetings=tuple(alternates),
    )


def _unsupported(card: Card, fields: JsonObject, extensions: JsonObject) -> Iterator[str]:
    yield from (f"{words}." for key, words in _SCRIPT_EXTENSIONS.items() if extensions.get(key))
    if (linked := _linked_book(extensions)) and not fields.get("character_book"):
        yield linked_book_notice(linked)
    if fields.get("group_only_greetings"):
        yield "Its greetings for group chats are not used."
    if any("<%" in getattr(card, name) for name in _FIELDS):
        yield "Its EJS templates (<% %>) are not run, and reach the model as text."
    if bundled(extensions, "agentProfiles"):
        yield PROFILES_NOTICE
    if bundled(extensions, "skills"):
        yield SKILLS_NOTICE


def _linked_book(extensions: JsonObject) -> str:
    return clean(extensions.get("world") or "")[:200]


def linked_book_notice(name: str) -> str:
    return f"It is linked to the lorebook {name!r}, which is not in it: add --lorebook."


def _object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}
