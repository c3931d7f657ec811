import pytest

from tests.support.postgres import PostgresServer
from tests.support.temporal import Cluster, Temporal


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def cluster(tmp_path, temporal, postgres, model, monkeypatch):
    monkeypatch.setenv("CLUSTER_STORE", postgres.fresh_url())
    config = {**model.config(), "store": {"urlEnv": "CLUSTER_STORE", "leaseSeconds": 2}}
    with Cluster(tmp_path, temporal, config, heartbeatSeconds=2) as cluster:
        yield cluster
