"""Numba and Triton kernels and CUDA graphs. They contain no rule of either game."""
