"""The two streams. A pipe on stdout gets exact UTF-8; anything a person reads gets only text."""

import errno
import io
import json
import os
import shlex
import sys
from pathlib import Path
from typing import TextIO

from callsheet.core.controls import harmless
from callsheet.core.errors import CallsheetError, UsageError, unwritable

_READER_GONE = (errno.EPIPE, errno.EINVAL)  # Windows reports a closed pipe as the second.


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def write(text: str) -> None:
    _send(sys.stdout, harmless(text) if sys.stdout.isatty() else text)


def write_line(text: str) -> None:
    write(text if text.endswith("\n") else text + "\n")


def write_prose(text: str) -> None:
    """A terminal would break lines in the middle of words."""
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console().print(Text(harmless(text.rstrip())))
    else:
        write_line(text)


def write_json(value: object, indent: int | None = 2) -> None:
    write_line(json.dumps(value, ensure_ascii=False, indent=indent))


def create_file(path: Path, text: str) -> None:
    """Write a new file. One that exists is left as it is."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
    except OSError as error:
        if os.path.lexists(path) and isinstance(error, FileExistsError):
            raise UsageError("output.exists", f"{path} exists, and is not replaced.") from None
        raise unwritable("output.unwritable", path, error) from None


def shell_words(*words: str) -> str:
    """As they are typed in a shell. Windows' `cmd` does not take single quotation marks."""
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline(words)
    return shlex.join(words)


def note(text: str = "") -> None:
    _send(sys.stderr, harmless(text) + "\n")


def _send(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # The rest is dropped, or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and error.errno not in _READER_GONE:
            message = f"The output cannot be written: {error.strerror}."
            raise CallsheetError("output.unwritable", message, fixer="user") from None
