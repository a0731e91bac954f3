"""Predict with the model in this folder. Needs only onnxruntime, tokenizers<1 and numpy.

From a shell, `python predict.py [FILE]` reads one text a line. In Python, call `Predictor(folder)(texts)`.
"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # also for a program that goes on to import onnxruntime itself
HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE))

from prism_runtime.cli.predict import main  # noqa: E402
from prism_runtime.inference import predictor  # noqa: E402


class Predictor(predictor.Predictor):
    def __init__(self, model=HERE, **options):
        super().__init__(model, **options)


if __name__ == "__main__":
    sys.exit(main(HERE))
