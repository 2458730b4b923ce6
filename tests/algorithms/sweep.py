"""`python -m tests.algorithms.sweep DTYPE...` runs every algorithm, and checks it against NumPy."""

import itertools
import operator
import sys

import numpy as np

from numba_addrspace import algorithms
from tests.algorithms.support import Placed, assert_same, awkward, fetched, noise, stable_order


def reductions_and_scans(x):
    wide = x.astype(np.float32) if x.dtype == np.float16 else x  # as ours are computed
    result = x[:1].sum().dtype
    assert_same(fetched(algorithms.reduce(Placed(x))), wide.sum().astype(result))
    assert_same(fetched(algorithms.reduce(Placed(x), min)), x.min())
    assert_same(fetched(algorithms.inclusive_scan(Placed(x))), wide.cumsum().astype(result))
    found = fetched(algorithms.exclusive_scan(Placed(x), max, init=x[0]))
    assert_same(found, np.r_[x[:1], np.maximum.accumulate(x[:-1])])
    offsets = np.array([0, 0, 16, 49, 1000, len(x)])
    sums = [wide[a:b].sum() for a, b in itertools.pairwise(offsets)]
    assert_same(fetched(algorithms.segmented_reduce(Placed(x), offsets)), np.array(sums, result))


def compactions(x):
    assert_same(fetched(algorithms.select(Placed(x), lambda v: v > 0)), x[x > 0])
    parts = algorithms.three_way_partition(Placed(x), lambda v: v == 1, lambda v: v > 0)
    for part, mask in zip(parts, (x == 1, (x > 0) & (x != 1), x <= 0), strict=True):
        assert_same(fetched(part), x[mask])
    heads = np.r_[True, x[1:] != x[:-1]]
    for found, given in zip(algorithms.unique_by_key(Placed(x), Placed(x[::-1])), (x, x[::-1])):
        assert_same(fetched(found), given[heads])


def elementwise(x):
    assert_same(fetched(algorithms.transform(np.multiply, Placed(x), Placed(x))), x * x)
    samples = x.view(np.uint8) if x.dtype == bool else x
    found = fetched(algorithms.histogram_even(Placed(x), 7, (-2, 3)))
    assert_same(found, np.histogram(samples, 7, (-2, 3))[0])
    square = x[: 130 * 70].reshape(130, 70).T
    assert_same(
        algorithms.copy(Placed(np.zeros((70, 130), x.dtype)), Placed(square)).read(), square
    )
    assert_same(algorithms.fill(Placed(x), 1).read(), np.ones_like(x))


def sorts(x):
    """These take keys of their own, in the layout of `x`."""
    x[...] = awkward(len(x), x.dtype)
    index, offsets = np.arange(len(x), dtype=np.int32), [0, 0, 16, 49, 1000, 30_000, len(x)]
    rising, falling = stable_order(x), stable_order(x, descending=True)
    each = np.concatenate([a + stable_order(x[a:b]) for a, b in itertools.pairwise(offsets)])
    for order, sort, others, options in [
        (rising, algorithms.radix_sort, [], {}),
        (falling, algorithms.radix_sort, [], {"descending": True}),
        (falling, algorithms.merge_sort, [], {"less": operator.gt}),
        (each, algorithms.segmented_sort, [np.array(offsets)], {}),
    ]:
        assert fetched(sort(Placed(x), *others, **options)).tobytes() == x[order].tobytes()
        if options or others:
            keys, values = sort(Placed(x), *others, index, **options)
            assert fetched(keys).tobytes() == x[order].tobytes()
            assert_same(fetched(values), index[order])


def searches(x):
    x[...], values = np.sort(awkward(len(x), x.dtype)), awkward(len(x), x.dtype, seed=1)
    for search, side in (algorithms.lower_bound, "left"), (algorithms.upper_bound, "right"):
        for some in values, values[:100]:
            assert_same(fetched(search(Placed(x), some)), np.searchsorted(x, some, side))


def products(x):
    """Only `float32` has a second tile, which takes the larger of these."""
    if x.dtype in (np.float32, np.float64):
        for side, depth in (131, 70), (2047, 33):
            a = x[: side * depth].reshape(side, depth)
            assert_same(fetched(algorithms.matmul(Placed(a), Placed(a.T))), a @ a.T)


FAMILIES = reductions_and_scans, compactions, elementwise, sorts, searches, products


def check(family, dtype, size):
    x = noise(2 * size + 1, dtype, 4)
    x[1::2] = -x[:-1:2] if x.dtype.kind == "f" else x[1::2]  # so that float16 holds the sums
    for view in x[:size], x[1:][:size], x[::-1][:size]:
        family(view)


if __name__ == "__main__":
    for family, dtype in itertools.product(FAMILIES, sys.argv[1:]):
        check(family, dtype, 70_001)
