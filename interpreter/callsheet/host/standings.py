"""How stored runs stand. Journals only grow, so a second look folds only what is new."""

import asyncio
from functools import lru_cache

from callsheet.engine.fold import fold, replay
from callsheet.engine.state import RunState
from callsheet.store.runs import Runs

_KEPT_RUNS = 8


class _Kept:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.state: RunState | None = None
        self.reading = asyncio.Lock()


class Standings:
    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._kept = lru_cache(maxsize=_KEPT_RUNS)(_Kept)

    async def state(self, run_id: str) -> RunState:
        """It is shared, and later looks move it on: change nothing in it, and hand out copies."""
        kept = self._kept(run_id)
        async with kept.reading:
            async for page in self.runs.pages(run_id, kept.state.seq if kept.state else 0):
                if kept.state is None:
                    kept.state = replay(page)
                    continue
                for event in page:
                    fold(kept.state, event)
        assert kept.state
        return kept.state
