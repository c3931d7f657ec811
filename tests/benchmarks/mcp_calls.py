"""What a plan adds to an MCP call, over the SDK alone, with the server kept running.

It prints Markdown, and exits with 1 if that passes the target on either transport.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

import callsheet

CALLS = 100
REPEATS = 15
TARGET_MS = 2
SERVER = str(Path(__file__).parents[1] / "mcp" / "notes_server.py")


def plan_in(folder):
    nodes = [{"id": f"c{n}", "tool": "mcp.notes.add", "args": {"a": n}} for n in range(CALLS)]
    reply = {"path": "output/main.md", "content": f"{{{{ nodes.c{CALLS - 1}.text }}}}"}
    nodes.append({"id": "say", "tool": "workspace.write_file", "args": reply})
    profile = {"tools": {"allow": ["workspace.*", "mcp.notes.add"]}}
    (path := folder / "plan.yaml").write_text(
        json.dumps({"kind": "Plan", "id": "b", "profileId": profile, "nodes": nodes})
    )
    return callsheet.compile(path)


async def measure(folder, title, target, settings):
    plan, config = plan_in(folder), {"mcpServers": {"notes": settings | {"autoApprove": ["add"]}}}
    async with Client(target) as client, callsheet.Host(folder / title, config=config) as host:

        async def alone():
            results = [await client.call_tool("add", {"a": n}) for n in range(CALLS)]
            return results[-1].content[0].text

        async def planned():
            return (await (await host.start(plan)).result()).reply

        times = {alone: [], planned: []}
        for _ in range(REPEATS + 1):
            for work, taken in times.items():
                began = time.perf_counter()
                if await work() != str(CALLS):
                    raise SystemExit(f"The calls did not all succeed: {work.__name__}, {title}.")
                taken.append(1000 * (time.perf_counter() - began) / CALLS)
    sdk, ours = (median(taken[1:]) for taken in times.values())
    print(f"| {title} | {sdk:.2f} | {ours:.2f} | {ours - sdk:.2f} |", flush=True)
    return ours - sdk


async def measure_both(folder, url):
    print("| Transport | SDK alone, ms a call | Through a plan | Added |\n" + "| --- " * 4 + "|")
    program = {"command": sys.executable, "args": [SERVER]}
    return [
        await measure(folder, "stdio", StdioServerParameters(**program), program),
        await measure(folder, "HTTP", url, {"url": url}),
    ]


def main():
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        number, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        with subprocess.Popen([sys.executable, SERVER, str(number)], pass_fds=[number]) as server:
            try:
                added = asyncio.run(measure_both(Path(folder), url))
            finally:
                server.terminate()
    if max(added) > TARGET_MS:
        raise SystemExit(f"The target is at most {TARGET_MS} ms more than the SDK alone.")


if __name__ == "__main__":
    main()
