"""Commands that compare and undo a run's changes, and that thin out and copy the store."""

import json
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from callsheet.cli.commands import command, json_option, open_host
from callsheet.cli.completion import WORKSPACE_FILE
from callsheet.cli.output import note, write, write_json, write_line
from callsheet.core.controls import harmless
from callsheet.core.spelling import counted

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}


@command("checkpoints last")
@click.argument("run")
@json_option
async def checkpoints(run: str, as_json: bool) -> None:
    """List a run's checkpoints, and the files that each changed."""
    async with open_host() as host:
        found = await host.checkpoints(run)
    if as_json:
        write_json(msgspec.to_builtins(found))
    elif found:
        from callsheet.cli.tables import cell, table, write_table

        rows = (
            [
                cell(c.checkpoint_id, "bold"),
                cell(c.node_id or "(rollback)"),
                cell(", ".join(c.paths)),
            ]
            for c in found
        )
        write_table(table(["checkpoint", "node", "files"], rows))
    else:
        note("The run has no checkpoints: it has written no file.")


@command("diff last", "diff last --from revise --to revise output/main.md")
@click.argument("run")
@click.argument("path", type=WORKSPACE_FILE, required=False)
@click.option("--from", "start", default="start", metavar="POINT", help="By default, start.")
@click.option("--to", "end", default="end", metavar="POINT", help="By default, end.")
@json_option
async def diff(run: str, path: str | None, start: str, end: str, as_json: bool) -> None:
    """Show how a run's files and state changed.

    A POINT is start, end, a checkpoint (checkpoint_3, or 3) or a node: before it as --from, and
    after it as --to. PATH is a file or a folder.
    """
    async with open_host() as host:
        found = await host.diff(run, start, end, path)
    if as_json:
        write_json(msgspec.to_builtins(found))
        return
    for file in found.files:
        _write_patch(file.patch)
    for field in found.state:
        old, new = (json.dumps(v, ensure_ascii=False) for v in (field.before, field.after))
        _write_patch(f"state.{field.field}\n@@ state @@\n-{old}\n+{new}\n")
    if not (found.files or found.state):
        note("Nothing changed.")


@command("rollback last --to draft", "rollback last --take-back-reply")
@click.argument("run")
@click.option(
    "--to", metavar="POINT", help="start, a checkpoint, or the node after which to stand."
)
@click.option("--take-back-reply", is_flag=True, help="Remove the run's reply from its chat.")
@json_option
async def rollback(run: str, to: str | None, take_back_reply: bool, as_json: bool) -> None:
    """Put a run's files back as they were.

    The journal keeps everything, so a rollback can itself be rolled back.
    """
    if to is None and not take_back_reply:
        raise click.UsageError("Give --to POINT, --take-back-reply, or both.")
    async with open_host() as host:
        done = await host.rollback(
            run, "end" if to is None else to, take_back_reply=take_back_reply
        )
    if as_json:
        write_json(msgspec.to_builtins(done))
        return
    if done.reply_taken_back:
        note("Took the reply back.")
    if done.checkpoint_id:
        restored, removed = counted(len(done.restored), "file"), len(done.removed)
        note(f"Restored {restored} and removed {removed:,}, as {done.checkpoint_id}.")
    elif to is not None:
        note("The files already stand so.")
    if done.reopened:
        note(f"When the run is resumed, these start afresh: {', '.join(done.reopened)}.")


@command("prune --dry-run", "prune --older-than 7 --keep 20")
@click.option("--older-than", type=float, metavar="DAYS", help="Spare later runs. By default, 30.")
@click.option("--keep", type=int, metavar="N", help="Spare the newest N too. By default, 100.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@json_option
async def prune(as_json: bool, **options: Any) -> None:
    """Remove old runs that have ended, and unused memory.

    Chats, the memory of their replies, and runs that can still go on are never removed.
    """
    async with open_host() as host:
        done = await host.prune(**{k: value for k, value in options.items() if value is not None})
    if as_json:
        write_json(msgspec.to_builtins(done))
        return
    from rich.filesize import decimal

    write_line(
        f"{'Would remove' if done.dry_run else 'Removed'} {counted(len(done.runs), 'run')}, "
        f"the memory of {counted(done.memories, 'deleted swipe')} and "
        f"{counted(done.texts, 'shared text')}: {decimal(done.freed_bytes)}."
    )


@command("backup evening.sqlite")
@click.argument("file", type=click.Path(path_type=Path))
async def backup(file: Path) -> None:
    """Copy the store to a new file, even while runs are active."""
    from rich.filesize import decimal

    async with open_host() as host:
        size = await host.backup(file)
    note(f"Copied the store to {file} ({decimal(size)}), and checked the copy.")


def _write_patch(patch: str) -> None:
    if not sys.stdout.isatty():
        write(patch)
        return
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    segments, is_heading = [], True
    # Line by line, so that a carriage return before a newline shows.
    for line in patch.split("\n")[:-1]:
        is_heading = is_heading and not line.startswith("@@")
        style = Style.parse("bold" if is_heading else _COLOURS.get(line[0], "none"))
        segments += [Segment(harmless(line), style), Segment.line()]
    Console().print(Segments(segments), crop=False)
