"""What docs/tauritavern.md tells a newcomer to type."""

import re
import shlex
from pathlib import Path

import callsheet
from tests.cli.shell import Shell
from tests.support.model import COMMIT, FINISH, write
from tests.tavern.made import profile, saved

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "tauritavern.md").read_text("utf-8")


def test_an_exported_profile_is_imported_and_run(stage, model, monkeypatch):
    monkeypatch.chdir(stage.folder)
    saved(stage.folder, profile(), "profile.json")
    config = saved(stage.folder, model.config(), "config.yaml")
    model.says(write("It creaks.") + COMMIT + FINISH)
    for line in re.search(r"(?s)```sh\n(.*?)```", PAGE)[1].splitlines():
        done = Shell()("--config", config, *shlex.split(line)[1:])
        assert done.status == 0, done.err
    assert done.out == "It creaks.\n"


def test_every_call_that_it_names_exists():
    methods = set(re.findall(r"`host\.(\w+)`", PAGE))
    assert methods and methods <= set(dir(callsheet.Host))
    # The server's own tests hold its page to its routes.
    served = (DOCS / "server.md").read_text("utf-8")
    request = r"`((?:GET|POST) /api/[\w/]+)"
    assert set(re.findall(request, PAGE)) <= set(re.findall(request, served))
