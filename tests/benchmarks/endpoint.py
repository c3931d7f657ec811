"""What the chat endpoint adds to a run, and whether it keeps up with many streams at once.

It prints Markdown, and exits with 1 if a figure misses its target.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import h11

import callsheet

ADDED_MS = 15
TURNS = (0, 20, 200)
CALLSHEET = Path(sys.executable).with_name("callsheet")
TOKEN = "the-token-of-this-benchmark"
PLAN = """
kind: Plan
id: {0}
nodes: [{{id: say, model: {0}, prompt: Go on., writeTo: output/main.md}}]
"""
MODELS = {"quick": "loop-0-prose", "slow": "loop-0-delay-5000-prose"}
PROGRESS = re.compile(r"- say: asking \S+\n- say: completed after .*\n(- .*commit.*\n)?")


@contextmanager
def running(*command, **options):
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, **options) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()


async def post(port, request):
    """On a new connection, as SillyTavern does. A client library would be most of the cost."""
    body, http = json.dumps(request).encode(), h11.Connection(h11.CLIENT)
    headers = {
        "Host": "localhost",
        "Authorization": f"Bearer {TOKEN}",
        "Content-Type": "application/json",
        "Content-Length": str(len(body)),
        "Connection": "close",
    }
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = h11.Request(method="POST", target="/v1/chat/completions", headers=[*headers.items()])
    writer.write(http.send(head) + body)
    http.receive_data(await reader.read())
    writer.close()
    status, parts = http.next_event().status_code, []
    while isinstance(event := http.next_event(), h11.Data):
        parts.append(event.data)
    if status != 200 or not isinstance(event, h11.EndOfMessage):
        raise SystemExit(f"HTTP {status}: {b''.join(parts)[:300]}")
    return b"".join(parts).decode()


async def ask(port, plan, messages, stream):
    """The run's id and its reply, if every part of the response came, and no warning."""
    text = await post(port, {"model": plan, "messages": messages, "stream": stream})
    *items, end = re.findall(r"^data: (.*)", text, re.MULTILINE) if stream else (text, "[DONE]")
    chunks = [json.loads(item) for item in items]
    if end != "[DONE]" or "error" in chunks[-1]:
        raise SystemExit(f"A response ended badly: {text[-300:]}")
    parts = [chunk["choices"][0]["delta" if stream else "message"] for chunk in chunks]
    progress, reply = (
        "".join(part.get(key, "") for part in parts) for key in ("reasoning_content", "content")
    )
    if not (PROGRESS.fullmatch(progress) and reply.startswith("In part")):
        raise SystemExit(f"A response is not as it should be: {progress}{reply[:100]}")
    return chunks[-1]["id"], reply


def said(number):
    return {"role": "user", "content": f"I read the river gauge, for time number {number}."}


async def added_ms(host, plan, port, history, repeats):
    """Medians for the Python API and for each kind of response. They take turns."""

    async def directly(messages):
        result = await (await host.start(plan, messages=messages)).result()
        if result.status != "completed":
            raise SystemExit(str(result.error))

    ways = (
        directly,
        lambda messages: ask(port, "quick", messages, False),
        lambda messages: ask(port, "quick", messages, True),
    )
    samples = [[] for _ in ways]
    for number in range(repeats + 1):
        for way, times in zip(ways, samples, strict=True):
            began = time.perf_counter()
            await way([*history, said(f"{len(history)}.{number}")])
            times.append(1000 * (time.perf_counter() - began))
            # The run ends after its response does, and must not be charged to the next sample.
            await asyncio.sleep(0.01)
    return [median(times[1:]) for times in samples]


async def measure(folder, port, repeats, streams):
    """Whether every target was met."""
    print("| Earlier turns | Python API | Endpoint, whole | Endpoint, streamed | Added, at most |")
    print("| ---: " * 5 + "|")
    plan, added = callsheet.compile(folder / "quick.yaml"), {}
    history = [{"role": "system", "content": "You keep the river's log. " * 150}]
    async with callsheet.Host(folder / "direct", config=folder / "config.yaml") as host:
        for turns in TURNS:
            while len(history) < 2 * turns:
                history.append(said(len(history)))
                _, reply = await ask(port, "quick", history, True)
                history.append({"role": "assistant", "content": reply})
            figures = await added_ms(host, plan, port, history, repeats)
            added[turns] = max(figures[1:]) - figures[0]
            print(
                f"| {turns} |", *(f"{ms:.1f} ms |" for ms in (*figures, added[turns])), flush=True
            )

    began = time.perf_counter()
    answers = await asyncio.gather(*(ask(port, "slow", [said(n)], True) for n in range(streams)))
    seconds, edges = time.perf_counter() - began, []
    async with callsheet.Host(folder) as host:
        for run_id, reply in answers:
            first, *_, last = [event async for event in host.follow(run_id)]
            if (last.type, (await host.result(run_id)).reply) != ("run_completed", reply):
                raise SystemExit(f"The journal of {run_id} does not hold what was streamed.")
            edges += [(first.time, 1), (last.time, -1)]
    at_once = max(accumulate(step for _, step in sorted(edges)))
    print(f"\n{streams} streams, {at_once} of them under way at once, took {seconds:.1f} s.")
    return at_once == streams and max(added.values()) < ADDED_MS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40, help="samples for each figure")
    parser.add_argument("--streams", type=int, default=500, help="how many runs at once")
    options = parser.parse_args()
    with TemporaryDirectory() as name, running(Path(__file__).with_name("model_server.py")) as out:
        folder = Path(name)
        config = {
            "connections": {"desk": {"baseUrl": f"http://127.0.0.1:{int(out.readline())}/v1"}},
            "models": {
                role: {"connection": "desk", "modelId": model, "contextWindow": 200_000}
                for role, model in MODELS.items()
            },
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        for role in MODELS:
            (folder / f"{role}.yaml").write_text(PLAN.format(role))
        serve = [CALLSHEET, "serve", "--port=0", *(f"{role}.yaml" for role in MODELS)]
        environment = os.environ | {"CALLSHEET_HOME": name, "CALLSHEET_TOKEN": TOKEN}
        with running(*serve, cwd=folder, env=environment) as banner:
            port = next(
                int(found[1]) for line in banner if (found := re.search(rb":(\d+)/v1", line))
            )
            is_met = asyncio.run(measure(folder, port, options.repeats, options.streams))
    if not is_met:
        raise SystemExit(f"The targets are under {ADDED_MS} ms added, and every stream at once.")


if __name__ == "__main__":
    main()
