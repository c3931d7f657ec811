"""Commands for the store as a whole."""

import click

from callsheet.cli.commands import command, examples_text, json_option, open_host, place_options
from callsheet.cli.output import note, write_json
from callsheet.core.spelling import counted


@command("store copy", name="copy")
@json_option
async def copy(as_json: bool) -> None:
    """Copy the home folder's SQLite store into the configured, empty PostgreSQL one."""
    async with open_host() as host:
        rows = await host.copy_store()
    if as_json:
        write_json(rows)
    else:
        note(
            f"Copied {counted(rows['runs'], 'run')} and {counted(rows['chats'], 'chat')}, and "
            f"checked all {counted(sum(rows.values()), 'row')}. The SQLite store is unchanged."
        )


store = click.Group(
    "store",
    [copy],
    help="Move the store to PostgreSQL.",
    params=place_options(),
    epilog=examples_text("store copy"),
)
