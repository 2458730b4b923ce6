"""Every kind of thing that can be stored, each with a call that takes all its kernels' paths.

tests/runtime/stored has blobs of them from earlier releases, so a case must stay as it is. Each
maker has a case of its own name, and a further case is named for what it adds.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace import algorithms


class Case(NamedTuple):
    """`make(cc=)` gives what is stored. `call` runs it on `inputs`, and should give `expected`."""

    make: Callable
    inputs: tuple
    expected: tuple
    call: Callable = lambda plan, *inputs: plan(*inputs)
    read: Callable = lambda *results: results

    def on_device(self):
        return [cuda.to_device(array) for array in self.inputs]

    def check(self, results):
        results = results if isinstance(results, tuple) else [results]
        found = self.read(*(result.copy_to_host() for result in results))
        for array, expected in zip(found, self.expected, strict=True):
            np.testing.assert_array_equal(array, expected, strict=True)


def noise(shape, dtype, seed=0):
    """Whole numbers, whose sums are exact in any order. NumPy keeps this generator as it is."""
    return np.random.RandomState(seed).randint(-100, 100, shape).astype(dtype)


def making(function, *args, **options):
    return lambda cc=None: function(*args, **options, cc=cc)


def counted(*results):
    *parts, counts = results
    return [part[:count] for part, count in zip(parts, np.resize(counts, len(parts)))]


@nas.jit
def scale_rows(out, pair, scale):
    tile = nas.shared.dynamic(32, float32)
    (x, shifts), row, column = pair, cuda.blockIdx.x, cuda.threadIdx.x
    tile[column] = x[row, column]
    cuda.syncthreads()
    out[row, column] = tile[31 - column] * scale + shifts[row]


def make_kernel(cc=None):
    signature = "float32[:, ::1], Tuple((float32[:, :], int32[::1])), float32"
    return nas.deserialize(nas.serialize(nas.compile(scale_rows, signature), cc=cc))


def launch_kernel(kernel, out, x, shifts):
    kernel[len(out), 32](out, (x, shifts), 2)
    return out


def weighted(x, places, shift, cell):
    """It maps ufuncs, whose digests are the same in any version of Python."""
    products = algorithms.mapped(np.multiply, algorithms.mapped(np.add, x, shift), places)
    return algorithms.mapped(np.subtract, products, cell)


def affine(scale, shift):
    return lambda v: v * scale + shift


def best(x, k):
    places = np.argsort(-x, kind="stable")[..., :k]
    return np.take_along_axis(x, places, -1), places


def flattened(results):
    return (*results[0], *results[1:])


X, Y = noise(70_000, "i4"), noise(70_000, "i4", 1)
KEYS, PLACES = noise(20_000, "i2"), np.arange(20_000, dtype="u4")
OFFSETS = np.array([0, 3, 3, 500, 19_000, 20_000])
SEGMENTS = np.split(KEYS, OFFSETS[1:-1])
DESCENDING = np.argsort(-KEYS, kind="stable")
HEADS = np.append(True, X[1:9000] // 50 != X[:8999] // 50)
TABLE, WANTED = np.sort(X[:3000]), Y[: 1 << 16]
A, B = noise((70, 40), "f8"), noise((40, 90), "f8", 1)
ROWS, SHIFTS = noise((3, 32), "f4"), noise(3, "i4")
STARTS, GRID, CELL = np.flatnonzero(HEADS), KEYS.reshape(100, 200), np.array(9)
TENS, UNITS = np.divmod(GRID[:40, :70], np.int16(10))

CASES = {
    "reduce": Case(making(algorithms.make_reduce, "i4", init=7), (X,), (X.sum() + 7,)),
    "segmented_reduce": Case(
        making(algorithms.make_segmented_reduce, "i2", max, init=-999),
        (KEYS, OFFSETS),
        (np.array([segment.max(initial=-999) for segment in SEGMENTS]),),
    ),
    "inclusive_scan": Case(
        making(algorithms.make_inclusive_scan, "i4"), (X[:9000],), (X[:9000].cumsum(),)
    ),
    "exclusive_scan": Case(
        making(algorithms.make_exclusive_scan, "i4", init=5),
        (X[:9000],),
        (X[:9000].cumsum() - X[:9000] + 5,),
    ),
    "transform": Case(
        making(algorithms.make_transform, operator.sub, "i4", "i4"),
        (X[:5000], Y[:5000]),
        (X[:5000] - Y[:5000], X[1:5000:2] - Y[:2500]),
        lambda plan, x, y: (plan(x, y), plan(x[1::2], y[:2500])),
    ),
    "histogram_even": Case(
        making(algorithms.make_histogram_even, "i4", 7, (-50, 90)),
        (X[:9000],),
        (np.histogram(X[:9000], 7, (-50, 90))[0],),
    ),
    "select": Case(
        making(algorithms.make_select, "i4", lambda v: v < 0),
        (X[:9000],),
        (X[:9000][X[:9000] < 0],),
        read=counted,
    ),
    "three_way_partition": Case(
        making(algorithms.make_three_way_partition, "i2", lambda v: v < 0, lambda v: v < 9),
        (KEYS,),
        (KEYS[KEYS < 0], KEYS[(KEYS >= 0) & (KEYS < 9)], KEYS[KEYS >= 9]),
        read=counted,
    ),
    "unique_by_key": Case(
        making(algorithms.make_unique_by_key, "i4", "i4"),
        (X[:9000] // 50, Y[:9000]),
        (X[:9000][HEADS] // 50, Y[:9000][HEADS]),
        read=counted,
    ),
    "copy": Case(
        making(algorithms.make_copy, "f8"),
        (np.zeros_like(A, order="F"), A, np.zeros(1400), A.ravel()),
        (A, A.ravel()[::2]),
        lambda plan, turned, a, half, line: (plan(turned, a), plan(half, line[::2])),
    ),
    "fill": Case(
        making(algorithms.make_fill, "f8"),
        (np.zeros(5000),),
        (np.full(5000, 1.5),),
        lambda plan, dst: plan(dst, 1.5),
    ),
    "radix_sort": Case(
        making(algorithms.make_radix_sort, "i2", "u4", descending=True),
        (KEYS, PLACES),
        (KEYS[DESCENDING], PLACES[DESCENDING]),
    ),
    "merge_sort": Case(
        making(algorithms.make_merge_sort, "i2", less=lambda a, b: abs(a) < abs(b)),
        (KEYS,),
        (KEYS[np.argsort(abs(KEYS), kind="stable")],),
    ),
    "segmented_sort": Case(
        making(algorithms.make_segmented_sort, "i2"),
        (KEYS, OFFSETS),
        (np.concatenate([np.sort(segment) for segment in SEGMENTS]),),
    ),
    "lower_bound": Case(
        making(algorithms.make_lower_bound, "i4"), (TABLE, WANTED), (TABLE.searchsorted(WANTED),)
    ),
    "upper_bound": Case(
        making(algorithms.make_upper_bound, "i4"),
        (TABLE, WANTED[:99]),
        (TABLE.searchsorted(WANTED[:99], "right"),),
    ),
    "matmul": Case(making(algorithms.make_matmul, "f8"), (A, B), (A @ B,)),
    "kernel": Case(
        make_kernel,
        (np.zeros_like(ROWS), ROWS, SHIFTS),
        ((ROWS[:, ::-1] * 2 + SHIFTS[:, None]).astype("f4"),),
        launch_kernel,
    ),
    # Since version 3
    "argmin": Case(
        making(algorithms.make_argmin, "i2", axis=1),
        (GRID, GRID.copy(order="F")),
        (GRID.argmin(1), GRID.argmin(1)),
        lambda plan, x, across: (plan(x), plan(across)),
    ),
    "argmax": Case(
        making(algorithms.make_argmax, "i4", result_dtype="i4"), (X,), (X.argmax().astype("i4"),)
    ),
    "argsort": Case(
        making(algorithms.make_argsort, "i2", descending=True, result_dtype="u4"),
        (KEYS,),
        (PLACES[DESCENDING], np.argsort(-KEYS[:99], kind="stable").astype("u4")),
        lambda plan, keys: (plan(keys), plan(keys[:99])),
    ),
    "top_k": Case(
        making(algorithms.make_top_k, "i4", 5),
        (X, Y[:900].reshape(3, 300)),
        (*best(X, 5), *best(Y[:900].reshape(3, 300), 5)),
        lambda plan, line, rows: (*plan(line), *plan(rows)),
    ),
    "top_k_by_sorting": Case(making(algorithms.make_top_k, "i4", 2100), (X,), best(X, 2100)),
    "reduce_by_key": Case(
        making(algorithms.make_reduce_by_key, "i4", "i4"),
        (X[:9000] // 50, Y[:9000]),
        (X[STARTS] // 50, np.add.reduceat(Y[:9000], STARTS)),
        read=counted,
    ),
    "run_length_encode": Case(
        making(algorithms.make_run_length_encode, "i4"),
        (X[:9000] // 50,),
        (X[STARTS] // 50, np.diff(STARTS, append=9000)),
        read=counted,
    ),
    "reduce_of_a_lazy_input": Case(
        making(algorithms.make_reduce, weighted("i4", algorithms.counting(1), 1, CELL)),
        (X[:9000], CELL),
        (((X[:9000] - 3) * np.arange(9000) - CELL).sum(),),
        lambda plan, x, cell: plan(weighted(x, algorithms.counting(9000), -3, cell)),
    ),
    "transform_with_captured_numbers": Case(
        making(algorithms.make_transform, affine(np.float32(0.5), 3), "f4"),
        (ROWS,),
        (ROWS / 2 + 3,),
    ),
    "scan_along_an_axis": Case(
        making(algorithms.make_inclusive_scan, "i2", axis=0),
        (GRID, GRID[:9]),
        (GRID.cumsum(0), GRID[:9].cumsum(0)),
        lambda plan, long, short: (plan(long), plan(short)),
    ),
    "select_columns_by_a_mask": Case(
        making(algorithms.make_select, ("i4", "i2")),
        (X[:9000], KEYS[:9000], HEADS),
        (X[STARTS], KEYS[STARTS]),
        lambda plan, x, keys, mask: flattened(plan((x, keys), mask)),
        counted,
    ),
    "sort_columns_along_an_axis": Case(
        making(algorithms.make_radix_sort, ("i2", "i2"), axis=0),
        (TENS, UNITS),
        np.divmod(np.sort(GRID[:40, :70], 0), np.int16(10)),
        lambda plan, *columns: plan(columns),
    ),
    "histogram_in_global_memory": Case(
        making(algorithms.make_histogram_even, "i4", 1 << 16, (0, 1 << 16)),
        (X[:999],),
        (np.histogram(X[:999], 1 << 16, (0, 1 << 16))[0],),
    ),
}
