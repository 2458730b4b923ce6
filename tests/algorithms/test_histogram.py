import numpy as np
import pytest
from hypothesis import strategies as st

from numba_addrspace import algorithms
from tests.algorithms.support import Placed, assert_same, drawing, fetched, laid_out, noise, sizes
from tests.support import launches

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
