"""`prism demo`: a small tagger from the sample in the package, which is model-written and model-labelled."""

import os
from pathlib import Path
from typing import Any

from ..inference.predictor import Predictor
from .run import train

SAMPLE = Path(__file__).parents[1] / "data" / "sample"
FACETS = ("sentence-transformers/all-MiniLM-L6-v2",)
SENTENCE = "Ana Moreno flew from Lisbon to Oslo for a meeting with Siemens."


def run_demo(output_dir: str | os.PathLike[str], *, overwrite: bool = False) -> tuple[dict[str, float], dict[str, Any]]:
    """The tagger's metrics, and its prediction for `SENTENCE`."""
    files: dict[str, Any] = {f"{split}_file": SAMPLE / f"{split}.conll" for split in ("train", "validation", "test")}
    metrics = train(output_dir=output_dir, facets=FACETS, overwrite_output_dir=overwrite, num_train_epochs=15, **files)
    return metrics, Predictor(output_dir)([SENTENCE])[0]
