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
        bits = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)  # all 64 are random
        draws = bits.view(torch.int16)[: input.numel()]
        lowest_kept = dropped - _LEVELS // 2  # as the draws start at -_LEVELS / 2
        kept = draws.ge_(lowest_kept).view(input.shape)
        scale = _LEVELS / (_LEVELS - dropped)
        return input * kept.to(input.dtype).mul_(scale)
