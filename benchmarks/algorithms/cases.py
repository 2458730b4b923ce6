"""The cases of the elementwise algorithms, reductions, scans and histograms.

A case takes a number of elements. With `plan`, it times our plan in place of our function.
"""

import math
import operator
from functools import partial

import cupy
import numpy as np
import torch

from benchmarks.algorithms.data import (
    Case,
    Deferred,
    by_cub,
    floats,
    integers,
    normals,
    ours,
    ours_by_segment,
    segments,
    tensor,
    totals,
)
from numba_addrspace import algorithms

TOLERANCES = {4: 1e-3, 8: 1e-9}  # of a long sum, by the bytes in a float


def transform(n, itemsize=4, plan=False):
    a, b = floats(n, itemsize), floats(n, itemsize)
    out = cupy.empty_like(a)
    if plan:
        run = partial(algorithms.make_transform(operator.add, a.dtype, b.dtype), a, b, out=out)
    else:
        run = partial(algorithms.transform, operator.add, a, b, out=out)
    peers = {
        "CUB": by_cub("add", a, b, out, n),
        "CuPy": partial(cupy.add, a, b, out=out),
        "PyTorch": partial(torch.add, tensor(a), tensor(b), out=tensor(out)),
    }
    return Case(run, peers, (out,), lambda: tensor(a) + tensor(b))


def copy(n, itemsize=4, plan=False, is_transposed=False):
    src = floats(n, itemsize)
    src = src.reshape(-1, math.isqrt(n)).T if is_transposed else src
    dst = cupy.empty(src.shape, src.dtype)
    peers = {} if is_transposed else {"CUB": by_cub("copy", src, dst, n)}
    peers["CuPy"] = partial(cupy.copyto, dst, src)
    peers["PyTorch"] = partial(tensor(dst).copy_, tensor(src))
    run = partial(algorithms.make_copy(src.dtype) if plan else algorithms.copy, dst, src)
    return Case(run, peers, (dst,), lambda: tensor(src))


def fill(n, itemsize=4, plan=False):
    dst = cupy.empty(n, f"f{itemsize}")
    peers = {
        "CUB": by_cub("fill", dst, n),
        "CuPy": partial(dst.fill, 1.5),
        "PyTorch": partial(tensor(dst).fill_, 1.5),
    }
    run = partial(algorithms.make_fill(dst.dtype) if plan else algorithms.fill, dst, 1.5)
    return Case(run, peers, (dst,), lambda: torch.full_like(tensor(dst), 1.5))


def reduce(n, itemsize=4, plan=False, op=operator.add):
    x, out = floats(n, itemsize), cupy.empty((), f"f{itemsize}")
    peers = {"CUB": by_cub("reduce", x, out, n), "CuPy": x.sum, "PyTorch": tensor(x).sum}
    expected = partial(tensor(x).sum, dtype=torch.float64)
    return Case(
        ours("reduce", plan, [x], op, out=out), peers, (out,), expected, TOLERANCES[itemsize]
    )


def dot(n):
    a, b, out = floats(n), floats(n), cupy.empty((), np.float32)

    def run():
        return algorithms.reduce(algorithms.mapped(operator.mul, a, b), out=out)

    peers = {
        "CUB": by_cub("dot", a, b, out, n),
        "CuPy": partial(cupy.dot, a, b),
        "PyTorch": partial(torch.dot, tensor(a), tensor(b)),
    }
    return Case(run, peers, (out,), lambda: (tensor(a).double() * tensor(b)).sum(), TOLERANCES[4])


def norm(n):
    x, out = floats(n), cupy.empty((), np.float32)

    def run():
        total = algorithms.reduce(algorithms.mapped(np.square, x), out=out)
        return algorithms.transform(np.sqrt, total, out=total)

    peers = {
        "CUB": by_cub("norm", x, out, n),
        "CuPy": partial(cupy.linalg.norm, x),
        "PyTorch": partial(torch.linalg.vector_norm, tensor(x)),
    }
    return Case(run, peers, (out,), lambda: tensor(x).double().square().sum().sqrt(), TOLERANCES[4])


def extremum(n, name):
    x, out = normals(n), cupy.empty((), np.int64)
    peers = {
        "CUB": by_cub(name, x, cupy.empty((), x.dtype), out, n),
        "CuPy": getattr(x, name),
        "PyTorch": getattr(tensor(x), name),
    }
    return Case(ours(name, False, [x], out=out), peers, (out,), peers["PyTorch"])


def scan(n, name, itemsize=4, plan=False, is_integer=False):
    x = integers(n, 100) if is_integer else floats(n, itemsize)
    t, out = tensor(x), cupy.empty_like(x)
    peers = {"CUB": by_cub(name, x, out, n)}
    if name == "inclusive_scan":
        peers["CuPy"] = partial(x.cumsum, dtype=x.dtype, out=out)
        peers["PyTorch"] = partial(torch.cumsum, t, 0, dtype=t.dtype, out=tensor(out))

    def expected():
        sums = t.cumsum(0, dtype=torch.int64 if is_integer else torch.float64)
        return sums if name == "inclusive_scan" else sums - t

    tolerance = 0 if is_integer else TOLERANCES[itemsize]
    return Case(ours(name, plan, [x], out=out), peers, (out,), expected, tolerance)


def histogram(n, bins, itemsize=4, plan=False, is_uniform=True, counter="int64"):
    x = integers(n, bins, itemsize)
    if not is_uniform:
        tensor(x).fill_(bins // 3)
    out, narrow = cupy.empty(bins, counter), cupy.empty(bins, np.int32)
    peers = {
        "CUB": by_cub("histogram", x, narrow, bins, n, results=narrow),
        "CuPy": lambda: cupy.histogram(x, bins, (0, bins))[0],
        "PyTorch": partial(torch.histc, tensor(x), bins, 0, bins),
    }
    run = ours("histogram_even", plan, [x], bins, (0, bins), out=out)
    return Case(run, peers, (out,), partial(torch.bincount, tensor(x), minlength=bins))


def by_cuda_compute(x, offsets, out):
    """Unlike CUB, cuda.compute can be told how long the longest segment is."""
    import cuda.compute

    arrays = {"d_in": x, "d_out": out, "op": cuda.compute.OpKind.PLUS}
    arrays |= {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}
    arrays |= {"h_init": np.zeros(1, x.dtype)}
    hints = {"num_segments": len(out), "max_segment_size": int(tensor(offsets).diff().max())}
    theirs = partial(cuda.compute.make_segmented_reduce(**arrays), **arrays, **hints)
    scratch = cupy.empty(theirs(temp_storage=None), np.uint8)

    def run():
        theirs(temp_storage=scratch)

    return run


def segmented_reduce(n, length, itemsize=4, plan=False):
    x, offsets = floats(n, itemsize), segments(n, length)
    out = cupy.empty(len(offsets) - 1, x.dtype)
    options = {"offsets": tensor(offsets), "unsafe": True, "initial": 0}
    peers = {
        "CUB": by_cub("segmented_reduce", x, offsets, out, len(out)),
        "cuda.compute": Deferred(by_cuda_compute, x, offsets, out),
        "PyTorch": partial(torch.segment_reduce, tensor(x), "sum", **options),
    }
    run = ours_by_segment("segmented_reduce", plan, x, offsets, out)
    return Case(run, peers, (out,), partial(totals, tensor(x), tensor(offsets)), 1e-4)
