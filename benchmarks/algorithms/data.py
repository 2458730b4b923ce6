"""What the cases share. Their arrays are CuPy's, but PyTorch fills and checks them, since its
kernels need no compiling."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cupy
import numpy as np
import torch

from benchmarks.algorithms import cub
from numba_addrspace import algorithms


class Deferred(functools.partial):
    """A call that makes a peer's run, so that timing only ours needs no CUB or cuda.compute."""


by_cub = functools.partial(Deferred, cub.call)


class Case(NamedTuple):
    """Each run returns its results, or returns None and leaves them in `outputs`.

    `read` takes those as tensors, and gives what is compared with `expected()`.
    """

    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]
    outputs: tuple[cupy.ndarray, ...]
    expected: Callable[[], object]
    tolerance: float = 0
    read: Callable[..., object] = lambda *results: results
    input_bytes: int = 0


def ours(name, plan, arrays, *operands, out, **options):
    """Return our function's call, or its plan's."""
    if plan:
        make = getattr(algorithms, f"make_{name}")
        made = make(*(array.dtype for array in arrays), *operands, **options)
        return functools.partial(made, *arrays, out=out)
    return functools.partial(getattr(algorithms, name), *arrays, *operands, out=out, **options)


def ours_by_segment(name, plan, x, offsets, out):
    function = getattr(algorithms, name)
    if plan:
        function = getattr(algorithms, f"make_{name}")(x.dtype, offset_dtype=offsets.dtype)
    return functools.partial(function, x, offsets, out=out)


def tensor(array):
    """Return a view of an array. PyTorch can do little with unsigned dtypes, so it is signed."""
    if isinstance(array, torch.Tensor):
        return array
    return torch.from_dlpack(array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array)


def ordered(array):
    """Return a tensor that sorts as an array does, by flipping the top bit of unsigned keys."""
    is_unsigned = not isinstance(array, torch.Tensor) and array.dtype.kind == "u"
    return tensor(array) ^ -(1 << 8 * array.itemsize - 1) if is_unsigned else tensor(array)


def filled(shape, dtype, fill):
    array = cupy.empty(shape, dtype)
    fill(tensor(array))
    return array


def floats(shape, itemsize=4):
    return filled(shape, f"f{itemsize}", lambda t: t.uniform_())


def normals(shape, itemsize=4):
    """Their extremes differ, as those of uniform floats do not."""
    return filled(shape, f"f{itemsize}", lambda t: t.normal_())


def integers(n, limit, itemsize=4):
    return filled(n, f"i{itemsize}", lambda t: t.random_(0, limit))


def random_bits(n, dtype):
    return filled(n, dtype, lambda t: t.view(torch.int32).random_(-(1 << 31), 1 << 31))


def sequence(n, itemsize=4):
    return filled(n, f"i{itemsize}", lambda t: torch.arange(n, out=t))


def segments(n, length):
    """With no `length`, each tenfold range of lengths has as many segments.

    They then have up to a million elements, or a tenth of the whole if that is less.
    """
    if length:
        return cupy.asarray(np.append(np.arange(0, n, length, np.int32), np.int32(n)))
    powers = np.random.default_rng(0).uniform(0, min(6, np.log10(n / 10)), 10**5)
    ends = ((10**powers).astype(np.int64) - 1).cumsum()
    return cupy.asarray(np.r_[0, ends[ends < n], n].astype(np.int32))


def totals(x, offsets):
    """Return the sum of each segment of a tensor, in float64."""
    before = torch.nn.functional.pad(x.cumsum(0, dtype=torch.float64), (1, 0))
    return before[offsets.long()].diff()
