import sys
from pathlib import Path

import pytest


class Library:
    def __init__(self, log):
        self._log = log

    @property
    def seen(self):
        return self._log.read_text().splitlines() if self._log.exists() else []

    def config(self, approved=("*",), **more):
        script = str(Path(__file__).with_name("library_server.py"))
        args = [script, str(self._log)]
        server = {"command": sys.executable, "args": args, "autoApprove": list(approved)}
        return {"servers": {"lib": server}, **more}


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "library.log")
