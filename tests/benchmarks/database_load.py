"""What a round of a run costs PostgreSQL, and how long a search of a long chat takes.

python -m tests.benchmarks.database_load
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import pytest

import callsheet
from callsheet.core.exact_json import dump
from callsheet.store.lines import new_header, new_line
from tests.store.postgres.places import rows, store_at
from tests.support.model import FINISH, ScriptedModel, write
from tests.support.postgres import PostgresServer
from tests.support.stage import Stage

RUNS = 40
PLAN = "nodes: [{id: write, prompt: Write., expectedArtifacts: [output/main.md], maxRounds: 20}]"
TOTALS = """
SELECT sum(calls) FILTER (WHERE query NOT IN ('BEGIN', 'COMMIT')),
    sum(calls) FILTER (WHERE query = 'COMMIT'),
    pg_current_wal_insert_lsn() - '0/0'
FROM public.pg_stat_statements
"""
dice = random.Random(1)
WORDS = [dice.randbytes(dice.randint(1, 4)).hex() for _ in range(5000)]


def prose():
    return " ".join(dice.choices(WORDS, k=170))


async def load(url, stage, rounds, at_once):
    """Statements, write transactions and WAL bytes, per run."""

    def answer(request):
        done = sum("tool_calls" in message for message in request["messages"]) + 1
        return write(prose()) + FINISH if done == rounds else write(prose(), f"scratch/{done}.md")

    async def play(host, lane):
        for number in range(RUNS // at_once):
            chat = f"{rounds} {at_once} {lane} {number}"
            result = await (await host.start(plan, chat=chat, message="Hi.")).result()
            assert (result.status, result.usage.model_calls) == ("completed", rounds), result

    stage.model.otherwise, plan = answer, stage.compile(PLAN)
    config = stage.model.config() | {"store": {"urlEnv": "BENCHMARK_STORE"}}
    async with callsheet.Host(stage.home, config=config) as host:
        await host.runs()
        (before,) = rows(url, TOTALS)
        await asyncio.gather(*(play(host, lane) for lane in range(at_once)))
        (after,) = rows(url, TOTALS)
    return [float(b - a) / RUNS for a, b in zip(before, after, strict=True)]


async def search(url, stage, length):
    lines = (new_line("user", "Ines", prose()) for _ in range(length))
    async with store_at(url, stage) as store:
        chat = await store.shelf.add(str(length), new_header(""), ((dump(n), n) for n in lines))
        began = time.perf_counter()
        assert not await store.chats.search(chat.stable_id, "lighthouse", length, None, 10)
        return time.perf_counter() - began


async def main(url, stage):
    print("| Load on the server | At once | Statements | Transactions, without reads | WAL |")
    print("| --- " * 5 + "|")
    for at_once in (1, 20):
        short, long = [await load(url, stage, rounds, at_once) for rounds in (1, 6)]
        more = [(b - a) / 5 for a, b in zip(short, long, strict=True)]
        for name, row in (
            ("A run of one round, in a new chat", short),
            ("Each further round", more),
        ):
            print("| {} | {} | {:.0f} | {:.1f} | {:,.0f} bytes |".format(name, at_once, *row))
    print("\n| Messages of 1 kB | A search that finds nothing |\n| --- | --- |")
    for length in (2000, 20_000):
        print(f"| {length:,} | {1000 * await search(url, stage, length):.0f} ms |")


if __name__ == "__main__":
    try:
        server = PostgresServer(shared_preload_libraries="pg_stat_statements")
    except pytest.skip.Exception as missing:
        sys.exit(print(f"PostgreSQL was not measured: {missing}.", file=sys.stderr))
    with server, tempfile.TemporaryDirectory() as folder:
        rows(server.url, "CREATE EXTENSION pg_stat_statements")
        os.environ["BENCHMARK_STORE"], model = server.fresh_url(), ScriptedModel()
        asyncio.run(main(os.environ["BENCHMARK_STORE"], Stage(Path(folder), model)))
        model.close()
