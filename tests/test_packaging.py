import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_would_hold_every_package():
    """An editable install finds a package that is not listed, so no other test would notice."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    found = {
        ".".join(filter(None, (name, *path.parent.relative_to(ROOT / folder).parts)))
        for name, folder in settings["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(settings["packages"])
