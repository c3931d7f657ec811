import json
import re
from pathlib import Path

import pytest

from tests.cli.shell import ONE_NODE, Shell
from tests.store.postgres.places import rows

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/cluster.md").read_text(encoding="utf-8").partition("\n## PostgreSQL\n")[2]


def test_the_manuals_move_to_postgresql(url, stage, model, monkeypatch):
    shell, model.otherwise = Shell(), "Hello."
    stage.home.mkdir()
    written = "".join(f"{key}: {json.dumps(value)}\n" for key, value in model.config().items())
    (stage.home / "config.yaml").write_text(written)
    assert shell("run", stage.file(ONE_NODE), "--chat", "c", "-m", "Hi.").status == 0
    before = shell("runs", "--json").json

    monkeypatch.setenv("CALLSHEET_STORE", url)
    (stage.home / "config.yaml").write_text(
        written + re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
    )
    assert shell("test", ROOT / "specs/tracker").status == 0
    assert rows(url, "SELECT 1 FROM pg_tables WHERE schemaname = current_schema") == []

    assert shell("runs", "--json").json == []
    assert "Copied 1 run and 1 chat" in shell("store", "copy").err
    assert shell("runs", "--json").json == before
    assert "store.not_empty" in shell("store", "copy").err
