"""Run a GGUF model behind a loopback server, so that it is one more Chat Completions connection.

The work happens in child processes. llama.cpp aborts on some damaged files and logs straight to
the terminal, and neither a download nor a load could be cancelled in a thread.
"""

import asyncio
import json
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import platformdirs

from callsheet.core.errors import UsageError, missing_extra
from callsheet.core.processes import OWN_GROUP
from callsheet.core.records import JsonObject
from callsheet.gateway.channel import Server
from callsheet.gateway.credentials import Credentials
from callsheet.gateway.settings import EMBEDDED_MODEL, Connection


def check_installed() -> None:
    if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
        raise missing_extra("model.local_not_installed", "local")


@asynccontextmanager
async def serve(
    connection: Connection, model_id: str, window: int | None, cache_dir: Path | None
) -> AsyncIterator[Server]:
    check_installed()
    is_built_in = model_id == EMBEDDED_MODEL
    path = await _built_in(cache_dir) if is_built_in else checked_file(model_id)
    key = secrets.token_hex(16)
    with TemporaryFile() as log:
        order = {"path": str(path), "window": window, "key": key, "is_built_in": is_built_in}
        async with _child("serve", order, log) as answer:
            if not answer:
                message = f"{path} cannot be loaded as a model: {_complaint(log)}"
                raise UsageError("model.local_load_failed", message)
            served = {
                "format": "openai-chat",
                "dialect": "llama.cpp",
                "base_url": f"{answer['address']}/v1",
            }
            yield Server(connection.model_copy(update=served), Credentials(key), answer["window"])


async def _built_in(cache_dir: Path | None) -> Path:
    folder = Path(cache_dir or platformdirs.user_cache_dir("callsheet"))
    path = folder / "models" / f"{EMBEDDED_MODEL}-Q8_0.gguf"
    if not path.exists():
        async with _child("download", {"path": str(path)}, log=None) as answer:
            if not path.exists():
                raise UsageError(
                    "model.local_download_failed",
                    f"{EMBEDDED_MODEL} could not be downloaded into {path.parent}: "
                    f"{answer.get('error', 'the download was stopped')}. "
                    "Try again, or name a file of your own: `--model local/FILE.gguf`.",
                )
    return path


def checked_file(name: str) -> Path:
    path = Path(name).expanduser()
    try:
        if not path.is_file():
            raise UsageError("model.local_load_failed", f"There is no model file at {path}.")
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise UsageError("model.local_load_failed", message) from None
    if magic != b"GGUF":
        raise UsageError("model.local_load_failed", f"{path} is not a GGUF file.")
    return path


@asynccontextmanager
async def _child(job: str, order: JsonObject, log: IO[bytes] | None) -> AsyncIterator[JsonObject]:
    """Start a job of `embedded_child` and yield its answer, which is empty if it died instead."""
    process = await asyncio.create_subprocess_exec(
        # -P: the current folder may be a stranger's pack, so nothing is imported from it.
        *(sys.executable, "-P", "-m", "callsheet.gateway.embedded_child", job),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=log,
        **OWN_GROUP,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(json.dumps(order).encode() + b"\n")
        yield json.loads(await process.stdout.readline() or "{}")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.stdin.close()
        await process.wait()


def _complaint(log: IO[bytes]) -> str:
    """llama.cpp's first error is the cause; the rest are its consequences."""
    log.seek(0)
    lines = log.read(100_000).decode(errors="replace").strip().splitlines() or ["llama.cpp stopped"]
    line = next((line.partition(" E ")[2] for line in lines if " E " in line), lines[-1])
    return "".join(filter(str.isprintable, line[:300])).strip()
