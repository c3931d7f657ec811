"""The store's tables. A change to them, or to a stored fact, needs a new format version."""

from callsheet.core.errors import StoreError

FORMAT_VERSION = 1

TABLES = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    workspace_id TEXT NOT NULL,
    chat TEXT,
    plan_id TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    status TEXT NOT NULL,
    owner TEXT,
    parent TEXT,
    retry_of TEXT UNIQUE,
    handovers INTEGER NOT NULL DEFAULT 0,
    holds_chat INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_with_workers ON runs (id) WHERE status = 'running' AND handovers > 0;
CREATE INDEX runs_by_workspace ON runs (workspace_id, status);

CREATE TABLE events (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    type TEXT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE texts (
    workspace_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    literal BLOB NOT NULL,
    PRIMARY KEY (workspace_id, digest)
);

CREATE TABLE memos (
    workspace_id TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (workspace_id, key)
);

CREATE TABLE skills (
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    digest TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (name, source)
);

CREATE TABLE skill_files (
    digest TEXT NOT NULL,
    path TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (digest, path)
);

CREATE TABLE inbox (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, command BLOB NOT NULL);

CREATE TABLE leases (name TEXT PRIMARY KEY, owner TEXT NOT NULL);

CREATE TABLE chats (
    id INTEGER PRIMARY KEY,
    stable_id TEXT NOT NULL UNIQUE,
    name TEXT UNIQUE,
    owner TEXT,
    header TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    length INTEGER NOT NULL DEFAULT 0,
    turns INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE messages (
    chat INTEGER NOT NULL,
    position INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (chat, position)
);

CREATE TABLE commits (
    commit_id TEXT PRIMARY KEY,
    chat INTEGER NOT NULL,
    position INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    cursor TEXT NOT NULL
);
CREATE INDEX commits_by_position ON commits (chat, position);
"""


def refuse_newer(place: str, found: int) -> None:
    """Format 0 is a database that has no tables yet."""
    if found not in (0, FORMAT_VERSION):
        raise StoreError(
            "store.newer_format",
            f"The store {place} has format {found}, and this Callsheet reads "
            f"{FORMAT_VERSION}. Upgrade Callsheet; the store is untouched.",
        )
