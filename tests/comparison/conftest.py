import contextlib
import gc
import io
import json
import shutil
from types import SimpleNamespace

import pytest
import tiny


class Lab:
    """Small data and two facets in a folder, and `prism compare` on them."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.settings = {
            "train_file": folder / "train.conll",
            "validation_file": folder / "validation.conll",
            "test_file": folder / "test.conll",
            "facets": [folder / "words", folder / "pieces"],
            "num_train_epochs": 2,
            "learning_rate": 0.03,
            "per_device_train_batch_size": 16,
            "embedding_dim": 12,
            "hidden_size": 8,
        }

    def fill(self):
        tiny.word_facet().save(self.folder / "words")
        tiny.piece_facet().save(self.folder / "pieces")
        for seed, (split, size) in enumerate({"train": 48, "validation": 16, "test": 30}.items()):
            tiny.write_conll(self.folder / f"{split}.conll", size, seed)
        return self

    def command(self, *words):
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            status = tiny.prism("compare", "--output-dir", self.out, *words)
        return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())

    def compare(self, *words, **keywords):
        keywords = {name: value for name, value in (self.settings | keywords).items() if value is not None}
        return self.command("--jobs", 1, *tiny.flags(keywords), *words)

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def report(self):
        return (self.out / "report.html").read_text(encoding="utf-8")

    def metrics(self, model, seed):
        (run,) = (run for run in self.results["runs"] if (run["model"], run["seed"]) == (model, seed))
        return run["metrics"]


@pytest.fixture(scope="session", autouse=True)
def _quick_collections():
    """Trainer collects garbage in each run, and walking through all the imported modules takes most of a tiny one."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path).fill()


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A comparison of the default methods with two seeds. Tests only read it."""
    lab = Lab(tmp_path_factory.mktemp("finished")).fill()
    lab.printed = lab.compare(seeds=[1, 2])
    assert lab.printed.status == 0, lab.printed.err
    return lab


@pytest.fixture
def again(finished, tmp_path):
    """A copy of it, with its data, in another place."""
    return Lab(shutil.copytree(finished.folder, tmp_path / "copy"))
