"""A Hugging Face Hub on loopback, with commits, branches, tags, and the ways in which the real one fails."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import close_session, constants

from innerproduct.base.files import files_under

LISTING = re.compile(r"/api/models/(?P<repo>[^/]+/[^/]+)(?:/revision/(?P<revision>.+))?")
FILE = re.compile(r"/(?P<repo>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)")


class MockHub:
    def __init__(self):
        self.commits, self.names, self.requests = {}, {}, []
        self.status = None  # answers everything with this, when set
        self.first_answers = []  # each a status and its headers, given before anything else
        self.gated, self.silent = set(), False
        self.closing = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"hub": self}))
        self.address = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def commit(self, repo, folder, *names, **extra_files):
        files = {name: path.read_bytes() for name, path in files_under(folder).items()} | extra_files
        commit = hashlib.sha1(f"{repo}{len(self.commits)}".encode()).hexdigest()
        self.commits[repo, commit] = files
        self.names |= {(repo, name): commit for name in (commit, *names)}
        return commit

    def environment(self, cache):
        return {
            "HF_ENDPOINT": self.address,
            "HF_HUB_CACHE": str(cache),
            "HF_ASSETS_CACHE": f"{cache}-assets",
            "HF_HUB_DISABLE_XET": "1",
            "NO_PROXY": "127.0.0.1",
        }

    def serve_this_process(self, monkeypatch, cache):
        """huggingface_hub reads the environment once, on import."""
        settings = self.environment(cache) | {"ENDPOINT": self.address, "HF_HUB_OFFLINE": False}
        settings["HUGGINGFACE_CO_URL_TEMPLATE"] = self.address + "/{repo_id}/resolve/{revision}/{filename}"
        for name in settings.keys() & vars(constants).keys():
            monkeypatch.setattr(constants, name, settings[name])
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        close_session()

    def close(self):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.hub, urlsplit(self.path).path
        hub.requests.append(f"{self.command} {path}")
        if hub.silent:
            return hub.closing.wait(60)
        if hub.first_answers:
            status, headers = hub.first_answers.pop(0)
            return self.answer(status, more=headers)
        if hub.status:
            return self.answer(hub.status)
        asked = LISTING.fullmatch(path) or FILE.fullmatch(path)
        if asked is None or not any(repo == asked["repo"] for repo, _ in hub.commits):
            return self.answer(401, code="RepoNotFound")
        repo, name = asked["repo"], unquote(asked.groupdict().get("name", "")) or None
        if (commit := hub.names.get((repo, unquote(asked["revision"] or "main")))) is None:
            return self.answer(404, code="RevisionNotFound")
        files = hub.commits[repo, commit]
        if name is None:
            listing = {"id": repo, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return self.answer(200, json.dumps(listing).encode())
        if repo in hub.gated and name.endswith(".safetensors"):
            return self.answer(403, code="GatedRepo")
        if name not in files:
            return self.answer(404, code="EntryNotFound")
        if part := re.fullmatch(r"bytes=0-(\d+)", self.headers.get("Range", "")):
            hub.requests[-1] = f"START {path}"
            return self.answer(206, files[name][: int(part[1]) + 1], commit=commit)
        return self.answer(200, files[name], commit=commit)

    do_HEAD = do_GET

    def answer(self, status, body=b"", code=None, commit=None, more=None):
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        for name, value in {**headers, **(more or {}), "Content-Length": str(len(body))}.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
