"""The rules, one to a module. They read only the graph, so it does not matter who made it."""

from callsheet.compiler.graph import CompiledPlan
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
from callsheet.spec.located import Located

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


def unsound(subject: Subject) -> list[Finding]:
    """The other rules follow the graph's references, so they need this to find nothing."""
    return list(structure.check(subject)) or list(sub_plans.check(subject))


def check_graph(
    graph: CompiledPlan, tools: Catalogue, positions: Located | None = None
) -> list[Finding]:
    subject = Subject(graph, tools, positions)
    if broken := unsound(subject):
        return broken
    found = [finding for rule in _RULES for finding in rule(subject)]
    faulty = {each.where for each in found if each.severity == "error"}
    return found + [f for rule in _AFTERWARDS for f in rule(subject) if f.where not in faulty]


def diagnose(graph: CompiledPlan, tools: Catalogue, positions: Located) -> list[Diagnostic]:
    """The findings, each at the place in the documents where its value was written."""
    return [diagnostic_of(each, positions) for each in check_graph(graph, tools, positions)]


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
