"""`axis=` of `reduce` and the scans, and `argmin` and `argmax`."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from tests.algorithms.support import Placed, assert_same, awkward, drawing, noise, read
from tests.algorithms.test_elementwise import arrays
from tests.device.test_collectives import compose, maps
from tests.support import launches
from tests.tiers import covering, full

pytestmark = pytest.mark.usefixtures("small_tiles")

I2, U4, INIT = np.dtype(np.int16), np.dtype(np.uint32), 0x30005
COMPOSE = np.frompyfunc(compose, 2, 1)
SHAPES = st.one_of(
    st.lists(st.integers(0, 3), min_size=1, max_size=4),
    st.lists(st.integers(1, 3), min_size=4, max_size=5),
    st.tuples(st.sampled_from([1, 2, 9, 33, 70]), st.integers(1, 130)).flatmap(st.permutations),
    st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(60, 700)).flatmap(st.permutations),
).map(tuple)


def axes_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


def holding(data, values):
    """Draw a view of any layout that has these values."""
    view = data.draw(arrays(values.shape, values.dtype))
    view[...] = values
    return view


def draw_maps(data):
    shape = data.draw(SHAPES)
    return holding(data, maps(math.prod(shape)).reshape(shape))


def draw_out(data, like):
    return Placed(data.draw(arrays(like.shape, like.dtype))) if data.draw(st.booleans()) else None


def draw_several(data, shape):
    chosen = st.lists(axes_of(shape), min_size=1, unique_by=lambda axis: axis % len(shape))
    return data.draw(axes_of(shape) | chosen.map(tuple))


def composed_along(x, axis, init=None):
    """Return the scan, which begins with any `init`."""
    lines = np.moveaxis(x, axis, 0).astype(object)
    if init is not None:
        lines = np.concatenate([np.full((1, *lines.shape[1:]), init, object), lines])
    return COMPOSE.accumulate(lines).astype(U4)


@launches
@drawing(60)
def test_sums_along_any_axes(data):
    x = data.draw(arrays(shape := data.draw(SHAPES), I2))
    axis, init = draw_several(data, shape), data.draw(st.sampled_from([None, -7]))
    expected = np.asarray(x.sum(axis, initial=init or 0))
    found = algorithms.reduce(Placed(x), axis=axis, init=init, out=draw_out(data, expected))
    assert_same(read(found), expected)


@full
@launches
@drawing(60)
def test_a_reduction_along_any_axes_keeps_c_order(data):
    x = draw_maps(data)
    axis = draw_several(data, x.shape)
    axes = np.sort(np.atleast_1d(axis) % x.ndim)
    moved = np.moveaxis(x, axes, range(len(axes)))
    lines = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    init = data.draw(st.sampled_from([INIT, None])) if len(lines) else INIT
    expected = composed_along(lines, 0, init)[-1, ...]
    out = draw_out(data, expected)
    assert_same(
        read(algorithms.reduce(Placed(x), compose, axis=axis, init=init, out=out)), expected
    )


@full
@launches
@pytest.mark.parametrize("shape", [(2, 70_001), (9001, 2), (700, 130), (1, 1, 40_000)], ids=str)
def test_long_lines_are_shared_among_many_blocks(shape, monkeypatch):
    x, axis = maps(math.prod(shape)).reshape(shape), int(np.argmax(shape))
    expected = composed_along(x, axis)
    assert_same(algorithms.inclusive_scan(x, compose, axis=axis), np.moveaxis(expected, 0, axis))
    assert_same(algorithms.reduce(x, compose, axis=axis), expected[-1])
    monkeypatch.setattr(tuning, "REDUCE_WARPS", 12)  # so that each has several tiles
    monkeypatch.setattr(tuning, "REDUCE_THREADS", 300)
    assert_same(algorithms.reduce(x, compose, axis=axis), expected[-1])
    assert_same(algorithms.reduce(x.astype(I2), axis=axis), x.astype(I2).sum(axis))


@covering(most=1)
@launches
@pytest.mark.parametrize("is_exclusive", [False, True])
@drawing(50)
def test_a_scan_along_any_axis_keeps_the_order_and_in_place(is_exclusive, data):
    x = draw_maps(data)
    axis, init = data.draw(axes_of(x.shape)), data.draw(st.sampled_from([INIT, None]))
    given = Placed(x)
    out = given if data.draw(st.booleans()) else draw_out(data, x)
    if is_exclusive:
        found = algorithms.exclusive_scan(given, compose, axis=axis, init=init, out=out)
        expected = composed_along(x, axis, init or 0)[:-1]
    else:
        found = algorithms.inclusive_scan(given, compose, axis=axis, init=init, out=out)
        expected = composed_along(x, axis, init)[init is not None :]
    assert_same(read(found), np.moveaxis(expected, 0, axis))


@full
@launches
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_binders_serve_other_shapes_and_choose_kernels_by_them(axis, launches_in_python):
    total = algorithms.make_reduce(U4, compose, init=INIT, axis=axis)
    scan = algorithms.make_inclusive_scan(U4, compose, init=INIT, axis=axis)
    extents = np.random.default_rng(0).choice([0, 1, 2, 3, 9, 40, 65, 300], (150, 3))
    shapes = [shape for shape in extents.tolist() if math.prod(shape) < 5000]
    for shape in [shapes[0]] * 2 + shapes + [[3, 5, 7]] * 100:
        x = cuda.to_device(host := maps(math.prod(shape)).reshape(shape))
        expected = composed_along(host, axis, INIT)
        launches_in_python.clear()
        out = cuda.device_array(expected.shape[1:], U4)
        assert_same(read(total(x, out=out)), expected[-1])
        assert_same(read(scan(x, out=x)), np.moveaxis(expected[1:], 0, axis))
    assert not launches_in_python


def draw_contenders(data, shape, dtype):
    """Draw many ties, and perhaps NaNs or NaTs."""
    size, seed = math.prod(shape), data.draw(st.integers(0, 9))
    values = noise(size, "i8", data.draw(st.sampled_from([2, 100])), seed).astype(dtype)
    if values.dtype.kind == "c":
        values.imag = noise(size, "i8", 2, seed + 1)
    nans = {"c": [complex(np.nan, 0), complex(0, np.nan)], "M": ["NaT"]}
    for n, nan in enumerate(nans.get(values.dtype.kind, [np.nan, -np.inf, np.inf, -0.0])):
        share = data.draw(st.sampled_from([0, 0, 0.01, 0.5]))
        values[np.random.default_rng(seed + n).random(size) < share] = nan
    return holding(data, values.reshape(shape))


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("name", "dtype"), [("argmin", "f4"), ("argmax", "c8"), ("argmax", "M8[s]")]
)
@drawing(40)
def test_the_first_extreme_or_nan_is_found(name, dtype, data):
    x = draw_contenders(data, data.draw(SHAPES.filter(all)), dtype)
    axis = data.draw(st.none() | axes_of(x.shape))
    expected = np.asarray(getattr(np, name)(x, axis))
    out = draw_out(data, expected)
    assert_same(read(getattr(algorithms, name)(Placed(x), axis=axis, out=out)), expected)


@full
@launches
def test_out_sets_the_dtype_of_an_index_if_all_of_them_fit():
    x = awkward(256, "u8")
    x[[255, 200]] = 2**64 - 1
    x[:200] >>= 1
    assert_same(algorithms.argmax(x, out=np.zeros((), "u1")), np.uint8(x.argmax()))
    with pytest.raises(ValueError, match="`out` has the dtype uint8, and may have to hold 256"):
        algorithms.argmax(np.r_[x, x[:1]], out=np.zeros((), "u1"))


def columns_of(x):
    return x, x


REFUSED = {
    "axis 2 is out of bounds": lambda x, out: algorithms.reduce(x, axis=2, out=out),
    "axis -3 is out of bounds": lambda x, out: algorithms.inclusive_scan(x, axis=-3, out=out),
    "axis 99 is out of bounds": lambda x, out: algorithms.argmin(x, axis=99, out=out),
    r"has an axis twice: \(0, -2\)": lambda x, out: algorithms.reduce(x, axis=(0, -2), out=out),
    "a tuple of some, or None": lambda x, out: algorithms.reduce(x, axis=(), out=out),
    "or None, not True": lambda x, out: algorithms.reduce(x, axis=True, out=out),
    "or None, not 0.0": lambda x, out: algorithms.exclusive_scan(x, axis=0.0, out=out),
    r"or None, not \(0,\)": lambda x, out: algorithms.argmax(x, axis=(0,), out=out),
    r"shape \(3,\), and has \(4,\)": lambda x, out: algorithms.reduce(x, axis=1, out=out),
    r"shape \(3, 4\), and has \(4,\)": lambda x, out: algorithms.inclusive_scan(x, axis=0, out=out),
    "no identity: give `init`": lambda x, out: algorithms.reduce(x[:0], max, axis=0, out=out),
    "no least or greatest": lambda x, out: algorithms.argmin(x[:0], axis=0, out=out),
    "must be one column": lambda x, out: algorithms.argmin(columns_of(x), axis=0, out=out),
    "one of the integers": lambda x, _: algorithms.argmin(x, out=np.zeros(())),
    r"shape \(3, 4, 1\), and `x\[1\]` \(4,\)": lambda x, out: algorithms.reduce(
        (x[..., None], x[0]), axis=(0, 2), out=(out, None)
    ),
    "`out` overlaps `x`": lambda _, out: algorithms.reduce(
        Placed(out.host[None], data=out.__cuda_array_interface__["data"]), axis=0, out=out
    ),
}


@launches
@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_writes_nothing(message):
    out = Placed(np.full(4, 7))
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message](noise((3, 4), I2), out)
    assert_same(out.read(), out.host)


@launches
def test_a_plan_refuses_axes_that_only_the_function_takes_in_turn():
    with pytest.raises(ValueError, match=r"the axes \(0, 2\) of `x` cannot be merged"):
        algorithms.make_reduce(I2, axis=(0, 2))(noise((2, 3, 4), I2))
