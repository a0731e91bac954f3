"""Running a transformer: loading it, cutting texts into windows of pieces, and keeping what it has computed."""

import hashlib
import json
import math
import os
import sqlite3
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import torch
from filelock import FileLock
from tqdm.auto import tqdm
from transformers import AutoModel, AutoTokenizer

from ..core.errors import InputError
from ..files.messages import quiet_transformers
from ..files.tables import chunks

Text = tuple[str, ...]  # a tagger's words, or a classifier's one or two texts

_DEFAULT_MAX_LENGTH = 512  # pieces, for a model that states no limit
_CPU_BATCH, _GPU_BATCH = 1024, 16384  # pieces. On a CPU, a larger batch only drives the activations out of its cache
_PART_CHARACTERS = 100_000  # of text, computed and saved at a time
_LONGEST_ACRONYM = 3  # letters


class Window(NamedTuple):
    """As much of a text as a transformer reads at once.

    Attributes:
        text: the number of that text.
        inputs: the model's inputs, without padding.
        first_pieces: for a tagger, the place in the window of each word that this window answers for.
    """

    text: int
    inputs: dict[str, list[int]]
    first_pieces: dict[int, int]

    @property
    def length(self) -> int:
        return len(self.inputs["input_ids"])


class Encoder:
    """A transformers model with its tokenizer.

    Attributes:
        missing: the weights that the model has and its files lack, such as a new head's.
        max_length: the most pieces that it reads at once.
    """

    def __init__(self, source: str | os.PathLike[str], model_class: Any, device: torch.device, **settings: Any) -> None:
        with loading(source) as name:
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.model, report = model_class.from_pretrained(
                name, output_loading_info=True, dtype=torch.float32, trust_remote_code=False, **settings
            )
        if not self.tokenizer.is_fast or len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"The teacher {source} has no fast tokenizer. Save one beside it, with tokenizer.json.")
        self.missing = sorted(report["missing_keys"])
        self.model.to(device).eval()
        positions = getattr(self.model.config, "max_position_embeddings", 0) - 2  # RoBERTa's first two are not for text
        self.max_length = min(self.tokenizer.model_max_length, positions if positions > 0 else _DEFAULT_MAX_LENGTH)

    def settings(self) -> list[Any]:
        """Return all that decides its outputs, other than its weights."""
        return [self.model.config.to_json_string(), self.tokenizer.backend_tokenizer.to_str(), self.max_length]

    def lower_half(self) -> "Encoder":
        """Return a copy with the lower half of its layers, and no head."""
        model = self.model
        try:
            layers = math.ceil(model.config.num_hidden_layers / 2)
            lower = Encoder(model.name_or_path, AutoModel, model.device, num_hidden_layers=layers)
        except InputError:  # a few architectures, such as Funnel, have no one number of layers
            return self
        lower.model.load_state_dict(model.base_model.state_dict(), strict=False)  # it may have been fine-tuned since
        return lower

    def text_windows(self, texts: Sequence[Text]) -> list[Window]:
        """Give each text or pair one window, which holds only the start of a long one."""
        columns = [list(column) for column in zip(*texts, strict=True)]
        encoded = self.tokenizer(*columns, truncation=True, max_length=self.max_length)
        if any(encoding.overflowing for encoding in encoded.encodings):
            warnings.warn(f"The teacher reads only the first {self.max_length} pieces of a longer text.", stacklevel=2)
        return [Window(row, self._inputs(encoded, row), {}) for row in range(len(texts))]

    def word_windows(self, texts: Sequence[Text]) -> list[Window]:
        """Cut lists of words into overlapping windows. A word belongs to the one in which it is most central."""
        encoded = self.tokenizer(
            [" ".join(words) for words in texts],
            truncation=True,
            max_length=self.max_length,
            stride=self.max_length // 4,
            return_overflowing_tokens=True,
        )
        owners = encoded["overflow_to_sample_mapping"]
        windows = [Window(text, self._inputs(encoded, row), {}) for row, text in enumerate(owners)]
        word_ends = [np.cumsum([len(word) + 1 for word in words]) - 1 for words in texts]  # 1 for the space after each

        best: dict[tuple[int, int], tuple[tuple[int, int], Window, int]] = {}
        for window, encoding in zip(windows, encoded.encodings, strict=True):
            words, ends = texts[window.text], word_ends[window.text]
            is_special = encoding.special_tokens_mask
            last_end = 0
            for place, (_, end) in enumerate(encoding.offsets):
                word = int(np.searchsorted(ends, end))
                if is_special[place] or end <= ends[word] - len(words[word]):
                    continue  # no part of a word, such as a piece for the space before it
                if end == last_end:
                    continue  # a later byte of the same character
                last_end = end
                margin = min(place, window.length - place)
                rank = (-end, margin)  # the word's earliest piece, and then the window with the most context for it
                if (window.text, word) not in best or rank > best[window.text, word][0]:
                    best[window.text, word] = rank, window, place
        for (_, word), (_, window, place) in best.items():
            window.first_pieces[word] = place
        return windows

    def _inputs(self, encoded: Any, row: int) -> dict[str, list[int]]:
        return {name: encoded[name][row] for name in self.tokenizer.model_input_names if name in encoded}

    @torch.inference_mode()
    def run(
        self, windows: Sequence[Window], forward: Callable[[dict[str, Any]], torch.Tensor]
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield each window with its row of what `forward` gives. A batch has windows of one length, so no padding."""
        device = self.model.device
        batch_pieces = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        if self.model.config.pad_token_id is None:
            batch_pieces = 1  # GPT-2's classifier then takes one text at a time
        by_length = defaultdict(list)
        for window in windows:
            if window.length:
                by_length[window.length].append(window)

        for length, alike in by_length.items():
            for part in chunks(len(alike), max(1, batch_pieces // length)):
                batch = alike[part]
                inputs = {}
                for name in batch[0].inputs:
                    inputs[name] = torch.tensor([window.inputs[name] for window in batch], device=device)
                with mixed_precision(device):
                    outputs = forward(inputs)
                yield from zip(batch, outputs.float().cpu().numpy(), strict=True)


class Cache:
    """All that is kept of one model's work: an array for each text, in a folder that is named by the model's hash.

    Args:
        settings: as JSON values, all that decides the model's outputs, other than its weights.
    """

    def __init__(self, output_dir: Path, model: torch.nn.Module, settings: Sequence[Any]) -> None:
        digest = hashlib.sha256(json.dumps(settings, default=str).encode())
        for weight in model.state_dict().values():
            digest.update(weight.cpu().contiguous().flatten().view(torch.uint8).numpy())
        self.folder = output_dir / f"teacher-{digest.hexdigest()[:12]}"
        self._lock = FileLock(self.folder / ".lock")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the folder. Under torchrun, one process does the work while the others wait, and then find it done."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._lock:
                yield self.folder
        except (OSError, sqlite3.DatabaseError) as error:
            raise OSError(
                f"Could not write to {self.folder} ({error}). If the disk is full, free some space, and the same "
                "command goes on where it stopped. Otherwise delete that folder."
            ) from error

    def get(
        self,
        name: str,
        texts: Sequence[Text],
        compute: Callable[[list[Text]], Sequence[np.ndarray]],
        title: str | None = None,
    ) -> list[np.ndarray]:
        """Return each text's array of this `name`. Those that are missing are computed, an even sample at a time."""
        keys = {text: hashlib.sha256(json.dumps([name, text]).encode()).digest() for text in texts}
        found = {}
        with self.writing() as folder, closing(sqlite3.connect(folder / "cache.sqlite")) as database:
            database.execute("CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, value BLOB)")
            for text, key in keys.items():
                for (value,) in database.execute("SELECT value FROM arrays WHERE key = ?", [key]):
                    found[text] = safetensors.numpy.load(value)["array"]

            missing = [text for text in keys if text not in found]
            characters = sum(len(" ".join(text)) for text in missing)
            parts = min(len(missing), 1 + characters // _PART_CHARACTERS)
            with progress_bar(title, total=len(missing), unit="text") as bar:
                for first in range(parts):
                    part = missing[first::parts]
                    found.update(zip(part, map(np.ascontiguousarray, compute(part)), strict=True))
                    rows = [(keys[text], safetensors.numpy.save({"array": found[text]})) for text in part]
                    with database:
                        database.executemany("INSERT INTO arrays VALUES (?, ?)", rows)
                    bar.update(len(part))
        return [found[text] for text in texts]


@contextmanager
def loading(source: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the name by which a library loads a teacher, and report its failure as bad input."""
    try:
        with quiet_transformers():
            yield os.path.expanduser(source)  # noqa: PTH111 - it may be a Hub id
    except Exception as error:  # each architecture fails in its own way
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The teacher {source} cannot be loaded ({cause}). Give another.") from error


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        has_bfloat16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    else:
        has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16)


def progress_bar(title: str | None, *, total: int, **options: Any) -> tqdm:
    interval = 0.1 if sys.stderr.isatty() else 10  # seconds
    return tqdm(desc=title, total=total, disable=not (title and total), mininterval=interval, **options)


def without_all_caps(words: Sequence[str]) -> Text:
    """Put headlines and long words in capitals into title case. A cased vocabulary cuts them into single letters."""
    is_headline = len(words) > 1 and "".join(words).isupper()  # whose short words are no acronyms either
    shortest = 1 if is_headline else _LONGEST_ACRONYM + 1
    return tuple(
        word.title() if word.isupper() and word.isalpha() and len(word) >= shortest else word for word in words
    )
