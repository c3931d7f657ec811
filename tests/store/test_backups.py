import os
import stat

import pytest

import callsheet
from tests.cli.shell import posix_only
from tests.host.plans import REPLY, asked, refusal, sql
from tests.host.test_memory import turn
from tests.support.model import Held

pytestmark = pytest.mark.sqlite


async def test_a_backup_made_during_a_run_opens_whole_and_resumes(stage, model):
    await turn(stage, "a")
    model.says(held := Held(), "Again.")
    (restored := stage.folder / "restored").mkdir()
    async with stage.host() as host:
        run = await host.start(stage.compile(REPLY), chat="c", message="More.")
        await asked(held)
        events = await host.events(run.id)
        assert await host.backup(restored / "store.sqlite") > 0
        held.release()
    assert [path.name for path in restored.iterdir()] == ["store.sqlite"]
    stage.home = restored
    async with stage.host() as host:
        assert [each.status for each in await host.runs()] == ["interrupted", "completed"]
        assert await host.events(run.id) == events
        assert (await (await host.resume(run.id)).result()).reply == "Again."
    assert sql(stage, "PRAGMA journal_mode") == [("wal",)]
    assert await turn(stage, "b") == "ab"


async def test_refusals_leave_nothing_behind(stage):
    (out := stage.folder / "out").mkdir()
    (out / "mine").write_text("Mine.")
    async with stage.host() as host:
        assert (await refusal(host.backup(out / "new"))).code == "backup.no_store"
    await stage.play(REPLY, "Hi.")
    async with stage.host() as host:
        assert (await refusal(host.backup(out / "mine"))).code == "backup.exists"
        assert (await refusal(host.backup(out / "no/new"))).code == "backup.unwritable"
    ((page, size),) = sql(
        stage, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'runs'"
    )
    with (stage.home / "store.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    async with stage.host() as host:
        assert (await refusal(host.backup(out / "new"))).code == "backup.failed"
    assert {path.name: path.read_text() for path in out.iterdir()} == {"mine": "Mine."}


@posix_only
@pytest.mark.parametrize("umask", [0, 0o022, 0o077])
async def test_everything_in_the_home_folder_is_private(stage, model, umask):
    plan, config = stage.compile(REPLY), model.config() | {"requestLog": "logs/requests.jsonl"}
    model.says("Hi.")
    earlier = os.umask(umask)
    try:
        async with callsheet.Host(stage.home, config=config) as host:
            await (await host.start(plan, chat="c", message="Hi.")).result()
            await host.backup(stage.home / "copy")
            modes = {
                p: stat.S_IMODE(p.stat().st_mode) for p in [stage.home, *stage.home.rglob("*")]
            }
    finally:
        os.umask(earlier)
    assert {"owners", "store.sqlite-wal", "copy", "requests.jsonl"} <= {p.name for p in modes}
    assert modes == {path: 0o700 if path.is_dir() else 0o600 for path in modes}
