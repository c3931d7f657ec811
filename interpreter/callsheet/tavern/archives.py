"""Read a stranger's zip archive into memory. No name in it ever reaches the file system."""

import io
import stat
import zipfile
import zlib
from collections.abc import Container
from pathlib import PureWindowsPath

from callsheet.core import limits
from callsheet.tavern.typed import Refusal

_ENTRY_SIGNATURE = b"PK\x01\x02"
# zipfile unpacks the other methods with no bound on their output.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)


def read_archive(
    data: bytes, refusal: Refusal, only: Container[str] | None = None
) -> dict[str, bytes]:
    """Its files by path. Every entry is checked, though just those in `only` are unpacked."""
    # Counted first, because opening an archive builds an object for each entry.
    if data.count(_ENTRY_SIGNATURE) > limits.ARCHIVE_FILES:
        raise refusal(f"holds more than {limits.ARCHIVE_FILES:,} files")
    try:
        with zipfile.ZipFile(io.BytesIO(data), metadata_encoding="utf-8") as archive:
            entries = _entries(archive, refusal)
            wanted = {path: e for path, e in entries.items() if only is None or path in only}
            if sum(entry.file_size for entry in wanted.values()) > limits.UNPACKED_BYTES:
                raise refusal(f"unpacks to more than {limits.UNPACKED_BYTES:,} bytes")
            return {path: _unpacked(archive, entry, refusal) for path, entry in wanted.items()}
    except UnicodeDecodeError:
        raise refusal("has file names that are not UTF-8. Zip it again with UTF-8 names") from None
    except _DAMAGE as error:
        raise refusal(f"is not a readable zip archive: {error}") from None


def inner_path(name: str, refusal: Refusal) -> str:
    """A path that stays inside its folder on any system, spelt with `/`."""
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise refusal(f"holds the path {name[:100]!r}, which leads out of its folder")
    if not path.parts or len(name) > limits.PATH_CHARS or not name.isprintable():
        raise refusal(f"holds the path {name[:100]!r}, which is empty, too long or unprintable")
    return path.as_posix()


def _entries(archive: zipfile.ZipFile, refusal: Refusal) -> dict[str, zipfile.ZipInfo]:
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in archive.infolist():
        if entry.filename.endswith(("/", "\\")):
            continue
        path = inner_path(entry.filename, refusal)
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise refusal(f"holds a link, {path}")
        if entries.setdefault(path, entry) is not entry:
            raise refusal(f"holds {path} twice")
    return entries


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, refusal: Refusal) -> bytes:
    if entry.flag_bits & 1:
        raise refusal("is encrypted. Zip it again with no password")
    if entry.compress_type not in _BOUNDED_METHODS:
        raise refusal("uses an unusual compression method. Zip it again with deflate")
    with archive.open(entry) as file:
        # Asking for a size keeps an entry that understates its own from being unpacked whole.
        return file.read(entry.file_size + 1)
