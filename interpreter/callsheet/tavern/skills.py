"""Find skills in a folder, a zip archive, or the `extensions` of a card or a preset."""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.records import JsonObject, Record
from callsheet.core.skills import MAIN_FILE, Skill, SkillBundle, split_header, text_in
from callsheet.spec.diagnostics import Diagnostic, SpecError
from callsheet.spec.loader import parse
from callsheet.spec.located import Source
from callsheet.tavern.archives import inner_path, read_archive
from callsheet.tavern.cards import bundled
from callsheet.tavern.typed import Refusal

ARCHIVE_SUFFIXES = (".zip", ".ttskill")
# The open format's own limit. Descriptions go into every prompt.
_DESCRIPTION_CHARS = 1024
_NAME = re.compile(r"\w[\w-]{0,127}")


class _InlineFile(Record, frozen=True):
    path: str
    content: str
    encoding: Literal["utf8", "utf-8", "base64"] = "utf8"


class _Inline(Record, frozen=True, tag_field="bundleFormat", tag="inline-files-v1"):
    files: list[_InlineFile]


class _Archived(Record, frozen=True, tag_field="bundleFormat", tag="ttskill-archive-base64-v1"):
    content_base64: bytes
    sha256: str | None = None


def skills_in_folder(folder: Path) -> list[SkillBundle]:
    refusal, files, room = _refusal(str(folder)), {}, limits.UNPACKED_BYTES
    for count, path in enumerate(_entries_under(folder)):
        name = inner_path(path.relative_to(folder).as_posix(), refusal)
        if count >= limits.ARCHIVE_FILES:
            raise refusal(f"holds more than {limits.ARCHIVE_FILES:,} files")
        if path.is_symlink():
            raise refusal(f"holds a link, {name}")
        if path.is_file():
            if (room := room - path.stat().st_size) < 0:
                raise refusal(f"holds more than {limits.UNPACKED_BYTES:,} bytes")
            files[name] = path.read_bytes()
    return _at_least_one(files, str(folder))


def skills_in_archive(data: bytes, source: str) -> list[SkillBundle]:
    return _at_least_one(read_archive(data, _refusal(source)), source)


def skills_in_pack(files: Mapping[str, bytes]) -> list[SkillBundle]:
    """`files` are those under `skills/`, where each skill is a folder or an archive."""
    source = "skills/"
    archives = [p for p in files if "/" not in p and p.lower().endswith(ARCHIVE_SUFFIXES)]
    unpacked = ((path, read_archive(files[path], _refusal(f"skills/{path}"))) for path in archives)
    return _skills_among({**files, **_as_folders(unpacked, _refusal(source))}, source)


def embedded_skills(extensions: JsonObject, source: str) -> list[SkillBundle]:
    def unpacked() -> Iterator[tuple[str, dict[str, bytes]]]:
        for number, written in enumerate(bundled(extensions, "skills"), 1):
            refusal = _refusal(f"Skill {number} in {source}")
            try:
                files = _bundled_files(msgspec.convert(written, _Inline | _Archived), refusal)
            except ValueError as error:
                raise refusal(f"is damaged: {error}") from None
            yield f"skill {number}", files

    return _skills_among(_as_folders(unpacked(), _refusal(source)), source)


def _as_folders(
    parts: Iterable[tuple[str, dict[str, bytes]]], refusal: Refusal
) -> dict[str, bytes]:
    """Several archives share the limits of one."""
    files: dict[str, bytes] = {}
    room = limits.UNPACKED_BYTES
    for folder, inner in parts:
        if not any(map(_is_main, inner)):
            raise refusal(f"has no {MAIN_FILE} in {folder}")
        files |= {f"{folder}/{path}": data for path, data in inner.items()}
        if (room := room - sum(map(len, inner.values()))) < 0:
            raise refusal(f"unpacks to more than {limits.UNPACKED_BYTES:,} bytes")
        if len(files) > limits.ARCHIVE_FILES:
            raise refusal(f"holds more than {limits.ARCHIVE_FILES:,} files")
    return files


def _bundled_files(item: _Inline | _Archived, refusal: Refusal) -> dict[str, bytes]:
    if isinstance(item, _Archived):
        if item.sha256 and item.sha256.lower() != sha256(item.content_base64).hexdigest():
            raise refusal("does not match its `sha256`")
        return read_archive(item.content_base64, refusal)
    return {
        inner_path(file.path, refusal): (
            base64.b64decode(file.content) if file.encoding == "base64" else file.content.encode()
        )
        for file in item.files
    }


def _entries_under(folder: Path) -> Iterator[Path]:
    def stop(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=stop):
        folders[:] = [name for name in folders if not _is_litter(name)]
        yield from (Path(parent, name) for name in (*folders, *files) if not _is_litter(name))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _at_least_one(files: Mapping[str, bytes], source: str) -> list[SkillBundle]:
    if not (found := _skills_among(files, source)):
        raise _refusal(source)(f"has no {MAIN_FILE}")
    return found


def _is_main(path: str) -> bool:
    return path.rpartition("/")[2] == MAIN_FILE


def _skills_among(files: Mapping[str, bytes], source: str) -> list[SkillBundle]:
    """Each folder with a SKILL.md is a skill, unless it lies within another."""
    refusal = _refusal(source)
    paths = sorted(path for path in files if not any(map(_is_litter, path.split("/"))))
    roots: list[str] = []
    for root in sorted(path.removesuffix(MAIN_FILE) for path in filter(_is_main, paths)):
        if not roots or not root.startswith(roots[-1]):
            roots.append(root)
    if len(roots) > limits.SKILLS_AT_ONCE:
        raise refusal(f"holds more than {limits.SKILLS_AT_ONCE:,} skills")
    refusals = {root: _refusal(f"In {source}, {root}{MAIN_FILE}") for root in roots}
    headers = {root: _header(files[root + MAIN_FILE], refusals[root]) for root in roots}
    if sum(map(len, headers.values())) > limits.SKILL_HEADER_CHARS:
        raise refusal(f"has more than {limits.SKILL_HEADER_CHARS:,} characters of skill headers")
    found: dict[str, SkillBundle] = {}
    for root in roots:
        name, description = _name_and_description(headers[root], refusals[root])
        own = {path.removeprefix(root): files[path] for path in paths if path.startswith(root)}
        if name in found:
            raise refusal(f"holds two skills named `{name}`")
        if len(own) > limits.SKILL_FILES:
            raise refusal(f"has more than {limits.SKILL_FILES:,} files in `{name}`")
        found[name] = SkillBundle(Skill(name, description, _digest(own)), own)
    return list(found.values())


def _digest(files: Mapping[str, bytes]) -> str:
    parts = (path.encode() + b"\0" + sha256(data).digest() for path, data in files.items())
    return sha256(b"".join(parts)).hexdigest()


def _header(data: bytes, refusal: Refusal) -> str:
    if len(data) > limits.SKILL_TEXT_BYTES:
        raise refusal(f"is larger than {limits.SKILL_TEXT_BYTES:,} bytes")
    if (text := text_in(data)) is None:
        raise refusal("is not Unicode text. Save it as UTF-8")
    return split_header(text)[0]


def _name_and_description(written: str, refusal: Refusal) -> tuple[str, str]:
    """Other keys, `allowed-tools` among them, mean nothing here."""
    faults: list[Diagnostic] = []
    try:
        documents = parse(Source(MAIN_FILE, written), faults)
    except SpecError as error:
        faults = error.diagnostics
    for fault in faults:
        if fault.severity == "error":
            said = f"{fault.message} {fault.help}".strip().removesuffix(".")
            raise refusal(f"has a fault on line {fault.line}: {said}")
    if not documents or not isinstance(header := documents[0].plain(), dict):
        raise refusal("does not open with a `name` and a `description` between two `---` lines")
    name, description = header.get("name"), header.get("description")
    if not isinstance(name, str | int) or not _NAME.fullmatch(str(name)):
        raise refusal("needs a `name` of up to 128 letters, digits, `_` and `-`")
    if not isinstance(description, str) or not description.strip():
        raise refusal("needs a `description`")
    return str(name), " ".join(description.split())[:_DESCRIPTION_CHARS]


def _refusal(source: str) -> Refusal:
    return lambda reason: UsageError("skill.invalid", f"{source} {reason}.")
