"""Whether a host can reach what its runs depend on."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from callsheet.core import limits
from callsheet.core.errors import CallsheetError
from callsheet.core.records import Record
from callsheet.host.services import Services

_Check: TypeAlias = Callable[[], Awaitable[object]]


class Health(Record, frozen=True, omit_defaults=False):
    faults: dict[str, str]
    """What is wrong, by the part that it is wrong with."""

    @property
    def is_ready(self) -> bool:
        return not self.faults


async def check_health(services: Services) -> Health:
    """A fault in the configuration is raised, since it will not pass."""
    _ = services.tracing
    checks: dict[str, _Check] = {"store": lambda: services.store.runs.newest(1)}
    if dispatcher := services.dispatcher:
        checks["temporal"] = dispatcher.check
    found = await asyncio.gather(*map(_fault_of, checks.values()))
    return Health({part: fault for part, fault in zip(checks, found, strict=True) if fault})


async def _fault_of(check: _Check) -> str | None:
    try:
        async with asyncio.timeout(limits.HEALTH_SECONDS):
            await check()
    except CallsheetError as error:
        return error.message
    except TimeoutError:
        return f"It did not answer within {limits.HEALTH_SECONDS} seconds."
    return None
