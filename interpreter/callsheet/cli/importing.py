"""The command and the option that take SillyTavern's presets and TauriTavern's profiles."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import callsheet
from callsheet.cli.commands import command
from callsheet.cli.output import create_file, note, write

if TYPE_CHECKING:
    from callsheet.compiler.graph import CompiledPlan

preset_option = click.option(
    "--preset", metavar="FILE", help="A SillyTavern preset, for the profiles that name none."
)


@command("import preset.json -o preset.yaml", "import card.png", name="import")
@click.argument("file")
@click.option("-o", "--output", metavar="FILE", help="A new file to write, in place of stdout.")
def import_(file: str, output: str | None) -> None:
    """Convert a SillyTavern preset or a TauriTavern profile to YAML.

    What cannot be carried over is listed on stderr. A card or a lorebook needs no converting: for
    those it lists what a run does not honour.
    """
    imported = callsheet.import_file(file)
    if not imported.yaml:
        note(f"A {imported.kind} is used as it is, with --{imported.kind}, so nothing is written.")
    elif output in (None, "-"):
        write(imported.yaml)
    else:
        create_file(Path(str(output)), imported.yaml)
    note("Not carried over:" if imported.unsupported else "Nothing to report.")
    for sentence in imported.unsupported:
        note(f"  - {sentence}")


def warn_of_preset(plan: "CompiledPlan", path: str | None) -> None:
    if path is not None:
        from callsheet.host.starting.presets import preset_warnings

        for sentence in preset_warnings(plan, path):
            note(f"warning[preset]: {sentence}")
