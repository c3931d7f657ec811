"""The functions that `--tools` names. Importing a module runs it, so no pack can name one."""

import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from callsheet.core.errors import UsageError
from callsheet.host.tool_marks import ToolFunction, mark_of


def tools_in(name: str) -> list[ToolFunction]:
    """The module's list `TOOLS` or, with none, its functions that `callsheet.tool` has marked."""
    try:
        with redirect_stdout(sys.stderr):
            module = _from_file(Path(name)) if name.endswith(".py") else _from_here(name)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if each.name == "<module>"]
        place = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
        raise _unusable(name, f"{type(error).__name__}: {error}{place}") from None
    found = getattr(module, "TOOLS", [each for each in vars(module).values() if mark_of(each)])
    if not found or not isinstance(found, list | tuple):
        raise _unusable(name, "It has no list `TOOLS`, and no function marked `@callsheet.tool`.")
    return list(found)


def _from_here(name: str) -> ModuleType:
    _look_in(Path.cwd())
    return import_module(name)


def _from_file(file: Path) -> ModuleType:
    # Under its own name, a file such as `email.py` would displace a module that is in use.
    spec = spec_from_file_location(f"callsheet_tools_{file.stem}", file.absolute())
    assert spec and spec.loader
    _look_in(file.absolute().parent)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _look_in(folder: Path) -> None:
    """Last, so that nothing in the folder stands in for a library that is yet to be imported."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _unusable(name: str, reason: str) -> UsageError:
    return UsageError("tool.module_unusable", f"--tools {name} cannot be used. {reason}")
