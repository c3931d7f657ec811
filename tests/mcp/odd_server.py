"""A server of the 2025 protocol that can go wrong in many ways. It needs no SDK, so starts fast."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODE = sys.argv[1] if sys.argv[1:] else ""
PLAIN = {"type": "object"}
ACTS = ["pid", "env", "die", "hang", "ask", "flood", "media", "garble", "deep", "cut"]
TOOLS = [
    *((name, PLAIN) for name in [*ACTS, "a.b", "a_b", "天気 now", "x" * 100, "twin", "twin", "a*"]),
    ("either", {"type": "object", "anyOf": [{"properties": {"n": {"const": 1}}}]}),
    (
        "lists",
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "properties": {"any": {"type": "array"}, "pair": {"items": [{"type": "string"}]}},
        },
    ),
    ("dangling", {"type": "object", "properties": {"a": {"$ref": "#/$defs/missing"}}}),
    ("mistyped", {"type": "object", "properties": {"a": {"type": "str"}}}),
    ("rootless", {"properties": {}}),
    ("scalar", {"type": "string"}),
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def record(pid):
    with Path("pids").open("a") as file:
        print(pid, file=file)


def die():
    record(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid)
    sys.exit(f"\x1b[31mBad token\x1b[0m {os.environ.get('TOKEN')}\x07")


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path("hanging").touch()
    time.sleep(60)


def act(name, args):
    text = name
    if name == "pid":
        text = str(os.getpid())
    elif name == "env":
        text = json.dumps(dict(os.environ))
    elif name == "die":
        die()
    elif name == "hang":
        hang()
    elif name == "flood":
        text = "x" * args["size"]
    elif name == "ask":
        send(id="mine", method=args["method"], params=args["params"])
        text = sys.stdin.readline()
    elif name == "cut":
        text = "Half: \ud83d"
    elif name == "garble":
        return {"content": 7}
    elif name == "deep":
        return {"content": [], "structuredContent": json.loads('{"a":' * 150 + "1" + "}" * 150)}
    elif name == "media":
        blocks = [
            {"type": "audio", "data": "QUJD" * 100, "mimeType": "audio/wav"},
            {"type": "resource", "resource": {"uri": "odd://b", "blob": "REVG" * 2}},
            {"type": "resource_link", "uri": "data:image/png;base64,R0hJ", "name": "dot"},
        ]
        return {"content": blocks, "structuredContent": {"content": blocks, "none": None}}
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params):
    if method == "initialize":
        about = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        start = 0 if MODE == "endless" else int(params.get("cursor", 0))
        page = [{"name": name, "inputSchema": schema} for name, schema in TOOLS[start : start + 8]]
        return {"tools": page} | ({"nextCursor": str(start + 8)} if TOOLS[start + 8 :] else {})
    return act(params["name"], params.get("arguments")) if method == "tools/call" else None


record(os.getpid())
print("A banner, which is no message.", flush=True)
{"die": die, "hang": hang}.get(MODE, lambda: None)()
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        if (result := answer(request["method"], request.get("params", {}))) is None:
            send(id=request["id"], error={"code": -32601, "message": "No such method."})
        else:
            send(id=request["id"], result=result)
