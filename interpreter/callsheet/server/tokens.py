"""The token that every request must bear."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from callsheet.core.errors import UsageError

VARIABLE = "CALLSHEET_TOKEN"

_FILE = "server-token"
_SOUND = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")


def given_token() -> str | None:
    token = os.environ.get(VARIABLE)
    return _checked(token, VARIABLE) if token else None


def kept_token(home: Path) -> str:
    """Made once, so that a client which has been given it still works after a restart."""
    file = home / _FILE
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
        if not file.stat().st_size:
            file.write_text(secrets.token_urlsafe(32), "ascii")
        return _checked(file.read_text("utf-8-sig", "replace"), str(file))
    except OSError as error:
        message = f"The token cannot be kept in {file}: {error.strerror}. Set {VARIABLE} instead."
        raise UsageError("server.token_invalid", message) from None


def _checked(token: str, source: str) -> str:
    if not _SOUND.fullmatch(token := token.strip()):
        message = f"{source} must hold 16 to 512 ASCII letters, digits or any of . _ ~ + / = -"
        raise UsageError("server.token_invalid", message)
    return token
