"""A scripted Chat Completions server on a real socket. Its own thread lets it serve any caller."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


@dataclass
class Status:
    """An HTTP error."""

    code: int
    message: str = "No."
    headers: dict = field(default_factory=dict)


@dataclass
class Answer:
    """A reply, in full detail."""

    text: str | None = None
    calls: list = field(default_factory=list)
    finish: str | None = None
    usage: tuple | None = None


class Held:
    """A reply that waits until `release`."""

    def __init__(self, reply="Held."):
        self.reply, self.asked, self._released = reply, threading.Event(), threading.Event()

    def release(self):
        self._released.set()

    def __call__(self, request):
        self.asked.set()
        self._released.wait(30)
        return self.reply


class Dripping(Held):
    """A streamed reply that says its words again and again, until `release`."""

    def chunks(self):
        while not self._released.wait(0.02):
            yield {"delta": {"content": self.reply}}
        yield {"delta": {}, "finish_reason": "stop"}


def call(tool, /, **args):
    return [(tool.replace(".", "_"), json.dumps(args))]


def write(content="The reply.", path="output/main.md", **more):
    return call("workspace.write_file", path=path, content=content, **more)


COMMIT = call("workspace.commit")
FINISH = call("workspace.finish")


def text_of(request):
    return "\n".join(message.get("content") or "" for message in request["messages"])


def last_of(request):
    return request["messages"][-1]["content"]


def tools_of(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


class ScriptedModel(ThreadingHTTPServer):
    """Each reply is text, a dict (sent as JSON), calls (add them with `+`), an `Answer`, a
    `Status`, or a function from the request to one of those. `otherwise` follows the script."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.ids = [], [], count(1)
        self.otherwise = Status(400, "The script has no more replies.")
        self._held = []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def says(self, *replies):
        self.replies += replies
        self._held += [reply for reply in replies if isinstance(reply, Held)]

    def config(self, stream=True, policy=None, servers=None, **model):
        return {
            "connections": {"desk": {"baseUrl": self.url, "stream": stream}},
            "models": {"*": {"connection": "desk", "modelId": "scripted", **model}},
            "policy": policy or {},
            "mcpServers": servers or {},
        }

    def close(self):
        for held in self._held:
            held.release()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.otherwise
        with suppress(IndexError):
            reply = self.server.replies.pop(0)
        if isinstance(reply, Dripping):
            return self._drip(reply)
        while callable(reply):
            reply = reply(request)
        if isinstance(reply, Status):
            body = json.dumps({"error": {"message": reply.message}})
            return self._send(reply.code, "application/json", body, reply.headers)
        if isinstance(reply, list):
            reply = Answer(calls=reply)
        elif not isinstance(reply, Answer):
            reply = Answer(reply if isinstance(reply, str) else json.dumps(reply))
        self._answer(request, reply)

    def _drip(self, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for choice in reply.chunks():
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def _answer(self, request, reply):
        message = {"role": "assistant", "content": reply.text}
        if reply.calls:
            message["tool_calls"] = [
                {
                    "index": index,
                    "id": f"call_{next(self.server.ids)}",
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                }
                for index, (name, arguments) in enumerate(reply.calls)
            ]
        prompt, output = reply.usage or (len(text_of(request)) // 4, 10)
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        is_stream = request.get("stream")
        choice = {"index": 0, "delta" if is_stream else "message": message, "finish_reason": finish}
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        body = json.dumps({"choices": [choice], "usage": usage})
        if is_stream:
            self._send(200, "text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n")
        else:
            self._send(200, "application/json", body)

    def _send(self, status, kind, body, headers=None):
        self.send_response(status)
        fields = {"Content-Type": kind, "Content-Length": len(body.encode()), **(headers or {})}
        for name, value in fields.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())
