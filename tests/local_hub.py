"""A stand-in for the Hugging Face Hub, with the routes that its real client calls."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_stand_in"
_NAME = r"([^/]+/[^/]+)"


def _digest(content):
    return hashlib.sha256(content).hexdigest()


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)

    def commit(self, files, branch="main"):
        commit = _digest(repr((len(self.commits), sorted(files))).encode())[:40]
        self.commits[commit], self.branches[branch] = files, commit
        return commit

    @property
    def files(self):
        return self.commits[self.branches["main"]]


class Refusal(Exception):
    """A status, and the Hub's code for the fault."""


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files = {}, {}
        self.requests = []
        """Each one's method, path and body."""

    def add(self, name, files, private=False):
        self.repositories[name] = Repository(private)
        self.repositories[name].commit({".gitattributes": b"*.safetensors lfs\n"} | files)
        return self.repositories[name]


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, unquote(self.path), self.body))
        self.logged_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        try:
            status, content, headers = self.route(urlsplit(self.path).path)
        except Refusal as refusal:
            status, content, headers = refusal.args[0], {}, {"X-Error-Code": refusal.args[1]}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass

    def route(self, path):
        routes = {
            "/api/repos/create": self.create,
            "/api/validate-yaml": lambda: (200, {}, {}),
            rf"/api/models/{_NAME}(?:/revision/(.+))?": self.info,
            rf"/api/models/{_NAME}/tree/([^/]+)": self.tree,
            rf"/api/models/{_NAME}/preupload/main": self.preupload,
            rf"/api/models/{_NAME}/commit/main": self.commit,
            rf"/api/models/{_NAME}/settings": self.settings,
            rf"/{_NAME}\.git/info/lfs/objects/batch": self.batch,
            r"/large/(\w+)": self.store,
            rf"/{_NAME}/resolve/([^/]+)/(.+)": self.resolve,
        }
        for pattern, function in routes.items():
            if match := re.fullmatch(pattern, path):
                return function(*map(unquote, match.groups("main")))
        raise Refusal(404, "")

    def find(self, name, revision="main"):
        repository = self.server.repositories.get(name)
        if repository is None or (repository.private and not self.logged_in):
            raise Refusal(404 if self.logged_in else 401, "RepoNotFound")
        if (commit := repository.branches.get(revision, revision)) not in repository.commits:
            raise Refusal(404, "RevisionNotFound")
        return repository, commit, repository.commits[commit]

    def asks_for_privacy(self):
        asked = json.loads(self.body)
        return bool(asked.get("private")) or asked.get("visibility") == "private"

    def create(self):
        if not self.logged_in:
            raise Refusal(401, "")
        name = "{organization}/{name}".format(**json.loads(self.body))
        if not (exists := name in self.server.repositories):
            self.server.add(name, {}, self.asks_for_privacy())
        return 409 if exists else 200, {"url": f"{self.server.url}/{name}"}, {}

    def settings(self, name):
        self.find(name)[0].private = self.asks_for_privacy()
        return 200, {}, {}

    def info(self, name, revision):
        repository, commit, files = self.find(name, revision)
        about = {"id": name, "sha": commit, "private": repository.private}
        return 200, about | {"siblings": [{"rfilename": file} for file in files]}, {}

    def tree(self, name, revision):
        files = self.find(name, revision)[2].items()
        rows = [{"type": "file", "path": p, "size": len(c), "oid": _digest(c)} for p, c in files]
        return 200, rows, {}

    def resolve(self, name, revision, path):
        _, commit, files = self.find(name, revision)
        if path not in files:
            raise Refusal(404, "EntryNotFound")
        return 200, files[path], {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[path])}"'}

    def preupload(self, _):
        files = json.loads(self.body)["files"]
        for file in files:
            mode = "lfs" if file["path"].endswith(".safetensors") else "regular"
            file |= {"uploadMode": mode, "shouldIgnore": False}
        return 200, {"files": files}, {}

    def batch(self, _):
        objects = json.loads(self.body)["objects"]
        for one in objects:
            one["actions"] = {"upload": {"href": f"{self.server.url}/large/{one['oid']}"}}
        return 200, {"transfer": "basic", "objects": objects}, {}

    def store(self, digest):
        self.server.large_files[digest] = self.body
        return 200, {}, {}

    def commit(self, name):
        repository, _, files = self.find(name)
        files = dict(files)
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.large_files[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        commit = repository.commit(files)
        url = f"{self.server.url}/{name}/commit/{commit}"
        return 200, {"commitUrl": url, "commitOid": commit}, {}


def files_of(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}
