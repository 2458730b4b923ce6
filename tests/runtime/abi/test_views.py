"""Layouts, against what NumPy says of the same addresses."""

import numpy as np
from hypothesis import strategies as st

from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from tests.algorithms.support import drawing
from tests.algorithms.test_elementwise import arrays

SHAPES = st.lists(st.integers(1, 4), max_size=4)


def view_of(array):
    return View(array.ctypes.data, array.shape, array.strides, array.dtype)


def addresses(view):
    indices = np.array(list(np.ndindex(view.shape)), int)
    return (view.pointer + indices @ np.array(view.strides, int)).tolist()


@drawing(100)
def test_sorting_and_merging_axes_keeps_elements_paired(data):
    shape = data.draw(SHAPES)
    views = [view_of(data.draw(arrays(shape, dtype))) for dtype in ("f4", "u1")]
    merged = merge_axes(sort_axes(views))
    assert sorted(zip(*map(addresses, merged))) == sorted(zip(*map(addresses, views)))
    assert addresses(merged[0]) == sorted(addresses(views[0]))


@drawing(100)
def test_a_view_is_flat_just_when_one_stride_walks_it(data):
    view = view_of(data.draw(arrays(data.draw(SHAPES), "i2")))
    every, flat = addresses(view), view.flat()
    assert (flat is not None) == (len(set(np.diff(every))) <= 1)
    assert flat is None or addresses(flat) == every
    assert view.bounds() == (min(every), max(every) + 2)
    assert not view.may_overlap_itself()


@drawing(100)
def test_overlap_is_exact(data):
    base = np.zeros((6, 6))
    a, b = (base[data.draw(st.slices(6)), data.draw(st.slices(6))] for _ in range(2))
    assert view_of(a).overlaps(view_of(b)) == np.shares_memory(a, b)
