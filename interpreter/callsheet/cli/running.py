"""Commands that start a run."""

from typing import Any

import click

import callsheet
from callsheet.cli.commands import command, compile_plan, json_option, open_host
from callsheet.cli.completion import CHAT
from callsheet.cli.importing import preset_option, warn_of_preset
from callsheet.cli.output import note
from callsheet.core.errors import UsageError

GENERATION_FLAGS = ("swipe", "regenerate", "continue", "quiet", "impersonate")
_DEMO_MESSAGE = "I push the door open and shake the rain from my coat."
_BETTER_MODEL = "For a better model, add --model openai/NAME (or anthropic/, gemini/, ollama/)."

model_option = click.option(
    "--model", metavar="MODEL", help="One model for every role: local, or such as openai/NAME."
)


@command(
    'run my-pack --chat evening -m "I push the door open." --model local',
    "run my-pack --chat evening --swipe --input length=200",
)
@click.argument("path")
@click.option("-m", "--message", help="What the user says.")
@click.option(
    "--chat", type=CHAT, metavar="NAME", help="The chat to answer and save to; made if it is new."
)
@click.option("--swipe", is_flag=True, help="Write another version of the chat's last reply.")
@click.option("--regenerate", is_flag=True, help="Replace the last reply, and all its swipes.")
@click.option("--continue", is_flag=True, help="Add to the last reply.")
@click.option("--quiet", is_flag=True, help="Answer, but save nothing to the chat.")
@click.option("--impersonate", is_flag=True, help="Write the user's next message; save nothing.")
@click.option("--card", metavar="FILE", help="A character card, in place of the pack's.")
@click.option("--user", metavar="NAME", help="The user's name.")
@click.option("--persona", metavar="TEXT", help="The user's description.")
@click.option(
    "--lorebook",
    "lorebooks",
    metavar="FILE",
    multiple=True,
    callback=lambda _, __, files: list(filter(None, files)) if files else None,
    help='A lorebook; may be repeated. The chat remembers them, until given "".',
)
@preset_option
@click.option("--input", "pairs", metavar="K=V", multiple=True, help="An input of the plan.")
@model_option
@json_option
async def run(
    path: str, pairs: tuple[str, ...], model: str | None, as_json: bool, **options: Any
) -> int:
    """Run a pack, a file, a compiled plan or a standard profile.

    The reply goes to stdout, and progress to stderr. Ctrl-C cancels the run.
    """
    from callsheet.cli.following import follow, reporting_no_run
    from callsheet.cli.inputs import parse_inputs

    async with open_host(model) as host:
        with reporting_no_run(as_json):
            plan = compile_plan(path)
            inputs = parse_inputs(plan, pairs)
            options["generation"] = take_generation(options)
            warn_of_preset(plan, options["preset"])
            started = await host.start(plan, inputs=inputs, **options)
        return await follow(host, started, as_json)


@command("demo", 'demo -m "Is there a room for the night?" --model ollama/qwen3')
@click.option("-m", "--message", default=_DEMO_MESSAGE, help="What you say or do.")
@model_option
@json_option
async def demo(message: str, model: str | None, as_json: bool) -> int:
    """Play one turn of the example pack, in a new chat.

    It needs no key: with no model configured, a small one is downloaded once and runs here.
    """
    from importlib.resources import as_file, files
    from uuid import uuid4

    from callsheet.cli.following import follow, reporting_no_run

    with reporting_no_run(as_json), as_file(files("callsheet.examples")) as examples:
        plan = callsheet.compile(examples / "tavern")
        model = model or (None if open_host().config.models else "local")
    async with open_host(model) as host:
        with reporting_no_run(as_json):
            started = await host.start(plan, chat=f"demo-{uuid4().hex[:8]}", message=message)
        status = await follow(host, started, as_json)
        connections, models = host.config.connections, (await host.report(started.id)).models
    if status == 0 and any(connections[m.connection].format == "embedded" for m in models.values()):
        note(_BETTER_MODEL)
    return status


def take_generation(options: dict[str, Any]) -> str | None:
    chosen = [flag for flag in GENERATION_FLAGS if options.pop(flag)]
    if len(chosen) > 1:
        raise UsageError("run.invalid_request", f"--{chosen[0]} cannot go with --{chosen[1]}.")
    return chosen[0] if chosen else None


COMMANDS = [demo, run]
