"""From a path to a checked graph: load, validate, resolve, and apply the rules."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from callsheet.compiler.callers import uncalled, unlisted
from callsheet.compiler.compiled_files import load_compiled
from callsheet.compiler.graph import CompiledPlan
from callsheet.compiler.resolver import Resolver
from callsheet.compiler.rules import diagnose
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.spelling import suggest
from callsheet.core.tools import Catalogue
from callsheet.spec.diagnostics import Diagnostic, SpecError, has_errors, in_order
from callsheet.spec.library import RUNNABLE, Document, standard
from callsheet.spec.loader import decode, file_error, read_bytes
from callsheet.spec.located import Located, Source
from callsheet.spec.packs import (
    MANIFEST,
    YAML_SUFFIXES,
    Pack,
    entries_under,
    is_compiled,
    pack_above,
    read_lone_file,
    read_pack,
)

if TYPE_CHECKING:
    from callsheet.compiler.test_checks import Case

PackCheck = Callable[[Pack], Iterable[Diagnostic]]


def compile_path(path: str | PathLike[str], tools: Catalogue) -> CompiledPlan:
    """`path` is a pack, a file in one, a lone file, a compiled file or a standard profile's id.

    Raises `SpecError` with every diagnostic if one is an error, or `UsageError` if there is nothing
    at the path.
    """
    graph, found, _ = _check(Path(path), tools, with_tests=False)
    if has_errors(found):
        raise SpecError(found)
    if graph is None:
        message = "The file needs exactly one Plan, or no Plan and one Profile, to be run."
        help = f"Or put it in a folder whose {MANIFEST} names the `main` one."
        raise file_error(Path(path), "nothing-to-run", message, help)
    return graph


def positions_at(path: Path, tools: Catalogue) -> Located | None:
    """Where each value was written, for a path that compiles. A compiled file has no documents."""
    if _compiled_source(path):
        return None
    pack, entry = _open(path)
    return Resolver(pack, tools).resolve(entry).positions if entry else None


def lint_paths(
    paths: Iterable[str | PathLike[str]], tools: Catalogue, check_pack: PackCheck | None = None
) -> list[Diagnostic]:
    """As `compile_path` takes, and folders to search for packs and YAML files."""
    units = dict.fromkeys(unit for path in paths for unit in _units(Path(path)))
    return in_order(found for unit in units for found in _check(unit, tools, check_pack)[1])


def cases_in(
    paths: Iterable[str | PathLike[str]], tools: Catalogue, check_pack: PackCheck | None = None
) -> dict[Path, "list[Case]"]:
    """The tests of each pack or lone file. A file in a pack stands for the tests in that file.

    Raises `SpecError` if linting finds an error.
    """
    suites: dict[Path, dict[str, Case]] = {}
    check = cache(lambda unit: _check(unit, tools, check_pack))
    for path in map(Path, paths):
        is_part = path.is_file() and path.name != MANIFEST
        for unit in _units(path):
            _, found, cases = check(unit)
            if has_errors(found):
                raise SpecError(found)
            meant = (c for c in cases if not is_part or path.samefile(c.written.source.name))
            suites.setdefault(unit, {}).update((case.id, case) for case in meant)
    return {unit: list(cases.values()) for unit, cases in suites.items()}


def _units(path: Path) -> Iterator[Path]:
    """What must be checked to cover the path: each pack once, however many files name it."""
    pack = pack_above(path) if path.exists() else None
    if not path.is_dir():
        yield pack if pack and path.suffix.lower() in YAML_SUFFIXES else path
        return
    inner = [
        entry
        for entry in entries_under(path)
        if os.path.lexists(entry / MANIFEST)
        or (not pack and entry.suffix.lower() in YAML_SUFFIXES and entry.is_file())
    ]
    if not pack and not inner:
        raise UsageError("spec.not_found", f"There is no pack or YAML file in {path}.")
    yield from [pack] if pack else []
    for entry in inner:
        yield from [entry] if entry.is_symlink() else _units(entry)


def _check(
    path: Path, tools: Catalogue, check_pack: PackCheck | None = None, with_tests: bool = True
) -> tuple[CompiledPlan | None, list[Diagnostic], "list[Case]"]:
    try:
        if compiled := _compiled_source(path):
            return *load_compiled(compiled, tools), []
        pack, entry = _open(path)
        graph, found = check_documents(pack, entry, tools)
        cases = _checked_cases(pack, graph, tools) if with_tests else []
        found += check_pack(pack) if check_pack else ()
    except SpecError as error:
        return None, error.diagnostics, []
    return graph, found, cases


def check_pack_alone(pack: Pack, tools: Catalogue) -> list[Diagnostic]:
    """For documents that came from no folder."""
    graph, found = check_documents(pack, only_runnable(list(pack.library)), tools)
    _checked_cases(pack, graph, tools)
    return found


def _checked_cases(pack: Pack, graph: CompiledPlan | None, tools: Catalogue) -> "list[Case]":
    """What is wrong with them joins the pack's other diagnostics."""
    if not any(each.kind == "Test" for each in pack.library):
        return []
    from callsheet.compiler.test_checks import check_tests

    return check_tests(pack, graph, tools)


def _compiled_source(path: Path) -> Source | None:
    if path.suffix.lower() in YAML_SUFFIXES or not path.is_file():
        return None
    text = decode(path, read_bytes(path, limits.COMPILED_BYTES))
    return Source(str(path), text) if is_compiled(text) else None


def check_documents(
    pack: Pack, entry: Document | None, tools: Catalogue
) -> tuple[CompiledPlan | None, list[Diagnostic]]:
    """The graph of `entry`, and what is wrong in any document of the pack."""
    graphs, found = list(Resolver(pack, tools).resolve_all(entry)), pack.library.found
    for resolved in graphs:
        found += diagnose(resolved.graph, tools, resolved.positions)
    return graphs[0].graph if entry else None, found


def _open(path: Path) -> tuple[Pack, Document | None]:
    """The documents, and the one of them that runs."""
    if not path.exists():
        if profile := standard().get("Profile", str(path)):
            return Pack(), profile
        meant = suggest(str(path), (each.id for each in standard() if each.kind == "Profile"))
        hint = f" Did you mean the standard profile `{meant}`?" if meant else ""
        raise UsageError("spec.not_found", f"There is no file or folder {path}.{hint}")
    if (folder := pack_above(path)) is None:
        if path.is_dir():
            raise UsageError("spec.not_found", f"{path} is not a pack: it has no {MANIFEST}.")
        pack = read_lone_file(path)
        return pack, only_runnable(list(pack.library))
    pack = read_pack(folder)
    main = pack.library.find(pack.main, *RUNNABLE, inline_id="pack/main") if pack.main else None
    if path.is_dir() or path.name == MANIFEST:
        return pack, main
    own = [each for each in pack.library if path.samefile(each.body.source.name)]
    if not own and not has_errors(pack.library.found):
        message = f"This file holds no document of the pack in {folder}."
        raise file_error(path, "nothing-to-run", message, "Hidden files are no part of a pack.")
    return pack, main if main in own else only_runnable(own) or main


def only_runnable(documents: list[Document]) -> Document | None:
    for kind in RUNNABLE:
        if of_kind := [each for each in documents if each.kind == kind]:
            of_kind = unlisted(uncalled(of_kind) or of_kind)
            return of_kind[0] if len(of_kind) == 1 else None
    return None
