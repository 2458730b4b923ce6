"""The numbers and device arrays that an operator captures are passed at the launch."""

import itertools
import sys

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped
from tests.algorithms.support import assert_same, heads_of, noise, read
from tests.support import launches
from tests.tiers import full

pytestmark = pytest.mark.usefixtures("small_tiles")

X = noise(700, np.int64)
KEYS, OFFSETS = np.arange(700) // 9, np.array([0, 5, 300, 700])
MODE, SHIFT = 1, 2


def above(least):
    return lambda v: v > least


def plus(extra):
    return lambda a, b: a + b + extra


def looking_up(table, scale):
    return lambda v: table[v % len(table)] * scale


def on_device(*arrays):
    return map(cuda.to_device, arrays)


def selected(k, x, out):
    return algorithms.select(x, above(k), out=out), X[k < X]


def parted(k, x, out):
    """Two operators have one code."""
    parts = algorithms.three_way_partition(x, above(k), above(-50), out=(out, *on_device(X, X)))
    return parts[1], X[(k >= X) & (X > -50)]


def scanned(k, x, out):
    return algorithms.inclusive_scan(x, plus(k), out=out), X.cumsum() + k * np.arange(700)


def reduced(k, x, out):
    """Both the input and the operator capture."""
    found = algorithms.reduce(mapped(above(k), x), plus(-k), dtype=np.int64, out=out[:1])
    return found, np.array([(k < X).sum() - 699 * k])


def gathered(k, x, out):
    table = np.arange(3 + k % 7) * k
    found = algorithms.transform(looking_up(cuda.to_device(table), k), x, out=out)
    return found, table[X % len(table)] * k


def by_key(k, x, out):
    keys, room = on_device(KEYS, KEYS)
    totals = algorithms.reduce_by_key(keys, x, plus(k), out=(room, out))[1]
    return totals, np.add.reduceat(X + k, heads_of(KEYS)) - k


@full
@launches
@pytest.mark.parametrize("case", [gathered, selected, parted, scanned, reduced, by_key])
def test_a_new_value_compiles_nothing_and_takes_no_python(case, launches_in_python):
    """An integer's sign is part of its kind, since arithmetic beside a `uint64` depends on it."""
    signs = [1, -1] if case is gathered else [1]
    for sizes in [3, 4, 5], [1, 90, 2**31 - 1, 17, 6]:
        kernels = set(launches_in_python)
        launches_in_python.clear()
        for size, sign in itertools.product(sizes, signs):
            found, expected = case(size * sign, *on_device(X, X))
            assert_same(read(found), expected)
    assert len(kernels) == len(signs)
    assert not launches_in_python


@full
@launches
def test_a_binder_tells_apart_what_needs_another_kernel():
    x = np.uint64([0, 5, 2**63, 2**64 - 1])
    for least in (
        4,
        5,
        6,
        7,
        -1,
        -2,
        -3,
        2**63,
        2**64 - 2,
        5,
        4.5,
        np.nan,
        0.5,
        True,
        np.int8(-1),
        0,
    ):
        found = algorithms.transform(above(least), *on_device(x), out=cuda.device_array(4, bool))
        assert read(found).tolist() == [v > least for v in x.tolist()]


@full
@launches
def test_a_binder_tells_apart_the_kinds_of_tables():
    x, table = cuda.to_device(X), noise(20, np.int64, seed=1)
    held, narrow = on_device(table, table.astype("i1"))
    for given, host in [(held, table)] * 4 + [(held[::2], table[::2]), (narrow, table), (x, X)] * 3:
        found = algorithms.transform(looking_up(given, 2), x, out=cuda.device_array_like(x))
        assert_same(read(found), host[X % len(host)] * 2)


def shifted(v):
    return v + SHIFT


@full
@launches
def test_a_plan_keeps_its_numbers_and_sees_the_elements_of_its_arrays(monkeypatch):
    x, out, table = on_device(X, X, np.arange(5))
    look_up = looking_up(table, 3)
    plan = algorithms.make_transform(lambda v: shifted(look_up(v)), X.dtype)
    for n in range(6):
        monkeypatch.setattr(sys.modules[__name__], "SHIFT", n)
        table.copy_to_device(np.arange(5) * n)
        assert_same(read(plan(x, out=out)), X % 5 * n * 3 + 2)
        found = algorithms.transform(lambda v: shifted(look_up(v)), x, out=out)
        assert_same(read(found), X % 5 * n * 3 + n)


@full
@launches
def test_a_stored_plan_has_its_numbers_and_a_lazy_input_brings_its_own():
    plan = algorithms.make_reduce(mapped(above(1), X), plus(3), result_dtype=np.int64)
    plan, (x, out) = nas.deserialize(nas.serialize(plan)), on_device(X, X[:1])
    for k in 1, 2, 50, 99, 0, 7:
        assert read(plan(mapped(above(k), x), out=out)) == (k < X).sum() + 699 * 3
    with pytest.raises(TypeError, match="or for captured values of another type"):
        plan(mapped(above(0.5), x))


@full
@launches
def test_segments_take_a_capturing_operator():
    for k in 1, 2, 3, 4, 5:
        found = algorithms.segmented_reduce(*on_device(X, OFFSETS), plus(k))
        assert_same(read(found), np.add.reduceat(X + k, OFFSETS[:-1]) - k)


@full
@launches
def test_a_captured_array_alone_keeps_the_result_on_the_device():
    table = cuda.to_device(X)
    found = algorithms.argmax(mapped(lambda i: table[i], counting(700)))
    assert cuda.is_cuda_array(found)
    assert read(found) == X.argmax()


def picking(n):
    return lambda row: row[n]


@full
@launches
def test_an_integer_that_must_be_a_constant_is_compiled_in():
    columns = X, np.int8(-X)
    given = tuple(on_device(*columns))
    for n in 0, 0, 0, 0, 1, 0, 1:
        found = algorithms.transform(picking(n), given, out=cuda.device_array_like(X))
        assert_same(read(found), np.int64(columns[n]))
    assert_same(algorithms.transform(picking(1), columns), columns[1])


@full
@launches
@pytest.mark.parametrize("n", range(3))
def test_a_captured_index_keeps_the_type_of_the_item(n):
    x = np.array([2**62 + 1, -3])
    found = algorithms.transform(lambda v: (v, v > 0, 0.5)[n], x)
    assert_same(found, (x, x > 0, np.full(2, 0.5))[n])


def by_mode(v):
    if MODE == 1:
        return v
    return v / 2


@full
@launches
def test_a_branch_on_a_captured_number_keeps_its_result_dtype(monkeypatch):
    assert_same(algorithms.transform(by_mode, X), X)
    monkeypatch.setattr(sys.modules[__name__], "MODE", 2)
    assert_same(algorithms.transform(by_mode, X), X / 2)


@launches
def test_a_plan_that_holds_an_array_is_not_stored():
    plan = algorithms.make_transform(looking_up(cuda.to_device(X), 2), X.dtype)
    with pytest.raises((TypeError, ValueError), match="it captures a device array"):
        nas.serialize(plan)


def by_alias(v):
    mode = MODE
    same = mode
    return v if same == 1 else v * 0.5


@full
@launches
def test_a_branch_on_an_alias_keeps_its_result_dtype():
    x = np.array([2**60 + 1])
    assert_same(algorithms.transform(by_alias, x), x)


@full
@launches
def test_an_output_that_overlaps_a_captured_array_is_refused():
    table, other = on_device(np.arange(50), np.arange(50))
    backwards = algorithms.mapped(lambda i: table[49 - i], algorithms.counting(50))
    for write in algorithms.copy, lambda out, x: algorithms.inclusive_scan(x, out=out):
        for _ in range(4):  # until there is a binder
            write(other, backwards)
        with pytest.raises(ValueError, match=r"overlaps .*table"):
            write(table, backwards)
    with pytest.raises(ValueError, match="`out` overlaps `table`"):
        algorithms.transform(lambda i: table[49 - i], other, out=table)
    assert_same(read(table), np.arange(50))
