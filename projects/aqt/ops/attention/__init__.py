"""Multi-scale deformable attention: one function over a reference, a Numba and a Triton backend."""
