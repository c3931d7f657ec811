"""What traces add to a round of one model call and one tool call. It prints Markdown.

Processor time is that of the whole process, so it includes the exporter's thread. The model and
the collector are in another process.
"""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import callsheet

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.collector import Collector
from tests.support.model import ScriptedModel, write

ROUNDS = 50
REPEATS = 20
CASES = ("off", "on", "on, and the collector hangs")


def serve(pipe):
    model = ScriptedModel()
    model.otherwise = lambda _: write() if len(model.requests) % (ROUNDS + 1) else "Done."
    with Collector() as quick, Collector() as stuck:
        stuck.answers.clear()
        pipe.send((model.config(), [{}, quick.variables, stuck.variables]))
        pipe.recv()
        pipe.send(len(quick.spans))


def plan_in(folder):
    profile = {"extends": "default-writer", "tools": {"maxRounds": 80, "maxCallsPerRun": 80}}
    node = {"id": "write", "prompt": "Write.", "expectedArtifacts": ["output/main.md"]}
    plan = {"kind": "Plan", "id": "b", "profileId": profile, "nodes": [node]}
    (path := folder / "plan.yaml").write_text(json.dumps(plan))
    return callsheet.compile(path)


async def measure(folder, config, variables):
    plan, samples = plan_in(folder), {case: [] for case in CASES}
    async with AsyncExitStack() as stack:
        hosts = [
            await stack.enter_async_context(
                callsheet.Host(folder / case, config=config | {"traces": case != "off"})
            )
            for case in CASES
        ]
        for _ in range(REPEATS + 1):
            for case, host, own in zip(CASES, hosts, variables, strict=True):
                os.environ.update(own)
                clock, processor = time.perf_counter(), time.process_time()
                result = await (await host.start(plan)).result()
                clock = time.perf_counter() - clock
                await asyncio.sleep(0.05)
                samples[case].append((clock, time.process_time() - processor))
                if (result.status, result.usage.model_calls) != ("completed", ROUNDS + 1):
                    raise SystemExit(f"The run did not do its rounds: {result}")
    print("| Traces | ms a round | Processor, ms a round |\n| --- | --- | --- |")
    for case, taken in samples.items():
        clock, processor = (1000 * median(each) / ROUNDS for each in zip(*taken[1:], strict=True))
        print(f"| {case} | {clock:.2f} | {processor:.2f} |")


def main():
    # Each run's spans then go out within its own sample.
    os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "40"
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    with TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), *ours.recv()))
    ours.send(None)
    print(f"\nThe collector took {ours.recv():,} spans.")


if __name__ == "__main__":
    main()
