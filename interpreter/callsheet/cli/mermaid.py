"""A plan as a Mermaid flowchart. No id or text of a creator's is ever read as Mermaid or HTML."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from callsheet.cli.plan_tree import calls_text, kind_text, value_text
from callsheet.core.controls import one_line
from callsheet.host.authoring.explaining import ExplainedNode, Explanation

_SHAPES = {"model": '["{}"]', "tool": '[["{}"]]', "set": '[/"{}"/]'}
_SHOWN = ("role", "tool", "planId", "when", "repeat", "forEach", "writeTo", "approvalRequired")


def flowchart(plan: Explanation) -> str:
    return "\n".join(["flowchart TD", *_lines(plan.nodes, count(1), "  ", in_order=True)])


def _lines(
    nodes: Sequence[ExplainedNode], numbers: Iterator[int], indent: str, in_order: bool
) -> Iterator[str]:
    before = None
    for node in nodes:
        id, parts = f"n{next(numbers)}", list(map(_as_text, _label(node)))
        if shape := _SHAPES.get(node.kind):
            yield f"{indent}{id}{shape.format('<br>'.join(parts))}"
        else:
            # A title of several lines would run into the nodes beneath it.
            yield f'{indent}subgraph {id}["{" · ".join(parts)}"]'
            yield f"{indent}  direction TB"
            yield from _lines(node.nodes, numbers, indent + "  ", not node.parallel)
            yield f"{indent}end"
        if before and in_order:
            yield f"{indent}{before} --> {id}"
        before = id


def _label(node: ExplainedNode) -> Iterator[str]:
    yield node.title or node.id
    if node.parallel or not node.locked:
        yield kind_text(node)
    yield from (f"{s.name} {value_text(s.value)}" for s in node.settings if s.name in _SHOWN)
    if calls := calls_text(node):
        yield calls


def _as_text(text: str) -> str:
    """Mermaid's entity codes, for all but letters, digits and the plainest marks.

    Mermaid looks for a `direction` statement anywhere in a line, even between quotes, and
    reads a label as Markdown, to which `1. ` begins a list and `www.` a link.
    """
    unsafe = r"[^\w ,./]|_|(?<=direction) |(?<=\d)\.(?= )|(?<=[wW]{3})\."
    return re.sub(unsafe, lambda found: f"#{ord(found[0])};", one_line(text))
