"""The choice of a copy's method, and the alignment that it rests on."""

import pytest
from numba import complex128, float32, types, uint8

import numba_addrspace as nas
from numba_addrspace.types import space_of
from numba_addrspace.types.alignment import WHOLE_AXIS, view_type


def array(space, dtype=float32, ndim=1, layout="C", **facts):
    return nas.CUDAArray(dtype, ndim, layout, addrspace=space, **facts)


TILE, LINE = array(nas.SHARED, alignment=16), array(nas.GLOBAL, alignment=16)
ROWS = array(nas.GLOBAL, ndim=2, layout="A", alignment=16, aligned_rows=True)


def square(columns):
    return array(nas.SHARED, ndim=2, shape=(8, columns), alignment=16)


@pytest.mark.parametrize(
    ("dst", "src", "at_once", "sm_80", "sm_90"),
    [
        (TILE, LINE, "vector 16", "async 16", "async 16"),
        (square(511), LINE, "vector 16", "async 16", "async 16"),
        (square(512), LINE, "vector 16", "async 16", "bulk 16"),
        (square(512), ROWS, "vector 16", "async 16", "async 16"),
        (TILE, array(nas.GLOBAL), "scalar 4", "async 4", "async 4"),
        (TILE, array(nas.GLOBAL, alignment=8), "vector 8", "async 8", "async 8"),
        (TILE, array(nas.GLOBAL, layout="A", alignment=16), "scalar 4", "async 4", "async 4"),
        (square(8), ROWS, "vector 16", "async 16", "async 16"),
        (square(6), ROWS, "vector 8", "async 8", "async 8"),
        (square(9), ROWS, "scalar 4", "async 4", "async 4"),
        (square(9), LINE, "vector 16", "async 16", "async 16"),
        (LINE, TILE, "vector 16", "vector 16", "vector 16"),
        (TILE, float32[::1], "scalar 4", "scalar 4", "scalar 4"),
        (array(nas.LOCAL), LINE, "vector 16", "vector 16", "vector 16"),
        (array(nas.LOCAL, shape=(3,)), LINE, "vector 8", "vector 8", "vector 8"),
        (array(nas.SHARED, uint8), array(nas.GLOBAL, uint8), "scalar 1", "scalar 1", "scalar 1"),
        (
            array(nas.SHARED, complex128),
            array(nas.GLOBAL, complex128),
            "scalar 8",
            "async 8",
            "async 8",
        ),
    ],
)
def test_the_choice(dst, src, at_once, sm_80, sm_90):
    def chosen(**options):
        return "{} {}".format(*nas.plan_copy(dst, src, **options))

    assert chosen(cc=(9, 0)) == at_once
    if nas.LOCAL not in (space_of(dst), space_of(src)):  # which a block's copies refuse
        found = [chosen(cc=cc, asynchronous=True) for cc in [(7, 5), (8, 0), (9, 0)]]
        assert found == [at_once, sm_80, sm_90]


@pytest.mark.parametrize(
    ("dst", "src", "method", "cc", "pattern"),
    [
        (TILE, LINE, "bulk", (8, 0), "needs sm_90, not sm_80"),
        (TILE, LINE, "async", (7, 5), "needs sm_80, not sm_75"),
        (square(8), ROWS, "bulk", (9, 0), "needs two contiguous arrays"),
        (TILE, array(nas.GLOBAL, layout="A"), "vector", (9, 0), "do not prove that the rows"),
        (array(nas.CONSTANT), LINE, None, (9, 0), "cannot store to `dst`, which is in CONSTANT"),
    ],
)
def test_an_impossible_choice(dst, src, method, cc, pattern):
    with pytest.raises(nas.AddressSpaceError, match=pattern):
        nas.plan_copy(dst, src, cc=cc, asynchronous=True, method=method)


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"takes array types, .* not list"):
        nas.plan_copy(TILE, [])
    with pytest.raises(ValueError, match=r"method must be .* not 'tma'"):
        nas.plan_copy(TILE, LINE, method="tma")


@pytest.mark.parametrize(
    ("columns", "index", "shape", "alignment"),
    [
        (8, [types.intp], (8,), 16),
        (6, [types.intp, WHOLE_AXIS], (6,), 8),
        (9, [types.intp], (9,), None),
        (8, [types.ellipsis, types.intp], (8,), None),
        (8, [types.intp, types.slice2_type], None, None),
    ],
)
def test_a_view_keeps_what_is_certain(columns, index, shape, alignment):
    view = view_type(square(columns), types.Tuple(index), array(nas.SHARED))
    assert (view.shape, view.alignment) == (shape, alignment)


def test_a_block_cannot_be_asked_about_a_local_array():
    with pytest.raises(nas.AddressSpaceError, match=r"`dst`.* LOCAL"):
        nas.plan_copy(nas.LOCAL(float32[::1]), nas.GLOBAL(float32[::1]), asynchronous=True)
