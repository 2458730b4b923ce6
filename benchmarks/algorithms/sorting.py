"""The cases of the sorts, top-k and the searches."""

from functools import partial

import cupy
import numpy as np
import torch

from benchmarks.algorithms.data import (
    Case,
    by_cub,
    filled,
    normals,
    ordered,
    ours,
    ours_by_segment,
    random_bits,
    segments,
    sequence,
    tensor,
)

SPREADS = {
    "sorted": lambda keys: tensor(keys)[ordered(keys).argsort()],
    "reversed": lambda keys: tensor(keys)[ordered(keys).argsort(descending=True)],
    "16-values": lambda keys: tensor(keys)[tensor(keys) & 15],
    "16-bit": lambda keys: tensor(keys) & 0xFFFF,
}


def random_keys(n, dtype="u4", spread=None):
    keys = random_bits(n, dtype)
    if spread:
        tensor(keys).copy_(SPREADS[spread](keys))
    return keys


def sort(n, name, kind="u", itemsize=4, spread=None, plan=False, **options):
    """Floats are lognormal. With a comparison of its own, the one peer is CUB's merge sort."""
    if kind == "f":
        keys = filled(n, np.float32, lambda t: t.log_normal_(0, 2))
    else:
        keys = random_keys(n, f"{kind}{itemsize}", spread)
    t, out = ordered(keys), cupy.empty_like(keys)

    def expected():
        return t.sort().values

    peers = {"CUB": by_cub(name, keys, out, n)}
    if name == "merge_sort" and not options:
        peers["CUB,radix"] = by_cub("radix_sort", keys, out, n)
    if not options:
        peers |= {"CuPy": partial(cupy.sort, keys), "PyTorch": expected}
    run = ours(name, plan, [keys], out=out, **options)
    return Case(run, peers, (out,), expected, input_bytes=keys.nbytes)


def sort_pairs(n, name, plan=False):
    keys, values = random_keys(n), sequence(n)
    out = cupy.empty_like(keys), cupy.empty_like(values)
    expected = partial(torch.sort, ordered(keys), stable=True)
    peers = {"CUB": by_cub(f"{name}_pairs", keys, values, *out, n)}
    if name == "merge_sort":
        peers["CUB,radix"] = by_cub("radix_sort_pairs", keys, values, *out, n)
    peers["PyTorch"] = expected
    run = ours(name, plan, [keys, values], out=out)
    return Case(run, peers, out, expected, input_bytes=keys.nbytes + values.nbytes)


def argsort(n, kind="f", index="int32"):
    """CuPy and PyTorch return int64 whatever `index` is."""
    keys, out = normals(n) if kind == "f" else random_keys(n, "i4"), cupy.empty(n, index)
    if kind == "f":
        tensor(keys).add_(0.0)  # -0.0 becomes 0.0, since libraries differ on their order
    spare = cupy.empty_like(keys), cupy.empty_like(out)
    peers = {
        "CUB": by_cub(f"argsort_{index}", keys, *spare, out, n),
        "CuPy": partial(cupy.argsort, keys, kind="stable"),
        "PyTorch": partial(torch.argsort, tensor(keys), stable=True),
    }
    return Case(ours("argsort", False, [keys], out=out), peers, (out,), peers["PyTorch"])


def segmented_sort(n, length, plan=False):
    keys, offsets, out = random_keys(n), segments(n, length), cupy.empty(n, "u4")
    arguments = keys, offsets, out, n, len(offsets) - 1
    peers = {
        "CUB": by_cub("segmented_sort", *arguments),
        "CUB,radix": by_cub("segmented_radix_sort", *arguments),
    }

    def expected():
        owners = torch.searchsorted(tensor(offsets), tensor(sequence(n)), right=True) << 32
        return (owners + ordered(keys)).sort().values - owners

    run = ours_by_segment("segmented_sort", plan, keys, offsets, out)
    return Case(run, peers, (out,), expected, input_bytes=keys.nbytes)


def _top_k(x, k, name, *sizes):
    t, shape = tensor(x), (*x.shape[:-1], k)
    out = cupy.empty(shape, x.dtype), cupy.empty(shape, np.int64)
    peers = {
        "CUB": by_cub(name, x, *out, *sizes),
        "PyTorch": partial(torch.topk, t, k, out=tuple(map(tensor, out))),
    }

    def read(values, indices):
        """The peers choose freely among equal values, so any distinct indices of them will do."""
        steps = indices.sort().values.diff()
        return values, t.gather(-1, indices.clamp(0, t.shape[-1] - 1)), steps.all()

    def expected():
        values = t.topk(k).values
        return values, values, t.new_ones((), dtype=torch.bool)

    return Case(ours("top_k", False, [x], k, out=out), peers, out, expected, read=read)


def top_k(n, k, is_ascending=False):
    x = normals(n)
    if is_ascending:
        tensor(x).copy_(tensor(x).sort().values)
    return _top_k(x, k, "top_k", n, k)


def top_k_of_rows(n):
    """CUB is compiled for this width and this k."""
    return _top_k(normals((n // 32768, 32768)), 50, "top_50_of_32768", n // 32768)


def search(n, name="lower_bound", spread=None, index="int64", plan=False):
    items, values = random_keys(n, spread="sorted"), random_keys(n, spread=spread)
    out, side = cupy.empty(n, index), "left" if name == "lower_bound" else "right"
    expected = partial(torch.searchsorted, ordered(items), ordered(values), side=side)
    peers = {
        "CUB": by_cub(f"{name}_{index}", items, values, out, n),
        "CuPy": partial(cupy.searchsorted, items, values, side),
        "PyTorch": partial(expected, out_int32=index == "int32", out=tensor(out)),
    }
    run = ours(name, plan, [items, values], out=out)
    return Case(run, peers, (out,), expected, input_bytes=items.nbytes)
