"""`dtype=`, the dtype of `out`, and bfloat16, complex numbers and times."""

import operator

import numpy as np
import pytest
from hypothesis import strategies as st

from numba_addrspace import algorithms
from numba_addrspace.algorithms._plan.dtypes import BFLOAT16
from tests.algorithms.support import (
    Placed,
    assert_same,
    drawing,
    laid_out,
    noise,
    read,
    sizes,
    varied,
)
from tests.support import launches
from tests.tiers import covering, full

pytestmark = pytest.mark.usefixtures("small_tiles")


def draw_line(data, dtype):
    x = varied(data.draw(sizes(256, 3).filter(bool)), dtype)
    if data.draw(st.booleans()):
        x[data.draw(st.integers(0, len(x) - 1))] = "NaT" if x.dtype.kind in "mM" else np.nan
    return data.draw(laid_out(x))


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("op", "dtype"), [(np.minimum, "c8"), (np.add, "m8[ms]"), (np.fmax, "M8[D]"), (np.add, "c16")]
)
@drawing(10)
def test_scans_of_complex_numbers_and_times(op, dtype, data):
    x = draw_line(data, dtype)
    assert_same(read(algorithms.inclusive_scan(Placed(x), op)), op.accumulate(x))


@full
@launches
@pytest.mark.parametrize(("op", "dtype"), [(np.maximum, "M8[ns]"), (np.add, "c8")])
@drawing(10)
def test_reductions_of_them(op, dtype, data):
    x = draw_line(data, dtype)
    assert_same(read(algorithms.reduce(Placed(x), op)), op.reduce(x))


@full
@launches
def test_bfloat16_is_summed_in_float32():
    x = np.ones(1000, BFLOAT16)
    expected = np.arange(2, 1002).astype(BFLOAT16)
    assert_same(algorithms.exclusive_scan(x, init=x[0] + x[0]), expected)
    assert_same(algorithms.reduce(x[1:], dtype="f4"), np.float32(999))


@full
@launches
def test_an_exclusive_scan_of_times_starts_from_a_time():
    x = np.array([5, 9, "NaT", 1], "M8[s]")
    assert algorithms.exclusive_scan(x, max).view("i8").tolist() == [1 - 2**63, 5, 9, -(2**63)]
    found = algorithms.exclusive_scan(x, max, init=np.datetime64(0, "D"))
    assert_same(found, np.array([0, 5, 9, "NaT"], x.dtype))


@full
@launches
@pytest.mark.parametrize(
    ("op", "dtype", "wanted"),
    [(np.add, "i4", "i4"), (np.add, "f4", "i1"), (np.add, "i1", "?"), (np.logical_or, "f4", "i2")],
)
def test_dtype_converts_each_element_first(op, dtype, wanted):
    x = (noise(700, "i8") * (2**24 if dtype == "i4" else 1.25)).astype(dtype)
    x[:3] = 0
    expected = op.accumulate(x.astype(wanted), dtype=None if "logical" in op.__name__ else wanted)
    assert_same(algorithms.inclusive_scan(x, op, dtype=wanted), expected.astype(wanted))
    if dtype == wanted:
        assert_same(algorithms.inclusive_scan(x, op, out=np.zeros_like(x)), expected)


@full
@launches
def test_a_wider_out_widens_a_python_operator():
    x = np.full(700, 127, np.int8)
    found = algorithms.reduce(x, lambda a, b: a + b, init=1000, out=np.zeros((), "i4"))
    assert_same(found, np.int32(127 * 700 + 1000))


@full
@launches
def test_fill_and_copy_move_the_bits():
    for value in np.complex64(1 - 2j), np.datetime64("NaT", "s"), BFLOAT16.type(1.5):
        x = varied(60, value.dtype).reshape(6, 10)
        assert_same(algorithms.copy(np.zeros_like(x), x[::-1]), x[::-1])
        assert_same(algorithms.fill(x[:, ::3], value), np.full((6, 4), value))


X, TIMES = np.arange(4.0), np.arange(4).astype("M8[s]")
REFUSED = {
    "`out` must have the dtype float64, or one that can hold it": (X, {}),
    "`out` must have the dtype int32": (X, {"dtype": "i4"}),
    "cannot convert complex128 to int64": (X * 1j, {"dtype": "i8"}),
    r"cannot convert datetime64\[s\] to int64": (TIMES, {"op": max, "dtype": "i8"}),
    r"`add` cannot reduce or scan an array of datetime64\[s\]": (TIMES, {}),
    r"`mul` cannot reduce or scan an array of timedelta64": (TIMES - TIMES, {"op": operator.mul}),
    "`init` is 0.5, which int64 cannot hold": (X, {"dtype": "i8", "init": 0.5}),
    "`init` must be a real number": (X, {"dtype": "i8", "init": 1j}),
    "`init` must be a np.datetime64, not int": (TIMES, {"op": max, "init": 0, "out": None}),
    r"which datetime64\[s\] cannot hold": (
        TIMES,
        {"op": max, "init": np.datetime64(1, "ms"), "out": None},
    ),
    r"not datetime64\[5s\]": (TIMES.astype("M8[5s]"), {"op": max}),
    "the result's dtype must be bool, an integer": (X, {"dtype": object}),
}


@launches
@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_writes_nothing(message):
    (x, options), out = REFUSED[message], Placed(np.full(4, 7))
    with pytest.raises((TypeError, ValueError), match=message):
        algorithms.inclusive_scan(x, **{"out": out} | options)
    assert_same(out.read(), out.host)


@full
@launches
@pytest.mark.parametrize("op", [min, max])
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "m8[s]"])
def test_a_nan_wins_the_least_and_the_greatest_row(op, dtype):
    x = np.full(4096, 5).astype(dtype)
    x[[2048, 3000]], x[2049], x[2050] = "NaT" if dtype[0] == "m" else np.nan, 0, 9
    value, index = algorithms.reduce((x, algorithms.counting(len(x))), op)
    assert value != value
    assert index == op(2048, 3000)


@full
@launches
@pytest.mark.parametrize(
    ("x", "op", "dtype", "expected"),
    [
        (np.int32([1, 200]), min, "i1", 1),
        (np.float64([1e9 + 1, -1e9]), np.add, "f4", 1),
        (np.int32([-1, 5]), max, "u8", 5),
        (np.int32([1, 200]), lambda a, b: min(a, b), "i1", 1),
        (np.float32([2**24, 1]), np.add, "f8", 2**24 + 1),
    ],
)
def test_a_narrow_out_converts_only_the_result(x, op, dtype, expected):
    assert algorithms.reduce(x, op, out=np.zeros((), dtype)) == expected
    assert algorithms.inclusive_scan(x, op, out=np.zeros(2, dtype))[-1] == expected
    apart = np.tile(x[:, None, None], (1, 3, 1)).repeat(2, 2)
    twice = algorithms.reduce(apart, op, axis=(0, 2), out=np.zeros(3, dtype))
    assert (twice == np.array(expected * (2 if op is np.add else 1)).astype(dtype)).all()


@full
@launches
@pytest.mark.parametrize("op", [np.greater, np.add, np.subtract, np.maximum, np.multiply])
def test_an_integer_beside_a_timedelta_is_a_count_of_its_unit(op):
    spans, counts = np.array([5, -1, "NaT"], "m8[s]"), np.int8([2, 3, 4])
    for inputs in (spans, 1), (counts, spans):
        assert_same(algorithms.transform(op, *inputs), op(*inputs))


@launches
def test_an_integer_moves_a_datetime_and_a_search_takes_a_number():
    days = np.array(["2026-01-01", "NaT"], "M8[D]")
    assert_same(algorithms.transform(np.add, days, 1), days + 1)
    assert algorithms.lower_bound(np.int32([1, 4, 9]), 4.5) == 2
