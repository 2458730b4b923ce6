"""The cases whose results have a length that depends on the data.

Our function waits for that count, so CUB brings it to the host too. With `plan`, neither does.
"""

import operator
from functools import partial

import cupy
import numpy as np
import torch

from benchmarks.algorithms.data import (
    Case,
    by_cub,
    filled,
    floats,
    integers,
    ours,
    sequence,
    tensor,
    totals,
)


def outputs(plan, n, *dtypes, counts=()):
    """Return arrays for the results and then their count, and what of those is our `out`."""
    arrays = *(cupy.empty(n, dtype) for dtype in dtypes), cupy.empty(counts, np.int64)
    return arrays, arrays if plan else arrays[:-1] if dtypes[1:] else arrays[0]


def trimmed(width):
    """Return a `read` for `width` results, which a count follows unless they are trimmed."""
    return lambda *found: tuple(x[: int(found[-1])] if found[width:] else x for x in found[:width])


def select(n, itemsize=4, plan=False):
    x = integers(n, 1000, itemsize)
    t, (arrays, out) = tensor(x), outputs(plan, n, x.dtype)
    peers = {
        "CUB": by_cub("select", x, *arrays, 500, n, not plan),
        "CuPy": lambda: x[x < 500],
        "PyTorch": lambda: t[t < 500],
    }
    run = ours("select", plan, [x], lambda x: x < 500, out=out)
    return Case(run, peers, arrays, peers["PyTorch"], read=trimmed(1))


def select_columns(n):
    columns, mask = (floats(n), floats(n), floats(n)), filled(n, bool, lambda t: t.bernoulli_(0.5))
    arrays, out = outputs(False, n, *[np.float32] * 3)

    def by_indices(library, mask, *columns):
        """This scans the mask and waits once, where `column[mask]` would for each column."""
        (indices,) = library.where(mask)
        return tuple(column[indices] for column in columns)

    peers = {
        "CUB,zip": by_cub("select_zipped", *columns, mask, *arrays, n, True),
        "CUB,thrice": by_cub("select_thrice", *columns, mask, *arrays, n, True),
        "CuPy": partial(by_indices, cupy, mask, *columns),
        "PyTorch": partial(by_indices, torch, *map(tensor, (mask, *columns))),
    }
    run = ours("select", False, [columns, mask], out=out)
    return Case(run, peers, arrays, peers["PyTorch"], read=trimmed(3))


def three_way_partition(n, itemsize=4, plan=False):
    x = integers(n, 900, itemsize)
    arrays, out = outputs(plan, n, *[x.dtype] * 3, counts=3)

    def by_masks(x):
        return x[x < 300], x[(x >= 300) & (x < 600)], x[x >= 600]

    def read(a, b, c, counts=None):
        if counts is None:
            return a, b, c
        first, second, _ = counts.tolist()  # CUB writes only two
        return a[:first], b[:second], c[: n - first - second]

    peers = {
        "CUB": by_cub("partition", x, *arrays, 300, 600, n, not plan),
        "CuPy": partial(by_masks, x),
        "PyTorch": partial(by_masks, tensor(x)),
    }
    run = ours("three_way_partition", plan, [x], lambda x: x < 300, lambda x: x < 600, out=out)
    return Case(run, peers, arrays, peers["PyTorch"], read=read)


def unique_by_key(n, itemsize=4, plan=False):
    """Half of the keys begin a run."""
    keys, values = integers(n, 2, itemsize), sequence(n, itemsize)
    arrays, out = outputs(plan, n, keys.dtype, values.dtype)

    def by_mask(library, keys, values):
        heads = library.concatenate([keys[:1] == keys[:1], keys[1:] != keys[:-1]])
        return keys[heads], values[heads]

    peers = {
        "CUB": by_cub("unique_by_key", keys, values, *arrays, n, not plan),
        "CuPy": partial(by_mask, cupy, keys, values),
        "PyTorch": partial(by_mask, torch, tensor(keys), tensor(values)),
    }
    run = ours("unique_by_key", plan, [keys, values], out=out)
    return Case(run, peers, arrays, peers["PyTorch"], read=trimmed(2))


def runs_of(n, mean):
    """Return ascending keys, each of which begins a run with a probability of 1 / `mean`."""
    return filled(n, np.int32, lambda t: t.copy_(t.bernoulli_(1 / mean).cumsum(0)))


def run_length_encode(n, run, plan=False):
    x = runs_of(n, run)
    arrays, out = outputs(plan, n, x.dtype, np.int64)
    peers = {
        "CUB": by_cub("run_length_encode", x, *arrays, n, not plan),
        "PyTorch": partial(torch.unique_consecutive, tensor(x), return_counts=True),
    }
    call = ours("run_length_encode", plan, [x], out=out)
    return Case(call, peers, arrays, peers["PyTorch"], read=trimmed(2))


def reduce_by_key(n, run, plan=False):
    keys, values = runs_of(n, run), floats(n)
    k, v, (arrays, out) = tensor(keys), tensor(values), outputs(plan, n, keys.dtype, values.dtype)

    def by_lengths():
        unique, lengths = torch.unique_consecutive(k, return_counts=True)
        return unique, torch.segment_reduce(v, "sum", lengths=lengths, unsafe=True)

    def expected():
        unique, lengths = torch.unique_consecutive(k, return_counts=True)
        return unique, totals(v, torch.nn.functional.pad(lengths.cumsum(0), (1, 0)))

    peers = {
        "CUB": by_cub("reduce_by_key", keys, values, *arrays, n, not plan),
        "PyTorch": by_lengths,
    }
    call = ours("reduce_by_key", plan, [keys, values], operator.add, out=out)
    return Case(call, peers, arrays, expected, 1e-4, trimmed(2))
