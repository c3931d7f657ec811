"""Activate a run's lorebooks, once, as it starts."""

from collections.abc import Sequence

from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.context.lore_activation import activate, by_ref
from callsheet.context.macros import fill_names
from callsheet.core.inputs import Memory, Scene
from callsheet.core.lore import Lore, Lorebook
from callsheet.core.tools import READ_LORE, SEARCH_LORE
from callsheet.host.starting.scenes import frames_of
from callsheet.spec.settings import Frame, WorldInfo

_SHARE = 0.25


def scan_depth(books: Sequence[Lorebook]) -> int:
    return max((entry.scan_depth for book in books for entry in book.entries), default=0)


def with_lore(
    scene: Scene, memory: Memory, books: Sequence[Lorebook], plan: CompiledPlan
) -> tuple[Scene, Memory]:
    """`books` are in order of priority. The memory is stored only with the run's reply."""
    if not books:
        return scene, memory
    if SEARCH_LORE in plan.granted_tools:
        everything = tuple(
            Lore(ref, entry.title, fill_names(entry.text, scene.char, scene.user), keys=entry.keys)
            for ref, entry in by_ref(books).items()
            if entry.forced is not False
        )
        scene = replace(scene, all_lore=everything)
    frames = frames_of(plan) or [plan.profile.frame]
    budget = max(map(_budget_in, frames))
    if not budget and READ_LORE in plan.granted_tools:
        budget = int(max(frame.budget for frame in frames) * _SHARE)
    if not budget:
        return scene, memory
    found = activate(books, scene, memory.lore_timers, budget)
    scene = replace(scene, lore=found.lore, variables=found.variables)
    return scene, replace(memory, lore_timers=found.timers)


def _budget_in(frame: Frame) -> int:
    """Components with no budget of their own have the usual share between them."""
    budgets = [part.budget for part in frame.components if isinstance(part, WorldInfo)]
    return sum(filter(None, budgets)) + (int(frame.budget * _SHARE) if None in budgets else 0)
