"""Which profiles a model can get to, by switching, handing off and delegating."""

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from callsheet.core.tools import DELEGATE, HANDOFF, SWITCH


class Reach(NamedTuple):
    """The profiles that could come to work on a node, besides its own."""

    successors: tuple[str, ...]
    """By any number of switches and handoffs."""
    subagents: tuple[str, ...]

    @property
    def everyone(self) -> tuple[str, ...]:
        return self.successors + self.subagents


def reach_from(
    profile_id: str,
    tools: Container[str],
    steering_of: Callable[[str], Mapping[str, tuple[str, ...]]],
) -> Reach:
    waiting: list[Mapping[str, tuple[str, ...]]] = [
        {tool: ids for tool, ids in steering_of(profile_id).items() if tool in tools}
    ]
    successors: dict[str, None] = {}
    subagents: dict[str, None] = {}
    for lists in waiting:
        subagents |= dict.fromkeys(lists.get(DELEGATE, ()))
        for id in (*lists.get(SWITCH, ()), *lists.get(HANDOFF, ())):
            if id not in successors:
                successors[id] = None
                waiting.append(steering_of(id))
    return Reach(tuple(successors), tuple(subagents))
