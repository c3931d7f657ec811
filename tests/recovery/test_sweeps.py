"""A fault at each point of a turn, one after another, until the turn ends before the fault."""

import asyncio
import math
import sqlite3
from contextlib import suppress
from itertools import count
from unittest.mock import patch

import pytest

from callsheet import CallsheetError
from tests.host.plans import sql
from tests.recovery.faults import FULL, IO, LOST, Fault
from tests.recovery.scene import OwnChats, Turn, Undisturbed
from tests.support import on_postgres


@pytest.mark.parametrize("has_own_chats", [False, True])
async def test_a_crash_on_either_side_of_any_commit(tmp_path, model, has_own_chats):
    """From the crash on nothing can be written, so no clean-up of the dying host's has effect."""

    def new_turn(name):
        return Turn(tmp_path / name, model, OwnChats() if has_own_chats else None)

    expected, stops, offers = await Undisturbed.of(new_turn("calm"), model), set(), set()
    due = {None, "run_created", "commit_requested", "status_changed", "run_completed"}
    nth = 0
    for crashes in range(400):
        nth += 1
        turn, published = new_turn(f"crash{crashes}"), {}
        crash = Fault(nth, ("before", "after"), lasting=math.inf)
        if turn.chats:
            turn.chats.boundary = crash.passing_outside
        with crash.installed(), suppress(CallsheetError):
            await turn.play(published=published)
        if not crash.has_struck:
            if stops >= due and (not has_own_chats or offers == {1, 2}):
                break
            # Parallel replies may or may not share a transaction, so a pass can step over a point.
            nth = 0
            continue
        crash.mend()
        found = await expected.recover(turn, published)
        stops.add(found[-1].type if found else None)
        offers.add(turn.chats and turn.chats.offers)
    print(f"{crashes} crashes")
    assert stops >= due
    assert not has_own_chats or offers == {1, 2}, "a saved reply is offered again, and found"


async def failure_of(turn, host, published):
    try:
        return (await turn.take(host, published)).error
    except CallsheetError as error:
        return error.failure


def is_clear(error, turn, cause):
    place = "postgresql://" if on_postgres.is_on() else str(turn.home)
    says_why = cause in error.message and place in error.message
    return error.code == "store.write_failed" and error.retryable and says_why


@pytest.mark.parametrize(("kind", "cause"), [("statement", FULL), ("before", IO), ("after", IO)])
async def test_any_one_write_fails(tmp_path, model, first, second, kind, cause):
    """`after` is a sync that reports an error though the data reached the disk.

    The host that met the fault stays open, as a server would, while another one recovers.
    """
    for nth in count(1):
        turn, published = Turn(tmp_path / f"fault{nth}", model, after=first.turn), {}
        fault = Fault(nth, (kind,), cause)
        async with turn.host() as host:
            with fault.installed():
                error = await failure_of(turn, host, published)
            if not fault.has_struck:
                break
            if error is None:
                # On PostgreSQL a receipt shows what was committed, and jobs are retried singly.
                is_harmless = fault.last_change.startswith("DELETE FROM leases")
                assert is_harmless or on_postgres.is_on(), "it failed unseen"
            else:
                assert is_clear(error, turn, cause[1])
            await until_let_go(turn)
            await second.recover(turn, published)
    print(f"{nth - 1} failed writes")
    assert nth > 15


@pytest.mark.parametrize("side", ["before", "after"])
async def test_a_connection_that_is_lost_at_every_commit_goes_unnoticed(tmp_path, model, side):
    if not on_postgres.is_on():
        pytest.skip("SQLite has no connection to lose")

    class EveryOtherTime(Fault):
        passed = 0

        def passing(self, kind):
            self.passed += kind == side
            if kind == side and self.passed % 2:
                raise sqlite3.OperationalError

    expected = await Undisturbed.of(Turn(tmp_path / "calm", model), model)
    with (fault := EveryOtherTime(0, (), LOST)).installed():
        async with (turn := Turn(tmp_path / "lost", model)).host() as host:
            await turn.take(host)
            await expected.check(turn, host, [])
    assert fault.passed > 15


async def until_let_go(turn):
    held = "SELECT 1 FROM leases UNION SELECT 1 FROM runs WHERE status = 'running' AND owner != ''"
    async with asyncio.timeout(20):
        while sql(turn, held):  # noqa: ASYNC110 - another connection
            await asyncio.sleep(0.005)


async def test_a_host_lets_go_of_its_run_and_chat_once_the_disk_has_room(tmp_path, model, first):
    turn, fault = Turn(tmp_path / "full", model), Fault(9, ("statement",), FULL, lasting=math.inf)
    async with turn.host() as host:
        with fault.installed():
            assert is_clear(await failure_of(turn, host, {}), turn, FULL[1])
        fault.mend()
        await until_let_go(turn)
        assert await first.recover(turn)


@pytest.mark.sqlite
async def test_a_database_that_really_is_full(tmp_path, model, first, second):
    """With room for one page more each time."""
    ((pages,),), connect = sql(first.turn, "PRAGMA page_count"), sqlite3.connect

    def limited(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute(f"PRAGMA max_page_count = {pages + room}")
        return connection

    for room in count():
        turn, published = Turn(tmp_path / f"room{room}", model, after=first.turn), {}
        async with turn.host() as host:
            with patch("sqlite3.connect", limited):
                error = await failure_of(turn, host, published)
        if error is None:
            break
        assert is_clear(error, turn, FULL[1])
        await second.recover(turn, published)
    print(f"{room} full databases")
    assert room > 2
