"""A transformer and its tokenizer: loading them, and running batches as fast as this machine can."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

from ...core.errors import InputError
from ...core.tables import chunks
from ...files.messages import say
from ...inference.torch_engine import quiet_transformers
from .int8 import has_int8, in_int8
from .pieces import PieceWindow

_LONGEST = 512  # pieces, for a model that states no limit
# Pieces a batch. On a CPU, a larger batch only drives the activations out of the cache.
_CPU_BATCH, _GPU_BATCH = 1024, 16384
_BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")
_SMALL_PARAMETERS = 30_000_000  # in the layers: MiniLM has 11 to 21 million, and BERT-base 85
_SAMPLED_PIECES = 250


class TeacherEncoder:
    """
    Attributes:
        missing: the weights that the model has and its files lack, such as a new head's.
        longest: the most pieces that it reads at once.
    """

    def __init__(
        self, source: str | os.PathLike[str], model_class: Any, *, revision: str = "main", **settings: Any
    ) -> None:
        name = os.path.expanduser(source)  # noqa: PTH111 - it may be a Hub id
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            with quiet_transformers():
                self.tokenizer = AutoTokenizer.from_pretrained(name, **options)
                self.model, report = model_class.from_pretrained(
                    name, output_loading_info=True, dtype=torch.float32, **options, **settings
                )
        except Exception as error:  # each architecture fails in its own way
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The teacher {source} cannot be loaded ({cause}). Give another.") from error
        if not self.tokenizer.is_fast or len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"The teacher {source} has no fast tokenizer. Save one beside it, with tokenizer.json.")
        self.missing = sorted(report["missing_keys"])
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        positions = getattr(self.model.config, "max_position_embeddings", 0) - 2  # RoBERTa's first two are not for text
        self.longest = min(self.tokenizer.model_max_length, positions if positions > 0 else _LONGEST)

    @property
    def on_cpu(self) -> bool:
        return bool(self.model.device.type == "cpu")

    @property
    def size(self) -> int:
        """The parameters that each piece goes through, and so a measure of its time."""
        return int(self.model.num_parameters(exclude_embeddings=True))

    @property
    def is_slow(self) -> bool:
        return self.on_cpu and self.size > _SMALL_PARAMETERS

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware has it. Emulated, it is several times slower than float32."""
        if self.on_cpu:
            capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch cannot tell
            return any(capabilities.get(name) for name in _BFLOAT16_INSTRUCTIONS)
        return self.model.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    @property
    def reads_in_int8(self) -> bool:
        """It changes about one tag in a thousand, which is worth it only for a slow model."""
        return self.is_slow and not self.has_bfloat16 and has_int8()

    @cached_property
    def _reader(self) -> Any:
        """The model to run, with the weights that it has at the first call."""
        if not self.reads_in_int8:
            return self.model
        # An even sample of the vocabulary suits any language, and is the same when a run resumes.
        embedded = min(len(self.tokenizer), len(self.model.get_input_embeddings().weight))
        pieces = np.linspace(0, embedded - 1, _SAMPLED_PIECES, dtype=int)
        text = self.tokenizer.decode(pieces.tolist(), skip_special_tokens=True)
        return in_int8(self.model, self.tokenizer(text, truncation=True, max_length=self.longest, return_tensors="pt"))

    def lower_layers(self, share: float) -> "TeacherEncoder":
        """This model as it was saved, with only that share of its layers."""
        try:
            layers = math.ceil(share * self.model.config.num_hidden_layers)
            return TeacherEncoder(self.model.name_or_path, type(self.model), num_hidden_layers=layers)
        except InputError:  # a few architectures, such as Funnel, have no one number of layers
            say("The teacher cannot be loaded up to an inner layer, so it lends its last.")
            return self

    def logits(self, windows: Sequence[PieceWindow]) -> list[np.ndarray]:
        return self._run(windows, lambda inputs: self._reader(**inputs).logits)

    def logits_and_states(self, windows: Sequence[PieceWindow], depth: float) -> list[np.ndarray]:
        """A tagger's (pieces, labels + width), with the states that it has after that share of its layers."""

        def forward(inputs: dict[str, Any]) -> torch.Tensor:
            output = self._reader(**inputs, output_hidden_states=True)
            pieces = output.logits.shape[1]
            # Funnel pools the pieces in some layers, and BigBird pads them.
            layers = [states[:, :pieces] for states in output.hidden_states if states.shape[1] >= pieces]
            return torch.cat([output.logits, layers[math.ceil(depth * (len(layers) - 1))]], dim=2)

        return self._run(windows, forward)

    def states(self, windows: Sequence[PieceWindow], pool: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
        """(windows, width). `pool` makes one vector from each window's last layer, given (batch, pieces, width)."""
        return np.stack(self._run(windows, lambda inputs: pool(self._reader.base_model(**inputs).last_hidden_state)))

    @torch.inference_mode()
    def _run(self, windows: Sequence[PieceWindow], forward: Callable[[dict[str, Any]], Any]) -> list[np.ndarray]:
        """Each window's row of what `forward` gives. Windows of one length run together, so none needs padding."""
        by_length = defaultdict(list)
        for row, window in enumerate(windows):
            by_length[window.length].append(row)
        batch_pieces = _CPU_BATCH if self.on_cpu else _GPU_BATCH
        if self.model.config.pad_token_id is None:
            batch_pieces = 1  # GPT-2's classifier then takes one text at a time

        device = self.model.device
        outputs = [np.empty(0)] * len(windows)
        with torch.autocast(device.type, torch.bfloat16, enabled=self.has_bfloat16):
            for length, alike in by_length.items():
                if length == 0:
                    continue
                for part in chunks(len(alike), max(1, batch_pieces // length)):
                    rows = alike[part]
                    inputs = {
                        name: torch.tensor([windows[row].inputs[name] for row in rows], device=device)
                        for name in windows[rows[0]].inputs
                    }
                    for row, output in zip(rows, forward(inputs).float().cpu().numpy(), strict=True):
                        outputs[row] = output.copy()  # a view could keep all of the batch's states alive
        return outputs
