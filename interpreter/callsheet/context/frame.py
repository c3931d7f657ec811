"""Fit a frame's components into its budget, and say what went in and what did not.

Each component first meets its own budget. If the frame is still too full, optional components
give way before required ones, lower priorities before higher, and history before its equals.
"""

from msgspec import Struct

from callsheet.context import history
from callsheet.context.components import pieces_of
from callsheet.context.pieces import Piece, Sources
from callsheet.core.errors import CallsheetError
from callsheet.core.facts import ComponentUse
from callsheet.core.tokens import MESSAGE_OVERHEAD, cut_to_tokens
from callsheet.spec import settings

_LISTS = (settings.ChatHistory, settings.WorldInfo, settings.ToolResults)
"""These are truncated by default, and lose whole items from their beginning."""


class Slot(Struct):
    component: settings.Component
    whole: list[Piece]
    pieces: list[Piece]
    note: str = ""
    blocks: list[history.Block] = []
    """Trimmed messages, for whose summaries room is kept."""

    @property
    def is_history(self) -> bool:
        return isinstance(self.component, settings.ChatHistory)

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.pieces) + sum(part.tokens for part in self.blocks)

    @property
    def use(self) -> ComponentUse:
        items = [piece.label for piece in self.pieces if piece.label]
        if self.is_history and (kept := [p.index for p in self.pieces if p.index is not None]):
            items = [f"summary of messages {b.start} to {b.stop - 1}" for b in self.blocks]
            items.append(f"messages {kept[0]} to {kept[-1]}")
        return ComponentUse(self.component.type, self.tokens, self.note, tuple(items))


def with_last(frame: settings.Frame, most: int | None) -> settings.Frame:
    """A node's `history` narrows whichever frame it is given, and never widens it."""
    if most is None:
        return frame
    components = tuple(
        part.model_copy(update={"last": most if part.last is None else min(most, part.last)})
        if isinstance(part, settings.ChatHistory)
        else part
        for part in frame.components
    )
    return frame.model_copy(update={"components": components})


def fill(sources: Sources, budget: int) -> list[Slot]:
    """A slot for each component. One with no pieces and a note was skipped."""
    slots = [_slot_for(component, sources) for component in sources.frame.components]
    excess = sum(slot.tokens for slot in slots) - budget
    why = f"the prompt has room for {max(budget, 0):,}"
    for slot in sorted(slots, key=_resistance) if excess > 0 else ():
        before = slot.tokens
        _shrink(slot, before - excess, why, sources)
        if (excess := excess - before + slot.tokens) <= 0:
            return slots
        if slot.is_history and slot.pieces:
            why += f", of which the latest message takes about {slot.tokens:,}"
            if slot.tokens > budget:
                break
    if excess > 0:
        raise CallsheetError(
            "context.overflow",
            f"The prompt is about {excess:,} tokens too long, even with only the latest message. "
            "Shorten that message, or raise the frame's budget or the node's contextBudget.",
        )
    return slots


def _slot_for(component: settings.Component, sources: Sources) -> Slot:
    pieces = pieces_of(component, sources)
    slot = Slot(component, pieces, pieces)
    if not pieces and (
        name := getattr(component, "path", None) or getattr(component, "name", None)
    ):
        if component.required:
            message = f"The frame requires {name}, which does not exist."
            raise CallsheetError("context.required_missing", message, details={"resource": name})
        slot.note = f"{name} does not exist"
    if component.budget is not None:
        _shrink(slot, component.budget, f"its budget is {component.budget:,}", sources)
    return slot


def _resistance(slot: Slot) -> tuple[bool, int, bool]:
    component = slot.component
    must_stay = component.overflow == "fail" or (component.required and not slot.is_history)
    return must_stay, component.priority, not slot.is_history


def _shrink(slot: Slot, room: int, why: str, sources: Sources) -> None:
    component, size = slot.component, slot.tokens
    if size <= room or not slot.pieces:
        return
    overflow = component.overflow or ("truncate" if isinstance(component, _LISTS) else "drop")
    if overflow in ("drop", "fail"):
        slot.pieces = []
    elif slot.is_history:
        _trim_history(slot, room, sources)
    elif isinstance(component, _LISTS):
        kept = history.starting_at(slot.whole, history.earliest_fit(slot.whole, room))
        slot.pieces = kept if any(piece.index is not None for piece in kept) else []
    else:
        slot.pieces = _beginning(slot.whole, room)
    if overflow == "fail" or (component.required and not slot.pieces):
        raise CallsheetError(
            "context.overflow",
            f"{component.type} needs about {size:,} tokens, but {why}. "
            "Shorten it, or raise the budget.",
            details={"component": component.type, "tokens": size},
        )
    slot.note = f"{'cut' if slot.pieces else 'dropped'}: it does not fit whole, and {why}"


def _trim_history(slot: Slot, room: int, sources: Sources) -> None:
    summarizes = slot.component.overflow == "summarize"
    start = history.steady_start(slot.whole, room - summarizes * history.summary_room(room))
    slot.pieces, slot.blocks = history.starting_at(slot.whole, start), []
    if summarizes and slot.tokens + history.summary_room(room) <= room:
        slot.blocks = history.blocks_before(sources.scene, start, room)


def _beginning(pieces: list[Piece], room: int) -> list[Piece]:
    kept: list[Piece] = []
    for piece in pieces:
        if piece.tokens > room:
            text = cut_to_tokens(piece.text, room - MESSAGE_OVERHEAD)
            cut = Piece(piece.role, text, piece.depth, piece.label, index=piece.index)
            return [*kept, cut] if text else kept
        kept.append(piece)
        room -= piece.tokens
    return kept
