"""A run's progress, for a chat client to show where it shows a model's reasoning.

The reader may be a player, from whom the plan keeps secrets. So nothing that a model wrote is
quoted, nor a node's error, which can hold such text or that of a file.
"""

import re

from callsheet.core import facts
from callsheet.core.controls import one_line
from callsheet.core.events import Event
from callsheet.host.views.reports import Row
from callsheet.host.views.wording import progress_line

# What would begin HTML, emphasis, a link or one of SillyTavern's macros.
_MARKUP = re.compile(r"[<*~\\]|&(?=[\w#]+;)|(?<=\])[(:]|(?<=\{)\{|(?<![^\W_])_")
# The reasoning templates that come with SillyTavern. The end is missing if no reply followed.
_SENT_BACK = re.compile(
    r"\A(?P<name>[^\n<]{1,64}: )?"
    r"(?:<think>|<\|channel>thought|<\|start\|>assistant<\|channel\|>analysis<\|message\|>)"
    r"\s*- \S+: [^<]*+"
    r"(?:</think>|<channel\|>|<\|start\|>assistant<\|channel\|>final<\|message\|>|\Z)\s*"
)


def without_progress(reply: str) -> str:
    """SillyTavern puts the reasoning before a reply that it continues, or if asked before any."""
    return _SENT_BACK.sub(r"\g<name>", reply)


def merged_prompt_warning(created: facts.RunCreated) -> str:
    """For SillyTavern, whose prompts otherwise have more than the user's message."""
    if not created.state or [message.role for message in created.scene.history] != ["user"]:
        return ""
    return _item(
        "warning: the prompt is one message, with no replies to recognise, so this turn starts "
        "from the plan's first state. Set Prompt Post-Processing to None"
    )


def progress_of(event: Event, row: Row | None, site_url: str) -> str:
    """An item of a Markdown list, or nothing."""
    if row is None:
        return ""
    # SillyTavern ignores a plain click on a link in the reasoning.
    page = f"({site_url}/#run={event.run_id}) (right-click to open)"
    match fact := event.fact:
        case facts.ToolCallAwaitingApproval(outcome_unknown=True):
            text = f"{row.node_id}: the outcome of a call is unknown."
            return _item(text, f"[Say whether to make it again]{page}")
        case facts.PlanNodeAwaitingApproval() | facts.ToolCallAwaitingApproval():
            return _item(f"{row.node_id}: waiting for approval.", f"[Approve or reject it]{page}")
        case facts.RunFailed():
            return _item(f"error: the run failed ({fact.error.code}).", f"[See why]{page}")
        case facts.PlanNodeCompleted() if not row.calls:
            return ""
        case facts.RunPartialSuccess():
            text = f"warning: the run failed after it wrote this reply ({fact.error.code})."
            return _item(text, f"[See why]{page}")
        case facts.RunCancelled(committed=True):
            return _item("warning: the run was cancelled after it wrote this reply")
    unquoted = _unquoted(event)
    line = f"{row.node_id}: {unquoted}" if unquoted else progress_line(event, row)
    return _item(line) if line else ""


def _item(text: str, markup: str = "") -> str:
    inert = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", one_line(text))
    return f"- {inert} {markup}".rstrip() + "\n"


def _unquoted(event: Event) -> str:
    match fact := event.fact:
        case facts.ModelFailed():
            return f"the model call failed ({fact.error.code})"
        case facts.ToolCallFailed():
            return f"a tool call failed ({fact.error.code})"
        case facts.PlanNodeSkipped() if fact.error:
            return f"failed, and was skipped ({fact.error.code})"
        case facts.FeedbackGiven():
            return "asking the model to try again"
        case facts.ProfileSwitchDenied():
            return "a switch of profile was denied"
        case facts.PlanUpdated():
            return "edited the plan"
    return ""
