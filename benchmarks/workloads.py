"""The launch of each benchmark kernel, and the result that it must give."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import kernels


class Workload(NamedTuple):
    """`kernel[grid, block](*inputs, out, *scalars)` must leave `expected` in `out`."""

    kernel: Callable
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    inputs: tuple[np.ndarray, ...]
    scalars: tuple[np.int32, ...]
    expected: np.ndarray


def heat(rng, n=32768):
    a, steps = rng.random((n, 32, 32), np.float32), 64
    # A step multiplies each Fourier mode by a constant.
    wave = np.cos(2 * np.pi * np.arange(32) / 32)
    decay = ((wave[:, None] + wave[None, :17]) / 2) ** steps
    expected = np.fft.irfft2(np.fft.rfft2(a.astype(np.float64)) * decay)
    return Workload(kernels.heat, n, (32, 8), (a,), (np.int32(steps),), expected)


def _product(kernel, grid, block, n, rng):
    a, b = rng.random((2, n, n), np.float32)
    return Workload(kernel, grid, block, (a, b), (np.int32(n),), a.astype(np.float64) @ b)


def gemm(rng, n=4096):
    return _product(kernels.gemm, (n // 128, n // 128), 256, n, rng)


def block_sort(rng, n=32768):
    a = rng.integers(-(2**31), 2**31, (n, 1024), np.int32)
    return Workload(kernels.block_sort, n, 256, (a,), (), np.sort(a))


def saxpy(rng, n=2**26):
    x, y = rng.random((2, n), np.float32)
    return Workload(kernels.saxpy, n // 256, 256, (x, y), (np.int32(n),), 2 * x + y)


def tiled_matmul(rng, n=2048):
    return _product(kernels.tiled_matmul, (n // 16, n // 16), (16, 16), n, rng)


WORKLOADS = [heat, gemm, block_sort, saxpy, tiled_matmul]
