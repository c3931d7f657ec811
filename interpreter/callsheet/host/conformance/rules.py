"""A rule, and how its breach is reported."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from callsheet.core.ports import ChatStore
from callsheet.host.conformance.probe import Breach, Probe, Watched

PATIENCE_SECONDS = 10.0
_Trial = Callable[[Probe], Awaitable[None]]


class BrokenRules(AssertionError):
    def __init__(self, broken: dict[str, str]) -> None:
        super().__init__(broken)
        self.broken = broken
        """By the rule's name: what it says, and what was seen instead."""

    def __str__(self) -> str:
        return "\n".join(
            f"The chat store breaks the rule `{name}`. {text}" for name, text in self.broken.items()
        )


@dataclass(frozen=True)
class ChatRule:
    name: str
    says: str
    needs: str | None
    """The optional method that it is about."""
    _trial: _Trial = field(repr=False)

    def __str__(self) -> str:
        return self.name

    async def check(self, store: ChatStore, *, patience: float = PATIENCE_SECONDS) -> bool:
        """Raise `BrokenRules` if it is broken. False: the store lacks the method that it needs."""
        __tracebackhide__ = True
        if self.needs and getattr(store, self.needs, None) is None:
            return False
        try:
            await self._trial(await Probe.of_new_chat(Watched(store, patience)))
        except Breach as breach:
            raise BrokenRules({self.name: f"{self.says}\n  {breach}"}) from breach.__cause__
        return True


class Rules(list[ChatRule]):
    def rule(self, says: str, needs: str | None = None) -> Callable[[_Trial], None]:
        """The rule takes its name from the function that tries it."""
        return lambda trial: self.append(ChatRule(trial.__name__, says, needs, trial))
