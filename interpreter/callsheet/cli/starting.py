"""The `init` command."""

import os
import shlex
from pathlib import Path

import click

from callsheet.cli.commands import command
from callsheet.cli.output import create_file, note, write_line
from callsheet.core.errors import UsageError

_SCHEMAS = ".schemas"
"""Hidden, so that they are no part of the pack."""


@command("init my-pack")
@click.argument("folder", metavar="[DIR]", default=".")
def init(folder: str) -> None:
    """Write a small pack to start from. No file is overwritten."""
    files = {Path(folder, name): text for name, text in _starter().items()}
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        message = f"Nothing was written, since this would replace {', '.join(taken)}."
        raise UsageError("output.exists", f"{message} Name a new folder.")
    for path, text in files.items():
        create_file(path, text)
        write_line(str(path))
    place = shlex.quote(str(Path(folder)))
    note(
        "\nRead plan.yaml, then try:\n"
        f"  callsheet lint {place}\n"
        f"  callsheet test {place}\n"
        f'  callsheet run {place} --chat first -m "I open the door." --model local'
    )


def _starter() -> dict[str, str]:
    from importlib.resources import files

    from callsheet.host.authoring.schemas import schema_files
    from callsheet.spec.packs import MANIFEST

    texts, schemas = {}, {}
    for file in sorted((files("callsheet.examples") / "starter").iterdir(), key=str):
        schema = f"{'pack' if file.name == MANIFEST else 'document'}.schema.json"
        hook = f"# yaml-language-server: $schema={_SCHEMAS}/{schema}\n"
        texts[file.name] = hook + file.read_text("utf-8")
        schemas[f"{_SCHEMAS}/{schema}"] = schema_files()[schema]
    return texts | schemas
