"""The files as the editor has them, and what the linter finds in them."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path

import callsheet
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.host.config import HostConfig
from callsheet.host.toolbox import Toolbox, Tools
from callsheet.spec.diagnostics import Diagnostic, SpecError
from callsheet.spec.documents import BODIES
from callsheet.spec.host_settings import load_settings
from callsheet.spec.loader import OVERLAY, parse_afresh, read_source
from callsheet.spec.located import Located, Source
from callsheet.spec.packs import (
    MANIFEST,
    SKILLS,
    YAML_SUFFIXES,
    Pack,
    pack_above,
    read_lone_file,
    read_pack,
)

_STANDARD = Path(str(resources.files("callsheet.stdlib_profiles")))
_KIND = re.compile(rf"""(?im)^\ufeff?(?:--- +)?\{{? *kind *: *["']?({"|".join(BODIES)})\b""")
_MAIN = re.compile(r"""\bmain["']? *:""")


def path_of(source_name: str) -> Path:
    """Every name is absolute here, but for those of the standard library."""
    path = Path(source_name)
    return path if path.is_absolute() else _STANDARD / path.name


class Desk:
    """A unit is what is linted as one: a pack's folder, a lone file or the configuration."""

    def __init__(self, config: Path, tools: Tools = ()) -> None:
        toolbox = Toolbox(tools)
        self._functions, self.tools = toolbox.functions, toolbox.catalogue
        self.buffers: dict[Path, str] = {}
        self._config = config
        self._ours = {config}
        self._parsed: OrderedDict[str, tuple[Source, list[Located], list[Diagnostic]]]
        self._parsed = OrderedDict()
        self._mended: dict[str, list[Located]] = {}

    def unsaved(self, path: Path) -> bytes | None:
        text = self.buffers.get(path)
        return None if text is None else text.encode(errors="surrogatepass")

    def parse(self, source: Source, found: list[Diagnostic]) -> list[Located]:
        """Gives copies, since validating a tree patches it."""
        if source.name in self._mended:
            return [tree.copy() for tree in self._mended[source.name]]
        if source.name not in self._parsed or self._parsed[source.name][0] != source:
            faults: list[Diagnostic] = []
            try:
                self._parsed[source.name] = source, parse_afresh(source, faults), faults
            except SpecError:
                found += faults
                raise
        self._parsed.move_to_end(source.name)
        if len(self._parsed) > limits.PACK_FILES:
            self._parsed.popitem(last=False)
        _, trees, faults = self._parsed[source.name]
        found += faults
        return [tree.copy() for tree in trees]

    @contextmanager
    def _overlaid(self) -> Iterator[None]:
        token = OVERLAY.set(self)
        try:
            yield
        finally:
            OVERLAY.reset(token)

    def unit_of(self, path: Path) -> Path | None:
        """None for other programs' files. What was once ours stays so, however it is mistyped."""
        if path == self._config:
            return path
        if path.parent == _STANDARD:
            return None
        folder = pack_above(path)
        if folder and any(part.startswith(".") for part in path.relative_to(folder).parts):
            return None
        unit, text = folder or path, self.buffers.get(path, "")
        is_yaml = path.suffix.lower() in YAML_SUFFIXES
        # Kubernetes has a kind called Plan too.
        is_document = is_yaml and _KIND.search(text) and "\napiVersion:" not in f"\n{text}"
        if unit in self._ours or is_document or (folder and self._names_a_main(folder)):
            self._ours.add(unit)
            return unit
        return None

    def _names_a_main(self, folder: Path) -> bool:
        with self._overlaid(), suppress(SpecError):
            return bool(_MAIN.search(read_source(folder / MANIFEST).text))
        return False

    def schema_of(self, path: Path) -> str | None:
        if path == self._config:
            return "config"
        if path.suffix.lower() not in YAML_SUFFIXES or (unit := self.unit_of(path)) is None:
            return None
        if path.is_relative_to(unit / SKILLS):
            return None
        return "pack" if path.name == MANIFEST else "document"

    def lint(self, unit: Path) -> list[Diagnostic]:
        if not unit.exists():
            return []
        with self._overlaid():
            if unit != self._config:
                path = unit / MANIFEST if unit.is_dir() else unit
                return callsheet.lint(path, tools=self._functions)
            try:
                load_settings(unit, HostConfig)
            except UsageError as error:
                return [Diagnostic(**each) for each in error.details["diagnostics"]]
        return []

    def pack_with(self, path: Path, trees: list[Located]) -> Pack:
        """The pack as it would be if the file held these documents."""
        self._mended = {str(path): trees}
        try:
            with self._overlaid():
                folder = pack_above(path)
                return read_pack(folder) if folder else read_lone_file(path)
        finally:
            self._mended = {}
