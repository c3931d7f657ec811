import pytest

from callsheet.core.errors import CallsheetError
from callsheet.spec.base import Model
from callsheet.spec.host_settings import load_settings

KEY = "sk-0123456789abcdef"


class Connection(Model):
    base_url: str
    stream: bool = True


class Settings(Model):
    connections: dict[str, Connection] = {}
    limit: int | list[int] = 1


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings(tmp_path / "config.yaml", Settings)

    return load


def test_settings_load_and_may_be_empty(load):
    assert load("connections: {desk: {baseUrl: here}}").connections["desk"].base_url == "here"
    assert load("# Nothing yet.\n") == Settings()


def test_a_misspelt_key_is_placed(load):
    with pytest.raises(CallsheetError, match=r"(?s)config\.yaml:3:5.*`baseUrl`") as raised:
        load("connections:\n  desk:\n    base_url: here\n")
    assert raised.value.code == "config.invalid"


@pytest.mark.parametrize(
    "text",
    [
        "connections: {desk: {baseUrl: here, apiKey: KEY}}",
        "connections: {desk: {baseUrl: here, stream: KEY}}",
        "connections: {desk: {baseUrl: here, apiKey:KEY}}",
        "connections: {KEY: 1}",
        "limit: KEY",
        "limit: *KEY",
        "limit: !KEY! 1",
        'limit: "KEY',
        "KEY: 1\nKEY: 2",
        "limit: 1\n---\nKEY",
        "KEY",
    ],
)
def test_no_error_holds_a_key(load, text):
    with pytest.raises(CallsheetError, match=r"config\.yaml:\d+:\d+") as raised:
        load(text.replace("KEY", KEY))
    assert KEY[3:] not in repr(raised.value.failure)
    assert raised.value.__context__ is None


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CallsheetError, match=r"none\.yaml"):
        load_settings(tmp_path / "none.yaml", Settings)
