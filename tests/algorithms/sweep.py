"""`python -m tests.algorithms.sweep DTYPE...` runs every algorithm, and checks it against NumPy.

The names of some families, among the dtypes, leave out the others.
"""

import itertools
import operator
import sys

import numpy as np
from numba import cuda

from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped
from tests.algorithms.support import (
    Placed,
    assert_columns,
    assert_same,
    awkward,
    fetched,
    heads_of,
    noise,
    read,
    stable_order,
    varied,
)
from tests.algorithms.test_top_k import best_indices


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


def widened(x):
    """Return it as ours are computed."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def axes(x):
    """These shapes reach each kernel, with one chunk for a line and with several."""
    for width in 7, 130, 5000, len(x) // 2:
        rows = x[: len(x) // width * width].reshape(-1, width)
        for axis in 0, 1:
            sums = widened(rows).cumsum(axis).astype(x[:1].sum().dtype)
            assert_same(fetched(algorithms.inclusive_scan(Placed(rows), axis=axis)), sums)
            assert_same(fetched(algorithms.reduce(Placed(rows), axis=axis)), sums.take(-1, axis))
            assert_same(fetched(algorithms.argmax(Placed(rows), axis=axis)), rows.argmax(axis))


def runs(x):
    x[1000:20_000] = x[1000]
    heads, values = heads_of(x), noise(len(x), "i2")
    lengths, sums = np.diff(heads, append=len(x)), np.add.reduceat(values, heads)
    assert_columns(algorithms.run_length_encode(Placed(x)), (x[heads], lengths))
    assert_columns(algorithms.reduce_by_key(Placed(x), Placed(values)), (x[heads], sums))


def lazy_inputs(x):
    index, table = np.arange(len(x)), cuda.to_device(noise(len(x), "i8"))
    found = algorithms.select((Placed(x), counting(len(x))), mapped(np.greater, Placed(x), 0))
    assert_columns(found, (x[x > 0], index[x > 0]))
    chosen = mapped(lambda v, i: table[i] if v else 0, Placed(x), counting(len(x)))
    assert_same(fetched(algorithms.reduce(chosen)), fetched(table)[x != 0].sum())


def ranks(x):
    x[...] = awkward(len(x), x.dtype)
    assert_same(fetched(algorithms.argmin(Placed(x))), x.argmin())
    assert_same(fetched(algorithms.argsort(Placed(x))), stable_order(x))
    for given, k in (x, 100), (x, 3000), (x[:70_000].reshape(70, 1000), 50):
        best = best_indices(given, k)
        values, indices = read(algorithms.top_k(Placed(given), k))
        assert values.tobytes() == np.take_along_axis(given, best, -1).tobytes()
        assert_same(indices, best)


def other_dtypes(dtype, size):
    """Those that lack much of the arithmetic above. They are NumPy's, which has names for all."""
    x = varied(size, dtype, 4)
    if x.dtype.kind != "M":
        assert_same(algorithms.inclusive_scan(x), widened(x).cumsum().astype(dtype))
        assert_same(algorithms.reduce(x), widened(x).sum().astype(dtype))
    x[[size // 2, -9]] = "NaT" if x.dtype.kind in "mM" else np.nan
    wide, heads, mask = widened(x), heads_of(widened(x)), noise(size, "i1") > 0
    order = np.argsort(wide, kind="stable")
    for found, expected in [
        (algorithms.reduce(x, max), wide.max()),
        (algorithms.inclusive_scan(x, min), np.minimum.accumulate(wide)),
        (algorithms.argmin(x), wide.argmin()),
        (algorithms.select(x, mask), wide[mask]),
        (algorithms.run_length_encode(x)[0], wide[heads]),
        (algorithms.unique_by_key(x, x)[1], wide[heads]),
        (algorithms.transform(np.subtract, x, x[::-1]), wide - wide[::-1]),
        (algorithms.merge_sort(x), wide[order]),
        (algorithms.argsort(x), order),
        (algorithms.lower_bound(x[order], x[:100]), wide[order].searchsorted(wide[:100])),
    ]:
        assert_same(widened(found), expected)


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
    """The larger of these takes another tile."""
    if x.dtype in (np.float32, np.float64):
        for side, depth in (131, 70), (2047, 33):
            a = x[: side * depth].reshape(side, depth)
            assert_same(fetched(algorithms.matmul(Placed(a), Placed(a.T))), a @ a.T)


FAMILIES = reductions_and_scans, axes, compactions, runs, lazy_inputs, elementwise
FAMILIES += sorts, ranks, searches, products
OTHER_DTYPES = "bfloat16", "c8", "c16", "M8[s]", "m8[ns]"


def check(family, dtype, size):
    x = noise(2 * size + 1, dtype, 4)
    x[1::2] = -x[:-1:2] if x.dtype.kind == "f" else x[1::2]  # so that float16 holds the sums
    for view in x[:size], x[1:][:size], x[::-1][:size]:
        family(view)


if __name__ == "__main__":
    names = {family.__name__ for family in FAMILIES} & set(sys.argv)
    for dtype in (argument for argument in sys.argv[1:] if argument not in names):
        if dtype in OTHER_DTYPES:
            other_dtypes(dtype, 70_001)
            continue
        for family in FAMILIES:
            if family.__name__ in names or not names:
                check(family, dtype, 70_001)
