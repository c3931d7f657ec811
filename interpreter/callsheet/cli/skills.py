"""Commands for installed skills."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from callsheet.cli.commands import command, examples_text, json_option, open_host, place_options
from callsheet.cli.output import note, write_json, write_line
from callsheet.core.controls import one_line
from callsheet.core.spelling import counted

if TYPE_CHECKING:
    from callsheet.core.skills import Skill

_IMPORT_EXAMPLE = "skills import pov-switching.zip"
_source_option = click.option("--source", metavar="SOURCE", help="As `skills list` shows it.")


@command("skills list", name="list")
@json_option
async def list_skills(as_json: bool) -> None:
    """List the installed skills."""
    async with open_host() as host:
        installed = await host.skills.installed()
    if as_json:
        keys = ("name", "description", "source", "digest")
        write_json([{key: getattr(skill, key) for key in keys} for skill in installed])
    elif installed:
        write_line("\n".join(map(_line, installed)))
    else:
        note("No skills are installed.")


@command(_IMPORT_EXAMPLE, "skills import card.png --yes", name="import")
@click.argument("path")
@click.option("-y", "--yes", is_flag=True, help="Accept the skills in a card or a preset.")
@click.option("--replace", is_flag=True, help="Replace an installed version.")
async def import_skills(path: str, yes: bool, replace: bool) -> None:
    """Install the skills in a folder, a zip, a card or a preset."""

    def confirm(skills: "Sequence[Skill]") -> bool:
        from callsheet.cli.asking import can_ask, confirmed

        note("\n".join(map(_line, skills)))
        question = f"Install {counted(len(skills), 'skill')}?"
        return yes or (can_ask() and confirmed(question))

    async with open_host() as host:
        _report("Installed", await host.skills.install(path, confirm=confirm, replace=replace))


@command("skills export pov-switching pov-switching.zip", name="export")
@click.argument("name")
@click.argument("file")
@_source_option
async def export_skill(name: str, file: str, source: str | None) -> None:
    """Write a skill as a new zip archive."""
    async with open_host() as host:
        await host.skills.export(name, file, source=source)


@command("skills remove pov-switching", "skills remove --source card:Seraphina", name="remove")
@click.argument("name", required=False)
@_source_option
async def remove_skills(name: str | None, source: str | None) -> None:
    """Remove a skill, or all that came from a card or a preset."""
    async with open_host() as host:
        _report("Removed", await host.skills.remove(name, source=source))


def _line(skill: "Skill") -> str:
    source = f" ({skill.source})" if skill.source else ""
    return one_line(f"{skill.name}{source}: {skill.description}")


def _report(verb: str, skills: "Sequence[Skill]") -> None:
    note(f"{verb} {', '.join(skill.name for skill in skills)}.")


skills = click.Group(
    "skills",
    [list_skills, import_skills, export_skill, remove_skills],
    help="Work with installed skills.",
    params=place_options(),
    epilog=examples_text(_IMPORT_EXAMPLE),
)
