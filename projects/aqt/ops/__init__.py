"""Multi-scale deformable attention: one function over a reference, a Numba and a Triton backend."""

from .attention import deformable_attention

__all__ = ["deformable_attention"]
