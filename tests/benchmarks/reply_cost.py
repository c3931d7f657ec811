"""Model calls and uncached input tokens for one reply: three steps as a plan, and as a tool loop.

Both get the same card, chat and frame, write the same texts, and never make a mistake. The plain
loop is a profile that is told the steps, has the default tools, and calls one at a time. The lean
loop has only the tools that it calls, and sends its last write together with the calls that follow.
The target is set against the plain loop. The cache is that of `prompt_cache.py`, and never expires.
It prints Markdown, and exits with 1 on a miss.
"""

import asyncio
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import callsheet
from prompt_cache import CachingServer, prose

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.model import COMMIT, FINISH, Answer, ScriptedModel, write

TAVERN = Path(__file__).parents[2] / "specs" / "tavern"
TARGET = 0.5
EARLIER_TURNS = 20
TURNS = 20
LEAN_TOOLS = ["workspace.write_file", "workspace.commit", "workspace.finish"]

OUTLINE = "List three beats for the next reply."
DRAFT = "Write the reply from this outline, in about 250 words."
REVISE = "Tighten this draft. Keep every event."
THREE_DRAFTS = {
    "kind": "Plan",
    "id": "drafts",
    "nodes": [
        {"id": "outline", "prompt": OUTLINE, "writeTo": "plan/outline.md"},
        {"id": "draft", "prompt": DRAFT, "reads": ["plan/outline.md"], "writeTo": "output/main.md"},
        {
            "id": "revise",
            "prompt": REVISE,
            "reads": ["output/main.md"],
            "writeTo": "output/main.md",
        },
    ],
}


@dataclass(frozen=True)
class Job:
    name: str
    plan: dict | None
    """Without one, it is the pack's own."""
    loop: dict
    turn: Callable[[int], tuple[str, list, list, list]]
    """The reply, and what the model says in the plan, the plain loop and the lean loop."""
    inputs_of_steps: int
    """How many of the plan's texts a later step has to read."""


def tavern_turn(number):
    reply, title = prose(f"reply {number}", 35, 45), prose(f"title {number}", 3, 5)
    note = write(f"{number + 1}. {title}\n", "persist/scenes.md", mode="append")
    steps = [write(reply), note, COMMIT, FINISH]
    return reply, [reply, json.dumps({"title": title})], steps, [together(steps)]


def drafts_turn(number):
    outline = prose(f"outline {number}", 40, 60)
    draft, reply = prose(f"draft {number}", 230, 270), prose(f"reply {number}", 200, 240)
    steps = [write(outline, "plan/outline.md"), write(draft), write(reply), COMMIT, FINISH]
    return reply, [outline, draft, reply], steps, [*steps[:2], together(steps[2:])]


def together(steps):
    return [call for step in steps for call in step]


def loop_profile(extends, *steps):
    numbered = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    return {
        "kind": "Profile",
        "id": "loop",
        "extends": extends,
        "instructions": {"agentSystemPrompt": "\n".join(numbered)},
        "tools": {"allow": ["workspace.*"]},
    }


ENDING = "Call workspace_commit to publish it, then workspace_finish."
JOBS = [
    Job(
        "`specs/tavern`",
        None,
        loop_profile(
            "innkeeper",
            "Write {{ char }}'s reply to output/main.md, in about 40 words. Stay in character, and "
            "never speak or act for the traveller.",
            "Append the turn's number and a short title for the scene to persist/scenes.md.",
            ENDING,
        ),
        tavern_turn,
        1,
    ),
    Job(
        "outline, draft, revise",
        THREE_DRAFTS,
        loop_profile(
            "writer",
            f"{OUTLINE} Write them to plan/outline.md.",
            f"{DRAFT} Write it to output/main.md.",
            f"{REVISE} Write it to output/main.md.",
            ENDING,
        ),
        drafts_turn,
        2,
    ),
]


def compiled(document, folder):
    """The tavern pack, with that document as its main one."""
    if document is None:
        return callsheet.compile(TAVERN)
    pack = Path(shutil.copytree(TAVERN, Path(folder, "pack")))
    (pack / "pack.yaml").write_text(f"name: Costs\nmain: {document['id']}\ncard: maren.json\n")
    (pack / "main.yaml").write_text(json.dumps(document))
    return callsheet.compile(pack)


async def costs(model, job, document, way):
    """Calls and uncached tokens: of the first turn, and the mean of the later ones."""
    cache, script, turns = CachingServer(), [], []

    def answer(request):
        said, usage = script.pop(0), (cache.bill(request), 100)
        return (
            Answer(said, usage=usage) if isinstance(said, str) else Answer(None, said, usage=usage)
        )

    model.otherwise = answer
    with TemporaryDirectory() as folder:
        plan = compiled(document, folder)
        async with callsheet.Host(folder, config=model.config()) as host:
            for number in range(EARLIER_TURNS + TURNS):
                reply, *ways = job.turn(number)
                script += ways[way]
                calls, cache.uncached = len(cache.seen), 0
                run = await host.start(plan, chat="c", message=prose(number, 10, 40))
                result = await run.result()
                assert (result.reply, script) == (reply, []), result.error
                turns.append((len(cache.seen) - calls, cache.uncached))
    later = zip(*turns[EARLIER_TURNS:], strict=True)
    return {"new": turns[0], "under way": tuple(sum(each) / TURNS for each in later)}


def new_text(job):
    """Tokens that no cache can hold: the last reply, the message, and what steps hand on."""
    chars = 0
    for number in range(EARLIER_TURNS, EARLIER_TURNS + TURNS):
        handed_on = job.turn(number)[1][: job.inputs_of_steps]
        chars += len("".join([job.turn(number - 1)[0], prose(number, 10, 40), *handed_on]))
    return chars / 4 / TURNS


async def main():
    model, has_missed = ScriptedModel(), False
    print("| Steps | Chat | Measure | Plan | Plain loop | Lean loop | Plan / plain | Target |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: | --- |")
    for job in JOBS:
        documents = [job.plan, job.loop, job.loop | {"tools": {"allow": LEAN_TOOLS}}]
        ways = [await costs(model, job, document, way) for way, document in enumerate(documents)]
        for chat in ways[0]:
            for index, measure in enumerate(("calls", "uncached tokens")):
                plan, plain, lean = (way[chat][index] for way in ways)
                is_met = plan / plain <= TARGET
                has_missed |= not is_met
                print(
                    f"| {job.name} | {chat} | {measure} | {plan:,.0f} | {plain:,.0f} | {lean:,.0f} "
                    f"| {plan / plain:.2f} | {TARGET}: {'met' if is_met else 'missed'} |"
                )
    model.close()
    print("\n| Steps | New text that a turn's prompts must hold, in tokens |\n| --- | ---: |")
    for job in JOBS:
        print(f"| {job.name} | {new_text(job):,.0f} |")
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
