"""What a timeline says of a fact, in a creator's words. Most facts are not worth a line."""

import json
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from callsheet.core import facts
from callsheet.core.events import Fact
from callsheet.core.records import Json, JsonObject
from callsheet.host.views.remarks import explained, remark

Kind: TypeAlias = Literal[
    "step", "turn", "tool", "note", "person", "done", "setback", "recovery", "error"
]

_DEEDS = {
    "workspace.write_file": "Wrote",
    "workspace.apply_patch": "Edited",
    "workspace.read_file": "Read",
    "workspace.list_files": "Listed the files",
    "workspace.search_files": "Searched the files",
    "workspace.commit": "Handed in the reply",
    "workspace.finish": "Finished its work",
    "chat.search": "Searched the chat",
    "chat.read_messages": "Read the chat",
    "dice.roll": "Rolled the dice",
}


class Saying(NamedTuple):
    kind: Kind
    headline: str
    text: str = ""


def saying(fact: Fact) -> Saying | None:
    match fact:
        case facts.PlanNodeStarted():
            return Saying("step", "")
        case facts.ModelRequestCreated():
            again = " again" * (fact.attempt > 1)
            return Saying("turn", f"Asked {fact.model_id}{again}")
        case facts.ToolCallFailed():
            return Saying("setback", f"Could not use {fact.tool}", explained(fact.error))
        case facts.ModelFailed():
            return Saying("setback", "The model call failed", explained(fact.error))
        case facts.FeedbackGiven():
            return Saying("recovery", "Asked the model to put it right", fact.text)
        case facts.ModelSwitched():
            return Saying("recovery", _sentence(remark(fact)), fact.error.message)
        case facts.RunForked():
            origin = "A retry" if fact.is_retry else f"A fork from {fact.from_node}"
            return Saying("note", f"{origin} begins here", "All before it is the earlier run's.")
        case facts.RunResumed():
            return Saying("note", "The run went on")
        case facts.ContextCompacted():
            return Saying("recovery", "The conversation was full, and was shortened")
        case facts.DirectOutputCaptured():
            return Saying("setback", "The model wrote prose in place of using a tool", fact.path)
        case facts.PlanPolicyViolation():
            return Saying("error", f"{fact.tool} is not allowed here", fact.reason)
        case facts.PlanNodeFailed():
            return Saying("error", "The step failed", explained(fact.error))
        case facts.PlanNodeSkipped():
            return Saying("step", "", f"Skipped: {remark(fact)}")
        case facts.StateChanged():
            return Saying("note", "Changed the state", _fields(fact.values))
        case facts.ToolCallAwaitingApproval(outcome_unknown=True, tool=tool):
            return Saying("person", f"Outcome unknown: asked whether to call {tool} again")
        case facts.PlanNodeAwaitingApproval() | facts.ToolCallAwaitingApproval():
            return Saying("person", "Asked for approval")
        case facts.RunCommitted():
            where = "saved to the chat" if fact.message_id else "sent"
            return Saying("done", f"The reply was {where}")
        case facts.RunCompleted():
            return Saying("done", "The run finished")
        case facts.RunCancelled():
            return Saying("person", "The run was cancelled", "Its reply stays." * fact.committed)
        case facts.RunFailed():
            return Saying("error", "The run failed", explained(fact.error))
        case facts.RunPartialSuccess():
            return Saying("error", "The run failed after its reply", explained(fact.error))
    said = remark(fact)
    return Saying("setback" if fact.level == "warn" else "note", _sentence(said)) if said else None


def deed(tool: str, args: Json) -> str:
    """A call that worked."""
    path = args.get("path") if isinstance(args, dict) else None
    did = _DEEDS.get(tool, f"Used {tool}")
    return f"{did} {path}" if isinstance(path, str) else did


def gist(reply: str) -> str:
    """A reply that is a JSON object, as a line for each field."""
    try:
        return _fields(msgspec.json.decode(reply, type=JsonObject))
    except (msgspec.DecodeError, RecursionError):
        return reply


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _fields(values: JsonObject) -> str:
    def said(value: Json) -> str:
        items = value if isinstance(value, list) else [value]
        return "; ".join(map(as_text, items)) or "none"

    return "\n".join(f"{name}: {said(value)}" for name, value in values.items())


def _sentence(words: str) -> str:
    return words[:1].upper() + words[1:]
