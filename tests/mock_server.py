"""A chat server on loopback whose answers a test decides."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_chat_response(text, finish="stop", prompt_tokens=0, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 3}}, {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_metadata(None)

    def send_metadata(self, body):
        """Answer from `metadata`, which maps a path to a payload or to a function from the body to a response."""
        self.server.metadata_paths.append(path := self.path.partition("?")[0])
        default = {"data": self.server.models} if path.endswith("/models") else lambda _: (404, {}, {})
        route = self.server.metadata.get(path, default)
        self.send(*(route(body) if callable(route) else (200, route, {})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/chat" not in self.path:
            self.send_metadata(body)
            return
        self.server.seen.append((dict(self.headers), body))
        self.server.paths.append(self.path)
        self.send(*self.server.answer(body))

    def do_CONNECT(self):
        self.send_metadata(None)

    def send(self, status, payload, headers):
        data = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            for byte in data if self.server.pause_between_bytes and self.command == "POST" else ():
                self.wfile.write(bytes([byte]))
                time.sleep(self.server.pause_between_bytes)
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    pause_between_bytes = 0
    models = ()


@contextmanager
def run_mock_server(answer, metadata=None):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.answer, server.seen, server.paths, server.url = (
            answer,
            [],
            [],
            f"http://127.0.0.1:{server.server_port}/v1",
        )
        server.metadata, server.metadata_paths = metadata or {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
