"""A transformer's layers in int8, for reading only, on x86 processors that have no bfloat16."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

# AVX2 adds two products of bytes in 16 bits, where 2 * 255 * 64 just fits.
_LARGEST_WEIGHT, _LARGEST_INPUT = 64, 127
_ZERO_POINT = 128  # the inputs must be unsigned
_TINY = 1e-6


def has_int8() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@torch.inference_mode()
def in_int8(model: Any, sample: Mapping[str, Tensor]) -> Any:
    """A copy that shares the model's parameters. Its head, and layers that the sample never calls, stay in float32."""
    replacements: dict[int, Any] = {id(parameter): parameter for parameter in model.parameters()}

    def replace(linear: nn.Linear, arguments: tuple[Tensor, ...]) -> None:
        replacements[id(linear)] = Int8Linear(linear, arguments[0])

    with ExitStack() as hooks:
        for module in model.base_model.modules():
            if type(module) is nn.Linear:
                hooks.enter_context(module.register_forward_pre_hook(replace))
        model(**sample)
    return copy.deepcopy(model, memo=replacements)


class Int8Linear(nn.Module):
    """Each piece's state has its own scale, so a text's answer does not depend on the rest of its batch.

    This calls oneDNN as torchao does, because `torch.ao.quantization` is deprecated and has one scale a batch.
    """

    def __init__(self, linear: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias  # some architectures look at them
        # A few dimensions are always far larger than the rest, which would round to nothing beside them.
        # SmoothQuant (Xiao et al., 2023) moves half of that excess into the weights.
        peaks = sample.abs().reshape(-1, linear.in_features).amax(dim=0)
        usual = peaks[peaks > _TINY].median().nan_to_num(1.0)  # after a ReLU, most may never have fired
        self._smoothing = (peaks / usual).clamp_min(1).sqrt()
        integers, scales = _rounded(linear.weight.detach() * self._smoothing, _LARGEST_WEIGHT)
        self._packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self._scales = scales.flatten()
        self._zero_points = torch.zeros(linear.out_features, dtype=torch.int64)

    def forward(self, states: Tensor) -> Tensor:
        integers, scales = _rounded(states / self._smoothing, _LARGEST_INPUT)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=integers.add_(_ZERO_POINT).to(torch.uint8),
            x_scale=1.0,
            x_zero_point=_ZERO_POINT,
            qw=self._packed,
            w_scale=self._scales,
            w_zero_point=self._zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        products.mul_(scales)
        return products if self.bias is None else products.add_(self.bias)


def _rounded(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Whole numbers up to `largest`, and each row's scale."""
    scales = rows.abs().amax(dim=-1, keepdim=True).clamp_min(_TINY) / largest
    return (rows / scales).round_(), scales
