"""A run is never left with an owner that does not drive it, nor driven by one that seems dead."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.host.plans import REPLY, asked, refusal
from tests.recovery.scene import Turn
from tests.support.model import Held


@pytest.mark.sqlite
async def test_giving_up_on_a_resume_that_waits_for_the_store_claims_nothing(tmp_path, model):
    await (turn := Turn(tmp_path / "turn", model)).play(approve=False)
    async with turn.host() as host:
        with closing(sqlite3.connect(turn.home / "store.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(host.resume("last"), 0.1)
        await host.rename_chat("c", "d")
        assert (await host.find("last")).status == "waiting"


@pytest.mark.sqlite
async def test_an_owner_that_could_not_make_its_lock_says_so_and_makes_it_later(stage, model):
    model.says(held := Held())
    async with stage.host() as host, stage.host() as onlooker:
        await host.runs()
        (obstacle := stage.home / "owners").touch()
        assert (await refusal(host.start(stage.compile(REPLY)))).code == "store.write_failed"
        obstacle.unlink()
        await host.start(stage.compile(REPLY))
        await asked(held)
        status = (await onlooker.find("last")).status
        held.release()
    assert status == "running"
