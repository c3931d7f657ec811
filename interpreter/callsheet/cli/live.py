"""A run on a terminal. Finished nodes scroll away above those under way, so any plan fits."""

import asyncio
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from callsheet.cli.tables import cell, mark, model_name, node_name
from callsheet.core.controls import harmless
from callsheet.core.events import Event
from callsheet.host.runs import Run
from callsheet.host.views.reports import Report, Row
from callsheet.host.views.wording import duration, row_notes, setback, warning

_FRAME_SECONDS = 0.08
_STREAM_LINES = 6
_WIDEST = 88


def can_animate() -> bool:
    return Console(stderr=True).is_interactive


async def watch_live(run: Run, report: Report) -> None:
    console = Console(stderr=True)
    spinner = Spinner("dots", style="cyan")
    # Frames are drawn on the event loop: rich's own thread would read the report as it changes.
    live = Live(
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        vertical_overflow="crop",
    )

    # Every print redraws what is under way, so lines are gathered and printed once a frame.
    finished: list[RenderableType] = []

    def draw() -> None:
        live.update(_under_way(report, console, spinner), refresh=not finished)
        if finished:
            console.print(Group(*finished))
            finished.clear()

    async def animate() -> None:
        while True:
            draw()
            await asyncio.sleep(_FRAME_SECONDS)

    with live:
        animation = asyncio.create_task(animate())
        try:
            async for event in run.events(report.seq, deltas=True):
                if row := report.add(event):
                    finished.extend(_lasting(event, row, console))
        finally:
            animation.cancel()
            draw()
    console.print()


def _lasting(event: Event, row: Row, console: Console) -> Iterator[RenderableType]:
    if row.parent is None:
        if said := warning(event):
            yield cell(said, "yellow")
    elif row.has_ended:
        yield _line(row, mark(row), row.seconds, console)
        if notes := row_notes(row):
            yield Padding(cell(notes, "dim"), (0, 0, 0, 2 * row.depth + 4), expand=False)
    elif trouble := setback(event):
        line = cell(f"! {row.node_id}: {trouble}", "yellow")
        line.truncate(console.width, overflow="ellipsis")
        yield line


def _under_way(report: Report, console: Console, spinner: Spinner) -> Group:
    every = [row for row in report.live.values() if row is not report.total]
    every.sort(key=lambda row: [each.seq for each in row.lineage()][::-1])
    rows = every[: max(console.height - 2, 1)]
    streams = sum(bool(row.tail) for row in rows)
    share = min(_STREAM_LINES, (console.height - 1 - len(rows)) // max(streams, 1))
    parts: list[RenderableType] = []
    for row in rows:
        sign = spinner if row.status == "running" else mark(row)
        parts.append(_line(row, sign, report.seconds_at(time.time(), row), console))
        if row.tail and share > 0:
            indent = 2 * row.depth + 2
            text = Text(harmless(row.tail.strip()), "dim italic")
            lines = text.wrap(console, max(min(console.width, _WIDEST) - indent, 1))
            parts += [Padding(line, (0, 0, 0, indent), expand=False) for line in lines[-share:]]
    if hidden := len(every) - len(rows):
        parts.append(Text(f"  and {hidden:,} more", "dim"))
    return Group(*parts)


def _line(row: Row, sign: RenderableType, seconds: float, console: Console) -> Table:
    """The widths are fixed, so that lines printed at different times form one table."""
    usage = row.usage
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage.tokens else ""
    line = Table.grid(
        Column(width=1),
        Column(ratio=1, no_wrap=True),
        Column(ratio=1, no_wrap=True),
        Column(width=22, justify="right", no_wrap=True),
        Column(width=7, justify="right", no_wrap=True),
        padding=(0, 1),
    )
    line.width = min(console.width, _WIDEST)
    doing = cell("waiting for approval", "yellow") if row.status == "waiting" else model_name(row)
    if row.passes and not row.has_ended:
        doing = cell(f"pass {row.passes}", "dim")
    line.add_row(sign, node_name(row), doing, Text(tokens), Text(duration(seconds)))
    return line
