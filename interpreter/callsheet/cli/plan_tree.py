"""An explanation, and a node's prompt, as lines for a person to read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

from rich.table import Column, Table
from rich.text import Text

from callsheet.cli.tables import cell, table
from callsheet.core.controls import harmless, one_line
from callsheet.core.records import Json
from callsheet.host.authoring.explaining import Case, Cases, ExplainedNode, Explanation, RoleModel
from callsheet.host.authoring.origins import Origin, Setting

if TYPE_CHECKING:
    from callsheet.host.authoring.previews import Prompt

_NAME_WIDTH = 25
_VALUE_WIDTH = 44
_CASES = ("best", "worst, no provider errors", "worst")
_UNBOUNDED_PROMPTS = (
    "Nothing but a budget bounds the input tokens. For a closer figure, give the models a "
    "`contextWindow`, or the nodes a `contextBudget`."
)


def tree_lines(plan: Explanation) -> Iterator[Text]:
    yield Text.assemble(cell(plan.id, "bold"), f"  {plan.mode} plan  ", _place(plan.origin))
    for setting in plan.settings:
        yield from _setting_lines("│   ", setting)
    yield from _node_lines(plan.nodes, "", {each.role: each for each in plan.roles})


def roles_table(plan: Explanation) -> Table:
    def row(each: RoleModel) -> list[Text]:
        window, price = "", ""
        if model := each.model:
            window = f"{model.context_window:,}" if model.context_window else "unknown"
            rates = model.price
            price = f"${rates.input:g} in, ${rates.output:g} out" if rates else "unknown"
        place = _place(each.origin) if each.origin else Text()
        return [*map(cell, (each.role, _model_name(each), window, price)), place]

    return table(["role", "model", "window", "per million tokens", "set in"], map(row, plan.roles))


def bounds_table(bounds: Cases) -> Table:
    cases = _each_case(bounds)
    rows = {
        "model calls": [_count(case.calls) for case in cases],
        "input tokens": [_count(case.input_tokens) for case in cases],
        "output tokens": [_count(case.output_tokens) for case in cases],
        "all tokens": [_count(case.tokens) for case in cases],
        "cost": [_cost(case.cost) for case in cases],
    }
    columns = [Column(title, justify="right") for title in _CASES]
    return table(["", *columns], ([cell(name), *map(cell, row)] for name, row in rows.items()))


def bounds_notes(plan: Explanation) -> Iterator[str]:
    for title, case in zip(_CASES, _each_case(plan.bounds), strict=True):
        caps = [f"the {key} of {' and '.join(owners)}" for key, owners in case.capped_by.items()]
        if caps:
            yield f"{title.capitalize()}: capped by {', and '.join(caps)}."
    if plan.has_unbounded_prompts:
        yield _UNBOUNDED_PROMPTS
    for each in plan.roles:
        if each.model is None:
            yield f"No model is bound to the role `{each.role}`. Pass --model, or configure one."
        elif each.model.price is None:
            yield f"The role `{each.role}` has no known price. Give it a `price` in config.yaml."


def calls_text(node: ExplainedNode) -> str:
    """From the best case to the worst with no provider errors. Empty if it asks no model."""
    best, most = node.bounds.best.calls, node.bounds.without_errors.calls
    if most == 0:
        return ""
    span = _calls(most) if best == most else f"{_count(best)} to {_calls(most)}"
    return f"{span}, shared" if len(node.shared_with) > 1 else span


def kind_text(node: ExplainedNode) -> str:
    kind = "parallel" if node.parallel else {"plan": "sub-plan"}.get(node.kind, node.kind)
    return kind if node.locked else f"unlocked {kind}"


def value_text(value: Json) -> str:
    if isinstance(value, list):
        return ", ".join(map(value_text, value)) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {value_text(item)}" for key, item in value.items())
    if type(value) is int:
        return f"{value:,}"
    return value if isinstance(value, str) else json.dumps(value)


def prompt_lines(prompt: "Prompt") -> Iterator[Text]:
    about = f"profile {prompt.profile_id}, role {prompt.role}, about {prompt.tokens:,} tokens"
    yield Text.assemble(cell(prompt.node_id, "bold"), "  ", cell(about))
    for message in prompt.messages:
        yield Text()
        yield Text(f"── {message.role}, {message.tokens:,} tokens ──", "cyan")
        # Indented, so that no text can pass for the heading of another message.
        yield from (Text(f"  {line}") for line in harmless(message.text).split("\n"))


def components_table(prompt: "Prompt") -> Table:
    rows = (
        [cell(use.type), cell(f"{use.tokens:,}"), cell("; ".join(filter(None, said)), "dim")]
        for use in prompt.components
        for said in [(", ".join(prompt.tools if use.type == "Tools" else use.items), use.note)]
    )
    return table(["component", Column("tokens", justify="right"), "holds"], rows)


def _node_lines(
    nodes: Sequence[ExplainedNode], indent: str, roles: Mapping[str, RoleModel]
) -> Iterator[Text]:
    for node in nodes:
        branch, under = ("└─ ", "   ") if node is nodes[-1] else ("├─ ", "│  ")
        name = f"{node.id} ({node.title})" if node.title else node.id
        heading = [cell(name, "bold"), cell(kind_text(node), "cyan"), _place(node.origin)]
        yield Text.assemble((indent + branch, "dim"), Text("  ").join(heading))
        inner = indent + under + ("│   " if node.nodes else "    ")
        for setting in node.settings:
            yield from _setting_lines(inner, setting)
            if setting.name == "role" and (bound := roles[setting.value]).model:
                yield from _setting_lines(inner, Setting("model", _model_name(bound), bound.origin))
        for name, figures in _spending(node):
            yield Text.assemble((inner, "dim"), f"{name:<{_NAME_WIDTH}} ", cell(figures, "green"))
        yield from _node_lines(node.nodes, indent + under, roles)


def _spending(node: ExplainedNode) -> Iterator[tuple[str, str]]:
    best, *worst = _each_case(node.bounds)
    if worst[0].calls == 0:
        return
    yield _CASES[0], _calls(best.calls)
    for name, case in zip(_CASES[1:], worst, strict=True):
        figures = [
            _calls(case.calls),
            f"{_count(case.tokens)} tokens",
            *([_cost(case.cost)] if case.cost else []),
        ]
        owners = dict.fromkeys(owner for each in case.capped_by.values() for owner in each)
        yield name, ", ".join(figures) + (f" (capped by {' and '.join(owners)})" if owners else "")
    if node.shared_with:
        yield "those figures cover", f"the stretch from {node.shared_with[0]}, and what it plans"


def _setting_lines(indent: str, setting: Setting) -> Iterator[Text]:
    said = one_line(value_text(setting.value))
    first, *rest = wrap(said, _VALUE_WIDTH, break_long_words=False, break_on_hyphens=False) or [""]
    row = f"{setting.name:<{_NAME_WIDTH}} {first:<{_VALUE_WIDTH}}  "
    yield Text.assemble((indent, "dim"), row, _place(setting.origin))
    for line in rest:
        yield Text.assemble((indent, "dim"), f"{'':<{_NAME_WIDTH}} {line}")


def _place(origin: Origin | None) -> Text:
    if origin is None:
        return Text()
    file = Path(origin.file)
    with suppress(ValueError):
        file = file.relative_to(Path.cwd())
    return cell(file.as_posix() + (f":{origin.line}" if origin.line else ""), "dim")


def _model_name(bound: RoleModel) -> str:
    if bound.model is None:
        return "unbound"
    denied = ", which the host denies" if bound.is_denied else ""
    return f"{bound.model.model_id} on {bound.model.connection}{denied}"


def _each_case(bounds: Cases) -> tuple[Case, ...]:
    return bounds.best, bounds.without_errors, bounds.worst


def _count(number: float | None) -> str:
    return "unlimited" if number is None else f"{int(number):,}"


def _calls(number: float | None) -> str:
    return f"{_count(number)} call{'' if number == 1 else 's'}"


def _cost(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}"
