"""An OTLP/HTTP receiver on loopback, which decodes what the real exporter sends."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(ThreadingHTTPServer):
    """It answers only while `answers` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "no_proxy": "127.0.0.1",
        }
        self.posts, self.answers = [], threading.Event()
        self.answers.set()
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    @property
    def batches(self):
        requests = (ExportTraceServiceRequest.FromString(body) for *_, body in self.posts)
        return [batch for request in requests for batch in request.resource_spans]

    @property
    def spans(self):
        return [s for batch in self.batches for scope in batch.scope_spans for s in scope.spans]

    def __exit__(self, *_):
        self.answers.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answers.wait(30)
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def attributes(holder):
    values = ((each.key, each.value) for each in holder.attributes)
    return {key: getattr(value, value.WhichOneof("value")) for key, value in values}
