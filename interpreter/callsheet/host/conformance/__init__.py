"""The rules that a host's own `ChatStore` must keep, as checks that the host can run on it."""

from callsheet.core.ports import ChatStore
from callsheet.host.conformance import extras, messages, replies, runs
from callsheet.host.conformance.rules import PATIENCE_SECONDS, BrokenRules, ChatRule

CHAT_RULES: tuple[ChatRule, ...] = (*messages.RULES, *replies.RULES, *extras.RULES, *runs.RULES)


async def check_chat_store(store: ChatStore, *, patience: float = PATIENCE_SECONDS) -> list[str]:
    """Raise `BrokenRules` with every rule that is broken, or return the names of those kept.

    It leaves chats named `callsheet-check-...` in the store, and touches no others. `patience`
    is the seconds that one call of the store may take.
    """
    kept, broken = [], {}
    for rule in CHAT_RULES:
        try:
            if await rule.check(store, patience=patience):
                kept.append(rule.name)
        except BrokenRules as error:
            broken[rule.name] = error
    if broken:
        reports = {name: error.broken[name] for name, error in broken.items()}
        raise BrokenRules(reports) from next(iter(broken.values())).__cause__
    return kept
