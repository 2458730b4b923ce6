"""`reduce_by_key` and `run_length_encode`."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from tests.algorithms.support import (
    Placed,
    assert_columns,
    assert_same,
    drawing,
    heads_of,
    laid_out,
    noise,
    read,
)
from tests.device.test_collectives import compose, composed, maps
from tests.support import launches
from tests.tiers import full

F4, U4, I8 = map(np.dtype, ("f4", "u4", "i8"))


def draw_keys(data, tile, most_tiles=3):
    """Draw runs that end beside the edges of lanes, warps and tiles, or span several."""
    units = st.sampled_from([1, tile.rows * tile.width, tile.per_warp, tile.per_block])
    size = data.draw(st.sampled_from([0, 1, 2, most_tiles]) | st.integers(1, most_tiles))
    size = max(size * data.draw(st.just(tile.per_block) | units) + data.draw(st.integers(-1, 1)), 0)
    length = data.draw(units) * data.draw(st.integers(1, 3)) + data.draw(st.integers(0, 1))
    random = np.random.default_rng(data.draw(st.integers(0, 9)))
    choices = np.array([0.0, -0.0, 1, np.inf, np.nan][: data.draw(st.sampled_from([2, 4, 5]))], F4)
    keys = random.choice(choices, size + 2)[
        (np.arange(size) + data.draw(st.integers(0, 1))) // length
    ]
    keys[random.random(size) < data.draw(st.sampled_from([0, 0, 0.003]))] = 2
    return keys


@launches
@drawing(40)
def test_each_run_is_reduced_in_order_and_no_more_is_written(small_tiles, data):
    keys = data.draw(laid_out(draw_keys(data, small_tiles, data.draw(st.sampled_from([3, 3, 66])))))
    values, heads = data.draw(laid_out(maps(len(keys)))), heads_of(keys)
    out = [Placed(data.draw(laid_out(np.full(len(keys) + 2, 7, each)))) for each in (F4, U4)]
    plan = algorithms.make_reduce_by_key(F4, U4, compose)
    firsts, totals, count = read(plan(Placed(keys), Placed(values), out=(*out, None)))
    assert_same(count, np.int64(len(heads)))
    expected = [composed(run)[-1] for run in np.split(values, heads)[1:]]
    assert totals.tolist() == expected + [7] * (len(totals) - count)
    assert firsts.tobytes() == np.r_[keys[heads], out[0].host[count:]].tobytes()


@full
@launches
@drawing(20)
def test_the_lengths_of_runs(data):
    x = data.draw(laid_out(draw_keys(data, tuning.runs((9, 0), [F4], F4, I8), 2)))
    firsts, lengths = read(algorithms.run_length_encode(Placed(x)))
    assert firsts.tobytes() == x[heads_of(x)].tobytes()
    assert_same(lengths, np.diff(heads_of(x), append=len(x)))


@full
@launches
@drawing(15)
def test_keys_and_values_may_be_columns_or_lazy(small_tiles, data):
    a = draw_keys(data, small_tiles)
    b, values = np.arange(len(a)) // 100, noise(len(a), "i1")
    keys = a, algorithms.mapped(np.floor_divide, algorithms.counting(len(a)), 100)
    firsts, totals = algorithms.reduce_by_key(keys, (values, algorithms.mapped(abs, values)))
    heads = np.union1d(heads_of(a), heads_of(b))
    assert_columns(firsts, (a[heads], b[heads]))
    assert_columns(totals, [np.add.reduceat(each, heads) for each in (values, abs(values))])


@full
@launches
def test_out_sets_the_dtypes_and_any_shape_will_do(small_tiles):
    x = np.array([1, 1, "NaT", "NaT", 2, 2], "m8[s]").reshape(2, 3)
    found = algorithms.run_length_encode(Placed(x.T.copy().T), out=(None, np.zeros(9, "u1")))
    assert_columns(found, (x.ravel()[[0, 2, 3, 4]], np.uint8([2, 1, 1, 2])))


REFUSED = {
    r"`keys` has the shape \(300,\), and `values` \(3,\)": lambda x, out: algorithms.reduce_by_key(
        x, x[:3], out=(out, None)
    ),
    r"`out\[1\]` must be 1-D, with room for all 300": lambda x, out: algorithms.run_length_encode(
        x, out=(out, cuda.device_array(299, I8))
    ),
    "int8, and may have to hold 300": lambda x, out: algorithms.run_length_encode(
        x, out=(out, np.zeros(300, "i1"))
    ),
    "counts must be one of the integers": lambda x, out: algorithms.run_length_encode(
        x, out=(out, np.zeros(300))
    ),
    r"`out\[0\]` overlaps `x`": lambda _, out: algorithms.run_length_encode(out, out=(out, None)),
    r"`out\[0\]` must have the dtype int32": lambda x, out: algorithms.run_length_encode(
        x.astype("i4"), out=(out, None)
    ),
    "a tuple of 2 arrays": lambda x, out: algorithms.reduce_by_key(x, x, out=out),
    "must have the dtype float64, or one that": lambda x, out: algorithms.reduce_by_key(
        x, x / 2, out=(None, out)
    ),
    "`subtract` is not among": lambda x, out: algorithms.reduce_by_key(
        x, x, np.subtract, out=(out, None)
    ),
}


@launches
@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_writes_nothing(message):
    out = Placed(np.full(300, 7))
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message](np.arange(300), out)
    assert_same(out.read(), out.host)
