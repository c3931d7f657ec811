import os
from pathlib import Path

import pytest

from tests.support import on_postgres
from tests.support.model import ScriptedModel
from tests.support.postgres import PostgresServer
from tests.support.stage import Stage


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep every store in PostgreSQL")


def pytest_runtest_setup(item):
    if item.config.getoption("postgres") and item.get_closest_marker("sqlite"):
        pytest.skip("it is about SQLite")


@pytest.fixture(scope="session", autouse=True)
def _stores_on_postgres(request):
    if not request.config.getoption("postgres"):
        yield
        return
    # This server is never crashed, so it need not sync.
    with PostgresServer(fsync="off", autovacuum="off") as server:
        os.environ[on_postgres.VARIABLE] = server.url
        on_postgres.install()
        yield


@pytest.fixture
def corpus():
    """The folder of real files and recorded traffic, which is not part of this repository."""
    if not (folder := os.environ.get("CALLSHEET_CORPUS")):
        pytest.skip("CALLSHEET_CORPUS is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test may read the config, or write to the store, of whoever runs it."""
    monkeypatch.setenv("CALLSHEET_HOME", str(tmp_path / "home"))


@pytest.fixture
def model():
    model = ScriptedModel()
    yield model
    model.close()


@pytest.fixture
def stage(tmp_path, model):
    return Stage(tmp_path, model)
