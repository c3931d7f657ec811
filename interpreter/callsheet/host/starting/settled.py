"""Plans as they were last linked. Checking one again costs as much as linting it."""

from collections import deque
from collections.abc import Mapping

from msgspec import Struct

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.tools import Catalogue

_KEPT_PLANS = 8


class Settled(Struct, frozen=True):
    """A plan with the tools that its servers listed, found to fit them."""

    source: CompiledPlan
    listed: Mapping[str, Catalogue]
    plan: CompiledPlan
    tools: Catalogue
    wanted_files: Mapping[str, bool]


class SettledPlans:
    def __init__(self) -> None:
        self._kept: deque[Settled] = deque(maxlen=_KEPT_PLANS)

    def find(self, source: CompiledPlan, listed: Mapping[str, Catalogue]) -> Settled | None:
        return next((s for s in self._kept if s.source is source and s.listed == listed), None)

    def add(self, settled: Settled) -> None:
        self._kept.append(settled)
