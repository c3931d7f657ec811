"""Settings for the two servers of these tests, and ways to watch them."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import callsheet

NOTES = Path(__file__).with_name("notes_server.py")


def odd(*args, **settings):
    script = Path(__file__).with_name("odd_server.py")
    return {"command": sys.executable, "args": ["-S", str(script), *args], **settings}


def host_with(stage, policy=None, **servers):
    return callsheet.Host(
        stage.home, config=stage.model.config(policy=policy) | {"mcpServers": servers}
    )


def survivors(stage):
    """Of the processes that the odd server recorded. A zombie is dead."""
    pids = ",".join((stage.home / "pids").read_text().split())
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
    return [state for state in states.stdout.split() if not state.startswith("Z")]


async def until(is_so):
    while not await is_so():  # noqa: ASYNC110 - it is another process that is awaited
        await asyncio.sleep(0.01)


@contextmanager
def refused(code, match=None):
    with pytest.raises(callsheet.CallsheetError, match=match) as raised:
        yield raised
    assert raised.value.code == code, raised.value.message
