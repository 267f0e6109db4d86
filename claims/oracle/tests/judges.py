"""A mock OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-5f2c9a71"


def files_with_key(folder):
    return [p for p in folder.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]


def sensible(prompt):
    if "VERDICT" in prompt:
        guess = prompt.splitlines()[1]
        return f"VERDICT: {'yes' if 'submarine' in guess or 'owl' in guess else 'no'}"
    return f"QUIRK: it likes {json.loads(prompt.splitlines()[2])}"


def completion(text, finish="stop"):
    return 200, {"choices": [{"finish_reason": finish, "message": {"content": text}}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.limits.append({k: v for k, v in body.items() if k.startswith("max_")})
        prompt = body["messages"][0]["content"]
        self.server.seen.append(({k.lower(): v for k, v in self.headers.items()}, prompt))
        reply = self.server.script.pop(0) if self.server.script else completion(sensible(prompt))
        if reply == "silence":
            self.server.closing.wait()
            return
        self.send_response(reply[0])
        self.send_header("content-type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply[1]).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Gives the replies in `script`, and then sensible ones."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen, server.limits = [], [], []
        server.closing = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
