"""A stand-in for the Hub on the loopback address, which takes commits from the real client and serves them back."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

TOKEN, READ_ONLY_TOKEN = "hf_stand_in", "hf_read_only"


def digest(*parts):
    return hashlib.sha1(b"".join(parts)).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """`server.repos` maps each repository of the user "me" to its files' bytes. `server.private` names some.

    A request whose method and path match a pattern in `server.failures` gets that pattern's status.
    """

    def failure(self):
        request = f"{self.command} {self.path}"
        failures = getattr(self.server, "failures", {})
        return next((status for pattern, status in failures.items() if re.match(pattern, request)), None)

    def refuse(self, status):
        self.reply({"error": "The stand-in says no"}, status, {"X-Request-Id": "Root=1-abc"})

    def do_GET(self):
        if self.failure():
            return self.refuse(self.failure())
        route = r"/(?:api/models/)?((?:me/)?[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"
        if not (found := re.fullmatch(route, self.path.partition("?")[0])):
            return self.reply({}, 404)
        repo, action, _, name = found.groups()
        if (files := self.server.repos.get(repo)) is None:
            return self.reply({}, 401, {"X-Error-Code": "RepoNotFound"})
        commit = digest(*files.values())
        if action == "tree" and not name:
            return self.reply([{"type": "file", "path": p, "size": len(d), "oid": digest(d)} for p, d in files.items()])
        if action in (None, "revision"):
            about = {"id": repo, "sha": commit, "private": repo in self.server.private}
            return self.reply(about | {"siblings": [{"rfilename": path} for path in files]})
        if name not in files:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.reply(files[name], headers={"ETag": digest(files[name]), "X-Repo-Commit": commit})

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.rfile.read(int(self.headers["Content-Length"]))
        return self.refuse(self.failure()) if self.failure() else self.reply({})

    def do_POST(self):
        lines = [json.loads(line) for line in self.rfile.read(int(self.headers["Content-Length"])).splitlines()]
        asked, address = lines[0], self.server.address
        if self.failure() or self.headers["Authorization"] == f"Bearer {READ_ONLY_TOKEN}":
            return self.refuse(self.failure() or 403)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid token"}, 401)
        if self.path == "/api/repos/create":
            repo = f"me/{asked['name']}"
            if repo in self.server.repos:
                return self.reply({"error": "You already created this model repo", "url": f"{address}/{repo}"}, 409)
            self.server.repos[repo] = {}
            if asked.get("private") or asked.get("visibility") == "private":
                self.server.private.add(repo)
            return self.reply({"url": f"{address}/{repo}"})
        if "/preupload/" in self.path:
            modes = {
                file["path"]: "lfs" if file["path"].endswith(".safetensors") else "regular" for file in asked["files"]
            }
            return self.reply(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if self.path.endswith("/lfs/objects/batch"):
            places = [
                each | {"actions": {"upload": {"href": f"{address}/lfs/{each['oid']}"}}} for each in asked["objects"]
            ]
            return self.reply({"objects": places})
        if found := re.match(r"/api/models/(me/[^/]+)/commit/", self.path):
            for kind, file in ((line["key"], line["value"]) for line in lines[1:]):
                if kind == "deletedFile":
                    del self.server.repos[found[1]][file["path"]]
                    continue
                data = self.server.blobs[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
                self.server.repos[found[1]][file["path"]] = data
            self.server.commits += 1
            return self.reply({"commitUrl": f"{address}/{found[1]}/commit/{digest()}", "commitOid": digest()})
        return self.reply({}, 200 if self.path == "/api/validate-yaml" else 404)

    def reply(self, body, status=200, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for key, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        """Stay quiet."""


@contextmanager
def serving(handler, folder, monkeypatch):
    """Run a server, and point the Hub client at it, here and in child processes, with its files under `folder`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.repos, server.private, server.blobs, server.failures, server.commits = {}, set(), {}, {}, 0
        settings = {"HF_HUB_CACHE": str(folder / "downloads"), "HF_TOKEN_PATH": str(folder / "token")}
        for name, value in {**settings, "HF_ENDPOINT": server.address, "HF_HUB_DISABLE_XET": "1"}.items():
            monkeypatch.setenv(name, value)
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        settings |= {"ENDPOINT": server.address, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}
        settings["HUGGINGFACE_CO_URL_TEMPLATE"] = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # its shared client remembers an address
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
