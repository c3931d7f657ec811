"""Do what the README and the tutorial say, with the scripted model in place of `local`."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import callsheet

ROOT = Path(__file__).parents[2]
# A fenced block, and the paragraph before it, which names the file that the block is saved as.
BLOCK = re.compile(r"((?:^.+\n)+)\n```(\w+)\n((?s:.*?))^```", re.MULTILINE)
REPLY = "A ship, and too close to the rocks."


@pytest.fixture
def shell(tmp_path, model):
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(model.config()))
    model.otherwise = lambda request: (
        {"weather": "foggy"} if "response_format" in request else REPLY
    )

    def run(line):
        program, *arguments = shlex.split(line.removesuffix(" --model local"))
        assert program == "callsheet"
        main = "from callsheet.cli import main; main()"
        command = [sys.executable, "-c", main, "--config", config, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run


def test_the_tutorial_builds_a_working_pack(tmp_path, shell, model):
    (tmp_path / "lighthouse").mkdir()
    printed = {}
    for lead, language, body in BLOCK.findall((ROOT / "docs/tutorial.md").read_text("utf-8")):
        if language != "sh":
            (tmp_path / re.search(r"`(lighthouse/.+?)`", lead)[1]).write_text(body, "utf-8")
            continue
        for line in body.splitlines():
            done = shell(line)
            assert done.returncode == 0, f"{line}\n{done.stderr}"
            printed[line] = done.stdout

    assert "Gull Rock" in model.requests[-1]["messages"][0]["content"]
    log = printed["callsheet cat last persist/log.md"]
    assert log.splitlines() == ["Turn 1: foggy", "Turn 2: foggy"]
    last_message = json.loads(printed["callsheet chats export night"].splitlines()[-1])
    assert last_message["swipes"] == [REPLY, REPLY]

    plan = tmp_path / "lighthouse/plan.yaml"
    plan.write_text(plan.read_text("utf-8").replace("look.weather", "look.wether"), "utf-8")
    linted = shell("callsheet lint lighthouse --format json")
    assert linted.returncode == 1
    assert "weather" in json.loads(linted.stdout)[0]["help"]


def test_the_readme_shows_the_plan_that_the_demo_runs():
    shown = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    assert shown in (ROOT / "specs/tavern/plan.yaml").read_text("utf-8")


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), name


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / name for name, _ in links(PAGES[0])}


def test_the_strict_configuration_is_accepted(tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/safety.md").read_text("utf-8"), re.S)
    (tmp_path / "config.yaml").write_text(text)
    assert callsheet.Host(tmp_path).config.policy.budget.max_model_calls == 20
