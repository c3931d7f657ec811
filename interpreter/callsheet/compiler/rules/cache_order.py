"""A frame puts what changes after what does not: a prompt is cached up to its first change.

Lore that has a `position` is left alone. It was put there on purpose, as imported presets do.
"""

from collections.abc import Iterator

from callsheet.compiler.graph import Profile
from callsheet.compiler.rules.names import IN_ANY_PLAN
from callsheet.compiler.rules.subject import Cause, Finding, Placed, Subject
from callsheet.core.paths import is_read_only
from callsheet.core.tokens import text_tokens
from callsheet.expressions import check_template
from callsheet.spec.settings import Component, Frame

_CHANGING_NAMES = ("state", "nodes", "chat", "loop")
_CHANGING_PARTS = ("WorkspaceTree", "DiffSummary", "ToolResults", "Plan")
_LONG_PARTS = ("CharacterInstructions", "PresetInstructions", "WorkspaceFile")
_TOKENS_WORTH_CACHING = 200


def check(subject: Subject) -> Iterator[Finding]:
    for frame, profile in subject.owned_frames:
        if not frame.doubtful and not profile.doubtful:
            yield from _order(frame, profile)


def _order(frame: Placed[Frame], profile: Placed[Profile]) -> Iterator[Finding]:
    parts = {at: part for at, part in enumerate(frame.it.components) if part.depth is None}
    history = next((at for at, part in parts.items() if part.type == "ChatHistory"), None)
    stable: Cause | None = None
    for at, part in reversed(parts.items()):
        where = frame.at("components", at, "type")
        if history is not None and at > history:
            # Reminders belong here, but not the whole card.
            if part.type == "CharacterInstructions" and part.field in (None, "description"):
                message = "The card comes after the history, so it is never cached."
                cause = Cause(frame.at("components", history, "type"), "this grows every turn")
                help = "Move it before the ChatHistory."
                yield Finding(where, "cache-order", message, help, "warning", cause=cause)
        elif changing := _what_changes(part, profile.it):
            message = f"{changing} changes between turns, so what follows it is not cached."
            help = "Move it after the ChatHistory, or to the end of the frame."
            if part.type == "AgentInstructions":
                where = profile.at("instructions")
                help = "Move that into the node's prompt, or into a Text at the end of the frame."
            if stable:
                yield Finding(where, "cache-order", message, help, "warning", cause=stable)
        elif _is_worth_caching(part, profile.it):
            stable = Cause(where, "this could be cached")


def _what_changes(part: Component, profile: Profile) -> str | None:
    if part.type in _CHANGING_PARTS or (part.type == "WorldInfo" and not part.position):
        return part.type
    paths, names = [part.path] if part.type == "WorkspaceFile" else [], list[str]()
    if source := profile.template_of(part):
        found = check_template(source, IN_ANY_PLAN)
        paths += (use.path for use in found.files)
        names += (".".join(read) for read in found.reads if read[0] in _CHANGING_NAMES)
    names += (path for path in paths if not is_read_only(path))
    return f"`{names[0]}`" if names else None


def _is_worth_caching(part: Component, profile: Profile) -> bool:
    if part.type == "ChatHistory":
        return part.last is None  # With `last`, it starts elsewhere every turn in any case.
    return (
        part.type in _LONG_PARTS or text_tokens(profile.template_of(part)) > _TOKENS_WORTH_CACHING
    )
