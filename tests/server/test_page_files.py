"""What holds of the page's files, with no browser."""

import re
from importlib.resources import files

PAGE = files("callsheet.server") / "page"
MODULES = {file.name: file.read_text("utf-8") for file in PAGE.iterdir() if file.suffix == ".js"}


def test_the_page_names_every_module():
    named = re.findall(r'"([\w-]+\.js)"', (PAGE / "index.html").read_text("utf-8"))
    assert sorted(named) == sorted(MODULES)


def test_no_module_can_turn_text_into_markup():
    sinks = re.compile(r"HTML|DOMParser|document\.write|createContextualFragment|srcdoc")
    assert [name for name, text in MODULES.items() if sinks.search(text)] == []
