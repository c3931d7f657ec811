import pytest
import pytest_asyncio

from tests.lsp.editor import CURSOR, started

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODULE = '''\
from dataclasses import dataclass

import callsheet


@dataclass
class Place:
    town: str


@dataclass
class Forecast:
    degrees: int


@callsheet.tool(name="host.weather")
def weather(place: Place, days: int = 1) -> Forecast:
    """Tells the weather."""
    return Forecast(20)
'''
PLAN = """\
kind: Plan
id: turn
commit: false
inputs: {careful: boolean}
profileId: {tools: {allow: [host.*, mcp.notes.*]}}
nodes:
  - {id: sky, tool: host.weather, args: {place: {town: Bree}}}
  - {id: found, tool: mcp.notes.search, args: {query: inn}}
  - {id: maybe, when: inputs.careful, prompt: Think., returns: {gist: string}}
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "own_tools.py").write_text(MODULE)
    async with started(home, "--tools", str(home / "own_tools.py")) as editor:
        yield editor


@pytest.fixture
def path(tmp_path):
    (tmp_path / "plan.yaml").write_text(PLAN)
    return tmp_path / "plan.yaml"


def node(text):
    return f"{PLAN}  - {{id: new, {text}}}\n".replace("|", CURSOR)


async def test_host_tools_and_mcp_names_lint_clean(editor, path):
    assert await editor.type(path, PLAN) == []


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("tool: host.|", {"host.weather", "dice.roll"}),
        ("tool: host.weather, args: {d|: 1}", {"place", "days"}),
        ("tool: host.weather, args: {place: {t|: x}}", {"town"}),
        ("prompt: Hi., when: nodes.sky.|", {"degrees"}),
        ("prompt: Hi., when: nodes.found.|", {"text", "structured", "file"}),
    ],
)
async def test_completion_knows_them(editor, path, text, offered):
    assert offered <= (await editor.complete(path, node(text))).keys()


async def test_hover_describes_a_host_tool(editor, path):
    said = await editor.hover(path, node("tool: host.wea|ther"))
    assert said == "Tells the weather.\n\nArguments: place, days."


async def test_hover_knows_what_a_condition_has_proved_as_the_linter_does(editor, path):
    reader = 'prompt: "{{ nodes.may|be }}"'
    assert "if defined" in await editor.hover(path, node(reader))
    assert "if defined" not in await editor.hover(path, node(f"when: inputs.careful, {reader}"))


async def test_a_test_is_held_to_what_an_mcp_tool_gives(editor, path):
    test = "---\nkind: Test\nid: t\ninputs: {careful: true}\n"
    test += "turns: [{message: Hi, expect: [nodes.found.txet]}]\n"
    assert [each.code for each in await editor.type(path, PLAN + test)] == ["unknown-field"]
