import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.launch.calls import Call
from tests.algorithms.support import Placed, assert_same, drawing, fetched, laid_out, noise, sizes
from tests.support import launches
from tests.tiers import covering, full

EDGES = st.floats(-1000, 1000).map(lambda edge: round(edge, 2))


@launches
@drawing(15)
def test_samples_on_and_beside_the_edges_fall_as_in_numpy(data):
    bins, low = data.draw(st.sampled_from([1, 7, 256, 1000])), data.draw(EDGES)
    extent = low, low + data.draw(st.sampled_from([0, 0.7, 256, 1e6]))
    edges = np.histogram_bin_edges(np.float32([]), bins, extent)
    beside = np.nextafter(edges, np.float32([[-np.inf], [np.inf]])).ravel()
    samples = np.r_[edges, beside, np.float32([np.nan, np.inf, -np.inf, 3e38])]
    x = data.draw(laid_out(np.resize(samples, data.draw(sizes(8192)))))
    found = algorithms.histogram_even(Placed(x), bins, extent)
    assert_same(fetched(found), np.histogram(x, bins, extent)[0])


@launches
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_numpys_scalars_in_a_range_decide_how_edges_are_rounded(precision):
    extent = precision(-0.3), precision(1.1)
    edges = np.linspace(*extent, 78).astype(np.float32)
    x = np.r_[edges, np.nextafter(edges, np.float32([[-9], [9]])).ravel()]
    assert_same(algorithms.histogram_even(x, 77, extent), np.histogram(x, 77, extent)[0])


@launches
def test_integers_in_more_bins_than_shared_memory_holds():
    x, out = noise(3000, np.int64, 2**40), Placed(np.ones(200_001, np.int64)[1::2])
    extent = -(2**39), 2**40 + 0.5
    algorithms.histogram_even(x, 100_000, extent, out=out)
    assert_same(out.read(), np.histogram(x, 100_000, extent)[0])
    x, extent = x % 3 + 2**60, (2**60 + 1, 2**61)  # which floats cannot tell apart
    assert_same(algorithms.histogram_even(x, 100_000, extent), np.histogram(x, 100_000, extent)[0])


@pytest.mark.parametrize(
    ("bins", "extent", "error", "message"),
    [
        (2.0, (0, 1), TypeError, "`bins` must be an integer"),
        (0, (0, 1), ValueError, "from 1 to 16777216, not 0"),
        (2**40, (0, 1), ValueError, "from 1 to 16777216"),
        (2, None, TypeError, "the two outer edges"),
        (2, (1, 0), ValueError, "finite and in order"),
        (2, (0, np.inf), ValueError, "finite and in order"),
        (2, (np.nan, 1), ValueError, "finite and in order"),
        (1000, (1e8, 1e8 + 1), ValueError, "float32 cannot tell 1000 bins apart"),
    ],
)
def test_refusals(bins, extent, error, message):
    with pytest.raises(error, match=message):
        algorithms.make_histogram_even(np.float32, bins, extent)


@covering(most=1)
@launches
@pytest.mark.parametrize(("dtype", "counter"), [("bfloat16", "i4"), ("f2", "u8"), ("u1", "u4")])
@drawing(8)
def test_narrow_samples_are_counted_in_the_dtype_of_out(dtype, counter, data):
    x = noise(data.draw(sizes(8192)), "f4", 250).clip(0).astype(dtype)
    bins, extent = data.draw(st.sampled_from([1, 7, 100])), (0.5, 200)
    expected = np.histogram(x.astype("f4") if dtype == "bfloat16" else x, bins, extent)[0]
    out = Placed(data.draw(laid_out(np.full(bins, 9, counter))))
    assert algorithms.histogram_even(x, bins, extent, out=out) is out
    assert_same(out.read(), expected.astype(counter))
    assert_same(algorithms.histogram_even(x, bins, extent, dtype=counter), out.read())


@launches
@drawing(8)
def test_a_lazy_input(data):
    x, scale = noise(data.draw(sizes(8192)), "i4"), data.draw(st.integers(1, 9))
    inputs = Placed(data.draw(laid_out(x))), algorithms.counting(len(x))
    lazy = algorithms.mapped(lambda v, i: v * scale + i % 7, *inputs)
    expected = np.histogram(x * scale + np.arange(len(x)) % 7, 30, (-300, 300))[0]
    assert_same(fetched(algorithms.histogram_even(lazy, 30, (-300, 300))), expected)


@full
@launches
@pytest.mark.parametrize("bins", [5, 100_000])
def test_a_stored_plan_counts_with_no_array(bins):
    x = algorithms.counting(20_000, np.int32)
    plan = algorithms.make_histogram_even(x, bins, (0, 10**5), result_dtype="i4")
    expected = np.histogram(np.arange(20_000), bins, (0, 10**5))[0].astype("i4")
    assert_same(nas.deserialize(nas.serialize(plan))(x, out=np.ones(bins, "i4")), expected)


@launches
def test_bins_that_fit_in_shared_memory_take_one_launch(monkeypatch):
    steps, queue = [], Call._queue
    x, out = noise(30_000, "f4"), cuda.to_device(np.ones(9, np.int64))
    monkeypatch.setattr(Call, "_queue", lambda *given: (steps.append(given[1]), queue(*given)))
    algorithms.make_histogram_even("f4", 9, (-50, 50))(cuda.to_device(x), out=out)
    assert steps == ["launch"]
    assert_same(fetched(out), np.histogram(x, 9, (-50, 50))[0])


ONES = np.ones(3, "f4")


@launches
@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (ONES.astype("c8"), {}, TypeError, "counts real numbers, and `x` has complex64"),
        (np.zeros(3, "M8[s]"), {}, TypeError, r"real numbers, and `x` has datetime64\[s\]"),
        ((ONES, ONES), {}, TypeError, r"`x` has \(float32, float32\): make a number of each"),
        (ONES, {"dtype": "i2"}, TypeError, "32 or 64 bits, not the dtype int16"),
        (ONES, {"out": np.ones(2)}, TypeError, "one of the integers, not float64"),
        (ONES, {"out": (ONES, ONES)}, TypeError, "`out` must be one array, not a tuple"),
        (ONES, {"dtype": "i8", "out": np.ones(2, "i4")}, TypeError, "must have the dtype int64"),
        (algorithms.counting(2**31), {"dtype": "i4"}, ValueError, "may have to hold 2147483648"),
    ],
)
def test_refusals_of_dtypes(x, options, error, message):
    with pytest.raises(error, match=message):
        algorithms.histogram_even(x, 2, (0, 1), **options)
