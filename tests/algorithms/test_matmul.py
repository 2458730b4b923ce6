"""`matmul`."""

import numpy as np
import pytest
from hypothesis import strategies as st

from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._tuning import Product
from tests.algorithms.support import Placed, assert_same, drawing, fetched, noise
from tests.support import launches
from tests.tiers import covering, full

SMALL = Product((32, 64), (4, 8), 4, 8, 3, 1, speed=1.0)


@st.composite
def matrices(draw, values):
    """Draw a view that holds `values`: in either order, and perhaps padded, strided or reversed."""
    is_fortran, start = draw(st.booleans()), draw(st.sampled_from([0, 0, 1, 4]))
    step, padding = draw(st.sampled_from([1, 1, 1, 2, -1])), draw(st.sampled_from([4, 4, 1]))
    rows, columns = values.T.shape if is_fortran else values.shape
    base = np.full((rows + 1, -(-(start + columns * abs(step)) // padding) * padding), np.nan)
    view = base.astype(values.dtype)[:rows, start:][:, ::step][:, :columns]
    view = view.T if is_fortran else view
    view[...] = values
    return view


@covering(most=1)
@launches
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@drawing(25)
def test_any_sizes_and_layouts(dtype, monkeypatch, data):
    monkeypatch.setattr(tuning, "products", lambda *_: [SMALL])
    m, n = (data.draw(st.sampled_from([64, 68, 65, 63, 32, 31, 1, 0])) for _ in "mn")
    k = data.draw(st.sampled_from([8, 33, 32, 9, 7, 1, 0]))
    a, b = noise((m, k), dtype), noise((k, n), dtype, seed=1)
    a, b, out = (Placed(data.draw(matrices(x))) for x in (a, b, np.ones((m, n), dtype)))
    assert algorithms.make_matmul(dtype)(a, b, out=out) is out
    assert_same(out.read(), a.host @ b.host)


@full
@launches
def test_an_infinity_reaches_only_its_own_row_in_either_tile():
    for m, n in (70, 130), (256, 256):  # the emulator has two multiprocessors
        a, b = noise((m, 5), "f4"), abs(noise((5, n), "f4", seed=1)) + 1
        a[-1, -1] = np.inf
        with np.errstate(invalid="ignore"):
            assert_same(algorithms.matmul(a, b), np.einsum("ik,kj", a, b))


@full
@launches
@drawing(5)
def test_a_lazy_operand_is_computed_first(data):
    m, k, n = (data.draw(st.integers(1, 40)) for _ in "mkn")
    a, b = Placed(data.draw(matrices(noise((m, k), "f4")))), noise((k, n), "f4", seed=1)
    found = algorithms.matmul(algorithms.mapped(abs, a), algorithms.mapped(abs, Placed(b)))
    assert_same(fetched(found), abs(a.host) @ abs(b))


@launches
def test_refusals():
    a = Placed(np.ones((3, 3), np.float32))
    with pytest.raises(ValueError, match=r"\(M, K\) and \(K, N\), and have \(3, 3\) and \(2, 3\)"):
        algorithms.matmul(a, a.host[:2])
    with pytest.raises(ValueError, match=r"and have \(3, 3\) and \(3,\)"):
        algorithms.matmul(a, a.host[0])
    with pytest.raises(ValueError, match=r"`out` must have the shape \(3, 3\), and has \(9,\)"):
        algorithms.matmul(a, a, out=np.zeros(9, np.float32))
    with pytest.raises(ValueError, match="`out` overlaps `a`: they must be apart"):
        algorithms.matmul(a, a, out=a)
    with pytest.raises(TypeError, match="`b` must have the dtype float32, and has float64"):
        algorithms.matmul(a, np.ones((3, 3)))
    with pytest.raises(TypeError, match="matmul takes float32 or float64, not int64"):
        algorithms.matmul(np.ones((3, 3), int), a)
