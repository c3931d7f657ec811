"""Watch a run to its end, and report how it went."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from callsheet.cli.asking import ask, can_ask, commands_for, tell_pending
from callsheet.cli.commands import EXIT_STATUS
from callsheet.cli.output import note, write_json, write_prose
from callsheet.core.errors import CallsheetError, Failure
from callsheet.core.events import Event
from callsheet.core.facts import RunForked
from callsheet.core.records import JsonObject
from callsheet.host.host import Host
from callsheet.host.runs import Run, RunResult
from callsheet.host.views.reports import Report
from callsheet.host.views.wording import (
    error_line,
    origin_line,
    progress_line,
    short_id,
    summary_line,
)


async def follow(host: Host, run: Run, as_json: bool, past: Sequence[Event] = ()) -> int:
    """Gives the exit status. `past` are the events that are not to be shown again."""
    report, is_asking = Report(past), not as_json and can_ask()
    while True:
        result = await _until_it_stops(run, report)
        pending = await host.approvals(run.id) if result.status == "waiting" else []
        if not (pending and is_asking and (answered := await ask(host, run.id, pending[0]))):
            break
        run = answered
    if as_json:
        write_json(result.as_json())
    elif result.reply is not None:
        write_prose(result.reply)
    elif result.outputs:
        write_json(result.outputs)
    if sys.stderr.isatty() and (as_json or result.reply):
        note()
    if result.error:
        note(error_line(result.error))
    if pending and is_asking:
        note(commands_for(run.id, pending.pop(0)))
    tell_pending(run.id, pending, note)
    note(summary_line(result))
    return EXIT_STATUS.get(result.status, EXIT_STATUS["failed"])


async def follow_offspring(host: Host, run: Run, as_json: bool) -> int:
    """For a retry or a fork: what it inherited is not shown again."""
    events = await host.events(run.id)
    seq, fact = [(e.seq, e.fact) for e in events if isinstance(e.fact, RunForked)][-1]
    note(f"{short_id(run.id)} is {origin_line(fact)}.")
    return await follow(host, run, as_json, events[:seq])


async def _until_it_stops(run: Run, report: Report) -> RunResult:
    """Ctrl-C cancels the run, whose ending is reported like any other."""
    watching = asyncio.create_task(_watch(run, report))
    try:
        await asyncio.shield(watching)
    except asyncio.CancelledError:
        if task := asyncio.current_task():
            task.uncancel()
        result = await run.cancel()
        await watching
        return result
    return await run.result()


@contextmanager
def reporting_no_run(as_json: bool) -> Iterator[JsonObject]:
    """A program that asked for JSON gets the usual object even if no run began or went on.

    What is yielded takes the standing of the run, once that is known.
    """
    known: JsonObject = {}

    def report(status: str, error: Failure | None) -> None:
        if as_json:
            empty = dict.fromkeys(RunResult.__struct_encode_fields__)
            standing = known or empty | {"status": status, "outputs": {}}
            write_json(standing | {"error": msgspec.to_builtins(error)})

    try:
        yield known
    except CallsheetError as error:
        report("failed", error.failure)
        raise
    except asyncio.CancelledError:
        report("cancelled", None)
        # The line may hold a download's bar.
        note(f"\nCancelled before the run {'went on' if known else 'began'}.")
        raise


async def _watch(run: Run, report: Report) -> None:
    if sys.stderr.isatty():
        from callsheet.cli.live import can_animate, watch_live

        if can_animate():
            return await watch_live(run, report)
    async for event in run.events(report.seq):
        if line := progress_line(event, report.add(event)):
            note(line)
