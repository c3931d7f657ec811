"""Read a pack's folder, or a lone file. Nothing outside the folder is opened."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from callsheet.core import limits
from callsheet.core.errors import ToolError
from callsheet.core.paths import PACK_ROOT, clean_path
from callsheet.core.spelling import choices_help
from callsheet.spec.diagnostics import SpecError
from callsheet.spec.documents import BODIES, PackDocument
from callsheet.spec.library import Library
from callsheet.spec.loader import decode, file_error, parse, read_bytes, read_source
from callsheet.spec.located import Located, Source
from callsheet.spec.validation import conform

MANIFEST = "pack.yaml"
SKILLS = "skills/"
YAML_SUFFIXES = (".yaml", ".yml")
TEXT_SUFFIXES = (".md", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".html", ".xml")
_COMPILED = re.compile(r'"format"\s*:\s*"callsheet\.plan/')
_TAVERN_PRESET = re.compile(r'"(prompt_order|proxy_password|reverse_proxy)"\s*:')
_DOCUMENT = re.compile(rf'"kind"\s*:\s*"({"|".join(BODIES)})"')


@dataclass
class Pack:
    """A lone file is a pack with no manifest."""

    library: Library = field(default_factory=lambda: Library([]))
    main: Located | None = None
    files: dict[str, str] = field(default_factory=dict)
    folder: Path = Path()
    card: bytes | None = None
    card_name: str = ""
    lorebooks: dict[str, bytes] = field(default_factory=dict)
    skills: dict[str, bytes] = field(default_factory=dict)


def pack_above(path: Path) -> Path | None:
    """The folder of the nearest pack, spelt relatively if the path was."""
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow links
    for folder in (absolute, *absolute.parents):
        if os.path.lexists(folder / MANIFEST):
            return folder if path.is_absolute() else Path(os.path.relpath(folder))
    return None


def is_compiled(text: str) -> bool:
    return text.lstrip().startswith("{") and bool(_COMPILED.search(text))


def read_lone_file(path: Path) -> Pack:
    pack = Pack()
    try:
        pack.library.add(read_source(path))
    except SpecError as error:
        pack.library.lose(error)
    return pack


def read_pack(folder: Path) -> Pack:
    reader = _PackReader(folder)
    try:
        reader.read()
    except SpecError as error:
        reader.pack.library.lose(error)
    return reader.pack


def entries_under(folder: Path) -> Iterator[Path]:
    """Files, links to folders and nested packs, in a fixed order. Hidden names are passed over."""
    for parent, folders, files in os.walk(folder):
        shown = sorted(name for name in folders if not name.startswith("."))
        closed = {
            name
            for name in shown
            if Path(parent, name).is_symlink() or os.path.lexists(Path(parent, name, MANIFEST))
        }
        folders[:] = [name for name in shown if name not in closed]
        yield from (Path(parent, n) for n in sorted({*files, *closed}) if not n.startswith("."))


class _PackReader:
    def __init__(self, folder: Path) -> None:
        self.pack = Pack(folder=folder)
        self._folder = folder
        self._found = self.pack.library.found
        self._size = 0

    def read(self) -> None:
        paths = self._list()
        if MANIFEST not in paths:
            if not self.pack.library.is_whole:
                return
            raise file_error(self._folder / MANIFEST, "unreadable", "It is not a file.")
        if manifest := self._read_manifest(paths.pop(MANIFEST)):
            self._read_named(manifest, paths)
        for name, path in paths.items():
            try:
                self._read_file(name, path)
            except SpecError as error:
                self.pack.library.lose(error)
            if self._size > limits.PACK_BYTES:
                raise self._too_large(f"{limits.PACK_BYTES:,} bytes of text")

    def _too_large(self, limit: str) -> SpecError:
        return file_error(self._folder / MANIFEST, "too-large", f"The pack holds over {limit}.")

    def _list(self) -> dict[str, Path]:
        inside, paths = os.path.realpath(self._folder), {}
        for count, path in enumerate(entries_under(self._folder)):
            if count >= limits.PACK_FILES:
                raise self._too_large(f"{limits.PACK_FILES:,} files")
            if not Path(os.path.realpath(path)).is_relative_to(inside):
                message, help = "This is a link out of the pack.", "Copy the file into the pack."
                self.pack.library.lose(file_error(path, "outside-pack", message, help))
            elif path.is_file():
                paths[path.relative_to(self._folder).as_posix()] = path
        return paths

    def _read_manifest(self, path: Path) -> Located | None:
        try:
            source = read_source(path)
            manifest, *others = parse(source, self._found) or [Located({}, source)]
        except SpecError as error:
            self.pack.library.lose(error)
            return None
        if others:
            message = f"{MANIFEST} holds one document."
            found = others[0].diagnostic("extra-document", message, "Move this to another file.")
            self.pack.library.lose(SpecError([found]))
        conform(manifest, PackDocument, self._found)
        self.pack.main = manifest.get("main")
        return manifest

    def _read_named(self, manifest: Located, paths: dict[str, Path]) -> None:
        pack, card = self.pack, manifest.get("card")
        if card and card.value is not None and (name := self._listed(card, paths)):
            pack.card_name, pack.card = name, read_bytes(paths.pop(name), limits.CARD_BYTES)
        names = [self._listed(book, paths) for book in manifest.items_of("lorebooks")]
        for name in filter(None, dict.fromkeys(names)):
            pack.lorebooks[name] = read_bytes(paths.pop(name), limits.PACK_BYTES)
            self._size += len(pack.lorebooks[name])
            if self._size > limits.PACK_BYTES:
                raise self._too_large(f"{limits.PACK_BYTES:,} bytes of lorebooks")

    def _listed(self, file: Located, paths: dict[str, Path]) -> str | None:
        # Only what the listing found can be named, which rules out every way of leaving the pack.
        if (name := Path(str(file.value)).as_posix()) in paths:
            return name
        if self.pack.library.is_whole:
            others = [name for name in paths if not name.endswith(YAML_SUFFIXES)]
            message = f"The pack has no file `{file.value}`."
            self._found.append(
                file.diagnostic("missing-file", message, choices_help(file.value, others))
            )
        return None

    def _read_file(self, name: str, path: Path) -> None:
        if name.startswith(SKILLS):
            self.pack.skills[name.removeprefix(SKILLS)] = data = read_bytes(path, limits.PACK_BYTES)
            self._size += len(data)
            return
        suffix = path.suffix.lower()
        if suffix not in (*YAML_SUFFIXES, *TEXT_SUFFIXES):
            return
        is_yaml = suffix in YAML_SUFFIXES
        data = read_bytes(path, limits.DOCUMENT_BYTES if is_yaml else limits.PACK_BYTES)
        text = decode(path, data)
        # A SillyTavern preset may hold a password, which no run may store or show to a model.
        if suffix == ".json" and (is_compiled(text) or _TAVERN_PRESET.search(text)):
            return
        self._size += len(data)
        if is_yaml:
            self.pack.library.add(Source(str(path), text))
        elif suffix == ".json" and _DOCUMENT.search(text):
            self.pack.library.add(read_source(path))
        else:
            try:
                self.pack.files[clean_path(f"{PACK_ROOT}/{name}")] = text
            except ToolError as error:
                raise file_error(path, "invalid-path", error.message, "Rename the file.") from None
