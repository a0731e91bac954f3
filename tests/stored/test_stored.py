"""Folders saved by released versions, without their code. They and their expected outputs never change."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny

from modeling_prism import Predictor, load_facet
from modeling_prism.core import tables as layout
from modeling_prism.facets import storage
from modeling_prism.inference import onnx_network

HERE = Path(__file__).parent
FOLDERS = sorted(path.parent for path in HERE.glob("v*/*/expected.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_stored_folder_gives_what_it_gave(folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert {"texts", "words"} & set(expected)
    if "texts" in expected:
        assert Predictor(folder)(expected["texts"]) == tiny.roughly(expected["predictions"])
    if "words" in expected:
        np.testing.assert_allclose(load_facet(folder).embed(expected["words"]), expected["vectors"], atol=1e-5)


@pytest.mark.parametrize(
    ("file", "newest"),
    [
        ("config.json", layout.FORMAT_VERSION),
        ("facet.json", storage.FORMAT_VERSION),
        ("predictor.json", onnx_network.FORMAT_VERSION),
    ],
)
def test_every_format_version_is_kept(file, newest):
    kept = {json.loads(path.read_bytes())["format_version"] for path in HERE.glob(f"v*/*/{file}")}
    assert kept == set(range(1, newest + 1))
