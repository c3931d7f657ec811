"""Commands for writing plans. They need no model and no store."""

import os
from pathlib import Path

import click

import callsheet
from callsheet.cli.commands import EXIT_STATUS, command, compile_plan, given_tools
from callsheet.cli.explaining import explain
from callsheet.cli.importing import import_
from callsheet.cli.output import note, write
from callsheet.cli.scaffolding import init
from callsheet.cli.testing import test
from callsheet.core.errors import UsageError, unwritable
from callsheet.core.spelling import counted


@command("lint my-pack scene.yaml", "lint . --format github")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--format", type=click.Choice(["text", "json", "github"]), default="text", show_default=True
)
def lint(paths: tuple[str, ...], format: str) -> int:
    """Find every problem in packs and files, with no model.

    A folder is searched for packs and YAML files. Errors exit with 1; warnings alone do not.
    """
    # Pydantic would read the metadata of every installed package, to look for its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from callsheet.compiler import render_diagnostics

    found = callsheet.lint(*paths, tools=given_tools())
    write(render_diagnostics(found, format))
    errors = sum(each.severity == "error" for each in found)
    if format == "text":
        tally = f"\n{counted(errors, 'error')}, {counted(len(found) - errors, 'warning')}."
        note(tally if found else "No problems.")
    return EXIT_STATUS["failed" if errors else "completed"]


@command("compile my-pack -o my-pack.json")
@click.argument("path")
@click.option("-o", "--output", metavar="FILE", help="Where to write it, in place of stdout.")
def compile(path: str, output: str | None) -> None:
    """Compile a pack or file to one JSON file, which `run` accepts."""
    from callsheet.compiler import dump_compiled

    text = dump_compiled(compile_plan(path))
    if output in (None, "-"):
        write(text)
    else:
        _save_compiled(Path(str(output)), text)


def _save_compiled(target: Path, text: str) -> None:
    from callsheet.spec.packs import is_compiled

    try:
        # A slip of the shell's completion must not cost a creator a plan or a card.
        old = target.read_text("utf-8-sig", "replace") if target.is_file() else ""
        if old and not is_compiled(old):
            message = f"{target} is not a compiled plan, so it is not replaced. Name another file."
            raise UsageError("output.exists", message)
        target.write_bytes(text.encode())
    except OSError as error:
        raise unwritable("output.unwritable", target, error) from None


COMMANDS = [init, lint, explain, compile, test, import_]
