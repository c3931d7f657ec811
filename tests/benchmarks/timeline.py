"""Time the timeline page on long runs: from navigation to the first frame that shows the run.

Each sample has a new server and a new browser profile, so nothing of the run is cached. It prints
Markdown, and exits with 1 if a run of 10,000 events takes a second or more.
"""

import asyncio
import os
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median
from subprocess import PIPE
from urllib.parse import urljoin

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support.chromium import chromium
from tests.support.model import ScriptedModel
from tests.support.stage import Stage

SAMPLES = 5
TARGET_EVENTS, TARGET_MS = 10_000, 1000
BUDGET = {"maxModelCalls": 100_000, "maxTokens": 10**10}
WATCH = """
window.shown = new Promise((done) => new MutationObserver(() => {
  if (!document.querySelector(".entry") || !document.querySelector(".box")) return;
  requestAnimationFrame(() => setTimeout(() => done(performance.now())));
}).observe(document, { childList: true, subtree: true }));
"""


def drafting(id):
    return f"{{id: {id}, prompt: Write the scene again., writeTo: output/main.md}}"


def looped(passes):
    """Loops within a loop, as one loop has a limit on its passes."""
    inner = f"{{id: inner, repeat: {{max: 25}}, nodes: [{drafting('draft')}]}}"
    return f"nodes: [{{id: outer, repeat: {{max: {passes // 25}}}, nodes: [{inner}]}}]"


def flat(nodes):
    return "nodes:\n" + "".join(f"  - {drafting(f'draft{n}')}\n" for n in range(nodes))


async def opening_ms(browser, plan, home, run):
    command = [Path(sys.executable).with_name("callsheet"), "serve", plan, "--port=0"]
    environment = os.environ | {"CALLSHEET_HOME": str(home), "CALLSHEET_TOKEN": ""}
    server = await asyncio.create_subprocess_exec(*command, stdout=PIPE, env=environment)
    try:
        await server.stdout.readuntil(b"Timeline:")
        link = (await server.stdout.readline()).decode().strip()
        page = await browser.new_page()
        # Neither the server's start nor the tab's is the page's time.
        await page.goto(urljoin(link, "icon.svg"))
        await page.add_init_script(WATCH)
        await page.goto(f"{link}&run={run}")
        took = await page.evaluate("window.shown")
        assert await page.get_by_text("The run finished").count() == 1
        await page.close()
    finally:
        server.terminate()
        await server.wait()
    return took


async def main(folder):
    model, numbers, is_met = ScriptedModel(), count(), True
    model.otherwise = lambda _: f"Draft {next(numbers)}. " + "The rain went on all night. " * 30
    stage = Stage(folder, model)
    print("| Run | Events | Opens in | Slowest |\n| --- | ---: | ---: | ---: |")
    async with chromium() as browser:
        for label, text, has_target in [
            ("3 model nodes", flat(3), False),
            ("A loop of 1,125 model calls", looped(1125), True),
            ("1,430 model nodes", flat(1430), True),
        ]:
            plan = stage.file(text)
            played = await stage.play(plan, config={"policy": {"budget": BUDGET}})
            assert played.status == "completed", played.error
            run, events = played.run_id, len(played.events)
            assert events >= TARGET_EVENTS or not has_target, events
            times = [await opening_ms(browser, plan, stage.home, run) for _ in range(SAMPLES)]
            print(f"| {label} | {events:,} | {median(times):.0f} ms | {max(times):.0f} ms |")
            is_met &= median(times) < TARGET_MS
    model.close()
    return is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not asyncio.run(main(Path(scratch))))
