"""Time the commands, the Host's calls and the HTTP routes, at the usual size and at ten times it.

It prints Markdown, and exits with 1 if anything grows much faster than its input.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import callsheet

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.benchmarks.long_chats import write_chat
from tests.benchmarks.model_server import prose
from tests.support.model import ScriptedModel

PARTS, PASSES, MESSAGES, RUNS, CHATS, SKILLS = 5, 3, 500, 100, 10, 3
GROWTH, NOTICEABLE_MS = 15, 50
CALLSHEET = Path(sys.executable).with_name("callsheet")
TOKEN = "the-token-of-this-benchmark"
PART = """
  - id: part{0}
    repeat: {{max: {1}}}
    nodes:
      - id: draft{0}
        profileId: voice{0}
        prompt: Write part {0} for {{{{ user }}}}.
        writeTo: scratch/part{0}.md
      - id: keep{0}
        tool: workspace.write_file
        args:
          path: output/main.md
          mode: append
          content: '{{{{ text("scratch/part{0}.md") }}}}'
      - {{id: count{0}, set: {{drafts: state.drafts + 1}}}}"""
PLAN = """kind: Plan
id: story
inputs: {{ask: {{type: boolean, default: false}}}}
state: {{drafts: {{type: integer, default: 0}}}}
nodes:{}
  - {{id: sign, when: inputs.ask, approvalRequired: true, set: {{drafts: "0"}}}}
  - {{id: close, set: {{drafts: state.drafts + 1}}}}
"""
SMALL_PLAN = "kind: Plan\nid: brief\nnodes: [{id: say, prompt: Go on., writeTo: output/main.md}]"
COMMANDS = [
    "--help",
    "init {new}",
    "schema {new}",
    "lint pack",
    "compile pack",
    "explain pack",
    "explain pack --node draft0",
    "test pack",
    "test --from-run {run}",
    "run pack",
    "run brief.yaml --chat long -m Hello",
    "runs",
    "runs --all",
    "show {run}",
    "events {run}",
    "cat {run} output/main.md",
    "checkpoints {run}",
    "diff {run}",
    "export {run} {new}",
    "fork {run} --from close --no-save",
    "resume {waiting}",
    "cancel {waiting}",
    "rollback {run} --to draft1",
    "prune --dry-run --older-than 0",
    "backup {new}",
    "chats list",
    "chats import chat.jsonl --as {new}",
    "chats export long",
    "skills list",
    "skills import own",
]
ROUTES = [
    "/readyz",
    "/",
    "/v1/models",
    "/api/plans",
    "/api/plans/pack",
    "/api/profiles?plan=pack",
    "/api/skills",
    "/api/chats",
    "/api/chats/long/messages",
    "/api/runs",
    *(f"/api/runs/{{run}}{rest}" for rest in ("", "/state", "/files", "/files/output/main.md")),
    *(f"/api/runs/{{run}}/{rest}" for rest in ("checkpoints", "diff", "turns", "events", "stream")),
    *(
        f"/api/runs/{{run}}/timeline{rest}"
        for rest in ("", "/entries/{turn}", "/changes", "/approvals")
    ),
    "/api/runs/{waiting}/timeline/approvals",
]
POSTS = {
    "/api/lint": {"plan": "pack"},
    "/api/preview": {"plan": "pack", "node": "draft0", "chat": "long", "message": "Hello"},
}


class Place:
    """A folder with a pack, and a home that has been in use. Every count is times `scale`."""

    def __init__(self, folder, scale):
        self.folder, self.scale, self._numbers = folder, scale, count()
        self.environment = os.environ | {"CALLSHEET_HOME": str(folder), "CALLSHEET_TOKEN": TOKEN}

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def new(self):
        return str(self.folder / f"new{next(self._numbers)}")

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")

    def write_files(self, model):
        parts = range(PARTS * self.scale)
        self.write("config.yaml", model.config(policy={"budget": {"maxTokens": 10**9}}))
        self.write("brief.yaml", SMALL_PLAN)
        self.write("pack/pack.yaml", "name: Story\nmain: story")
        self.write("pack/plan.yaml", PLAN.format("".join(PART.format(n, PASSES) for n in parts)))
        script = {f"draft{n}": ["A line."] * PASSES for n in parts}
        self.write("pack/test.yaml", {"kind": "Test", "id": "plays", "turns": [{"script": script}]})
        for n in parts:
            voice = {"agentSystemPrompt": prose(n)}
            self.write(
                f"pack/v{n}.yaml", {"kind": "Profile", "id": f"voice{n}", "instructions": voice}
            )
        for n in range(SKILLS * self.scale):
            self.write(
                f"own/s{n}/SKILL.md", f"---\nname: s{n}\ndescription: Rivers.\n---\n{prose(n)}"
            )
        write_chat(self.folder / "chat.jsonl", MESSAGES * self.scale, 80)

    async def fill(self, host):
        self.host, self.plan = host, callsheet.compile(self.folder / "pack")
        self.brief = callsheet.compile(self.folder / "brief.yaml")
        await host.skills.install(self.folder / "own")
        await host.import_chat(self.folder / "chat.jsonl", "long")

        async def talk(chat):
            for _ in range(RUNS // CHATS):
                await ended(host.start(self.brief, chat=chat, message="Go on."))

        await asyncio.gather(*(talk(f"chat{n}") for n in range(CHATS * self.scale)))
        self.run = await ended(host.start(self.plan, chat="long", message="Begin."))
        self.waiting = await self.asking()
        asked = (e.seq for e in await host.events(self.run) if e.type == "model_request_created")
        self.turn = max(asked)

    async def asking(self):
        return await ended(self.host.start(self.plan, inputs={"ask": True}), "waiting")

    @asynccontextmanager
    async def serving(self):
        command = [CALLSHEET, "serve", "pack", "--port=0"]
        server = await asyncio.create_subprocess_exec(
            *command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE
        )
        try:
            address = re.findall(
                r"http://\S+(?=/v1)", (await server.stdout.readuntil(b"/v1")).decode()
            )
            headers = {"Authorization": f"Bearer {TOKEN}"}
            async with httpx.AsyncClient(base_url=address[-1], headers=headers) as self.client:
                yield
        finally:
            server.terminate()
            await server.wait()


async def ended(starting, status="completed"):
    if (result := await (await starting).result()).status != status:
        raise SystemExit(f"A run is {result.status}: {result.error}")
    return result.run_id


async def drained(items):
    return [each async for each in items]


async def import_and_delete(place):
    await place.host.import_chat(place.folder / "chat.jsonl", "passing")
    await place.host.delete_chat("passing")


async def first_look(place):
    async with callsheet.Host(place.folder) as host:
        await host.result(place.run)


async def wait_and_approve(place):
    await ended(place.host.approve(await place.asking()))


CALLS = {
    "start, to its end": lambda p: ended(p.host.start(p.plan)),
    "the same, with approve": wait_and_approve,
    "start, one node in a chat": lambda p: ended(p.host.start(p.brief, chat="long", message="Hi")),
    "fork": lambda p: ended(p.host.fork(p.run, "close", save=False)),
    "preview": lambda p: p.host.preview(p.plan, "draft0", chat="long", message="Hello"),
    "result, in a new host": first_look,
    "runs": lambda p: p.host.runs(50),
    **{
        name: lambda p, name=name: getattr(p.host, name)(p.run)
        for name in ("find", "result", "state", "files", "report", "turns", "checkpoints", "diff")
    },
    "files_at": lambda p: p.host.files_at(p.run, "draft1"),
    "events": lambda p: p.host.events(p.run),
    "follow": lambda p: drained(p.host.follow(p.run)),
    "approvals, none": lambda p: p.host.approvals(p.run),
    "approvals, one": lambda p: p.host.approvals(p.waiting),
    "resume, completed": lambda p: p.host.resume(p.run),
    "cancel, completed": lambda p: p.host.cancel(p.run),
    "rollback": lambda p: p.host.rollback(p.run),
    "export": lambda p: p.host.export(p.run, p.new),
    "prune, dry": lambda p: p.host.prune(older_than=0, keep=0, dry_run=True),
    "list_chats": lambda p: p.host.list_chats(),
    "chat_messages": lambda p: p.host.chat_messages("long"),
    "chat_memory": lambda p: p.host.chat_memory("long"),
    "export_chat": lambda p: drained(p.host.export_chat("long")),
    "import_chat, delete_chat": import_and_delete,
}


def command(line):
    async def call(place):
        words = [word.format_map(place) for word in line.split()]
        process = await asyncio.create_subprocess_exec(
            CALLSHEET,
            *words,
            cwd=place.folder,
            env=place.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        _, errors = await process.communicate()
        if process.returncode != (3 if words[0] == "resume" else 0):
            raise SystemExit(f"`{line}` exited with {process.returncode}: {errors.decode()}")

    return call


def route(path):
    async def call(place):
        method = "POST" if path in POSTS else "GET"
        response = await place.client.request(method, path.format_map(place), json=POSTS.get(path))
        response.raise_for_status()

    return call


async def timed(call):
    """Its ms, and the most for which it kept other work off this event loop."""
    task, began = asyncio.ensure_future(call), time.perf_counter()
    last, held = began, 0.0
    while not task.done():
        await asyncio.wait([task], timeout=0.002)
        last, held = (now := time.perf_counter()), max(held, now - last)
    task.result()
    return 1000 * (last - began), 1000 * held


async def table(title, calls, places, only, repeats, shows_held=False):
    """The names of those that grew too fast. Each figure is the best of the repeats."""
    more = ["Loop held, ms"] * shows_held
    print(f"| {title} | Usual, ms | Ten times, ms | Ratio |", *(f"{each} |" for each in more))
    print("| --- |" + " ---: |" * (3 + shows_held))
    missed = []
    for name, call in calls.items():
        if not re.search(only, label := re.sub(r"{(\w+)}", lambda m: m[1].upper(), name)):
            continue
        samples = [[await timed(call(p)) for p in places] for _ in range(repeats)]
        (small, _), (large, held) = (min(each) for each in zip(*samples, strict=True))
        figures = [f"{ms:.{int(ms < 10)}f}" for ms in (small, large, large / small, held)]
        print(f"| `{label}` |", *(f"{each} |" for each in figures[: 3 + shows_held]), flush=True)
        missed += [label] * (large > max(GROWTH * small, NOTICEABLE_MS))
    print()
    return missed


async def measure(folder, only):
    model, numbers = ScriptedModel(), count()
    model.otherwise = lambda _: prose(next(numbers))
    places = usual, large = Place(folder / "usual", 1), Place(folder / "large", 10)
    async with callsheet.Host(usual.folder) as one, callsheet.Host(large.folder) as other:
        for place, host in ((usual, one), (large, other)):
            place.write_files(model)
            await place.fill(host)
        events = len(await one.events(usual.run))
        print(
            f"The usual size is a pack of {4 * PARTS + 2} nodes and {PARTS} profiles, a run of "
            f"{events} events, a chat of {MESSAGES} messages, and a store of {RUNS} runs.\n"
        )
        missed = await table("Host", CALLS, places, only, 3, shows_held=True)
        async with usual.serving(), large.serving():
            routes = {path: route(path) for path in (*ROUTES, *POSTS)}
            missed += await table("Route", routes, places, only, 3)
        missed += await table("Command", {c: command(c) for c in COMMANDS}, places, only, 1)
    model.close()
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the rows to time")
    with TemporaryDirectory() as scratch:
        missed = asyncio.run(measure(Path(scratch), parser.parse_args().only))
    return f"Over {GROWTH} times as slow: {', '.join(missed)}." if missed else 0


if __name__ == "__main__":
    sys.exit(main())
