"""Copy a store that may be in use. The copy gets its name only once it is whole and checked."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from callsheet.core.errors import StoreError, UsageError, unwritable


def back_up(source: Path, target: Path) -> int:
    """Returns the size of the copy, in bytes."""
    try:
        if os.path.lexists(target):
            raise FileExistsError
        with TemporaryDirectory(prefix=".callsheet-backup-", dir=target.parent) as folder:
            (draft := Path(folder) / source.name).touch(mode=0o600)
            _copy(source, draft)
            # Claims the name, which a rename alone would take from a file made meanwhile.
            target.touch(mode=0o600, exist_ok=False)
            draft.replace(target)
        return target.stat().st_size
    except FileExistsError:
        raise UsageError("backup.exists", f"{target} exists, and is not replaced.") from None
    except OSError as error:
        raise unwritable("backup.unwritable", target, error) from None
    except sqlite3.Error as error:
        message = f"The store {source} could not be copied to {target}: {error}."
        raise StoreError("backup.failed", message) from None


def _copy(source: Path, draft: Path) -> None:
    with closing(sqlite3.connect(source)) as store, closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA synchronous = FULL")
        # In one step it reads one snapshot, and writers neither wait nor make it start again.
        store.backup(copy)
        (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(f"it is damaged ({' '.join(verdict.split())})")
