"""`lower_bound` and `upper_bound`."""

import numpy as np
import pytest
from hypothesis import strategies as st

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from tests.algorithms.support import Placed, assert_same, awkward, drawing, fetched, laid_out
from tests.support import launches
from tests.tiers import full

SIDES = {"left": algorithms.lower_bound, "right": algorithms.upper_bound}


@launches
@pytest.mark.parametrize(("side", "dtype"), [("left", "f4"), ("right", "f8"), ("left", "i1")])
@drawing(25)
def test_each_value_goes_where_numpy_puts_it(side, dtype, monkeypatch, data):
    _, fan, leaf = tuning.tree(np.dtype(dtype))
    monkeypatch.setattr(tuning, "TREE_PAYS_FROM", data.draw(st.sampled_from([1, 1, 1000])))
    full = st.builds(lambda n, more: leaf * fan**n + more, st.integers(0, 2), st.integers(-1, 1))
    items = awkward(data.draw(full | st.integers(0, 3000)), dtype)
    items = np.sort(items)[: len(items) - data.draw(st.sampled_from([0, len(items) // 3]))]
    values = np.r_[awkward(100, dtype, seed=1), items[:: len(items) // 50 + 1]]
    found = SIDES[side](Placed(data.draw(laid_out(items))), Placed(data.draw(laid_out(values))))
    assert_same(fetched(found), np.searchsorted(items, values, side))


@launches
def test_values_keep_their_shape_and_are_compared_in_the_common_dtype():
    items, values = np.uint8([1, 2, 2, 200]), np.array([[-1, 2], [1.5, 256], [2.5, np.nan]]).T
    assert_same(algorithms.upper_bound(items, values), np.searchsorted(items, values, "right"))
    assert_same(
        fetched(algorithms.upper_bound(items, Placed(values))), np.array([[0, 1, 3], [3, 4, 4]])
    )
    assert algorithms.upper_bound(items, values[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match=r"`sorted` must be 1-D, and has the shape \(2, 2\)"):
        algorithms.upper_bound(items.reshape(2, 2), values)


@launches
def test_an_array_out_of_order_gives_indices_within_it(monkeypatch):
    monkeypatch.setattr(tuning, "TREE_PAYS_FROM", 1)
    found = algorithms.lower_bound(awkward(1100, "f4"), awkward(500, "f4", seed=1))
    assert 0 <= found.min() < found.max() <= 1100


def with_gaps(size, dtype, seed):
    """Few distinct elements, of which some are NaT, or NaN in either part."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "mM":
        ticks = np.array([-(2**63), -60, -1, 0, 1, 2, 59, 60, 61, 120])
        return random.choice(ticks, size).view(dtype)
    parts = random.choice([np.nan, -np.inf, -1, -0.0, 0, 1.5, 3], (size, 2))
    return (parts.view("c16") if dtype.kind == "c" else parts)[:, 0].astype(dtype)


@full
@launches
@pytest.mark.parametrize(
    ("side", "dtype", "value_dtype"),
    [
        ("left", "c8", "c8"),
        ("right", "M8[m]", "M8[s]"),
        ("right", "c16", "f4"),
        ("left", "m8[s]", "m8[m]"),
        ("left", "M8[M]", "M8[M]"),
        ("left", "bfloat16", "bfloat16"),
        ("right", "bfloat16", "f8"),
        ("left", "f2", "c16"),
    ],
)
@drawing(8)
def test_complex_numbers_times_and_bfloat16(side, dtype, value_dtype, monkeypatch, data):
    monkeypatch.setattr(tuning, "TREE_PAYS_FROM", data.draw(st.sampled_from([1, 1000])))
    widened = {"bfloat16": "f4"}
    items = np.sort(with_gaps(data.draw(st.integers(0, 700)), widened.get(dtype, dtype), 0))
    values = with_gaps(200, widened.get(value_dtype, value_dtype), 1)
    found = SIDES[side](items.astype(dtype), values.astype(value_dtype))
    assert_same(found, np.searchsorted(items, values, side))


@full
@launches
@pytest.mark.parametrize("side", SIDES)
@drawing(8)
def test_the_first_column_to_differ_decides(side, monkeypatch, data):
    monkeypatch.setattr(tuning, "TREE_PAYS_FROM", data.draw(st.sampled_from([1, 1000])))
    items, values = (
        np.rec.fromarrays([with_gaps(size, "f8", seed), awkward(size, "i1", seed)], names="a,b")
        for seed, size in enumerate([data.draw(st.integers(0, 700)), 200])
    )
    items = items[np.lexsort((items.b, items.a))]
    columns = (tuple(Placed(data.draw(laid_out(x[n]))) for n in "ab") for x in (items, values))
    assert_same(fetched(SIDES[side](*columns)), np.searchsorted(items, values, side))


@full
@launches
@drawing(8)
def test_lazy_inputs_and_narrow_indices(monkeypatch, data):
    monkeypatch.setattr(tuning, "TREE_PAYS_FROM", data.draw(st.sampled_from([1, 1000])))
    x, scale = np.sort(awkward(data.draw(st.integers(0, 255)), "i1")), data.draw(st.integers(1, 5))
    items = algorithms.mapped(lambda v: v * scale, Placed(data.draw(laid_out(x))))
    expected = np.searchsorted(x.astype(int) * scale, np.arange(300)).astype("u1")
    out = Placed(data.draw(laid_out(np.ones(300, "u1"))))
    algorithms.lower_bound(items, algorithms.counting(300), out=out)
    assert_same(out.read(), expected)
    assert_same(
        fetched(algorithms.lower_bound(items, algorithms.counting(300), dtype="u1")), expected
    )


@full
@launches
def test_a_stored_plan_searches_a_counter():
    items, values = algorithms.counting(2**40), np.array([-1, 5, 2**35, 2**41])
    plan = nas.deserialize(nas.serialize(algorithms.make_upper_bound(items, result_dtype="u8")))
    assert_same(plan(items, values), np.uint64([0, 6, 2**35 + 1, 2**40]))


@launches
@pytest.mark.parametrize(
    ("dtype", "value_dtype", "result", "error", "message"),
    [
        ("f4", "f4", "i1", ValueError, "`out` has the dtype int8, and may have to hold 128"),
        ("f4", "f4", "f4", TypeError, "indices must be one of the integers, not float32"),
        ("M8[s]", "i8", None, TypeError, r"cannot compare datetime64\[s\] with int64"),
        ("M8[s]", "m8[s]", None, TypeError, "cannot compare"),
        ("M8[M]", "M8[D]", None, TypeError, "convert one to the dtype of the other"),
        ("m8[D]", "m8[as]", None, TypeError, "convert one to the dtype of the other"),
        (("f4", "f4"), "f4", None, TypeError, "the same number of columns"),
    ],
)
def test_refusals(dtype, value_dtype, result, error, message):
    items = np.zeros(128, dtype) if type(dtype) is str else tuple(np.zeros(128, d) for d in dtype)
    with pytest.raises(error, match=message):
        algorithms.lower_bound(items, np.zeros(1, value_dtype), dtype=result)
