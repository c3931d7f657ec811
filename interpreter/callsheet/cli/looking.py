"""Commands that read stored runs. RUN is an id, the start of one, or `last`."""

import json
import sys
from datetime import datetime
from pathlib import Path

import click
import msgspec

from callsheet.cli.commands import command, json_option, open_host
from callsheet.cli.completion import WORKSPACE_FILE
from callsheet.cli.output import note, write, write_json, write_line, write_prose
from callsheet.core.controls import one_line
from callsheet.core.errors import ToolError, UsageError
from callsheet.core.spelling import suggest

_PAYLOAD_CHARS = 100
_LISTED_RUNS = 50


@command("runs --limit 5")
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), metavar="N", help="The newest N.")
@click.option("--all", "whole", is_flag=True, help=f"Not only the newest {_LISTED_RUNS}.")
@json_option
async def runs(limit: int | None, whole: bool, as_json: bool) -> None:
    """List runs, newest first."""
    async with open_host() as host:
        found = await host.runs(limit or (None if whole else _LISTED_RUNS))
        if found and not limit and await host.runs(1, before=found[-1].run_id):
            note(f"These are the newest {len(found)}. Add --all for the rest.")
    if as_json:
        write_json(msgspec.to_builtins(found))
    elif not found:
        note("There are no runs yet. Try `callsheet demo`.")
    else:
        from callsheet.cli.tables import cell, status_cell, table, write_table
        from callsheet.host.views.wording import short_id

        parents = ["parent"] if any(run.parent for run in found) else []
        rows = (
            [
                cell(short_id(run.run_id), "bold"),
                status_cell(run.status),
                *map(cell, (run.plan_id, run.chat or "", _local_time(run.created_at))),
                *(cell(short_id(run.parent or "")) for _ in parents),
            ]
            for run in found
        )
        write_table(table(["run", "status", "plan", "chat", "started", *parents], rows))


@command("show last", "show run_3f2a --json")
@click.argument("run")
@json_option
async def show(run: str, as_json: bool) -> None:
    """Show what each node of a run did and spent.

    RUN is a run's id, the start of one, or `last`.
    """
    from callsheet.cli.asking import tell_pending
    from callsheet.cli.tables import node_table, write_table
    from callsheet.host.runs import ForkUsage
    from callsheet.host.views.wording import bill, error_line

    async with open_host() as host:
        info = await host.find(run)
        report = await host.report(info.run_id)
        result = await host.result(info.run_id)
        files = list(await host.files(info.run_id))
        state, pending = await host.state(info.run_id), await host.approvals(info.run_id)
    if as_json:
        nodes = [row.as_json() for row in report.total.descendants()]
        approvals = [asked.as_json() for asked in pending]
        more = {"nodes": nodes, "files": files, "state": state, "approvals": approvals}
        write_json(msgspec.to_builtins(info) | result.as_json() | more)
        return
    about = {
        "run": info.run_id,
        "parent": info.parent,
        "plan": info.plan_id,
        "chat": info.chat,
        "started": _local_time(info.created_at),
        "files": ", ".join(files),
        "state": state and json.dumps(state, ensure_ascii=False),
        "outputs": result.outputs and json.dumps(result.outputs, ensure_ascii=False),
    }
    if isinstance(usage := result.usage, ForkUsage):
        about["paid"] = f"{bill(usage)}; inherited {bill(usage.inherited)}"
    lines = (f"{name:<9}{one_line(str(value))}\n" for name, value in about.items() if value)
    write("".join(lines) + "\n")
    write_table(node_table(report.total))
    for ending in filter(None, (result.error and error_line(result.error), result.reply)):
        write_prose(f"\n{ending}")
    tell_pending(info.run_id, pending, write_line)


@command("events last", "events last --json")
@click.argument("run")
@json_option
async def events(run: str, as_json: bool) -> None:
    """Print a run's journal, one event a line.

    Payloads are cut short, except in JSON.
    """
    async with open_host() as host:
        journal = await host.events(run)
    for event in journal:
        if as_json:
            write_json(event.as_json(), indent=None)
            continue
        payload = event.payload
        node = payload.pop("nodeId", "")
        fields = (f"{key}={json.dumps(each, ensure_ascii=False)}" for key, each in payload.items())
        detail = f"{node} {' '.join(fields)}"
        if len(detail) > _PAYLOAD_CHARS:
            detail = detail[:_PAYLOAD_CHARS] + "…"
        since = event.time - journal[0].time
        line = f"{event.seq:>4} {since:>7.2f}s {event.level:<5} {event.type:<24} {one_line(detail)}"
        write_line(line.rstrip())


@command("cat last output/main.md")
@click.argument("run")
@click.argument("file", type=WORKSPACE_FILE)
async def cat(run: str, file: str) -> None:
    """Print a file of a run's workspace."""
    from callsheet.core.paths import clean_path

    async with open_host() as host:
        files = await host.files(run)
    try:
        text = files[clean_path(file)]
    except (KeyError, ToolError):
        near = suggest(file, files)
        hint = f"Did you mean `{near}`?" if near else f"It has: {', '.join(files) or 'none'}."
        raise UsageError("workspace.not_found", f"The run has no file {file}. {hint}") from None
    (write_line if sys.stdout.isatty() else write)(text)


@command("export last evening-run")
@click.argument("run")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
async def export(run: str, folder: Path) -> None:
    """Write a run's journal and files into a new or empty folder."""
    async with open_host() as host:
        await host.export(run, folder)
    note(f"Exported to {folder}.")


def _local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


COMMANDS = [runs, show, events, cat, export]
