"""A model that cannot be had gets a cause and a remedy. The hub here is a server of our own."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from paperclaims.measurements.errors import NotRun, ReleasedMissing
from paperclaims.measurements.evidence.released import ReleasedFile
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.store.store import file_digest

TOKEN = "hf_not_a_real_token"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, code, body = httpd.reply
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Error-Message", self.headers.get("Authorization", ""))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        yield httpd
        httpd.shutdown()


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    return server


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [
        (403, "GatedRepo", "it is gated. Accept its terms"),
        (404, "RepoNotFound", "Check the id"),
        (404, "RevisionNotFound", "no revision 'v9'"),
    ],
)
def test_a_refusal_gets_its_remedy_and_shows_no_token(hub, status, code, remedy):
    hub.reply = status, code, b""
    with pytest.raises(NotRun, match=remedy) as caught:
        fetch("some/model", "v9", ["config.json"])
    assert TOKEN not in str(caught.value)


def test_no_network_gets_its_remedy(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(NotRun, match="cannot be reached and it is not cached"):
        fetch("some/model", None, ["config.json"])


def test_a_released_file_is_downloaded_once_and_only_with_its_pinned_hash(server, lab, tmp_path):
    (tmp_path / "real").write_bytes(b'{"a": 1}')
    pinned = file_digest(tmp_path / "real")
    server.reply = 200, "", b'{"a": 1}'
    assert ReleasedFile("x/a.json", pinned, f"{server.url}/a").json(lab) == {"a": 1}
    server.reply = 200, "", b'{"a": 2}'
    assert ReleasedFile("x/a.json", pinned, f"{server.url}/a").json(lab) == {"a": 1}
    with pytest.raises(ReleasedMissing, match="no longer has its pinned hash"):
        ReleasedFile("x/b.json", pinned, f"{server.url}/b").json(lab)
    server.reply = 404, "", b""
    with pytest.raises(ReleasedMissing, match=r"cannot download .* --released"):
        ReleasedFile("x/c.json", pinned, f"{server.url}/c").json(lab)
