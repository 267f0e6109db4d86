"""A Hugging Face Hub of our own on loopback, with repositories, revisions and faults."""

import json
import re
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from huggingface_hub import constants

TOKEN = "hf_not_a_real_token"
ROUTE = re.compile(
    r"(?:/api/models)?/(?P<id>[^/]+/[^/]+)"
    r"(?:/(?P<kind>revision|tree|resolve)/(?P<revision>[^/]+)/?(?P<file>.*))?"
)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        status, code, body, commit = (*hub.reply, "") if hub.reply else hub.answer(path)
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Error-Message", self.headers.get("Authorization", ""))
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET" and not (hub.cuts and "/resolve/" in path):
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    reply = None  # a status, an error code and a body with which to answer everything
    file_status = 200
    cuts = False  # whether a download breaks off

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.branches, self.commits = {}, {}

    def publish(self, name, files, revision="main"):
        """`files` are bytes by path. Until it is published, the branch main is empty."""
        contents = [name, {path: sha1(data).hexdigest() for path, data in files.items()}]
        commit = sha1(json.dumps(contents).encode()).hexdigest()
        self.commits[commit] = files
        self.branches.setdefault(name, {})[revision] = commit
        if "main" not in self.branches[name]:
            self.publish(name, {".gitattributes": b"*.bin filter=lfs\n"})

    def files(self, name, revision="main"):
        return self.commits[self.branches[name][revision]]

    def answer(self, path):
        asked = ROUTE.fullmatch(path)
        if not (asked and (branches := self.branches.get(asked["id"]))):
            return 404, "RepoNotFound", b"", ""
        revision = unquote(asked["revision"] or "main")
        if (files := self.commits.get(commit := branches.get(revision, revision))) is None:
            return 404, "RevisionNotFound", b"", ""
        if asked["kind"] == "resolve":
            return self.file_status, "", files[unquote(asked["file"])], commit
        about = {"id": asked["id"], "sha": commit}
        if asked["kind"] == "tree":
            about = [
                {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
                for name, data in files.items()
            ]
        return 200, "", json.dumps(about).encode(), commit

    def take_over(self, monkeypatch, cache):
        """Be the hub of this process and its children, with `cache` in place of the user's."""
        address = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        variables = {"ENDPOINT": self.url, "HUB_CACHE": cache, "HUB_OFFLINE": 0, "TOKEN": TOKEN}
        for name, value in variables.items():
            monkeypatch.setenv(f"HF_{name}", str(value))


@contextmanager
def serving():
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
