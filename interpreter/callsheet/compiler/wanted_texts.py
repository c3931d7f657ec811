"""The resources and prompts that a plan asks of MCP servers."""

from collections.abc import Iterator

from callsheet.compiler.graph import CompiledPlan
from callsheet.compiler.rules.path_arguments import path_argument
from callsheet.compiler.rules.paths import is_valid
from callsheet.compiler.rules.subject import Subject
from callsheet.compiler.rules.templates import Survey
from callsheet.core.paths import MCP_ROOT, is_glob, root_of
from callsheet.core.tools import Catalogue
from callsheet.spec.settings import Component, McpComponent


def wanted_components(graph: CompiledPlan) -> list[McpComponent]:
    return [part for part in _components(graph) if isinstance(part, McpComponent)]


def wanted_files(graph: CompiledPlan, tools: Catalogue) -> dict[str, bool]:
    """Paths and patterns that begin `mcp/`, each with whether the run needs it to exist."""
    wanted: dict[str, bool] = {}
    for path, is_needed in _mentions(graph, tools):
        if root_of(path) == MCP_ROOT and "/" in path and is_valid(path):
            wanted[path] = wanted.get(path) or (is_needed and not is_glob(path))
    return wanted


def _components(graph: CompiledPlan) -> Iterator[Component]:
    frames = [each.frame for each in graph.model_nodes]
    frames += (each.frame for each in graph.profiles.values())
    for frame in filter(None, frames):
        yield from frame.components


def _mentions(graph: CompiledPlan, tools: Catalogue) -> Iterator[tuple[str, bool]]:
    for part in _components(graph):
        if part.type == "WorkspaceFile":
            yield part.path, part.required
    for node in graph.acting_nodes:
        if node.kind == "model":
            yield from ((path, True) for path in node.reads)
            yield from ((glob, False) for glob in node.grant.visible.globs)
        elif (named := path_argument(node, tools)) and not named.is_computed:
            yield named.pattern, False
    survey = Survey(Subject(graph, tools))
    survey.outputs_of(graph.main)
    for evaluated in survey.uses.values():
        yield from ((use.path, False) for each in evaluated for use in each.files)
