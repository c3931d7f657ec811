"""Write a run out as a folder. This is the one place where workspace paths meet a file system.

Names are held to what Windows, macOS and Linux can all keep, before anything is written, so an
export means the same wherever it is made or unpacked.
"""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from pathvalidate import ErrorReason, ValidationError, validate_filename

from callsheet.core.errors import UsageError, unwritable
from callsheet.core.events import Event
from callsheet.core.paths import ROOTS
from callsheet.engine.fold import replay
from callsheet.store.runs import RunInfo

_NAME_BYTES = 255
_FOLDERS = ("input", *ROOTS)
_FAULTS = {
    ErrorReason.RESERVED_NAME: "Windows keeps that name for a device",
    ErrorReason.INVALID_LENGTH: f"one of its names is longer than {_NAME_BYTES} bytes",
}


def export_run(info: RunInfo, events: Sequence[Event], folder: Path) -> None:
    state = replay(events)
    files, profile = state.workspace.under(*ROOTS), state.plan.profile
    _check_names(files)
    manifest = msgspec.to_builtins(info) | {
        "profileId": profile.id,
        "inputs": state.created.inputs,
        "models": state.created.models,
        "roots": ROOTS,
        "artifacts": [artifact.model_dump(mode="json") for artifact in profile.artifacts],
        "files": list(files),
    }
    contents = {
        "manifest.json": _document(manifest),
        "events.jsonl": msgspec.json.Encoder().encode_lines(event.as_json() for event in events),
        "input/resolved_profile.json": _document(profile.model_dump(mode="json")),
        **{path: text.encode() for path, text in files.items()},
    }
    try:
        _fill(folder, contents)
    except OSError as error:
        raise unwritable("export.unwritable", error.filename or folder, error) from None


def _document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _check_names(paths: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for path in paths:
        names = path.split("/")
        for depth, name in enumerate(names, 1):
            try:
                validate_filename(name, "universal", max_len=_NAME_BYTES, fs_encoding="utf-8")
            except ValidationError as error:
                fault = _FAULTS.get(error.reason, "not every system allows that name")
                raise _unportable(path, fault) from None
            place = "/".join(names[:depth])
            if (other := spellings.setdefault(place.casefold(), place)) != place:
                raise _unportable(place, f"it differs from {other} only by case")


def _unportable(path: str, fault: str) -> UsageError:
    return UsageError(
        "export.unportable_name",
        f"{path} cannot be exported: {fault}. Nothing was written; `callsheet cat` can print it.",
    )


def _fill(folder: Path, contents: dict[str, bytes]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        message = f"{folder} exists and is not an empty folder. Name a new one."
        raise UsageError("export.not_empty", message)
    try:
        for name in _FOLDERS:
            (folder / name).mkdir(parents=True)
        for path, data in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (folder / path).open("xb") as file:
                file.write(data)
    except OSError:
        # Half an export would pass for a whole one, and would block the next try.
        for name in _FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
        for path in contents:
            if "/" not in path:
                (folder / path).unlink(missing_ok=True)
        raise
