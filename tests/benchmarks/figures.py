"""Run the benchmarks that the manual quotes, and on request put their output in its place.

A page names one in a comment, `<!-- benchmark NAME ARGUMENTS -->`, and what follows, up to
`<!-- end -->`, is what that script printed.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- benchmark (?P<name>\w+)(?P<arguments>.*?) -->\n)(?s:.*?)(<!-- end -->)")


def blocks():
    for page in sorted((ROOT / "docs").glob("*.md"), key=lambda p: p.name != "performance.md"):
        for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
            yield page, block


def measure(name, arguments, programs):
    words = [word.format(**programs) for word in shlex.split(arguments)]
    script = ROOT / "tests" / "benchmarks" / f"{name}.py"
    # Start-up is timed with bytecode cached, as users have it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(
        [sys.executable, script, *words],
        cwd=ROOT,
        env=environment | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )


def write(page, block, output):
    text = page.read_text(encoding="utf-8")
    page.write_text(text.replace(block[0], f"{block[1]}\n{output}\n\n{block[4]}"), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these scripts")
    parser.add_argument("--write", action="store_true", help="update the pages")
    parser.add_argument("--peers-python", default=".venv-peers/bin/python")
    parser.add_argument("--pdl-lint", default=".venv-pdl/bin/pdl-lint")
    options = parser.parse_args()
    if unknown := set(options.names) - {block["name"] for _, block in blocks()}:
        parser.error(f"no page quotes {', '.join(sorted(unknown))}")
    failed = []
    for page, block in blocks():
        if options.names and block["name"] not in options.names:
            continue
        print(f"## {block['name']}\n", flush=True)
        began = time.monotonic()
        done = measure(block["name"], block["arguments"], vars(options))
        print(f"{done.stdout}\n({time.monotonic() - began:.0f} s)\n", flush=True)
        if done.returncode:
            failed.append(block["name"])
        if options.write and done.stdout.strip():
            write(page, block, done.stdout.strip())
    return f"Missed a target, or failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
