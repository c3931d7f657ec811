import asyncio

import pytest

from callsheet import CHAT_RULES, BrokenRules, check_chat_store
from callsheet.store import Store
from tests.host.conformance.stores import FAULTY, Sound

RULES = {rule.name: rule for rule in CHAT_RULES}


async def breach(rule, store, **options):
    with pytest.raises(BrokenRules) as caught:
        await RULES[rule].check(store, **options)
    return caught.value


async def test_callsheets_own_store_keeps_every_rule(tmp_path):
    store = Store(tmp_path)
    try:
        assert await check_chat_store(store.chats) == list(RULES)
    finally:
        await store.aclose()


async def test_a_sound_store_passes_and_only_scratch_chats_are_touched(stage):
    store = Sound()
    assert await check_chat_store(store) == list(RULES)
    assert all(name.startswith("callsheet-check-") for name in store.chats)
    assert not stage.home.exists()


@pytest.mark.parametrize("fault", FAULTY)
async def test_a_fault_is_caught_by_its_rules(fault):
    faulty, rules = FAULTY[fault]
    for rule in rules:
        assert list((await breach(rule, faulty())).broken) == [rule]


def test_every_rule_has_a_fault_to_catch():
    assert {rule for _, rules in FAULTY.values() for rule in rules} == set(RULES)


async def test_all_broken_rules_are_reported_in_words():
    faulty, _ = FAULTY["the_check_and_the_write_are_apart"]
    with pytest.raises(AssertionError) as caught:
        await check_chat_store(faulty())
    assert str(caught.value).splitlines() == [
        "The chat store breaks the rule `conflicts_at_once`. Of different replies sent at the same "
        "moment with one cursor, exactly one is saved.",
        "  The number saved: expected 1, but got 4.",
        "The chat store breaks the rule `repeats_at_once`. One commit sent several times at the "
        "same moment is saved once, and all are told so.",
        "  The texts afterwards: expected ['Hi.', 'Once.'], "
        "but got ['Hi.', 'Once.', 'Once.', 'Once.', 'Once.'].",
    ]


@pytest.mark.parametrize("rule", ["append", "repeats_at_once", "runs_remember"])
async def test_an_error_of_the_store_is_quoted_and_chained(rule):
    class Full(Sound):
        async def save_reply(self, chat, reply):
            raise OSError("The disk is full.")

    error = await breach(rule, Full())
    assert "save_reply('callsheet-check-" in str(error)
    assert str(error).endswith("failed with OSError: The disk is full.")
    assert isinstance(error.__cause__, OSError)


async def test_a_store_that_hangs_does_not_hang_the_check():
    class Stuck(Sound):
        async def save_reply(self, chat, reply):
            await asyncio.Event().wait()

    error = await breach("runs_remember", Stuck(), patience=0.01)
    assert str(error).endswith("did not answer in 0.01 seconds.")


async def test_a_missing_method_is_named():
    assert "has no attribute 'open'" in str(await breach("opening", object()))
