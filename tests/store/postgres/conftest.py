import pytest

from tests.support.postgres import PostgresServer


@pytest.fixture(scope="session")
def server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("STORE_URL", url := server.fresh_url())
    return url
