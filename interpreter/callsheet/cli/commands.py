"""What all commands share. A command returns its exit status, or nothing for 0."""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

import click

import callsheet
from callsheet.cli.completion import complete_by_placeholder
from callsheet.cli.output import note
from callsheet.cli.signals import CANCELLED, until_terminated
from callsheet.core.errors import CallsheetError, UsageError
from callsheet.spec.diagnostics import SpecError

if TYPE_CHECKING:
    from callsheet.compiler.graph import CompiledPlan
    from callsheet.host.host import Host
    from callsheet.host.tool_marks import ToolFunction

EXIT_STATUS = {
    "completed": 0,
    "failed": 1,
    "waiting": 3,
    "partial_success": 4,
    "cancelled": CANCELLED,
}
WRONG_CALL = 2
PLACES = ("home", "config", "tools")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def command(*examples: str, name: str | None = None) -> Callable[..., click.Command]:
    """Make a command of a function, which may be `async`. Ctrl-C then cancels its task."""

    def make(function: Callable[..., Any]) -> click.Command:
        @wraps(function)
        def call(**arguments: Any) -> Any:
            if not iscoroutinefunction(function):
                return function(**arguments)
            import asyncio

            return asyncio.run(until_terminated(function(**arguments)))

        made = click.command(name, epilog=examples_text(*examples))(call)
        complete_by_placeholder(made.params)
        made.params += place_options()
        return made

    return make


def report_error(error: CallsheetError) -> int:
    """Gives the exit status."""
    note(error.message if isinstance(error, SpecError) else f"error[{error.code}]: {error.message}")
    return WRONG_CALL if isinstance(error, SpecError | UsageError) else EXIT_STATUS["failed"]


def examples_text(*examples: str) -> str:
    # `\b` stops click from rewrapping the paragraph.
    return "\b\nExample:" + "".join(f"\n  callsheet {example}" for example in examples)


def place_options() -> list[click.Parameter]:
    """Every level of the command line takes these, and the last one given wins."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
    options: list[click.Parameter] = [
        click.Option(["--home"], metavar="DIR", help="The folder of runs and chats.", **shared),
        click.Option(["--config"], metavar="FILE", help="In place of its config.yaml.", **shared),
        click.Option(
            ["--tools"], metavar="MODULE", help="A module or .py file of your tools.", **shared
        ),
    ]
    complete_by_placeholder(options)
    return options


def open_host(model: str | None = None) -> "Host":
    given = click.get_current_context().meta
    return callsheet.Host(
        given.get("home"),
        config=given.get("config"),
        model=model,
        tools=given_tools(),
        on_chat_busy=lambda: note("Waiting for the chat: another run is using it."),
    )


def given_tools() -> "list[ToolFunction]":
    given = click.get_current_context().meta
    if "tools" in given and "functions" not in given:
        from callsheet.cli.tool_modules import tools_in

        given["functions"] = tools_in(given["tools"])
    return list(given.get("functions", ()))


def compile_plan(path: str) -> "CompiledPlan":
    return callsheet.compile(path, tools=given_tools())


def place_arguments() -> list[str]:
    """What a later command needs, to find the same store, configuration and tools."""
    given = click.get_current_context().meta
    return [word for key in PLACES if key in given for word in (f"--{key}", given[key])]


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[str(option.name)] = value
