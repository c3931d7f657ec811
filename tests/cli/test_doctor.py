def test_a_missing_key_is_a_problem(shell, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    done = shell("doctor", "--model", "openai/gpt-x")
    assert (done.status, done.out.splitlines()) == (
        1,
        [
            "ok       config: It is valid.",
            "problem  connection openai: The connection `openai` needs a key: "
            "set the environment variable OPENAI_API_KEY.",
            "warning  role *: Not checked: see the connection `openai`.",
        ],
    )


def test_a_misspelt_connection_as_json(shell, stage):
    config = "connections: {}\nmodels: {default: {connection: desk, modelId: m}}"
    (stage.home / "config.yaml").write_text(config)
    done = shell("doctor", "--json")
    assert (done.status, done.json[-1]["code"]) == (1, "model.connection_unknown")


def test_an_empty_home_says_where_to_begin(shell, stage):
    (stage.home / "config.yaml").unlink()
    assert "Add `models` to config.yaml" in shell("doctor").out


def test_it_says_where_the_configuration_goes(shell, tmp_path):
    assert str(tmp_path / "bare" / "config.yaml") in shell("doctor", "--home", "bare").err
