import re
import socket

import httpx
import pytest

from callsheet.core import limits
from tests.server.serving import pack, refusal
from tests.support.model import ScriptedModel
from tests.support.server import Served
from tests.support.stage import Stage

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("guards"), model := ScriptedModel())
    with Served(stage, pack(stage), allowed_hosts=["Desk.test"]) as served:
        served.folder = stage.folder
        yield served
    model.close()


def test_every_route_but_the_page_needs_the_token(served):
    paths = served.client.get("/api/openapi.json").json()["paths"]
    routes = [(verb, re.sub(r"\{\w+\}", "x", path)) for path in paths for verb in paths[path]]
    with httpx.Client(base_url=served.url, trust_env=False, verify=False) as stranger:
        for verb, path in [*routes, ("GET", "/api/openapi.json"), ("POST", "/"), ("GET", "/x")]:
            assert refusal(stranger.request(verb, path)) == (401, "server.unauthorized")
        assert stranger.get(f"/api/runs?token={served.token}").status_code == 401
        page = stranger.get("/")
        assert page.headers["content-type"] == "text/html; charset=utf-8"
        script = stranger.get(re.search(r'src="(.*?\.js)"', page.text)[1])
        assert script.headers["content-type"] == "text/javascript; charset=utf-8"


@pytest.mark.parametrize(
    "given", ["", "Bearer", "Basic TOKEN", "Bearer TOKENx", "Bearer é", "TOKEN"]
)
def test_a_wrong_token_is_refused(served, given):
    header = given.replace("TOKEN", served.token).encode()
    assert served.client.get("/api/runs", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "localhost:8787", 200),
        ("Host", "[::1]:8787", 200),
        ("Host", "desk.test", 200),
        ("Host", "other.test", 403),
        ("Host", "localhost.other.test", 403),
        ("Host", "other.test@localhost", 403),
        ("Origin", "URL", 200),
        ("Origin", "https://desk.test", 200),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "http://other.test", 403),
        ("Origin", "null", 403),
    ],
)
def test_host_and_origin_are_checked(served, header, value, status):
    response = served.client.get("/api/runs", headers={header: value.replace("URL", served.url)})
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "unsafe" not in response.headers["content-security-policy"]
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "access-control-allow-origin" not in response.headers


def test_headers_without_end_are_refused(served):
    url = httpx.URL(served.url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nA: ".ljust(limits.REQUEST_HEAD_BYTES + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 4")


def test_a_large_body_is_refused_before_it_is_read(served, monkeypatch):
    url = httpx.URL(served.url)
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"Authorization: Bearer {served.token}\r\nContent-Length: {limits.REQUEST_BYTES + 1}"
        connection.sendall(f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    chunked = served.client.post("/api/runs", content=iter([b" " * 600] * 2), headers=JSON)
    assert refusal(chunked) == (413, "request.too_large")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"[" * 100_000, "request.too_deep"),
        (rb'["\\",' + b"[" * 70, "request.too_deep"),
        (b"[" + b"0," * limits.REQUEST_MARKS + b"0]", "request.too_large"),
        (rb'{"plan": "\"' + b"[" * 70 + b'"}', "plan.not_found"),
        ('{"plan": "scene"}'.encode("utf-16"), "request.invalid"),
        (b'{"plan": "\xff"}', "request.bad_request"),
        (rb'{"plan": "scene", "inputs": {"\ud800": 1}}', "request.invalid"),
        (rb'{"plan": "scene", "\ud800": 1}', "request.invalid"),
        (b'{"plan": "scene", "inputs": {"length": NaN}}', "input.invalid"),
        (b'{"plan": "scene", "inputs": {"length": ' + b"9" * 5000 + b"}}", "request.bad_request"),
        (b'{"plan": ', "request.invalid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused(served, body, code):
    assert refusal(served.client.post("/api/runs", content=body, headers=JSON))[1] == code


def test_no_request_names_a_file(served):
    client, file = served.client, str(served.folder / "scene/plan.yaml")
    for path, more in [("runs", {}), ("lint", {}), ("preview", {"node": "draft"})]:
        response = client.post(f"/api/{path}", json={"plan": file, **more})
        assert refusal(response) == (404, "plan.not_found")
    fork = client.post("/api/runs/last/fork", json={"plan": file, "node": "draft"})
    assert refusal(fork) == (404, "plan.not_found")
    for key, value in [("card", file), ("preset", file), ("lorebooks", [file]), ("model", "local")]:
        response = client.post("/api/runs", json={"plan": "scene", key: value})
        assert refusal(response) == (400, "request.invalid") and key in response.text
    assert refusal(client.get("/%2e%2e/app.py")) == (404, "request.not_found")


def test_every_error_has_the_one_shape(served, monkeypatch, caplog):
    assert refusal(wrong := served.client.put("/api/tools")) == (405, "request.method_not_allowed")
    assert "GET" in wrong.headers["allow"]
    assert "application/json" in served.client.post("/api/runs", data={"plan": "scene"}).text
    monkeypatch.setattr(served.site.host, "tools", None)
    assert refusal(failed := served.client.get("/api/tools")) == (500, "server.failed")
    assert "TypeError" in caplog.text and "TypeError" not in failed.text
    assert served.token not in caplog.text
