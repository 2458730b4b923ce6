"""Counters, mapped functions, scalars, columns and masks, in functions and in plans."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped
from tests.algorithms.support import (
    Placed,
    assert_columns,
    assert_same,
    drawing,
    heads_of,
    laid_out,
    noise,
    read,
    sizes,
)
from tests.algorithms.test_axes import SHAPES, axes_of
from tests.algorithms.test_elementwise import arrays
from tests.support import launches
from tests.tiers import full

pytestmark = pytest.mark.usefixtures("small_tiles")

I1, I4, F4, F8 = map(np.dtype, ("i1", "i4", "f4", "f8"))
SIZES = sizes(256, 3)


def draw_lines(data, *dtypes, size=None):
    size = data.draw(SIZES) if size is None else size
    return [data.draw(laid_out(noise(size, each, seed=n))) for n, each in enumerate(dtypes)]


def affine(x, scale, shift):
    return x * scale + shift


def polynomial(x, y, scale, shift):
    """A nested input, with a counter, a Python number and a 0-D array."""
    size = counting(np.size(getattr(x, "host", x)), I4)
    return mapped(operator.sub, mapped(affine, x, scale, shift), mapped(operator.mul, y, size))


@full
@launches
@drawing(20)
def test_a_reduction_of_nested_functions(data):
    x, y = draw_lines(data, F8, I1)
    scale, shift = data.draw(st.sampled_from([0.5, -3.0])), np.array(data.draw(st.integers(-9, 9)))
    found = algorithms.reduce(polynomial(Placed(x), Placed(y), scale, Placed(shift)))
    assert_same(read(found), (x * scale + shift - y * np.arange(len(x))).sum())


@full
@launches
def test_a_loaded_plan_takes_other_scalars_and_refuses_another_form():
    x, y, shift = noise(700, F8), noise(700, I1, seed=1), np.array(4)
    made = algorithms.make_reduce(polynomial(x[:1], I1, 1.0, shift))
    out = Placed(np.array(7.0))
    for plan in made, nas.deserialize(nas.serialize(made)):
        for scale in 0.5, -2:
            expected = (x * scale + shift - y * np.arange(700)).sum()
            assert_same(plan(polynomial(x, y, scale, shift)), expected)
        good = polynomial(x, y, 1.0, shift)
        for message, given in {
            "`x` must have the form that the plan was made for: mapped": x,
            "`x` maps `add`, and the plan was made for another": mapped(operator.add, *good.inputs),
            r"`x\[0\]` must have the form": mapped(operator.sub, x, good.inputs[1]),
            r"`x\[0\]\[0\]` must have the dtype float64": polynomial(y, y, 1.0, shift),
            r"`x\[0\]\[1\]` must be a real number": polynomial(x, y, 1j, shift),
            r"`x\[0\]\[2\]` must be 0-D": polynomial(x, y, 1.0, shift[None]),
            r"shape \(700,\), and `x\[1\]\[0\]` \(3,\)": polynomial(x, y[:3], 1.0, shift),
        }.items():
            with pytest.raises((TypeError, ValueError), match=message):
                plan(given, out=out)
    assert out.read() == 7


@full
@launches
@drawing(10)
def test_a_counter_needs_no_array(data):
    size = data.draw(SIZES)
    assert_same(
        algorithms.inclusive_scan(counting(size, "u2")), np.arange(size, dtype="u2").cumsum()
    )
    kept = algorithms.select(counting(size), mapped(lambda i: i % 3 == 0, counting(size)))
    assert_same(kept, np.arange(0, size, 3))


def follow(f, g):
    """Compose maps x -> a x + b, which does not commute."""
    return f[0] * g[0], f[1] * g[0] + g[1]


@full
@launches
@drawing(15)
def test_tuples_are_scanned_in_order_and_in_place(data):
    signs, shifts = draw_lines(data, I1, F8)
    signs[...] = np.where(signs < 0, -1, 1)
    init = data.draw(st.sampled_from([None, (-1, 0.5)]))
    pairs = itertools.accumulate(zip(signs.tolist(), shifts), follow, initial=init)
    expected = np.array(list(pairs)[init is not None :]).reshape(-1, 2).T
    given = Placed(signs), Placed(shifts)
    found = algorithms.inclusive_scan(given, follow, init=init, out=given)
    assert_columns(found, (expected[0].astype(I1), expected[1]))


@full
@launches
@drawing(30)
def test_columns_of_different_layouts_are_reduced_along_an_axis(data):
    shape = data.draw(SHAPES.filter(lambda shape: len(shape) > 1))
    a, b, axis = (
        data.draw(arrays(shape, I1)),
        data.draw(arrays(shape, F4)),
        data.draw(axes_of(shape)),
    )
    given = Placed(a), mapped(operator.mul, Placed(b), Placed(a)), np.uint8(1)
    expected = a.sum(axis), (a * b).sum(axis), np.ones(shape, "u1").sum(axis)
    assert_columns(algorithms.reduce(given, axis=axis), expected)


@full
@launches
def test_min_of_columns_is_lexicographic_and_minimum_is_of_each():
    a, b = noise((20, 30), I4, 3), noise((20, 30), F4, seed=1)
    given = Placed(a.T), Placed(b.T.copy())
    assert_columns(algorithms.reduce(given, min), min(zip(a.ravel(), b.ravel())))
    assert_columns(algorithms.reduce(given, np.minimum), (a.min(), b.min()))


@full
@launches
@drawing(15)
def test_columns_are_filtered_by_a_mask(data):
    *columns, mask = draw_lines(data, I1, F8, "c8", I1)
    mask = data.draw(laid_out(mask > data.draw(st.sampled_from([-101, 0, 90, 100]))))
    found = algorithms.select(tuple(map(Placed, columns)), Placed(mask))
    assert_columns(found, [column[mask] for column in columns])


@full
@launches
@drawing(10)
def test_a_partition_takes_a_predicate_of_tuples_and_a_mask(data):
    a, b = draw_lines(data, I4, F4)
    plan = algorithms.make_three_way_partition((I4, F4), lambda pair: pair[0] < pair[1])
    *parts, counts = read(plan((Placed(a), Placed(b)), Placed(a > 0)))
    for part, count, mask in zip(parts, counts, [a < b, (a >= b) & (a > 0), (a >= b) & (a <= 0)]):
        assert_columns(tuple(column[:count] for column in part), (a[mask], b[mask]))
    with pytest.raises(TypeError, match="this plan takes 1 masks, and is given 0"):
        plan((a, b))
    with pytest.raises(TypeError, match="this plan takes 1 masks, and is given 2"):
        plan((a, b), None, a > 0)


@full
@launches
def test_unique_keys_may_be_columns_and_their_values_a_counter():
    a, b = noise(900, I1, 1), noise(900, F4, 1, seed=1)
    heads = np.union1d(heads_of(a), heads_of(b))
    keys, indices = algorithms.unique_by_key((a, b), counting(900))
    assert_columns((*keys, indices), (a[heads], b[heads], heads))


@full
@launches
def test_segments_of_a_lazy_input_between_lazy_offsets():
    x = noise(3000, F4)
    offsets = mapped(lambda i: i * i * 30, counting(11))
    found = algorithms.segmented_reduce((mapped(np.square, x), counting(3000)), offsets, np.maximum)
    starts = np.arange(11) ** 2 * 30
    assert_columns(found, (np.maximum.reduceat(x * x, starts[:-1]), starts[1:] - 1))


@full
@launches
@drawing(20)
def test_a_transform_takes_scalars_and_returns_tuples(data):
    x = data.draw(arrays(shape := data.draw(SHAPES), F4))
    scale, shift = data.draw(st.integers(-5, 5)), np.array(data.draw(st.integers(-5, 5)), F4)
    out = Placed(data.draw(arrays(shape, F8))), None
    found = algorithms.transform(
        lambda v, a, b: (v * a + b, v > b), Placed(x), scale, Placed(shift), out=out
    )
    assert_columns(found, ((x * scale + shift).astype(F8), x > shift))


@full
@launches
@drawing(10)
def test_a_lazy_input_is_copied_to_any_layout(data):
    (x,) = draw_lines(data, I4)
    dst = tuple(map(Placed, draw_lines(data, F4, I4, size=len(x))))
    algorithms.copy(dst, (counting(len(x), F4), mapped(operator.neg, Placed(x))))
    assert_columns(dst, (np.arange(len(x), dtype=F4), -x))


REFUSED = {
    "from 0 to 256 for uint8, not 257": lambda x, out: counting(257, "u1"),
    "for int64, not -1": lambda x, out: counting(-1),
    "an integer or a float for its dtype, not bool": lambda x, out: counting(1, bool),
    "must be a function, not 3": lambda x, out: mapped(3, x),
    "from 1 to 16 inputs, and is given 0": lambda x, out: mapped(abs),
    "`x` has only scalars": lambda x, out: algorithms.inclusive_scan(mapped(abs, 1), out=out),
    "from 1 to 16 columns, not 17": lambda x, out: algorithms.reduce((x,) * 17),
    "from 1 to 16 columns, not 0": lambda x, out: algorithms.reduce(()),
    "a tuple in a tuple": lambda x, out: algorithms.reduce((x, (x, x))),
    "`neg` cannot take columns": lambda x, out: algorithms.reduce(mapped(operator.neg, (x, x))),
    r"`x\[0\]` has the shape \(4,\), and `x\[1\]` \(5,\)": lambda x, out: algorithms.inclusive_scan(
        (x, counting(5)), out=(out, None)
    ),
    "must be a tuple of 2 arrays": lambda x, out: algorithms.select((x, x), x > 0, out=out),
    r"`out` must have the dtype \(int64, int64\)": lambda x, out: algorithms.inclusive_scan(
        (x, x), out=out
    ),
    "`init` must be a tuple of 2 numbers": lambda x, out: algorithms.reduce((x, x), init=0),
    r"`out\[1\]` overlaps `out\[0\]`": lambda x, out: algorithms.inclusive_scan(
        (x, x), out=(out, out)
    ),
    r"overlaps `x\[0\]`": lambda x, out: algorithms.select(mapped(abs, out), x > 0, out=out),
    r"bool, not \(bool, bool\)": lambda x, out: algorithms.select(x, (x > 0, x > 1), out=out),
    r"an output of \(None, None\) cannot": lambda x, out: algorithms.transform(
        abs, x, out=(None, None)
    ),
    r"one column, not \(int64, int64\)": lambda x, out: algorithms.argmin(x, out=(out, x)),
    r"one column, not \(f4, i4\)": lambda x, out: algorithms.make_fill(("f4", "i4")),
    "a mask must have the dtype bool, not int64": lambda x, out: algorithms.select(x, x, out=out),
    r"`x` has the shape \(4,\), and `mask` \(3,\)": lambda x, out: algorithms.select(
        x, x[:3] > 0, out=out
    ),
    "a predicate must return a bool": lambda x, out: algorithms.select(
        x, lambda v: (v, v), out=out
    ),
    "must be from -128 to 127 here, and is 128": lambda x, out: algorithms.transform(
        operator.add, x.astype(I1), 128, out=out
    ),
    "no dtype can hold an integer of 65 bits": lambda x, out: algorithms.transform(
        operator.add, x, 2**64, out=out
    ),
    "`src` must have the dtype int64, and has int32": lambda x, out: algorithms.copy(
        out, counting(4, I4)
    ),
}


@launches
@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_writes_nothing(message):
    out = Placed(np.full(4, 7))
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message](np.arange(4), out)
    assert_same(out.read(), out.host)


@full
@launches
def test_a_binder_reads_new_counts_and_scalars_and_still_refuses(launches_in_python):
    def total(size, step):
        out = cuda.device_array((), np.uint64)
        return read(algorithms.reduce(mapped(operator.xor, counting(size, "u1"), step), out=out))

    for size, step in (200, 1), (201, 2), (202, 3), (256, 255), (203, 0), (204, 77):
        launches_in_python.clear()
        assert total(size, step) == (np.arange(size) ^ step).sum()
    assert not launches_in_python
    for step in 256, -1:
        with pytest.raises(ValueError, match=f"must be from 0 to 255 here, and is {step}"):
            total(200, step)
