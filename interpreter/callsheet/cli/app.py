"""The `callsheet` command: its groups of commands, and the exit status of each kind of error."""

import io
import sys
from collections.abc import Sequence

import click

from callsheet.cli import chats, chatting, editing, looking, running, skills, steering, writing
from callsheet.cli.commands import EXIT_STATUS, place_options, report_error
from callsheet.cli.doctor import doctor
from callsheet.cli.mcp import mcp
from callsheet.cli.output import note, prepare_streams
from callsheet.cli.serving import serve
from callsheet.cli.stores import store
from callsheet.cli.upkeep import backup, checkpoints, diff, prune, rollback
from callsheet.cli.working import worker
from callsheet.core.errors import CallsheetError, UsageError

_SECTIONS: dict[str, Sequence[click.Command]] = {
    "Write": [*writing.COMMANDS, *editing.COMMANDS],
    "Run": [*running.COMMANDS, *chatting.COMMANDS, serve, worker],
    "Look": [*looking.COMMANDS, checkpoints, diff],
    "Steer": [*steering.COMMANDS, rollback],
    "Keep": [*chats.COMMANDS, skills.skills, mcp, prune, backup, store, doctor],
}


class _Sectioned(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<11}", c.get_short_help_str(63)) for c in commands])


@click.group(
    cls=_Sectioned,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    params=place_options(),
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with `callsheet demo`. Each command's --help has an example.\n\n\b\n"
    'Tab completion, in ~/.bashrc: eval "$(_CALLSHEET_COMPLETE=bash_source callsheet)"\n'
    "For zsh or fish, use zsh_source or fish_source.",
)
@click.version_option(package_name="callsheet", message="callsheet %(version)s")
def app() -> None:
    """Check and run agent plans written in YAML."""


def run_command_line() -> int:
    prepare_streams()
    try:
        _check_unicode(sys.argv[1:])
        # On Windows click would expand `*`, `~` and `%NAME%` in every argument, a message too.
        status = app.main(prog_name="callsheet", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        note(usage.getvalue().rstrip())
        return error.exit_code
    except click.Abort:
        return EXIT_STATUS["cancelled"]
    except CallsheetError as error:
        return report_error(error)
    return int(status or 0)


def _check_unicode(arguments: list[str]) -> None:
    for argument in arguments:
        try:
            argument.encode()
        except UnicodeEncodeError:
            message = f"The argument {argument[:60]!r} is not valid Unicode. Send it as UTF-8."
            raise UsageError("call.invalid_text", message) from None
