"""Runs a second through PostgreSQL, Temporal and workers, and the processor time of each part.

Run it as `python -m tests.benchmarks.cluster`, on Linux. It prints Markdown.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pytest

import callsheet
from tests.support.postgres import PostgresServer, connect
from tests.support.temporal import Cluster, Temporal

PLAN = """
kind: Plan
id: turn
state: {turns: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: Go on., writeTo: output/main.md}
  - {id: count, set: {turns: state.turns + 1}}
"""
WORKLOADS = [
    # The model's delay in ms, a worker's slots, chats at once, and turns of each.
    (0, 100, 50, 8),
    (1000, 10, 40, 2),
]


def processor_seconds(pid, with_children=False):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text() if with_children else ""
    return own + sum(map(processor_seconds, children.split()))


def postmaster_of(postgres):
    with connect(postgres.url) as connection:
        (text,) = connection.execute("SELECT pg_read_file('postmaster.pid')").fetchone()
    return int(text.split()[0])


async def measure(cluster, plan, chats, turns, spent):
    async def converse(chat, turns):
        seconds = []
        for _ in range(turns):
            began = time.perf_counter()
            result = await (await host.start(plan, chat=chat, message="And then?")).result()
            if result.status != "completed":
                raise SystemExit(f"A run ended {result.status}: {result.error}")
            seconds.append(time.perf_counter() - began)
        return seconds

    async with cluster.host() as host:
        await asyncio.gather(*(converse(f"warm{number}", 1) for number in range(10)))
        alone = median(await converse("alone", turns + 1))
        before, began = spent(), time.perf_counter()
        await asyncio.gather(*(converse(f"chat{number}", turns) for number in range(chats)))
        seconds, runs = time.perf_counter() - began, chats * turns
        each = [(after - was) / runs for was, after in zip(before, spent(), strict=True)]
    return [f"{runs / seconds:.1f}", *(f"{1000 * figure:,.0f} ms" for figure in (alone, *each))]


def row(folder, postgres, temporal, port, workers, delay, slots, chats, turns):
    os.environ["BENCHMARK_STORE"] = postgres.fresh_url()
    (folder / "plan.yaml").write_text(PLAN)
    config = {
        "connections": {"desk": {"baseUrl": f"http://127.0.0.1:{port}/v1"}},
        "models": {"*": {"connection": "desk", "modelId": f"loop-0-delay-{delay}-prose"}},
        "store": {"urlEnv": "BENCHMARK_STORE"},
    }
    with Cluster(folder, temporal, config) as cluster:
        started, postmaster = (
            cluster.workers(workers, "--concurrency", slots),
            postmaster_of(postgres),
        )

        def spent():
            return [
                time.process_time(),
                sum(processor_seconds(each.pid) for each in started),
                processor_seconds(postmaster, with_children=True),
                processor_seconds(temporal.pid),
            ]

        plan = callsheet.compile(folder / "plan.yaml")
        figures = asyncio.run(measure(cluster, plan, chats, turns, spent))
    print("|", " | ".join([f"{delay:,} ms", f"{workers} × {slots}", *figures]), "|", flush=True)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        postgres, temporal = PostgresServer(), Temporal()
    except pytest.skip.Exception as missing:
        return print(f"The cluster was not measured: {missing}.", file=sys.stderr)
    command = [sys.executable, Path(__file__).with_name("model_server.py")]
    with postgres, temporal, subprocess.Popen(command, stdout=subprocess.PIPE) as model:
        try:
            port = int(model.stdout.readline())
            heads = ["Model", "Workers × slots", "Runs a second", "A run alone"]
            heads += ["Caller", "Workers", "PostgreSQL", "Temporal"]
            print("|", " | ".join(heads), "|\n|" + " --- |" * len(heads))
            for workload in WORKLOADS:
                for workers in (1, 2):
                    with TemporaryDirectory() as folder:
                        row(Path(folder), postgres, temporal, port, workers, *workload)
        finally:
            model.terminate()


if __name__ == "__main__":
    main()
