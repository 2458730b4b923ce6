"""What only a GPU can show: all dtypes, huge arrays, and blocks that really run at once."""

import functools
import itertools
import operator

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped
from numba_addrspace.runtime.backend.gpu import Gpu
from tests.algorithms import sweep
from tests.algorithms.support import DTYPES, assert_same, awkward, heads_of, noise, stable_order
from tests.algorithms.test_select import is_even, is_negative
from tests.support import python, tool

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("family", sweep.FAMILIES[:-1])
def test_every_dtype(family, dtype):
    sweep.check(family, dtype, 1_000_003)


@pytest.mark.parametrize("dtype", sweep.OTHER_DTYPES)
def test_bfloat16_complex_numbers_and_times(dtype):
    sweep.other_dtypes(dtype, 1_000_003)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_products_of_more_than_2_to_the_31_elements(dtype, cupy, much_memory):
    x = cupy.zeros(33 * (2**26 + 1), dtype)
    x[0], x[-1] = 2, 3
    assert algorithms.matmul(x, x).item() == 13
    wide = x.reshape(33, -1)
    gram = algorithms.matmul(wide, wide.T)
    assert (gram[0, 0].item(), gram[-1, -1].item(), gram.sum().item()) == (4, 9, 13)
    for columns in 1, 33:
        tall = algorithms.matmul(x.reshape(-1, 33), cupy.ones((33, columns), dtype))
        assert (tall[0, -1].item(), tall[-1, -1].item(), tall[-2, -1].item()) == (2, 3, 0)
    tiny = x.reshape(-1, 1, 1)
    assert algorithms.matmul(tiny, tiny)[-2:].ravel().tolist() == [0, 9]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_large_products_in_every_order(dtype, cupy):
    sweep.check(sweep.products, dtype, 70_001)
    a, b = noise((2048, 1000), dtype, 8), noise((1000, 2048), dtype, 8, seed=1)
    expected = cupy.asarray((a.astype("f8") @ b.astype("f8")).astype(dtype))
    for orders in itertools.product("CF", repeat=3):
        left, right, out = map(cupy.asarray, (a, b, -expected), [None] * 3, orders)
        assert (algorithms.matmul(left, right, out=out) == expected).all()


@pytest.mark.parametrize("name", ["radix_sort", "merge_sort"])
@pytest.mark.parametrize(("key", "value"), [("u1", "f8"), ("f8", "i2"), ("i8", "i8"), ("?", "?")])
def test_values_of_another_width(name, key, value):
    keys, values = awkward(300_007, key), awkward(300_007, value, seed=1)
    found = getattr(algorithms, name)(keys, values)[1]
    assert found.tobytes() == values[stable_order(keys)].tobytes()


@pytest.mark.parametrize("name", ["radix_sort", "merge_sort", "segmented_sort"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])  # of small keys, the states are the largest share
def test_a_sort_takes_little_more_scratch_than_its_input(name, dtype, monkeypatch):
    keys, taken, allocate = cuda.to_device(awkward(10**6, dtype)), [], Gpu.allocate
    monkeypatch.setattr(Gpu, "allocate", lambda *args: taken.append(args[1]) or allocate(*args))
    offsets = [cuda.to_device([0, len(keys)])] * (name == "segmented_sort")
    getattr(algorithms, f"make_{name}")(dtype)(keys, *offsets, out=keys)
    assert keys.nbytes <= sum(taken) <= 1.15 * keys.nbytes


@pytest.mark.alone
def test_memory_that_the_pool_keeps_is_not_lost_to_others(cupy):
    cupy.get_default_memory_pool().free_all_blocks()
    keys = cupy.zeros(1 << 29, "u4")
    algorithms.radix_sort(cuda.as_cuda_array(keys), out=keys)
    cuda.synchronize()
    free, _ = cupy.cuda.Device().mem_info
    assert cupy.cuda.Memory(free + keys.nbytes // 2).ptr


@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck", "initcheck"])
@pytest.mark.parametrize(
    "arguments", [*(f"f4 {each.__name__}" for each in sweep.FAMILIES), "bfloat16", "c16", "M8[s]"]
)
def test_compute_sanitizer_finds_nothing(check, arguments):
    sanitizer = [tool("compute-sanitizer"), "--tool", check, "--error-exitcode", "1"]
    result = python("-m", sweep.__name__, *arguments.split(), under=sanitizer, timeout=280)
    assert result.returncode == 0, result.stdout[:3000] + result.stderr
    assert "SUMMARY: 0 " in result.stdout


def counted(*parts):
    return [*parts, np.array([len(part) for part in parts])]


def unique(keys, values):
    heads = np.r_[True, np.diff(keys) != 0]
    return [keys[heads], *counted(values[heads])]


def totals(keys, values):
    return [keys[heads_of(keys)], *counted(np.add.reduceat(values, heads_of(keys)))]


LOOK_BACKS = {
    "reduce_by_key": lambda x: (
        algorithms.make_reduce_by_key(x.dtype, x.dtype),
        [x // 90, x],
        totals(x // 90, x),
    ),
    "inclusive_scan": lambda x: (algorithms.make_inclusive_scan(x.dtype), [x], [x.cumsum()]),
    "exclusive_scan": lambda x: (
        algorithms.make_exclusive_scan(x.dtype, operator.xor),
        [x],
        [np.bitwise_xor.accumulate(x) ^ x],
    ),
    "select": lambda x: (algorithms.make_select(x.dtype, is_negative), [x], counted(x[x < 0])),
    "three_way_partition": lambda x: (
        algorithms.make_three_way_partition(x.dtype, is_negative, is_even),
        [x],
        counted(x[x < 0], x[(x >= 0) & is_even(x)], x[(x >= 0) & ~is_even(x)]),
    ),
    "unique_by_key": lambda x: (
        algorithms.make_unique_by_key(x.dtype, x.dtype),
        [x & 1, x],
        unique(x & 1, x),
    ),
    "radix_sort": lambda x: (
        algorithms.make_radix_sort(x.dtype, x.dtype),
        [x, x[::-1].copy()],
        [np.sort(x), x[::-1][stable_order(x)]],
    ),
}


@pytest.mark.parametrize("name", LOOK_BACKS)
def test_a_thousand_look_backs_on_two_streams_at_once(name, cupy):
    plan, inputs, expected = LOOK_BACKS[name](noise(20_000_003, np.int32))
    inputs, expected = ([cupy.asarray(a) for a in arrays] for arrays in (inputs, expected))
    streams, wrong = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)], cupy.zeros(2, int)
    cuda.synchronize()
    for repeat in range(2000):
        with streams[repeat % 2]:
            results = plan(*inputs)
            results = results if isinstance(results, tuple) else [results]
            for found, right in zip(results, expected, strict=True):
                wrong[repeat % 2] += (found.ravel()[: len(right)] != right).any()
                found.fill(-1)  # or the next repeat would be given a right answer to start from
    cuda.synchronize()
    assert wrong.tolist() == [0, 0]


def decay(f, g):
    """A compiler may contract this into a fused multiply-add in one place and not in another."""
    return f[0] * g[0], f[1] * g[0] + g[1]


REPEATABLE = {
    "sum": algorithms.inclusive_scan,
    "python": lambda x: algorithms.exclusive_scan(x, lambda a, b: a + b + a * b * 1e-6),
    "tuples": lambda x: algorithms.inclusive_scan((1 + x * 1e-4, x), decay)[1],
    "rows": lambda x: algorithms.inclusive_scan(x.reshape(5, -1), axis=1),
    "columns": lambda x: algorithms.inclusive_scan(x.reshape(-1, 8), axis=0),
    "column_sums": lambda x: algorithms.reduce(x.reshape(-1, 8), axis=0),
    "by_key": lambda x: algorithms.reduce_by_key(x > 5, x)[1],
}


@pytest.mark.parametrize("name", REPEATABLE)
def test_floats_have_the_same_bits_on_every_run_and_stream(name, cupy):
    x = cupy.asarray(np.random.default_rng(0).normal(size=20_000_000).astype("f4"))
    streams, wrong = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)], cupy.zeros(3, int)
    first = REPEATABLE[name](x)
    assert cupy.isfinite(first).all()
    cuda.synchronize()
    for repeat in range(300):
        with streams[repeat % 3]:
            found = REPEATABLE[name](x)
            wrong[repeat % 3] += (found.view("u4") != first.view("u4")).any()
            found.fill(-1)
    cuda.synchronize()
    assert wrong.tolist() == [0, 0, 0]


def weighing(table, scale):
    return lambda v: table[v & 3] * scale


def rows_of(x):
    return x.reshape(-1, 8)


# How to make each plan, its arguments for an array, and what NumPy makes of those.
IN_GRAPHS = {
    "argmin": (lambda _: algorithms.make_argmin("i4"), lambda x: [x], lambda x: [x.argmin()]),
    "argmax": (
        lambda _: algorithms.make_argmax("i4", axis=1),
        lambda x: [rows_of(x)],
        lambda x: [rows_of(x).argmax(1)],
    ),
    "column_sums": (
        lambda _: algorithms.make_reduce("i4", axis=0),
        lambda x: [rows_of(x)],
        lambda x: [rows_of(x).sum(0)],
    ),
    "column_scans": (
        lambda _: algorithms.make_inclusive_scan("i4", axis=0, init=3),
        lambda x: [rows_of(x)],
        lambda x: [rows_of(x).cumsum(0) + 3],
    ),
    "dot": (
        lambda _: algorithms.make_reduce(mapped(operator.mul, "i4", counting(1))),
        lambda x: [mapped(operator.mul, x, counting(len(x)))],
        lambda x: [x @ np.arange(len(x))],
    ),
    "captures": (
        lambda cupy: algorithms.make_transform(weighing(cupy.arange(4), 5), "i4"),
        lambda x: [x],
        lambda x: [(x & 3) * 5],
    ),
    "masked": (
        lambda _: algorithms.make_select("i4", mapped(operator.lt, "i4", 0)),
        lambda x: [x, mapped(operator.lt, x, 9)],
        lambda x: counted(x[x < 9]),
    ),
    "reduce_by_key": (
        lambda _: algorithms.make_reduce_by_key("i4", "i4"),
        lambda x: [x, x[::-1]],
        lambda x: totals(x, x[::-1]),
    ),
    "run_length_encode": (
        lambda _: algorithms.make_run_length_encode("i4"),
        lambda x: [x],
        lambda x: totals(x, np.ones_like(x)),
    ),
    "argsort": (
        lambda _: algorithms.make_argsort("i4"),
        lambda x: [x],
        lambda x: [stable_order(x)],
    ),
    "top_k": (
        lambda _: algorithms.make_top_k("i4", 100),
        lambda x: [x],
        lambda x: [np.sort(x)[::-1][:100], stable_order(x, descending=True)[:100]],
    ),
}


@pytest.mark.parametrize("owner", ["ours", "cupy"])
@pytest.mark.parametrize("name", IN_GRAPHS)
def test_a_plan_is_replayed_in_a_graph(name, owner, cupy):
    make, arguments, expected = IN_GRAPHS[name]
    plan, x = make(cupy), cupy.zeros(1_000_000, "i4")
    for _ in range(3):  # so that there is a binder, which the capture must not take for its own
        plan(*arguments(x))
    cuda.synchronize()
    if owner == "ours":
        with nas.Context(backend="graph") as graph:
            results = plan(*arguments(x))
        replay = graph.replay
    else:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            results = plan(*arguments(x))
            replay = functools.partial(stream.end_capture().launch, stream)
    for seed in range(3):
        x.set(values := noise(len(x), "i4", 10 ** (2 * seed + 1), seed))
        cuda.synchronize()
        replay()
        cuda.synchronize()
        listed = results if isinstance(results, tuple) else [results]
        for found, right in zip(listed, map(np.ravel, expected(values)), strict=True):
            np.testing.assert_array_equal(found.get().ravel()[: len(right)], right)


@pytest.fixture
def much_memory(cupy):
    """CuPy would keep what the test has used, and other workers need it."""
    if cupy.cuda.Device().mem_info[0] < 40 << 30:
        pytest.skip("needs 40 GiB of free memory")
    yield
    cupy.get_default_memory_pool().free_all_blocks()


def test_more_than_2_to_the_32_keys(cupy, much_memory):
    rows, period = 17_200_000, np.arange(251, dtype=np.uint8)
    keys = cupy.tile(cupy.asarray(period[::-1]), rows)
    out, starts = cupy.empty_like(keys), (period.astype(int) * rows).tolist()
    assert keys.size > 2**32

    for sort in algorithms.radix_sort, algorithms.merge_sort:
        out.fill(255)
        runs = sort(keys, out=out).reshape(251, rows)
        assert runs.min(axis=1).tolist() == runs.max(axis=1).tolist() == period.tolist()
    found = algorithms.lower_bound(out, keys[: 1 << 27])  # enough of them for a tree
    assert found[:251][::-1].tolist() == algorithms.lower_bound(out, period).tolist() == starts
    algorithms.segmented_sort(keys, np.array([0, rows - 1, rows]) * 251, out=out)
    assert_same(out[-252:].get(), np.r_[period[-1:], period])
    assert_same(out[: -251 : rows - 1].get(), period)

    del out, runs, found
    column = cupy.arange(70_000, dtype="f4")[:, None]
    assert_same(algorithms.matmul(column, column.T)[-1, :3].get(), np.float32([0, 69_999, 139_998]))


def test_more_than_2_to_the_32_elements(cupy, much_memory):
    rows, period = 17_200_000, np.arange(251, dtype=np.uint8)
    x = algorithms.copy(
        cupy.empty((rows, 251), "u1"), cupy.broadcast_to(cupy.asarray(period), (rows, 251))
    )
    x, out, total = x.ravel(), cupy.empty(x.size, "u1"), int(period.sum())
    assert x.size > 2**32

    assert algorithms.reduce(x) == rows * total
    assert algorithms.reduce(x[::-1][251:]) == (rows - 1) * total
    assert algorithms.histogram_even(x, 251, (0, 251)).tolist() == [rows] * 251
    offsets = np.array([0, rows - 1, rows]) * 251
    assert algorithms.segmented_reduce(x, offsets).tolist() == [(rows - 1) * total, total]

    algorithms.inclusive_scan(x, lambda a, b: a + b, out=out)
    assert_same(out[-251:].get(), ((rows - 1) * total + period.cumsum()).astype(np.uint8))
    algorithms.transform(operator.invert, x, out=out)
    assert algorithms.reduce(out) == x.size * 255 - rows * total
    algorithms.fill(out[::-2], 0)
    assert_same(out[-4:].get(), np.uint8([255 - 247, 0, 255 - 249, 0]))
    assert_same(
        algorithms.copy(out.reshape(251, rows), x.reshape(rows, 251).T)[:, -1].get(), period
    )

    kept = algorithms.select(x, lambda v: v > 0, out=out)
    assert (kept.size, kept[-250:].tolist()) == (rows * 250, period[1:].tolist())
    parts = algorithms.three_way_partition(
        x, lambda v: v == 7, lambda v: v > 0, out=(None, out, None)
    )
    assert [(p.size, int(p[-1])) for p in parts] == [(rows, 7), (rows * 249, 250), (rows, 0)]
    del parts
    keys, values = algorithms.unique_by_key(x, x[::-1], out=(out, None))
    assert (keys.size, int(keys[-1]), int(values[-1])) == (x.size, 250, 0)


def test_a_counter_past_2_to_the_32():
    size = 2**33
    assert algorithms.reduce(counting(size)) == size * (size - 1) // 2 % 2**64 - 2**64
    assert algorithms.argmin(mapped(lambda i: abs(i - (size - 5)), counting(size))) == size - 5
    values, indices = algorithms.top_k(mapped(lambda i: i // 2, counting(size)), 3)
    assert (values[0], indices.tolist()) == (size // 2 - 1, [size - 2, size - 1, size - 4])


def test_indices_and_axes_past_2_to_the_32(cupy, much_memory):
    x = cupy.ones(size := 2**32 + 2**20, "u1")
    x[-7], x[-5], x[2**31 + 1], x[-2] = 0, 0, 3, 4
    assert (algorithms.argmin(x), algorithms.argmax(x)) == (size - 7, size - 2)
    assert [each.tolist() for each in algorithms.top_k(x, 3)] == [
        [4, 3, 1],
        [size - 2, 2**31 + 1, 0],
    ]
    for width in 64, 2**20:
        rows = x.reshape(-1, width)
        sums = algorithms.reduce(rows, axis=0).get().astype(int) - len(rows)
        assert (sums[:2].tolist(), sums[-7:].tolist()) == ([0, 2], [-1, 0, -1, 0, 0, 3, 0])
        sums = algorithms.reduce(rows, axis=1).get().astype(int) - width
        assert (sums[2**31 // width], sums[-1], np.count_nonzero(sums)) == (2, 1, 2)
    scanned = algorithms.inclusive_scan(x.reshape(2, -1), axis=1, dtype="u1")
    assert scanned[:, -1].tolist() == [2, 1]


def test_runs_past_2_to_the_32(cupy, much_memory):
    x = cupy.ones(size := 2**31 + 2**20, "u1")
    x[-3:] = 2
    keys, lengths = algorithms.run_length_encode(x)
    assert (keys.tolist(), lengths.tolist()) == ([1, 2], [size - 3, 3])
    del x, keys, lengths
    cupy.get_default_memory_pool().free_all_blocks()

    x = cupy.tile(cupy.asarray(np.uint8([0, 1, 2, 3, 3])), 2**30 + 5)
    keys, sums = algorithms.reduce_by_key(x, x, dtype="u1")
    assert (keys.size, keys[-4:].tolist()) == (2**32 + 20, [0, 1, 2, 3])
    assert (sums[-4:].tolist(), algorithms.reduce(sums)) == ([0, 1, 2, 6], 9 * (2**30 + 5))


def test_an_argsort_past_2_to_the_31(cupy, much_memory):
    rows, period = 8_600_000, np.arange(251, dtype=np.uint8)
    keys = cupy.tile(cupy.asarray(period[::-1]), rows)
    order = algorithms.argsort(keys, out=cupy.empty(keys.size, "u4")).reshape(251, rows)
    assert keys.size > 2**31
    for row in 0, rows // 2, rows - 1:
        assert order[:, row].tolist() == (row * 251 + period[::-1].astype(int)).tolist()
