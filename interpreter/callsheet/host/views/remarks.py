"""The words that every view shares, whoever reads it: a log, a table, a timeline or a chat."""

from callsheet.core import facts
from callsheet.core.errors import Failure
from callsheet.core.events import Fact

_PASSED_OVER = {
    "unrecognised": "no state was found for the last reply: it or the turn before it was edited "
    "or cut off, or another model wrote it",
    "ambiguous": "the last reply was also given in another chat that began the same way, with "
    "another state (an X-Chat-Id header tells such chats apart)",
    "unfinished": "the run that wrote the last reply did not complete",
}


def remark(fact: Fact) -> str:
    """A few words on a fact that changes a run's course, and none on any other."""
    match fact:
        case facts.PlanNodeSkipped():
            return f"undone: {fact.error.message}" if fact.error else "its `when` is false"
        case facts.CacheHit():
            return "cached"
        case facts.SubPlanEntered():
            return f"plan {fact.plan_id}"
        case facts.ProfileSwitched():
            return f"{fact.via} to {fact.profile_id}"
        case facts.ModelSwitched():
            return f"falling back to the role {fact.role}"
        case facts.ModelRebound():
            return "going on with another model"
        case facts.ProfileSwitchDenied():
            return f"switch denied: {fact.reason}"
        case facts.TaskDelegated():
            return f"gave {fact.task_id} to {fact.profile_id}"
        case facts.PlanUpdated():
            pending = ", ".join(str(node.get("id")) for node in fact.nodes)
            return f"edited the plan: {pending or 'nothing more to do'}"
        case facts.PlanNodeApproved() | facts.ToolCallApproved():
            return "approved"
        case facts.PlanNodeRejected() | facts.ToolCallDenied():
            return f"rejected: {fact.reason}" if fact.reason else "rejected"
        case facts.WorkspaceFileEdited():
            return f"a person edited {fact.path}"
        case facts.RollbackCompleted():
            return f"the files were rolled back to {fact.to}"
        case facts.ReplyTakenBack():
            return "the reply was taken back"
        case facts.FeatureIgnored():
            return f"{fact.file}: {fact.reason}"
        case facts.McpLeftOut():
            return fact.line
        case facts.ReplyPassedOver():
            start = "an earlier reply's state" if fact.has_state else "the plan's first state"
            return f"{_PASSED_OVER[fact.reason]}, so this turn starts from {start}"
        case facts.StateFieldReset():
            return f"state.{fact.field} is back at its default: {fact.reason}"
    return ""


def explained(error: Failure) -> str:
    return f"{error.message} {error.details.get('hint', '')}".rstrip()
