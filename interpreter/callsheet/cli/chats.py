"""Commands for the chats that the home folder keeps."""

from pathlib import Path

import click

from callsheet.cli.commands import command, examples_text, json_option, open_host, place_options
from callsheet.cli.completion import CHAT
from callsheet.cli.output import create_file, note, write_json, write_line
from callsheet.core.errors import UsageError
from callsheet.core.spelling import counted

_IMPORT_EXAMPLE = "chats import Seraphina.jsonl --as evening"
_EXPORT_EXAMPLE = "chats export evening -o evening.jsonl"


@command("chats list --json", name="list")
@json_option
async def list_chats(as_json: bool) -> None:
    """List the stored chats."""
    import msgspec

    async with open_host() as host:
        found = await host.list_chats()
    if as_json:
        write_json(msgspec.to_builtins(found))
    elif found:
        from callsheet.cli.tables import cell, table, write_table

        rows = ([cell(c.name), cell(f"{c.messages:,}"), cell(f"{c.turns:,}")] for c in found)
        write_table(table(["chat", "messages", "turns"], rows))
    else:
        note("There are no chats yet.")


@command(_IMPORT_EXAMPLE, name="import")
@click.argument("file")
@click.option("--as", "name", metavar="NAME", required=True, help="The name of the new chat.")
async def import_chat(file: str, name: str) -> None:
    """Make a new chat of a SillyTavern JSONL file."""
    async with open_host() as host:
        made = await host.import_chat(file, name)
    note(f"Imported {counted(made.messages, 'message')} as {name!r}.")


@command(_EXPORT_EXAMPLE, name="export")
@click.argument("name", type=CHAT)
@click.option("-o", "--output", metavar="FILE", help="A new file, in place of stdout.")
async def export_chat(name: str, output: str | None) -> None:
    """Print a chat as SillyTavern's JSONL."""
    async with open_host() as host:
        lines = host.export_chat(name)
        if output is None or output == "-":
            async for line in lines:
                write_line(line)
        else:
            create_file(Path(output), "".join([line.rstrip("\n") + "\n" async for line in lines]))


@command("chats rename evening first-night", name="rename")
@click.argument("name", type=CHAT)
@click.argument("new_name")
async def rename_chat(name: str, new_name: str) -> None:
    """Rename a chat. It keeps its runs and memory."""
    async with open_host() as host:
        await host.rename_chat(name, new_name)
    note(f"Renamed {name!r} to {new_name!r}.")


@command("chats delete evening --yes", name="delete")
@click.argument("name", type=CHAT)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
async def delete_chat(name: str, yes: bool) -> None:
    """Delete a chat, with its runs and memory."""
    from callsheet.cli.asking import can_ask, confirmed

    async with open_host() as host:
        if not yes:
            await host.chat_messages(name, last=0)
            if not can_ask():
                remedy = "With no terminal to ask on, add --yes."
                message = f"Deleting {name!r} cannot be undone. {remedy}"
                raise UsageError("chat.unconfirmed", message)
            if not confirmed(f"Delete {name!r}, with its runs and memory?"):
                raise click.Abort
        await host.delete_chat(name)
    note(f"Deleted {name!r}.")


chats = click.Group(
    "chats",
    [list_chats, import_chat, export_chat, rename_chat, delete_chat],
    help="Work with stored chats.",
    params=place_options(),
    epilog=examples_text(_IMPORT_EXAMPLE, _EXPORT_EXAMPLE),
)

COMMANDS = [chats]
