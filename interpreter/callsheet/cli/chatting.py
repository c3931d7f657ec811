"""The command that starts a conversation."""

from typing import Any

import click

from callsheet.cli.commands import PLACES, command, compile_plan, open_host
from callsheet.cli.completion import CHAT
from callsheet.cli.importing import warn_of_preset
from callsheet.cli.running import GENERATION_FLAGS, run

_NOT_SHARED = {"path", "message", "chat", "as_json", *PLACES, *GENERATION_FLAGS}


@command("chat my-pack --chat evening --model local")
@click.argument("path")
@click.option(
    "--chat", "name", type=CHAT, metavar="NAME", help="The chat to go on with; made if it is new."
)
async def chat(
    path: str, name: str | None, pairs: tuple[str, ...], model: str | None, **options: Any
) -> int:
    """Talk to a pack, turn by turn, with swipes and undo.

    Type /help for the commands. Ctrl-C cancels a reply, and Ctrl-D leaves.
    """
    from uuid import uuid4

    from callsheet.cli.inputs import parse_inputs
    from callsheet.cli.session import Session

    plan = compile_plan(path)
    options["inputs"] = parse_inputs(plan, pairs)
    warn_of_preset(plan, options["preset"])
    name = f"chat-{uuid4().hex[:8]}" if name is None else name
    async with open_host(model) as host:
        return await Session(host, plan, name, options).converse()


chat.params[2:2] = [option for option in run.params if option.name not in _NOT_SHARED]

COMMANDS = [chat]
