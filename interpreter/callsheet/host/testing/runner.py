"""Run tests, each in a temporary home."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from callsheet.compiler.graph import IMPLICIT_COMMIT
from callsheet.compiler.pipeline import cases_in
from callsheet.compiler.script_names import name_of, named_nodes
from callsheet.compiler.test_checks import Case
from callsheet.core.errors import UsageError
from callsheet.core.facts import PlanNodeStarted
from callsheet.core.spelling import choices_help
from callsheet.core.tools import Catalogue
from callsheet.engine.state import RunState
from callsheet.host.authoring.pack_checks import check_carried_files
from callsheet.host.testing.expectations import (
    asks_how_it_ended,
    disappointment,
    scope_after,
    values_in,
)
from callsheet.host.testing.results import Miss, Unreached, Verdict, Verdicts
from callsheet.host.testing.scripts import Script
from callsheet.host.testing.stage import Stage
from callsheet.spec.located import Where


async def run_tests(
    paths: Iterable[str | PathLike[str]], only: Sequence[str], tools: Catalogue
) -> Verdicts:
    suites = cases_in(paths, tools, check_carried_files)
    if not (ids := [case.id for cases in suites.values() for case in cases]):
        message = "There is no Test there. `callsheet init` writes a pack that has one to copy."
        raise UsageError("test.not_found", message)
    for pattern in only:
        if not any(fnmatchcase(id, pattern) for id in ids):
            message = f"No test has the id `{pattern}`. {choices_help(pattern, ids)}"
            raise UsageError("test.not_found", message)
    verdicts, unreached = [], []
    for path, cases in suites.items():
        left: dict[str, dict[str, object]] = {}
        for case in cases:
            if not only or any(fnmatchcase(case.id, pattern) for pattern in only):
                verdict, reached = await run_case(case, tools)
                verdicts.append(verdict)
                nodes = left.setdefault(case.graph.main, dict(named_nodes(case.graph)))
                for name in (*reached, IMPLICIT_COMMIT):
                    nodes.pop(name, None)
        unreached += [Unreached(str(path), id, list(nodes)) for id, nodes in left.items() if nodes]
    return Verdicts(verdicts, unreached)


async def run_case(case: Case, tools: Catalogue) -> tuple[Verdict, set[str]]:
    """Also gives the nodes that started. It stops at a turn that fails: the rest build on it."""
    misses: list[Miss] = []
    reached: set[str] = set()
    placeholders: dict[str, None] = {}
    with TemporaryDirectory(prefix="callsheet-test-") as home:
        async with Stage(Path(home), case.test, case.graph, tools) as stage:
            await stage.set_scene()
            for index, turn in enumerate(case.test.turns):
                script = Script(turn, index)
                try:
                    state = await stage.play(turn, script)
                except UsageError as error:
                    misses = [_miss(case, index, (), error.code, error.message)]
                    break
                facts = [event.fact for event in await stage.events(state.run_id)]
                reached |= {name_of(f.node_id) for f in facts if isinstance(f, PlanNodeStarted)}
                placeholders |= script.placeholders
                if misses := list(_judge(case, index, state, script)):
                    break
    file = case.written.source.name
    return Verdict(case.id, file, case.graph.main, misses, list(placeholders)), reached


def _judge(case: Case, index: int, state: RunState, script: Script) -> Iterator[Miss]:
    expected = case.test.turns[index].expect
    if script.faults:
        yield from (_miss(case, index, at, "script", fault) for at, fault in script.faults)
        return
    error = state.error
    ending = f"It ended with {error.code}. {error.message}" if error else ""
    if state.status != "completed" and not any(map(asks_how_it_ended, expected)):
        help = f"If that is meant, expect `run.status == '{state.status}'`."
        if error and (name := name_of(error.details.get("nodeId", ""))) in script.placeholders:
            help = f"`{name}` got a placeholder. Give it a reply under `script`."
        yield _miss(case, index, (), "incomplete", f"The run did not complete. {ending}", help)
        return
    scope = scope_after(state)
    for position, source in enumerate(expected):
        if message := disappointment(source, scope):
            miss = _miss(case, index, ("expect", position), "expectation", message, ending)
            yield Miss(miss.turn, miss.diagnostic, values_in(source, scope))
    yield from (_miss(case, index, at, "unused", message) for at, message in script.unused())


def _miss(case: Case, index: int, where: Where, code: str, message: str, help: str = "") -> Miss:
    place = case.written.nearest(("turns", index, *where))
    return Miss(index + 1, place.diagnostic(code, f"Turn {index + 1}: {message}", help))
