"""Proof of life on one machine.

An owner holds a file lock for as long as its store is open. The system drops that lock when the
process dies, so a dead owner is noticed at once, and a slow one is never mistaken for dead.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    from filelock import BaseFileLock


class LockFiles:
    owner_column = "owner"

    def __init__(self, folder: Path) -> None:
        self.name = uuid4().hex
        self._folder = folder
        self._proof: BaseFileLock | None = None

    def prove(self) -> None:
        if self._proof is None:
            proof = self._lock_of(self.name)
            proof.acquire()
            self._proof = proof

    def is_alive(self, owner: str) -> bool:
        from filelock import FileLock, Timeout

        # Asking takes a dead owner's lock for a moment, so two at once would think it alive.
        with FileLock(self._folder.with_suffix(".lock"), mode=0o600).acquire(poll_interval=0.001):
            try:
                with self._lock_of(owner).acquire(blocking=False):
                    pass
            except Timeout:
                return True
            self._forget(owner)
        return False

    def close(self) -> None:
        if self._proof:
            self._proof.release()
            self._forget(self.name)

    def _lock_of(self, owner: str) -> "BaseFileLock":
        from filelock import FileLock

        # FileLock would make the folder too, but for all to read.
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return FileLock(self._folder / f"{owner}.lock", mode=0o600, thread_local=False)

    def _forget(self, owner: str) -> None:
        with suppress(OSError):
            (self._folder / f"{owner}.lock").unlink()
