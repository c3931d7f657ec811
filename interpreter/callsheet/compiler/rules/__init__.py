"""The rules, one to a module. They read only the graph, so it does not matter who made it."""

from collections.abc import Callable

from callsheet.compiler.graph import CompiledPlan
from callsheet.compiler.open_tools import opened
from callsheet.compiler.rules import (
    budgets,
    cache_order,
    commits,
    conditions,
    file_access,
    file_flow,
    frames,
    groups,
    locks,
    node_rounds,
    node_tools,
    paths,
    schemas,
    skills,
    state,
    steering,
    stretch_ceilings,
    structure,
    sub_plans,
    templates,
    tool_policies,
    unique_ids,
)
from callsheet.compiler.rules.subject import Finding, Subject
from callsheet.core.tools import Catalogue
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.located import Located, Where

_RULES = (
    unique_ids.check,
    locks.check,
    paths.check,
    schemas.check,
    state.check,
    groups.check,
    commits.check,
    tool_policies.check,
    node_tools.check,
    steering.check,
    stretch_ceilings.check,
    node_rounds.check,
    file_access.check,
    file_flow.check,
    frames.check,
    templates.check,
)
_AFTERWARDS = (conditions.check, cache_order.check, skills.check, budgets.check)
"""These judge what a value means, so they pass over one that is at fault already."""


def check_graph(
    graph: CompiledPlan, tools: Catalogue, is_doubtful: Callable[[Where], bool] = lambda _: False
) -> list[Finding]:
    subject = Subject(graph, opened(tools), is_doubtful)
    # The other rules follow the graph's references, so they need those to be sound.
    if broken := list(structure.check(subject)) or list(sub_plans.check(subject)):
        return broken
    found = [finding for rule in _RULES for finding in rule(subject)]
    faulty = {each.where for each in found if each.severity == "error"}
    return found + [f for rule in _AFTERWARDS for f in rule(subject) if f.where not in faulty]


def diagnose(graph: CompiledPlan, tools: Catalogue, positions: Located) -> list[Diagnostic]:
    """The findings, each at the place in the documents where its value was written."""
    found = check_graph(graph, tools, lambda where: positions.nearest(where).doubtful)
    return [diagnostic_of(each, positions) for each in found]


def diagnostic_of(finding: Finding, positions: Located) -> Diagnostic:
    found = positions.nearest(finding.where).diagnostic(
        finding.code,
        finding.message,
        finding.help,
        severity=finding.severity,
        at_key=finding.at_key,
        within=finding.within,
    )
    if cause := finding.cause:
        return found.because(positions.nearest(cause.where).label(cause.label))
    return found
