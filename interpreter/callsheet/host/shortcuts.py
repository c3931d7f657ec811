"""One-call forms of what a `Host` does."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Unpack

from callsheet.core.errors import UsageError
from callsheet.host.toolbox import Toolbox, Tools

if TYPE_CHECKING:
    from callsheet.compiler import CompiledPlan, Diagnostic
    from callsheet.host.config import ConfigSource
    from callsheet.host.runs import RunResult
    from callsheet.host.starting.requests import RunOptions
    from callsheet.host.testing.results import Verdicts


def compile(path: str | PathLike[str], *, tools: Tools = ()) -> "CompiledPlan":
    """A pack, a file, or a standard profile's id. Raises `SpecError` with every diagnostic."""
    from callsheet.compiler import compile_path

    return compile_path(path, Toolbox(tools).catalogue)


def lint(*paths: str | PathLike[str], tools: Tools = ()) -> "list[Diagnostic]":
    from callsheet.compiler import lint_paths
    from callsheet.host.authoring.pack_checks import check_carried_files

    return lint_paths(paths, Toolbox(tools).catalogue, check_carried_files)


def test(
    *paths: str | PathLike[str], only: str | Sequence[str] = (), tools: Tools = ()
) -> "Verdicts":
    """Run the Test documents there, or those whose ids match `only`. Raises `SpecError`."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from callsheet.host.testing.runner import run_tests

    running = run_tests(paths, [only] if isinstance(only, str) else only, Toolbox(tools).catalogue)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # Async code and notebooks already have a loop in this thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, running).result()
    return asyncio.run(running)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it where imported


def run(
    plan: "CompiledPlan | str | PathLike[str]",
    *,
    home: str | PathLike[str] | None = None,
    config: "ConfigSource" = None,
    model: str | None = None,
    tools: Tools = (),
    **options: "Unpack[RunOptions]",
) -> "RunResult":
    """Run a plan and wait for it. Ctrl-C cancels the run."""
    import asyncio

    from callsheet.host.host import Host

    async def wait() -> "RunResult":
        async with Host(home, config=config, model=model, tools=tools) as host:
            return await (await host.start(plan, **options)).result()

    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise UsageError(
            "run.loop_running",
            "`callsheet.run` blocks, so it cannot be called from async code or a notebook. "
            "Use `async with callsheet.Host() as host` and `await host.start(...)`.",
        )
    return asyncio.run(wait())
