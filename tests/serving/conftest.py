import io
import json
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
import tiny

from modeling_prism import Predictor

SETTINGS = {
    "tagging": ("tagging", {}),
    "plain tags": ("tagging", {"id2label": {0: "NOUN", 1: "VERB", 2: "ADJ"}}),
    "text": ("text", {}),
    "pair": ("pair", {}),
    "multi-label": ("text", {"problem_type": "multi_label_classification", "thresholds": [0.01, 0.99, 0.01]}),
    "regression": ("text", {"problem_type": "regression", "id2label": {0: "stars"}}),
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A saved model of each kind."""
    folders = {
        name: tiny.save(tmp_path_factory.mktemp("model"), kind, **settings)
        for name, (kind, settings) in SETTINGS.items()
    }
    Predictor(folders["tagging"])("Ana")  # so that no test meets the notice that the engine is being compiled
    return folders


@pytest.fixture
def predict(monkeypatch, capsys):
    """Run `prism predict` on this standard input, and give its status, its objects and its messages."""

    def run(model, data, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        status, output = tiny.prism("predict", model, *flags), capsys.readouterr()
        return status, [json.loads(line) for line in output.out.splitlines()], output.err

    return run


@pytest.fixture(scope="session")
def serving():
    """Start `prism serve` on a free port of loopback, and give its process and its address."""

    @contextmanager
    def start(model, *flags):
        command = [sys.executable, "-m", "modeling_prism", "serve", str(model), "--port", "0", *map(str, flags)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)), None)
                assert found, "the server did not start"
                yield process, found[0]
            finally:
                process.terminate()

    return start
