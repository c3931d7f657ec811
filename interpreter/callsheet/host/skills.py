"""Install, export and remove skills, and choose those that a run sees."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path

from msgspec import structs

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import limits
from callsheet.core.chat import Card
from callsheet.core.errors import UsageError, unwritable
from callsheet.core.skills import MAIN_FILE, SKILL_TOOLS, Skill, SkillBundle, split_header, text_in
from callsheet.core.spelling import suggest
from callsheet.host.starting.cast import read_given
from callsheet.spec.settings import SkillComponent
from callsheet.store.skills import Skills
from callsheet.tavern.cards import read_card_file

_CARD = "card:"
_PRESET = "preset:"


class SkillLibrary:
    """The skills of a home folder."""

    def __init__(self, store: Skills) -> None:
        self._store = store

    async def installed(self) -> list[Skill]:
        return await self._store.installed()

    async def install(
        self,
        path: str | PathLike[str],
        *,
        confirm: Callable[[Sequence[Skill]], bool] | None = None,
        replace: bool = False,
    ) -> list[Skill]:
        """From a folder, an archive, or a card or a preset, whose skills `confirm` must accept."""
        bundles = await asyncio.to_thread(_bundles_at, Path(path))
        skills = [bundle.skill for bundle in bundles]
        if skills[0].source and not (confirm and confirm(skills)):
            raise UsageError(
                "skill.unconfirmed",
                f"Nothing was installed: the skills in {path} need your confirmation (--yes).",
            )
        await self._store.install(bundles, replace)
        return skills

    async def export(
        self, name: str, path: str | PathLike[str], *, source: str | None = None
    ) -> None:
        """As a new zip archive."""
        import zipfile

        (skill,) = await self._chosen(name, source)
        try:
            with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
                for file in await self._store.paths(skill.digest):
                    data = await self._store.read(skill.digest, file)
                    archive.writestr(f"{skill.name}/{file}", data or b"")
        except OSError as error:
            raise unwritable("skill.unwritable", path, error) from None

    async def remove(self, name: str | None = None, *, source: str | None = None) -> list[Skill]:
        """One skill, or all that came from a source."""
        if name is None and not source:
            raise UsageError("skill.not_found", "Name a skill, or a source.")
        await self._store.remove(skills := await self._chosen(name, source))
        return skills

    async def _chosen(self, name: str | None, source: str | None) -> list[Skill]:
        installed = await self.installed()
        found = [s for s in installed if name in (None, s.name) and source in (None, s.source)]
        if not found:
            asked = " from ".join(filter(None, [f"skill {name!r}" if name else "skill", source]))
            near = suggest(
                source or name or "", {s.source if source else s.name for s in installed}
            )
            hint = f" Did you mean {near!r}?" if near else ""
            raise UsageError("skill.not_found", f"There is no {asked}.{hint}")
        if name is not None and len(found) > 1:
            sources = ", ".join(repr(skill.source) for skill in found)
            message = f"Several skills are named {name!r}. Choose with --source: {sources}."
            raise UsageError("skill.ambiguous", message)
        return found


async def skills_for(
    store: Skills, plan: CompiledPlan, own: Sequence[SkillBundle], card: Card | None
) -> tuple[Skill, ...]:
    """Of two with one name, the pack's wins, then the card's, then a preset's."""
    frames = [profile.frame for profile in plan.profiles.values()]
    frames += [node.frame for node in plan.model_nodes if node.frame]
    named = {c.name for frame in frames for c in frame.components if isinstance(c, SkillComponent)}
    can_read = not SKILL_TOOLS.isdisjoint(plan.granted_tools)
    installed = await store.installed()
    in_order = [
        *(skill for skill in installed if not skill.source),
        *(skill for skill in installed if skill.source.startswith(_PRESET)),
        *(skill for skill in installed if card and skill.source == _CARD + card.name),
        *(bundle.skill for bundle in own),
    ]
    await store.keep(own)
    chosen = []
    for name, skill in sorted({skill.name: skill for skill in in_order}.items()):
        if not any(profile.skills.permits(name) for profile in plan.profiles.values()):
            continue
        if name in named:
            text = text_in(await store.read(skill.digest, MAIN_FILE) or b"") or ""
            chosen.append(structs.replace(skill, instructions=split_header(text)[1]))
        elif can_read:
            chosen.append(skill)
    return tuple(chosen)


def pack_skills(plan: CompiledPlan) -> list[SkillBundle]:
    return _read_pack_skills(tuple(plan.skills.items())) if plan.skills else []


@lru_cache(maxsize=4)
def _read_pack_skills(files: tuple[tuple[str, bytes], ...]) -> list[SkillBundle]:
    from callsheet.tavern.skills import skills_in_pack

    return _from("pack", skills_in_pack(dict(files)))


def _bundles_at(path: Path) -> list[SkillBundle]:
    from callsheet.tavern import skills
    from callsheet.tavern.presets import is_preset

    if (folder := path.parent if path.name == MAIN_FILE and path.exists() else path).is_dir():
        try:
            return skills.skills_in_folder(folder)
        except OSError as error:
            message = f"{error.filename} cannot be read: {error.strerror}."
            raise UsageError("skill.unreadable", message) from None
    if len(data := read_given(path, "skill", limits.CARD_BYTES)) > limits.CARD_BYTES:
        raise UsageError("skill.invalid", f"{path} is larger than {limits.CARD_BYTES:,} bytes.")
    if path.suffix.lower() in skills.ARCHIVE_SUFFIXES:
        return skills.skills_in_archive(data, str(path))
    root = None
    with suppress(ValueError, RecursionError):
        root = json.loads(data)
    if isinstance(root, dict) and is_preset(root):
        source, extensions = _PRESET + path.stem, root.get("extensions")
    else:
        file = read_card_file(data, str(path))
        source, extensions = _CARD + file.card.name, file.extensions
    found = skills.embedded_skills(extensions, str(path)) if isinstance(extensions, dict) else []
    if not found:
        raise UsageError("skill.invalid", f"{path} holds no skills.")
    return _from(source, found)


def _from(source: str, bundles: list[SkillBundle]) -> list[SkillBundle]:
    return [SkillBundle(structs.replace(b.skill, source=source), b.files) for b in bundles]
