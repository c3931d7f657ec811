import socket
import subprocess
import sys

import pytest

from callsheet.mcp import child
from tests.mcp.servers import NOTES


@pytest.fixture(scope="session")
def notes_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, NOTES, str(number)], pass_fds=[number]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr(child, "_GRACE_SECONDS", 0.2)
