"""Dropout with cheaper masks. On a CPU, torch's can cost a wide model as much as its LSTM does."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Draws four 16-bit numbers at a time from torch's generator, so `p` is rounded to a multiple of 2**-16."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = round(self.p * _LEVELS)
        if not (self.training and input.is_cpu and 0 < dropped < _LEVELS) or torch.compiler.is_compiling():
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: input.numel()].ge_(dropped - _LEVELS // 2).view(input.shape)
        return input * kept.to(input.dtype).mul_(_LEVELS / (_LEVELS - dropped))
