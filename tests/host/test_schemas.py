from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from callsheet.cli.app import app
from callsheet.host.authoring.schemas import schemas
from callsheet.spec.documents import Header

ROOT = Path(__file__).parents[2]
FILES = sorted([*ROOT.glob("stdlib_profiles/*.yaml"), *ROOT.glob("specs/**/*.yaml")])


def faults(name, text):
    validator = Draft7Validator(schemas()[name])
    documents = filter(None, YAML(typ="safe").load_all(text))
    return [error.message for each in documents for error in validator.iter_errors(each)]


def test_the_published_schemas_are_current(tmp_path):
    assert CliRunner().invoke(app, ["schema", str(tmp_path / "new")]).exit_code == 0
    made, kept = (
        {file.name: file.read_text("utf-8") for file in folder.iterdir()}
        for folder in (tmp_path / "new", ROOT / "specs/schemas")
    )
    is_current = made == kept
    assert is_current, "Run `callsheet schema specs/schemas`."


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = CliRunner().invoke(app, ["schema", str(tmp_path / "file")])
    assert done.exception.code == "output.unwritable"


@pytest.mark.parametrize("name", ["document", "pack", "config"])
def test_every_key_has_a_description(name):
    Draft7Validator.check_schema(root := schemas()[name])
    models = [root, *root["definitions"].values(), *(c["then"] for c in root.get("allOf", ()))]
    keys = [(m.get("title"), *pair) for m in models for pair in m.get("properties", {}).items()]
    assert keys
    assert [(title, key) for title, key, part in keys if not part.get("description")] == []


def test_every_kind_has_a_body():
    cases = schemas()["document"]["allOf"]
    kinds = Header.model_json_schema()["properties"]["kind"]["enum"]
    assert {case["if"]["properties"]["kind"]["const"] for case in cases} == set(kinds)


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_what_we_ship_is_valid(file):
    name = file.stem if file.stem in ("pack", "config") else "document"
    assert faults(name, file.read_text("utf-8")) == []


PLAN = "{kind: Plan, id: a, inputs: {n: integer}, nodes: [{id: b, prompt: Hi, retries: 1}]}"
FRAME = "{kind: Profile, id: a, context: {components: [{type: Text, text: Hi}]}}"
CONFIG = "models: {a: {connection: b, modelId: c}}"


@pytest.mark.parametrize(
    ("name", "sound", "right", "wrong"),
    [
        ("document", PLAN, "Plan", "plan"),
        ("document", PLAN, "id: a,", ""),
        ("document", PLAN, "prompt", "promt"),
        ("document", PLAN, "retries: 1", "write_to: a"),
        ("document", PLAN, "retries: 1", "retries: many"),
        ("document", PLAN, "retries: 1", "retries: -1"),
        ("document", PLAN, "retries: 1", "tool: dice.roll"),
        ("document", PLAN, "integer", "int"),
        ("document", "{kind: Plan, id: a, mode: free}", "free", "strict"),
        ("document", FRAME, "Text", "Txet"),
        ("document", FRAME, "text: Hi", "last: 3"),
        ("pack", "{name: a, main: b}", "main", "mian"),
        ("config", CONFIG, "modelId", "model"),
    ],
)
def test_a_typical_mistake_fails(name, sound, right, wrong):
    assert faults(name, sound) == []
    assert faults(name, sound.replace(right, wrong))
