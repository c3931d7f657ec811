"""How child processes are started."""

import sys
from typing import Any

_CREATE_NEW_PROCESS_GROUP = 0x200

OWN_GROUP: dict[str, Any] = (
    {"creationflags": _CREATE_NEW_PROCESS_GROUP}
    if sys.platform == "win32"
    else {"start_new_session": True}
)
"""Keeps Ctrl-C from a child. It is for the run, which cancels and only then stops the child."""
