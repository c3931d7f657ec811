"""The plans that a server offers, by name. Each is compiled again when its files change."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.errors import UsageError
from callsheet.core.spelling import suggest
from callsheet.host import shortcuts
from callsheet.host.toolbox import Tools
from callsheet.spec.diagnostics import Diagnostic, Label, SpecError
from callsheet.spec.loader import parse, read_source
from callsheet.spec.packs import MANIFEST, entries_under, pack_above

Stamp: TypeAlias = tuple[int, int, int, int] | None
Placed = TypeVar("Placed", Diagnostic, Label)
Read = TypeVar("Read")

_STAMPS_IN_LOOP = 100
"""More files than this are looked at in a thread."""


class Plans:
    def __init__(self, paths: Iterable[str | PathLike[str]], tools: Tools = ()) -> None:
        """Each path is what `compile` takes, or a folder of packs."""
        self._tools = tuple(tools)
        self._served: dict[str, _Served] = {}
        for path in (each for given in paths for each in _packs_in(Path(given))):
            served = _Served(path, partial(shortcuts.compile, tools=self._tools))
            if (first := self._served.setdefault(served.name, served)).path != served.path:
                message = f"{first.path} and {served.path} would both be called `{served.name}`."
                raise UsageError("server.name_taken", f"{message} Rename one, or leave it out.")

    def names(self) -> list[str]:
        return list(self._served)

    async def get(self, name: str) -> CompiledPlan:
        """The plan as its files are now. Raises `SpecError` if they do not compile."""
        return await self._find(name).current()

    def title(self, name: str) -> str:
        """The pack's own name, as of the last `get` that succeeded."""
        return self._find(name).title

    async def lint(self, name: str) -> list[Diagnostic]:
        served = self._find(name)
        lint = partial(shortcuts.lint, tools=self._tools)
        try:
            return list(map(served.within, await asyncio.to_thread(served.read, lint)))
        except SpecError as error:
            return error.diagnostics

    def _find(self, name: str) -> "_Served":
        if name not in self._served:
            near = suggest(name[:200], self._served)
            hint = f"Did you mean `{near}`?" if near else f"These are: {', '.join(self._served)}."
            raise UsageError("plan.not_found", f"No plan {name[:200]!r} is served. {hint}")
        return self._served[name]


class _Served:
    def __init__(self, path: Path, compile: Callable[[Path], CompiledPlan]) -> None:
        self._compiler = compile
        is_file = os.path.lexists(path)
        if not is_file:
            # It must be a standard profile's id, or this says what is missing.
            compile(path)
        whole = Path(os.path.abspath(path)) if is_file else path  # noqa: PTH100 - keeps links
        self.path = whole.parent if whole.name == MANIFEST else whole
        self.name = self.path.stem if self.path.is_file() else self.path.name
        self.title = self.name
        self._root = (pack_above(self.path) or self.path) if is_file else None
        self._stamps: dict[str, Stamp] = {}
        self._outcome: CompiledPlan | list[Diagnostic] | None = None
        self._compiling = asyncio.Lock()

    async def current(self) -> CompiledPlan:
        async with self._compiling:
            is_small = len(self._stamps) <= _STAMPS_IN_LOOP
            if not (self._is_fresh() if is_small else await asyncio.to_thread(self._is_fresh)):
                self._stamps, self._outcome = await asyncio.to_thread(self._compile)
            outcome = self._outcome
        if not isinstance(outcome, CompiledPlan):
            raise SpecError(outcome or ())
        return outcome

    def read(self, reader: Callable[[Path], Read]) -> Read:
        """Clients are told of files by their names within the pack."""
        try:
            return reader(self.path)
        except SpecError as error:
            raise SpecError(map(self.within, error.diagnostics)) from None
        except UsageError:
            message = "It has been moved or removed since the server started."
            raise SpecError([Diagnostic("unreadable", "error", message, self.name, 1, 1)]) from None

    def within(self, placed: Placed) -> Placed:
        if self._root is None:
            return placed
        above = os.path.join(self._root.parent, "")  # noqa: PTH118 - for the final separator
        file = Path(placed.file.removeprefix(above)).as_posix()
        placed = replace(placed, file=file, message=placed.message.replace(above, ""))
        if isinstance(placed, Diagnostic) and placed.cause:
            return replace(placed, cause=self.within(placed.cause))
        return placed

    def _is_fresh(self) -> bool:
        stamps = self._stamps.items()
        return self._outcome is not None and all(_stamp(path) == was for path, was in stamps)

    def _compile(self) -> tuple[dict[str, Stamp], CompiledPlan | list[Diagnostic]]:
        # Stamped first, so that an edit made during the compile shows at the next look.
        stamps = {path: _stamp(path) for path in _watched(self._root)} if self._root else {}
        try:
            plan = self.read(self._compiler)
            self.title = self.read(_pack_name) or self.name
            return stamps, plan
        except SpecError as error:
            return stamps, error.diagnostics


def _packs_in(path: Path) -> list[Path]:
    if not path.is_dir() or pack_above(path):
        return [path]
    if packs := [each for each in entries_under(path) if os.path.lexists(each / MANIFEST)]:
        return packs
    raise UsageError("spec.not_found", f"{path} has no {MANIFEST}, and holds no pack.")


def _pack_name(path: Path) -> str | None:
    manifests = parse(read_source(path / MANIFEST), []) if path.is_dir() else []
    return next((str(name.value) for each in manifests if (name := each.get("name"))), None)


def _watched(root: Path) -> Iterator[str]:
    """A folder's own stamp changes when a file in it is added, renamed or removed."""
    yield str(root)
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (str(Path(parent, n)) for n in (*folders, *files) if not n.startswith("."))


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)  # noqa: PTH116 - making a Path would take longer than the call
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino
