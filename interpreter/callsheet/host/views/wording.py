"""Runs and their events, as single lines of plain text."""

from callsheet.core import facts
from callsheet.core.controls import one_line
from callsheet.core.errors import Failure
from callsheet.core.events import Event
from callsheet.core.spelling import counted
from callsheet.host.runs import ForkUsage, RunResult, RunUsage
from callsheet.host.views.remarks import explained, remark
from callsheet.host.views.reports import Row


def short_id(run_id: str) -> str:
    return run_id.partition("-")[0]


def status_word(status: str) -> str:
    return status.replace("_", " ")


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s"


def money(cost: float | None) -> str:
    return f"${cost:.4f}" if cost else ""


def error_line(error: Failure) -> str:
    return f"error[{error.code}]: {explained(error)}"


def summary_line(result: RunResult) -> str:
    usage = result.usage
    line = f"{short_id(result.run_id)} {_ending(result.status, usage.seconds, _spent(usage))}"
    return f"{line}; inherited {bill(usage.inherited)}" if isinstance(usage, ForkUsage) else line


def bill(usage: RunUsage) -> str:
    return ", ".join(filter(None, _spent(usage))) or "no model calls"


def origin_line(fact: facts.RunForked) -> str:
    parent = short_id(fact.parent)
    return f"a retry of {parent}" if fact.is_retry else f"a fork of {parent} from {fact.from_node}"


def progress_line(event: Event, row: Row | None) -> str | None:
    """What a log should say of the event, if anything."""
    if row is None:
        return None
    if row.parent is None:
        return warning(event)
    match event.fact:
        case facts.ModelRequestCreated(model_id=model):
            text = f"asking {model}"
        case facts.ToolCallCompleted(tool=tool):
            text = f"called {tool}"
        case facts.PlanNodeStarted(kind="group"):
            text = "started"
        case facts.PlanPassStarted():
            text = f"pass {row.passes}"
        case facts.ToolCallAwaitingApproval(outcome_unknown=True, tool=tool):
            text = f"outcome unknown: waiting to be told whether to call {tool} again"
        case facts.PlanNodeAwaitingApproval() | facts.ToolCallAwaitingApproval():
            text = "waiting for approval"
        case facts.PlanNodeSkipped():
            text = f"skipped, {remark(event.fact)}"
        case _ if row.has_ended:
            usage = row.usage
            spent = _spending(row.calls, usage.input_tokens, usage.output_tokens, row.cost)
            text = _ending(row.status, row.seconds, spent)
        case _:
            text = setback(event) or remark(event.fact)
    return "  " * row.depth + one_line(f"{row.node_id}: {text}") if text else None


def warning(event: Event) -> str:
    """For an event about the whole run."""
    said = remark(event.fact)
    return one_line(f"warning: {said}") if said else ""


def row_notes(row: Row) -> str:
    passes = f"{row.passes:,} {'pass' if row.passes == 1 else 'passes'}" if row.passes else ""
    return "; ".join(filter(None, [passes, *row.notes]))


def setback(event: Event) -> str:
    """Trouble that a node may yet recover from. Without a word, it would look like a stall."""
    match fact := event.fact:
        case facts.ModelFailed():
            return f"the model call failed: {fact.error.message}"
        case facts.ToolCallFailed():
            return f"{fact.tool} failed: {fact.error.message}"
        case facts.FeedbackGiven():
            return f"told the model: {fact.text}"
    return ""


def _spent(usage: RunUsage) -> list[str]:
    return _spending(usage.model_calls, usage.input_tokens, usage.output_tokens, usage.cost)


def _spending(calls: int, tokens_in: int, tokens_out: int, cost: float | None) -> list[str]:
    if not calls:
        return []
    return [
        counted(calls, "model call"),
        f"{tokens_in:,} tokens in, {tokens_out:,} out",
        money(cost),
    ]


def _ending(status: str, seconds: float, spent: list[str]) -> str:
    return ", ".join(filter(None, [f"{status_word(status)} after {duration(seconds)}", *spent]))
