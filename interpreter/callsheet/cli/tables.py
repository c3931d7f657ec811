"""Tables. Every cell is a `Text`, so no name or message is ever read as markup."""

import sys
from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from callsheet.cli.output import write_line
from callsheet.core.controls import one_line
from callsheet.host.views.reports import Row
from callsheet.host.views.wording import duration, money, row_notes, status_word

_LOOKS = {
    "running": ("•", "cyan"),
    "queued": ("…", "cyan"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "waiting": ("?", "yellow"),
    "skipped": ("-", "dim"),
}
_OTHER_LOOK = ("!", "yellow")


def _number(count: int) -> str:
    return f"{count:,}" if count else ""


_FIGURES: dict[str, Callable[[Row], str]] = {
    "calls": lambda row: _number(row.calls),
    "inherited": lambda row: _number(row.inherited_calls),
    "in": lambda row: _number(row.usage.input_tokens),
    "cached": lambda row: _number(row.usage.cached_tokens),
    "out": lambda row: _number(row.usage.output_tokens),
    "reasoning": lambda row: _number(row.usage.reasoning_tokens),
    "cost": lambda row: money(row.cost),
    "tools": lambda row: _number(row.tool_calls),
    "errors": lambda row: _number(row.tool_errors),
    "time": lambda row: duration(row.seconds),
}


def cell(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)


def status_cell(status: str) -> Text:
    return cell(status_word(status), _LOOKS.get(status, _OTHER_LOOK)[1])


def mark(row: Row) -> Text:
    return Text(*_LOOKS.get(row.status, _OTHER_LOOK))


def node_name(row: Row) -> Text:
    name = cell(row.title or row.node_id or "total", "bold")
    name.pad_left(2 * max(row.depth, 0))
    return name


def model_name(row: Row) -> Text:
    return cell(row.model.model_id if row.model else "", "dim")


def table(columns: Iterable[str | Column], rows: Iterable[Sequence[Text]]) -> Table:
    headers = (Column(each, overflow="fold") if isinstance(each, str) else each for each in columns)
    made = Table(*headers, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        made.add_row(*row)
    return made


def node_table(total: Row) -> Table:
    """A figure that no node has gets no column."""
    figures = {title: figure for title, figure in _FIGURES.items() if figure(total)}
    rows = [*total.descendants(), total]
    notes = ["notes"] if any(map(row_notes, rows)) else []
    return table(
        [
            "node",
            "status",
            "model",
            *(Column(t, justify="right", no_wrap=True) for t in figures),
            *notes,
        ],
        (
            [node_name(row), status_cell(row.status), model_name(row)]
            + [Text(figure(row)) for figure in figures.values()]
            + [cell(row_notes(row), "dim") for _ in notes]
            for row in rows
        ),
    )


def write_table(made: Table) -> None:
    if sys.stdout.isatty():
        Console().print(made)
        return
    # Nothing wraps in a pipe, and rich takes half a millisecond to lay out each row.
    for row in zip(*map(_padded, made.columns), strict=True):
        write_line("  ".join(row).rstrip())


def _padded(column: Column) -> list[str]:
    texts = [str(each) for each in (column.header, *column.cells)]
    width = max(map(cell_len, texts))
    gaps = (" " * (width - cell_len(text)) for text in texts)
    is_right = column.justify == "right"
    return [gap + text if is_right else text + gap for text, gap in zip(texts, gaps, strict=True)]
