"""A real PostgreSQL on loopback, and stores in it that cost a few milliseconds each."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import pytest

PASSWORD = "tide-and-lantern"
# PostgreSQL refuses to run as root.
_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def program(name):
    """From CALLSHEET_CLUSTER_BIN or PATH. Without it a test is skipped, but in CI it fails."""
    if path := shutil.which(name, path=os.environ.get("CALLSHEET_CLUSTER_BIN") or None):
        return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"`{name}` is in neither CALLSHEET_CLUSTER_BIN nor PATH")


def connect(url):
    import psycopg

    return psycopg.connect(url, autocommit=True)


def in_schema(url, schema):
    return f"{url}?options=-csearch_path%3D{schema}"


class PostgresServer:
    """Use it with `with`. Keywords are the server's settings."""

    def __init__(self, **settings):
        self._initdb, self._pg_ctl = program("initdb"), program("pg_ctl")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://callsheet:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        own = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        self._settings = own | {"max_connections": 200, "scram_iterations": 1} | settings

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="callsheet-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(self._folder, _USER)
        # A language's collation, as real servers have, so that a key that relies on "C" shows.
        options = "--encoding=UTF8 --locale=C --locale-provider=icu --icu-locale=en --no-sync"
        account = "--username=callsheet --pwfile=password --auth=scram-sha-256"
        settings = [f"--set={name}={value}" for name, value in self._settings.items()]
        self._run(self._initdb, *options.split(), *account.split(), *settings)
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        self._run(self._pg_ctl, "start", "--log=log")

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run(self._pg_ctl, "stop", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def fresh_url(self):
        """Of an empty store. It holds a password, so it goes in a variable, for `urlEnv`."""
        with connect(self.url) as connection:
            connection.execute(f"CREATE SCHEMA {(schema := f'store_{uuid4().hex}')}")
        return in_schema(self.url, schema)

    def _run(self, *command):
        done = subprocess.run(
            [*command, "--pgdata=data"],
            cwd=self._folder,
            user=_USER,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
