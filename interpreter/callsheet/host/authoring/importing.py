"""Convert a creator's file to documents, and say what of it is not honoured."""

import json
from os import PathLike
from pathlib import Path

from callsheet.compiler.pipeline import check_documents, only_runnable
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.records import Json, JsonObject, Record
from callsheet.spec.diagnostics import SpecError, has_errors
from callsheet.spec.loader import read_bytes
from callsheet.spec.located import Source
from callsheet.spec.packs import MANIFEST, Pack
from callsheet.spec.writer import dump_documents
from callsheet.tavern.cards import PROFILES_NOTICE, bundled, read_card_file
from callsheet.tavern.lorebooks import embedded_book, read_lorebook
from callsheet.tavern.presets import is_preset, read_preset
from callsheet.tavern.profiles import AGENT, PROFILE_KIND, Carrier, convert_profiles, document_id
from callsheet.tools import BUILTIN_TOOLS

_CARD_STARTS = (b"\x89PNG", b"PK", b"\xff\xd8\xff", b"RIFF")
_CARD_KEYS = ("spec", "first_mes", "char_name", "description")


class Imported(Record, frozen=True):
    kind: str
    """`preset`, `profile`, `card` or `lorebook`."""
    yaml: str
    """Empty for a file that is used as it is."""
    unsupported: tuple[str, ...]
    """A sentence on each thing that is not carried over or not honoured."""


def import_file(path: str | PathLike[str]) -> Imported:
    """Writes nothing. Raises `SpecError` or `UsageError` if the file cannot be used."""
    file, name = Path(path), str(path)
    if file.suffix.lower() == ".jsonl":
        raise _elsewhere(name, "a chat", "chats import FILE --as NAME")
    if file.is_dir() or file.suffix.lower() in (".md", ".zip", ".ttskill"):
        raise _elsewhere(name, "a skill", "skills import FILE")
    data = read_bytes(file, limits.CARD_BYTES)
    if data.startswith(_CARD_STARTS):
        return _card(data, name)
    root = json_object(data, name)
    if root.get("kind") == PROFILE_KIND:
        return _converted("profile", name, *convert_profiles([root], name, BUILTIN_TOOLS))
    if isinstance(items := root.get("items"), list) and items:
        return _converted("profile", name, *convert_profiles(_held(items), name, BUILTIN_TOOLS))
    if is_preset(root):
        return _preset(root, file)
    if "entries" in root or root.get("spec") == "lorebook_v3":
        return Imported("lorebook", "", read_lorebook(data, name).unsupported)
    if not root.keys().isdisjoint(_CARD_KEYS):
        return _card(data, name)
    message = f"{name} is no chat-completion preset, TauriTavern profile, card or lorebook."
    raise UsageError("import.unknown", message)


def json_object(data: bytes, name: str) -> JsonObject:
    """No message quotes the file, which may hold a password."""
    try:
        if isinstance(root := json.loads(data), dict):
            return root
        reason = "is not a JSON object"
    except json.JSONDecodeError as error:
        reason = f"is not JSON: {error}"
    except (ValueError, RecursionError):
        reason = "is not JSON in UTF-8. Save it as UTF-8"
    raise UsageError("file.invalid", f"{name} {reason}.")


def _preset(root: JsonObject, file: Path) -> Imported:
    read, id = read_preset(root, str(file)), document_id(file.stem)
    extensions = root.get("extensions")
    items = bundled(extensions, "agentProfiles") if isinstance(extensions, dict) else []
    carrier = Carrier(id, read.frame)
    profiles, notes = convert_profiles(_held(items), str(file), BUILTIN_TOOLS, carrier)
    runner = {"kind": "Profile", "id": id, "extends": AGENT, "preset": id, "context": id}
    documents = [
        *(profiles or [runner]),
        {"kind": "ContextFrame", "id": id, **read.frame},
        {"kind": "Preset", "id": id, **read.preset},
    ]
    return _converted("preset", str(file), documents, [*read.unsupported, *notes])


def _card(data: bytes, name: str) -> Imported:
    read = read_card_file(data, name)
    notes = [note for note in read.unsupported if note != PROFILES_NOTICE]
    notes += embedded_book(read.book, name).unsupported if read.book else ()
    items = _held(bundled(read.extensions, "agentProfiles"))
    documents, more = convert_profiles(items, name, BUILTIN_TOOLS)
    return _converted("card", name, documents, notes + more)


def _held(items: list[Json]) -> list[Json]:
    return [item.get("profile") if isinstance(item, dict) else None for item in items]


def _converted(kind: str, name: str, documents: list[JsonObject], notes: list[str]) -> Imported:
    """What the source has wrong, such as a root that does not exist, is found by linting."""
    if not documents:
        return Imported(kind, "", tuple(notes))
    text, pack = dump_documents(documents), Pack()
    if len(text.encode()) > limits.DOCUMENT_BYTES:
        message = f"As YAML, {name} would be larger than {limits.DOCUMENT_BYTES:,} bytes."
        raise UsageError("import.too_large", message)
    pack.library.add(Source(f"{name} (as YAML)", text))
    entry = only_runnable(list(pack.library))
    if has_errors(found := check_documents(pack, entry, BUILTIN_TOOLS)[1]):
        raise SpecError(found)
    if entry is None:
        notes.append(f"Several of its profiles could run. Name one as `main` in a {MANIFEST}.")
    return Imported(kind, text, (*notes, *(each.message for each in found)))


def _elsewhere(name: str, what: str, command: str) -> UsageError:
    return UsageError(
        "import.other_command", f"{name} looks like {what}: use `callsheet {command}`."
    )
