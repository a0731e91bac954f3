"""A Hub data set, streamed from a stand-in on the loopback interface."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40
FILES = {"train.jsonl": b'{"text": "a b\\nc"}\n{"text": "d"}\n', "test.jsonl": b'{"text": "e f"}\n'}


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        path = unquote(urlsplit(self.path).path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        entries = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in FILES.items()]
        if "/me/words" not in path:
            return 404, b"{}", "RepoNotFound"
        if path.endswith(("/me/words", "/revision/main", f"/revision/{COMMIT}")):
            siblings = [{"rfilename": name} for name in FILES]
            return 200, json.dumps({"id": "me/words", "sha": COMMIT, "siblings": siblings}).encode(), ""
        if path.endswith(f"/tree/{COMMIT}") or "/paths-info/" in path:
            return 200, json.dumps(entries).encode(), ""
        if (name := path.rpartition(f"/resolve/{COMMIT}/")[2]) in FILES:
            return 200, FILES[name], ""
        return 404, b"{}", "EntryNotFound"

    def do_GET(self):
        status, body, code = self.answer()
        self.send_response(status)
        for key, value in {"Content-Length": len(body), "X-Error-Code": code, "X-Repo-Commit": COMMIT}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


CODE = """
import datasets, json, pathlib
datasets.config.USE_PARQUET_EXPORT = False  # which would ask a second host
from modeling_prism.core.errors import InputError
from modeling_prism.facet_tools.corpus import find_source
from modeling_prism.facet_tools.settings import Settings
for spec in "me/words", "me/words,split=test", "me/words,split=dev", "me/absent", "me/words,part=1":
    try:
        source = find_source(spec, pathlib.Path("out"))
        print(json.dumps([source.digest(), [text for text in source.passages(Settings()) if isinstance(text, str)]]))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def test_a_hub_data_set_is_streamed_at_one_commit(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_TOKEN": "dummy",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "USE_TORCH": "0",
            "no_proxy": "127.0.0.1",
        }
        try:
            shown = subprocess.check_output([sys.executable, "-c", CODE], env=os.environ | settings, text=True)
        finally:
            server.shutdown()
    train, test, no_split, absent, bad_option = map(json.loads, shown.splitlines())
    assert train[1] == ["a b", "c", "d"] and test[1] == ["e f"]
    assert COMMIT in train[0] and train[0] != test[0]
    assert "dev" in no_split and "split=NAME" in no_split
    assert "did not serve a data set" in absent
    assert "takes config=, split= and revision=" in bad_option
