"""A frozen linear map in 8-bit integers, for x86 processors without bfloat16.

Each output channel's weights have their own scale, and so has each token, so no calibration images are needed and an
image's result does not depend on its batch.
"""

import torch
from torch import Tensor

IS_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")

# AVX2 adds each two products in 16 bits. With weights of 7 bits that cannot overflow.
_MAX_WEIGHT, _MAX_TOKEN = 63, 127
_ZERO = 128  # Tokens are unsigned, and this stands for 0.
_TINY = 1e-12


class Int8Linear:
    """An approximation of `F.linear` with a fixed float32 `weight` [O, C] and `bias` [O]. It has no gradient."""

    @torch.no_grad()
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.bias = bias.detach()
        self.scales = weight.abs().amax(dim=1).clamp(min=_TINY) / _MAX_WEIGHT
        integers = (weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self.offsets = -_ZERO * integers.sum(dim=1) * self.scales
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    @torch.no_grad()
    def __call__(self, tokens: Tensor) -> Tensor:
        """[..., C] to [..., O]."""
        rows = tokens.flatten(0, -2)
        magnitudes = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
        row_scales = magnitudes.clamp(min=_TINY) / _MAX_TOKEN
        integers = torch.addcmul(rows.new_tensor(_ZERO + 0.5), rows, 1 / row_scales).to(torch.uint8)  # It rounds down.
        products = torch.ops.onednn.qlinear_pointwise(
            integers,
            1.0,
            0,
            self.packed,
            self.scales,
            self.zero_points,
            self.offsets,
            1.0,
            0,
            rows.dtype,
            "none",
            [],
            "",
        )
        return torch.addcmul(self.bias, products, row_scales, out=products).unflatten(0, tokens.shape[:-1])
