"""An interpreter for agent plans written in YAML.

Names load on first use, so that linting a file does not import the engine or the store.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callsheet.compiler.graph import CompiledPlan as CompiledPlan
    from callsheet.core.chat import ChatInfo as ChatInfo
    from callsheet.core.chat import ChatMessage as ChatMessage
    from callsheet.core.chat import ChatSummary as ChatSummary
    from callsheet.core.chat import Reply as Reply
    from callsheet.core.chat import SavedReply as SavedReply
    from callsheet.core.chat import Speaker as Speaker
    from callsheet.core.chat import Swipe as Swipe
    from callsheet.core.errors import CallsheetError as CallsheetError
    from callsheet.core.errors import Failure as Failure
    from callsheet.core.errors import StoreError as StoreError
    from callsheet.core.errors import UsageError as UsageError
    from callsheet.core.events import Event as Event
    from callsheet.core.ports import ChatStore as ChatStore
    from callsheet.core.ports import RetractableChats as RetractableChats
    from callsheet.core.ports import SearchableChats as SearchableChats
    from callsheet.core.skills import Skill as Skill
    from callsheet.host.authoring.explaining import Explanation as Explanation
    from callsheet.host.authoring.explaining import explain as explain
    from callsheet.host.authoring.importing import Imported as Imported
    from callsheet.host.authoring.importing import import_file as import_file
    from callsheet.host.authoring.previews import Prompt as Prompt
    from callsheet.host.authoring.previews import preview as preview
    from callsheet.host.conformance import CHAT_RULES as CHAT_RULES
    from callsheet.host.conformance import check_chat_store as check_chat_store
    from callsheet.host.conformance.rules import BrokenRules as BrokenRules
    from callsheet.host.conformance.rules import ChatRule as ChatRule
    from callsheet.host.health import Health as Health
    from callsheet.host.host import Host as Host
    from callsheet.host.runs import Run as Run
    from callsheet.host.runs import RunResult as RunResult
    from callsheet.host.runs import RunUsage as RunUsage
    from callsheet.host.shortcuts import compile as compile
    from callsheet.host.shortcuts import lint as lint
    from callsheet.host.shortcuts import run as run
    from callsheet.host.shortcuts import test as test
    from callsheet.host.tool_marks import ToolContext as ToolContext
    from callsheet.host.tool_marks import ToolError as ToolError
    from callsheet.host.tool_marks import tool as tool
    from callsheet.host.upkeep import RolledBack as RolledBack
    from callsheet.host.views.approvals import Approval as Approval
    from callsheet.host.views.points import Checkpoint as Checkpoint
    from callsheet.host.views.points import Diff as Diff
    from callsheet.spec.diagnostics import Diagnostic as Diagnostic
    from callsheet.spec.diagnostics import SpecError as SpecError
    from callsheet.store.pruning import Pruned as Pruned
    from callsheet.store.runs import RunInfo as RunInfo

_EXPORTS = {
    "compiler.graph": ["CompiledPlan"],
    "core.chat": [
        "ChatInfo",
        "ChatMessage",
        "ChatSummary",
        "Reply",
        "SavedReply",
        "Speaker",
        "Swipe",
    ],
    "core.errors": ["CallsheetError", "Failure", "StoreError", "UsageError"],
    "core.events": ["Event"],
    "core.ports": ["ChatStore", "RetractableChats", "SearchableChats"],
    "core.skills": ["Skill"],
    "host.views.approvals": ["Approval"],
    "host.conformance": ["CHAT_RULES", "check_chat_store"],
    "host.conformance.rules": ["BrokenRules", "ChatRule"],
    "host.authoring.explaining": ["Explanation", "explain"],
    "host.health": ["Health"],
    "host.host": ["Host"],
    "host.authoring.importing": ["Imported", "import_file"],
    "host.views.points": ["Checkpoint", "Diff"],
    "host.authoring.previews": ["Prompt", "preview"],
    "host.runs": ["Run", "RunResult", "RunUsage"],
    "host.shortcuts": ["compile", "lint", "run", "test"],
    "host.tool_marks": ["ToolContext", "ToolError", "tool"],
    "host.upkeep": ["RolledBack"],
    "spec.diagnostics": ["Diagnostic", "SpecError"],
    "store.pruning": ["Pruned"],
    "store.runs": ["RunInfo"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
