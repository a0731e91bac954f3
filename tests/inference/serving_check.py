"""Checks an install: the stored models give their answers on the native engine, without torch or transformers.

Run: python serving_check.py tests/stored
"""

import json
import math
import sys
from pathlib import Path

from modeling_prism import Predictor


def agree(found, expected):
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(agree(found[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(agree, found, expected))
    return math.isclose(found, expected, abs_tol=1e-4) if isinstance(expected, float) else found == expected


for name in ("crf", "documents", "pair-int8"):
    folder = Path(sys.argv[1], "v1", name)
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    predictor = Predictor(folder)
    assert predictor.engine == "native", predictor.engine
    assert agree(predictor(expected["texts"]), expected["predictions"]), name
assert not {"torch", "transformers", "datasets"} & set(sys.modules)
print("The native engine works without torch.")
