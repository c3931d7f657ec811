"""A server as a child process, on its standard input and output.

The SDK's own stdio transport adds to the child's environment, reads lines of any length, and
leaves running whatever a server that exits had started. So this one takes its place.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from callsheet.core import limits
from callsheet.core.processes import OWN_GROUP

_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.02
_KEPT_BYTES = 64_000


class Child:
    def __init__(
        self, argv: Sequence[str], env: dict[str, str], cwd: Path, on_end: Callable[[], None]
    ) -> None:
        self._argv, self._env, self._cwd, self._on_end = argv, env, cwd, on_end
        self._process: asyncio.subprocess.Process | None = None
        self.fault = ""
        """Why it can no longer be spoken to."""
        self.has_left = False
        """Whether it ended the talk itself."""
        self.said = b""
        """The end of what it wrote that was no message."""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        process = self._process = await self._spawn()
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        reading = asyncio.create_task(self._read(process, to_client))
        writing = asyncio.create_task(self._write(process, from_client))
        listening = asyncio.create_task(self._listen(process))
        keeping = asyncio.create_task(self._keep(process, reading, listening))
        try:
            yield incoming, outgoing
        finally:
            for stream in (incoming, outgoing):
                stream.close()
            writing.cancel()
            reading.cancel()
            try:
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([keeping, writing])
            finally:
                self.kill()
                for end in (to_client, from_client):
                    end.close()

    def kill(self) -> None:
        """At once, with all that it has started."""
        if self._process:
            _signal_all(self._process, force=True)
            self._process = None

    async def _spawn(self) -> asyncio.subprocess.Process:
        command, *args = self._argv
        if not self._cwd.is_dir():
            raise OSError(f"its folder {self._cwd} does not exist")
        if Path(command).name != command:
            command = str(self._cwd / Path(command).expanduser())  # noqa: ASYNC240 - no I/O
        if not (program := shutil.which(command, path=self._env.get("PATH"))):
            raise OSError(f"the program `{command}` was not found, or cannot be run")
        pipe = asyncio.subprocess.PIPE
        return await asyncio.create_subprocess_exec(
            program,
            *args,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=self._env,
            cwd=self._cwd,
            limit=limits.MCP_MESSAGE_BYTES,
            **OWN_GROUP,
        )

    async def _read(self, process: asyncio.subprocess.Process, to_client: Any) -> None:
        assert process.stdout
        with to_client, suppress(anyio.BrokenResourceError):
            try:
                async for line in process.stdout:
                    try:
                        message = jsonrpc_message_adapter.validate_json(_whole(line), by_name=False)
                    except (ValueError, RecursionError):
                        self._note(line)
                    else:
                        await to_client.send(SessionMessage(message))
            except ValueError:
                self.fault = too_large()

    async def _write(self, process: asyncio.subprocess.Process, from_client: Any) -> None:
        assert process.stdin
        async for each in from_client:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            with suppress(OSError):  # The reader reports a server that has gone.
                process.stdin.write(line.encode() + b"\n")
                await process.stdin.drain()

    async def _listen(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(_KEPT_BYTES):
            self._note(chunk)

    def _note(self, chunk: bytes) -> None:
        self.said = (self.said + chunk)[-_KEPT_BYTES:]

    async def _keep(
        self,
        process: asyncio.subprocess.Process,
        reading: asyncio.Task[None],
        listening: asyncio.Task[None],
    ) -> None:
        """Once the talk is over, for whatever reason, leave no process."""
        assert process.stdin and process.stdout
        # `process.wait` waits for the pipes too, which the server's own children may hold.
        while process.returncode is None and not reading.done():
            await asyncio.wait([reading], timeout=_GRACE_SECONDS / 4)
        self.has_left = not reading.cancelled()
        process.stdin.close()
        if await _exits(process):
            self.fault = self.fault or f"it exited with status {process.returncode}"
        else:
            _signal_all(process, force=False)
            await _exits(process)
        self.kill()
        await asyncio.wait([reading, listening], timeout=_GRACE_SECONDS)
        for task in (reading, listening):
            task.cancel()
        await asyncio.wait([reading, listening])
        self._on_end()
        with suppress(TimeoutError):  # The pipes close only when they are read to the end.
            await asyncio.wait_for(process.communicate(), _GRACE_SECONDS)


def too_large() -> str:
    return f"it sent a message of over {limits.MCP_MESSAGE_BYTES:,} bytes"


def _whole(line: bytes) -> bytes:
    """A server that cuts text short may leave half an emoji, which the SDK's parser refuses."""
    parsed = json.loads(line.decode("utf-8-sig", "replace"))
    return json.dumps(parsed, ensure_ascii=False).encode(errors="replace")


async def _exits(process: asyncio.subprocess.Process) -> bool:
    for _ in range(int(_GRACE_SECONDS / _POLL_SECONDS)):
        if process.returncode is not None:
            return True
        await asyncio.sleep(_POLL_SECONDS)
    return False


def _signal_all(process: asyncio.subprocess.Process, force: bool) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL if force else signal.SIGTERM)
