"""The vision transformers of DINOv2 (Oquab et al., 2023) and DINOv3 (Siméoni et al., 2025), for inference.

Shapes: B images, T tokens, C channels, and (h, w) patches.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqt.layers.frozen_linear import FrozenLinear
from aqt.runtime.settings import AMOUNT, COUNT, Settings, setting


class DinoSettings(Settings):
    """The shape of the transformer. The defaults are DINOv2-base's, and any weights bring their own."""

    vit_width: int = setting(768, "the backbone's channels", COUNT, from_weights=True)
    vit_layers: int = setting(12, "its blocks", COUNT, from_weights=True)
    vit_heads: int = setting(12, "its attention heads", COUNT, from_weights=True)
    vit_mlp_width: int = setting(3072, "the hidden width of its MLPs", COUNT, from_weights=True)
    vit_gated: bool = setting(False, "whether those are SwiGLU", from_weights=True)
    vit_patch: int = setting(14, "the side of a patch, in pixels", COUNT, from_weights=True)
    vit_registers: int = setting(0, "its register tokens", AMOUNT, from_weights=True)
    vit_positions: int = setting(37, "the side of its table of positions. 0 in DINOv3", AMOUNT, from_weights=True)
    vit_rope_base: float = setting(0.0, "the base of DINOv3's rotary positions. 0 in DINOv2", AMOUNT, from_weights=True)
    vit_norm_eps: float = setting(1e-6, "the epsilon of its layer norms", AMOUNT, from_weights=True)


class _Block(nn.Module):
    """A pre-norm transformer block. Its layer scales are folded into the output maps when weights are converted."""

    def __init__(self, settings: DinoSettings) -> None:
        super().__init__()
        width, hidden_width = settings.vit_width, settings.vit_mlp_width
        self.heads, self.gated = settings.vit_heads, settings.vit_gated
        self.attention_norm = nn.LayerNorm(width, settings.vit_norm_eps)
        self.qkv = FrozenLinear(width, 3 * width)
        self.output = FrozenLinear(width, width)
        self.mlp_norm = nn.LayerNorm(width, settings.vit_norm_eps)
        self.expand = FrozenLinear(width, 2 * hidden_width if self.gated else hidden_width)
        self.contract = FrozenLinear(hidden_width, width)

    def forward(self, tokens: Tensor, angles: Tensor | None) -> Tensor:
        """`tokens` is [B, T, C]. `angles`, [T, head width], are those of the rotary positions."""
        projected = self.qkv(self.attention_norm(tokens)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each [B, heads, T, head width]
        if angles is not None:
            queries, keys = _rotate(queries, angles), _rotate(keys, angles)
        attended = F.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.output(attended.transpose(1, 2).flatten(2))

        hidden = self.expand(self.mlp_norm(tokens))
        if self.gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            return tokens + self.contract(F.silu(gate) * hidden)
        return tokens + self.contract(F.gelu(hidden))


def _rotate(vectors: Tensor, angles: Tensor) -> Tensor:
    """Turn each pair of a channel in the first half and its partner in the second."""
    first, second = vectors.chunk(2, dim=-1)
    return (vectors * angles.cos() + torch.cat((-second, first), dim=-1) * angles.sin()).to(vectors.dtype)


class DinoBackbone(nn.Module):
    """Gives the patch tokens of three blocks, at a half, three quarters and all of its depth, as one feature map."""

    def __init__(self, settings: DinoSettings) -> None:
        super().__init__()
        self.settings = settings
        width, layers, side = settings.vit_width, settings.vit_layers, settings.vit_positions
        self.output_blocks = sorted({math.ceil(share * layers) - 1 for share in (0.5, 0.75, 1)})
        self.out_channels = width * len(self.output_blocks)
        self.patch_embedding = nn.Conv2d(3, width, settings.vit_patch, stride=settings.vit_patch)
        self.prefix = nn.Parameter(0.02 * torch.randn(1, 1 + settings.vit_registers, width))  # class and registers
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, side, side)) if side else None
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(layers))
        self.norm = nn.LayerNorm(width, settings.vit_norm_eps)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images [B, 3, H, W], whose sides are multiples of the patch, to [B, out_channels, h, w]."""
        patches = self.patch_embedding(images).to(self.prefix.dtype)
        rows, columns = patches.shape[-2:]
        if self.positions is not None:
            patches = patches + self._resized_positions(rows, columns)
        angles = self._rotary_angles(rows, columns) if self.settings.vit_rope_base else None
        tokens = torch.cat((self.prefix.expand(patches.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)), dim=1)
        outputs = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, angles)
            if index in self.output_blocks:
                outputs.append(self.norm(tokens[:, self.prefix.shape[1] :]))
        return torch.cat(outputs, dim=-1).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)

    def _resized_positions(self, rows: int, columns: int) -> Tensor:
        """[1, C, h, w], by bicubic interpolation as two matrix products, which every runtime computes alike."""
        assert self.positions is not None
        side, antialias = self.settings.vit_positions, self.settings.vit_registers > 0  # As each was trained.
        over_rows = _bicubic_matrix(side, rows, antialias, self.positions)
        over_columns = _bicubic_matrix(side, columns, antialias, self.positions)
        return over_rows @ self.positions @ over_columns.T

    def _rotary_angles(self, rows: int, columns: int) -> Tensor:
        """[T, head width]: each patch's angles, from its centre in -1..1. The prefix tokens are not turned."""
        like: dict[str, Any] = {"device": self.prefix.device, "dtype": self.prefix.dtype}
        quarter = self.settings.vit_width // self.settings.vit_heads // 4
        frequencies = 2 * math.pi / self.settings.vit_rope_base ** (torch.arange(quarter, **like) / quarter)
        y = ((2 * torch.arange(rows, **like) + 1) / rows - 1)[:, None, None] * frequencies
        x = ((2 * torch.arange(columns, **like) + 1) / columns - 1)[None, :, None] * frequencies
        angles = torch.cat(torch.broadcast_tensors(y, x, y, x), dim=-1).flatten(0, 1)
        return F.pad(angles, (0, 0, self.prefix.shape[1], 0))


def _bicubic_matrix(size: int, new_size: int, antialias: bool, like: Tensor) -> Tensor:
    """[new_size, size]: the weights of `F.interpolate` in the mode "bicubic", along one axis."""
    options: dict[str, Any] = {"device": like.device, "dtype": like.dtype}
    step = like.new_full((), size) / new_size
    centres = (torch.arange(new_size, **options)[:, None] + 0.5) * step - 0.5
    if antialias:  # The kernel widens when shrinking, and is normalised over the cells that exist.
        weights = _cubic((torch.arange(size, **options) - centres).abs() / step.clamp(min=1), -0.5)
        return weights / weights.sum(dim=1, keepdim=True)
    cells = torch.arange(-2, size + 2, **options)  # Those beyond an edge repeat it.
    nearest_cell = (cells.clamp(0, size - 1)[:, None] == torch.arange(size, **options)).to(like.dtype)
    return _cubic((cells - centres).abs(), -0.75) @ nearest_cell


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return torch.where(distance < 1, near, far * (distance < 2))
