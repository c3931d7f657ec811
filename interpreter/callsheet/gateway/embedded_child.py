"""The embedded model's process: one line of JSON in, one line out, and gone when stdin closes."""

import json
import logging
import os
import shutil
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from callsheet.core.records import JsonObject
from callsheet.gateway.settings import EMBEDDED_MODEL

_REPOSITORY = f"HuggingFaceTB/{EMBEDDED_MODEL}"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_DEFAULT_WINDOW = 8192
_running: list[object] = []
"""A server stops when nothing refers to it."""


def serve(path: str, window: int | None, key: str, is_built_in: bool) -> JsonObject:
    import xllamacpp  # type: ignore[import-untyped]

    options = xllamacpp.CommonParams()
    options.model.path = path
    options.n_ctx = window or _DEFAULT_WINDOW
    options.n_parallel = 1
    options.cache_ram_mib = 512
    options.hostnames = ["127.0.0.1"]
    # The server answers any web page's cross-origin request, so it must demand a key.
    options.api_keys = [key]
    options.ui = False
    options.offline = True
    options.warmup = False
    options.verbosity = 1
    if is_built_in:
        # So small a model rambles at any temperature, and repeats itself with no penalty.
        options.sampling.temp = 0.0
        options.sampling.penalty_freq = 0.3
    # More threads than idle cores makes generation many times slower, so half are left free.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(1, min((cores or 1) // 2, 8))
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(options)
    _running.append(server)

    # llama.cpp lowers the window to what the model was trained on.
    client = HTTPConnection(urlsplit(server.listening_address).netloc, timeout=60)
    client.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
    settings = json.load(client.getresponse())["default_generation_settings"]
    client.close()
    return {"address": server.listening_address, "window": settings["n_ctx"]}


def download(path: str) -> JsonObject:
    try:
        _fetch_and_convert(Path(path))
    except Exception as error:  # The hub's client, its HTTP library and the disk share no base.
        return {"error": str(error).strip().partition("\n")[0].rstrip(".") or repr(error)}
    return {}


def _fetch_and_convert(path: Path) -> None:
    from filelock import FileLock
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    from callsheet.gateway.gguf_conversion import convert

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    source = path.with_suffix(".download")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            return
        print(f"Downloading {_REPOSITORY} (724 MB, once) into {path.parent}", file=sys.stderr)
        for name in _FILES:
            (enable_progress_bars if name == "model.safetensors" else disable_progress_bars)()
            hf_hub_download(_REPOSITORY, name, local_dir=source)
        print("Converting it to GGUF", file=sys.stderr)
        convert(source, source / path.name)
        (source / path.name).replace(path)
        shutil.rmtree(source)


def _leave_with_parent(pipe: int) -> None:
    # Not through `sys.stdin`, whose lock this thread would hold while the interpreter exits.
    os.read(pipe, 1)
    os._exit(0)


def main() -> None:
    order = json.loads(sys.stdin.readline())
    # Libraries may print; only the answer goes to the parent.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # On Windows, loading a library can hang while a thread is reading standard input.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    watcher = threading.Thread(target=_leave_with_parent, args=(pipe,), daemon=True)
    watcher.start()
    answer = serve(**order) if sys.argv[1] == "serve" else download(**order)
    print(json.dumps(answer), file=answers, flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
