"""The names that an expression at the cursor can use, as the compiler sees them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from callsheet.compiler.graph import Node, Plan
from callsheet.compiler.pipeline import only_runnable
from callsheet.compiler.resolver import Resolver
from callsheet.compiler.rules import unsound
from callsheet.compiler.rules.names import IN_ANY_PLAN
from callsheet.compiler.rules.subject import Placed, Subject
from callsheet.compiler.rules.templates import Survey
from callsheet.compiler.test_checks import names_at_the_end
from callsheet.core.tools import Catalogue
from callsheet.expressions import Type
from callsheet.lsp.cursor import Cursor
from callsheet.spec.diagnostics import SpecError
from callsheet.spec.library import RUNNABLE
from callsheet.spec.located import Located
from callsheet.spec.packs import Pack


@dataclass(frozen=True)
class Scope:
    names: Mapping[str, Type]
    declared: dict[tuple[str, ...], Located] = field(default_factory=dict)
    """Where each of the likes of `("state", "trust")` is written."""


def scope_at(pack: Pack, cursor: Cursor, tools: Catalogue) -> Scope:
    """That of the innermost node or plan. A profile has that of the first node to use it."""
    if (kind := cursor.trail[0].get("kind")) and kind.value == "Test":
        return _scope_of_test(pack, cursor.trail[0], tools)
    depths = {(each.source.name, each.span): depth for depth, each in enumerate(cursor.trail)}
    candidates = []
    for subject, positions in _graphs(pack, pack.main, tools):
        for plan in () if unsound(subject) else subject.plans:
            parts: list[Placed[Plan | Node]] = [*subject.nodes_in(plan), plan]
            for part in parts:
                places = [part.where]
                if not isinstance(part.it, Plan) and part.it.kind == "model":
                    places.append(("profiles", part.it.profile_id))
                for written in map(positions.nearest, places):
                    if (depth := depths.get((written.source.name, written.span))) is not None:
                        candidates.append((depth, subject, positions, plan, part))
    if not candidates:
        return Scope(IN_ANY_PLAN)
    depth, subject, positions, plan, part = max(candidates, key=lambda each: each[0])
    key = next(iter(cursor.where[depth:]), None)
    names = Survey(subject).names_at(plan.it.id, part.where, key)
    return Scope(names, _declared(subject, positions, plan))


def _graphs(
    pack: Pack, first: Located | None, tools: Catalogue
) -> Iterator[tuple[Subject, Located]]:
    resolver, library = Resolver(pack, tools), pack.library
    if first:
        entry = library.find(first, *RUNNABLE, inline_id="main")
    else:
        entry = only_runnable(list(library))
    with suppress(SpecError):  # A pack past the limits has no names to offer.
        for each in resolver.resolve_all(entry):
            yield Subject(each.graph, tools, each.positions), each.positions


def _scope_of_test(pack: Pack, test: Located, tools: Catalogue) -> Scope:
    subject, positions = next(_graphs(pack, test.get("plan") or pack.main, tools), (None, test))
    if subject is None or unsound(subject):
        return Scope({})
    plan = subject.plan(subject.graph.main)
    return Scope(names_at_the_end(subject), _declared(subject, positions, plan))


def _declared(
    subject: Subject, positions: Located, plan: Placed[Plan]
) -> dict[tuple[str, ...], Located]:
    at = positions.nearest
    declared: dict[tuple[str, ...], Located] = {}
    for key, fields in (("inputs", plan.it.inputs), ("state", plan.it.state)):
        declared |= {(key, name): at(plan.at(key, name)) for name in fields}
    for node in subject.nodes_in(plan):
        declared["nodes", node.it.id] = at(node.at("id"))
        if node.it.kind == "model" and node.it.returns:
            for name in node.it.returns.get("properties", ()):
                declared["nodes", node.it.id, name] = at(node.at("returns", "properties", name))
    return declared
