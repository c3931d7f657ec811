"""The `explain` command."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import callsheet
from callsheet.cli.commands import PLACES, command, compile_plan, given_tools
from callsheet.cli.importing import warn_of_preset
from callsheet.cli.output import write_json, write_line
from callsheet.cli.running import run, take_generation
from callsheet.core.controls import one_line
from callsheet.core.errors import UsageError

if TYPE_CHECKING:
    from rich.text import Text


@command(
    "explain my-pack --model openai/gpt-4o-mini",
    "explain my-pack --format mermaid",
    'explain my-pack --node draft --chat evening -m "I push the door open."',
)
@click.argument("path")
@click.option(
    "--format", type=click.Choice(["text", "mermaid", "json"]), default="text", show_default=True
)
@click.option("--node", metavar="ID", help="Show this node's prompt, given the options of `run`.")
def explain(path: str, format: str, node: str | None, model: str | None, **options: Any) -> None:
    """Show what a plan does and can cost, or a node's prompt.

    It calls no model, needs no key and saves nothing, whatever `run` does with these options.
    """
    given = click.get_current_context().meta
    host: dict[str, Any] = {
        "home": given.get("home"),
        "config": given.get("config"),
        "model": model,
    }
    host["tools"] = given_tools()
    if node is not None and format == "mermaid":
        raise UsageError("explain.invalid_request", "A prompt is shown as text or as json.")
    if node is not None:
        return _show_prompt(path, node, format, host, options)
    preset = options.pop("preset")
    for option in explain.params:
        if options.get(str(option.name)):
            message = f"{option.opts[-1]} shapes a prompt, so it goes with --node ID."
            raise UsageError("explain.invalid_request", message)
    plan = callsheet.explain(path, preset=preset, **host)
    if preset is not None:
        warn_of_preset(compile_plan(path), preset)
    return write_json(plan.as_json()) if format == "json" else _show_plan(plan, format)


explain.params[3:3] = [
    option for option in run.params if option.name not in ("path", "as_json", *PLACES)
]


def _show_plan(plan: "callsheet.Explanation", format: str) -> None:
    from callsheet.cli import plan_tree
    from callsheet.cli.mermaid import flowchart
    from callsheet.cli.tables import write_table

    if format == "mermaid":
        write_line(flowchart(plan))
        return
    _write_lines(plan_tree.tree_lines(plan))
    if plan.roles:
        write_line("")
        write_table(plan_tree.roles_table(plan))
    write_line("")
    write_table(plan_tree.bounds_table(plan.bounds))
    if notes := list(plan_tree.bounds_notes(plan)):
        write_line("\n".join(["", *map(one_line, notes)]))


def _show_prompt(
    path: str, node: str, format: str, host: dict[str, Any], options: dict[str, Any]
) -> None:
    import asyncio

    from callsheet.cli import plan_tree
    from callsheet.cli.inputs import parse_inputs
    from callsheet.cli.tables import write_table

    plan = compile_plan(path)
    options["inputs"] = parse_inputs(plan, options.pop("pairs"))
    options["generation"] = take_generation(options)
    warn_of_preset(plan, options["preset"])
    prompt = asyncio.run(callsheet.preview(plan, node, **host, **options))
    if format == "json":
        write_json(prompt.as_json())
        return
    _write_lines(plan_tree.prompt_lines(prompt))
    write_line("")
    write_table(plan_tree.components_table(prompt))
    if prompt.placeholders:
        write_line(f"\nPlaceholders stand for: {one_line(', '.join(prompt.placeholders))}.")


def _write_lines(lines: Iterable["Text"]) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console(soft_wrap=True).print(Text("\n").join(lines))
    else:
        write_line("\n".join(line.plain.rstrip() for line in lines))
