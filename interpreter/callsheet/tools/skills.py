"""List, search and read the skills that a node may see, within its budgets."""

from collections.abc import AsyncIterator, Sequence

from callsheet.core.errors import ToolError
from callsheet.core.records import JsonObject
from callsheet.core.skills import MAIN_FILE, Skill, text_in
from callsheet.core.spelling import suggest
from callsheet.tools.files import excerpt, range_in
from callsheet.tools.outcome import Outcome, Shelf, Surroundings

_NAMED_FILES = 50


async def list_skills(around: Surroundings, args: JsonObject) -> Outcome:
    skills = around.shelf.skills
    lines = [f"{skill.name}: {skill.description}" for skill in skills]
    listed = [{"name": skill.name, "description": skill.description} for skill in skills]
    return Outcome("\n".join(lines) or "No skills.", {"skills": listed})


async def search_skills(around: Surroundings, args: JsonObject) -> Outcome:
    shelf, limit = around.shelf, int(args.get("limit", 20))
    skills = [_named(shelf, args["name"])] if "name" in args else shelf.skills
    room, used, more = _room(shelf), 0, False
    hits: list[JsonObject] = []
    async for hit in _matches(shelf, skills, args["query"].casefold()):
        if more := len(hits) == limit or used == room:
            break
        hits.append(hit | {"text": hit["text"][: room - used]})
        used += len(hits[-1]["text"])
    lines = [f"{hit['name']} {hit['path']}:{hit['line']}: {hit['text']}" for hit in hits]
    text = "\n".join([*lines, "There are more matches."] if more else lines)
    return Outcome(text or "No matches.", {"hits": hits, "more": more}, skill_chars=used)


async def read_skill(around: Surroundings, args: JsonObject) -> Outcome:
    shelf, path = around.shelf, args.get("path", MAIN_FILE).removeprefix("./")
    skill = _named(shelf, args["name"])
    room, paths = _room(shelf), await _paths(shelf, skill)
    others = [each for each in paths if each != path]
    listed = ", ".join(others[:_NAMED_FILES]) + (", ..." if len(others) > _NAMED_FILES else "")
    if (data := await shelf.files.read(skill.digest, path)) is None:
        message = f"The skill {skill.name} has no file {path[:100]!r}."
        raise ToolError("skill.file_not_found", message, f"It has: {listed or 'none'}.")
    if (whole := text_in(data)) is None:
        raise ToolError("skill.not_text", f"{path} is not text.", "Go on without it.")
    asked = {key: int(value) for key, value in args.items() if key not in ("name", "path")}
    start, end = range_in(whole, path, asked)
    text = whole[start : min(end, start + room)]
    is_whole = len(text) == len(whole)
    notes = [] if is_whole else [f"[Characters {start} to {start + len(text)} of {len(whole)}.]"]
    if others and path == MAIN_FILE:
        notes.append(f"[Other files: {listed}]")
    value = {"name": skill.name, "path": path, "text": text, "chars": len(whole), "whole": is_whole}
    said = "\n".join([text or "[The file is empty.]", *notes])
    return Outcome(said, value, skill_chars=len(text))


async def _matches(shelf: Shelf, skills: list[Skill], query: str) -> AsyncIterator[JsonObject]:
    for skill in skills:
        for path in await _paths(shelf, skill):
            text = text_in(await shelf.files.read(skill.digest, path) or b"") or ""
            for number, line in enumerate(text.split("\n"), 1):
                if (at := line.casefold().find(query)) >= 0:
                    found = excerpt(line, at)
                    yield {"name": skill.name, "path": path, "line": number, "text": found}


async def _paths(shelf: Shelf, skill: Skill) -> Sequence[str]:
    """A retry or a fork can outlive the version that its parent froze."""
    if paths := await shelf.files.paths(skill.digest):
        return paths
    message = f"The skill {skill.name} has been replaced or removed since this run began."
    raise ToolError("skill.gone", message, "Go on without it.")


def _named(shelf: Shelf, name: str) -> Skill:
    """A hidden skill gets the same answer as one that does not exist."""
    for skill in shelf.skills:
        if skill.name == name:
            return skill
    near = suggest(name, [skill.name for skill in shelf.skills])
    hint = f"Did you mean {near}?" if near else "skill_list names those that there are."
    raise ToolError("skill.not_visible", f"There is no skill {name[:130]!r} here.", hint)


def _room(shelf: Shelf) -> int:
    if shelf.room <= 0:
        message = "The run has read as much of its skills as it may."
        raise ToolError("skill.budget_exhausted", message, "Go on with what you have.")
    return shelf.room
