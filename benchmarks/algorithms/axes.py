"""The cases that work along one axis of a matrix in C order."""

from functools import partial

import cupy
import numpy as np
import torch

from benchmarks.algorithms.data import (
    Case,
    by_cub,
    floats,
    integers,
    normals,
    ours,
    segments,
    tensor,
)


def total(n, width, axis):
    x = floats((n // width, width))
    out = cupy.empty(x.shape[1 - axis], x.dtype)
    peers = {
        "CUB": by_cub(f"sum_axis_{axis}", x, out, *x.shape),
        "CuPy": partial(x.sum, axis),
        "PyTorch": partial(torch.sum, tensor(x), axis, out=tensor(out)),
    }
    expected = partial(tensor(x).sum, axis, dtype=torch.float64)
    return Case(ours("reduce", False, [x], axis=axis, out=out), peers, (out,), expected, 1e-3)


def scan(n, width, axis):
    x = floats((n // width, width))
    out = cupy.empty_like(x)
    peers = {"CUB": by_cub("scan_axis_1", x, segments(n, width), out, len(x))} if axis else {}
    peers["CuPy"] = partial(x.cumsum, axis)
    peers["PyTorch"] = partial(torch.cumsum, tensor(x), axis, out=tensor(out))
    expected = partial(tensor(x).cumsum, axis, dtype=torch.float64)
    run = ours("inclusive_scan", False, [x], axis=axis, out=out)
    return Case(run, peers, (out,), expected, 1e-3)


def argmin(n, width, axis):
    x = normals((n // width, width))
    out, pairs = cupy.empty(x.shape[1 - axis], np.int64), cupy.empty((len(x), 2), np.int32)
    peers = {"CuPy": partial(x.argmin, axis), "PyTorch": partial(tensor(x).argmin, axis)}
    if axis:
        peers["CUB"] = by_cub("argmin_axis_1", x, pairs, *x.shape, results=tensor(pairs)[:, 0])
    return Case(ours("argmin", False, [x], axis=axis, out=out), peers, (out,), peers["PyTorch"])


def sort(n, width, axis):
    """No key is negative, so CUB's sorts of unsigned keys give the same order."""
    x = integers((n // width, width), 1 << 31)
    t, out = tensor(x), cupy.empty_like(x)
    peers = {"CuPy": partial(cupy.sort, x, axis), "PyTorch": lambda: t.sort(axis).values}
    if axis:
        arguments = x.view(np.uint32), segments(n, width), out, n, len(x)
        peers["CUB"] = by_cub("segmented_sort", *arguments)
        peers["CUB,radix"] = by_cub("segmented_radix_sort", *arguments)
    return Case(ours("radix_sort", False, [x], axis=axis, out=out), peers, (out,), peers["PyTorch"])
