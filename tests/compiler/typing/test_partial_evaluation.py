"""Whatever a type knows is a constant."""

import numpy as np
import pytest
from numba import cuda, float32, float64

import numba_addrspace as nas
from tests.support import launches, opcodes

ROWS_OF_3 = nas.CUDAArray(float32, 2, "C", shape=(None, 3))


@cuda.jit(device=True)
def total_of_copy(a):
    copy = cuda.local.array(len(a), a.dtype)
    for k in range(len(a)):
        copy[k] = a[k]
    return copy.sum() + 100 * copy.itemsize


@launches
def test_a_static_shape_sizes_other_arrays():
    @nas.jit
    def kernel(out):
        p = cuda.local.array((2, 3), np.int16)
        p[:] = 1
        q = cuda.shared.array(p.shape, p.dtype)
        rows, columns = q.shape
        r = cuda.local.array((columns + 1, q.size // rows), float32)
        s = cuda.local.array(r.T.shape[0] * r.ndim + len(p[0, 1:]), out.dtype)
        out[0], out[1], out[2], out[3] = q.size, r.size, s.size, s.itemsize
        out[4] = total_of_copy(p[0])

    kernel[1, 1](out := np.zeros(5))
    assert list(out) == [6, 12, 8, 8, 203]


@launches
def test_a_promised_extent_does_too():
    @nas.jit((ROWS_OF_3, float64[::1]))
    def kernel(points, out):
        _, width = points.shape
        mine = cuda.local.array((width, points.shape[-1]), points.dtype)
        out[0], out[1] = mine.size, total_of_copy(points[1])

    points = np.arange(12, dtype=np.float32).reshape(4, 3)
    for rows in 4, 2, 3:
        kernel[1, 1](points[:rows], out := np.zeros(2))
        assert list(out) == [9, 412]
    loaded = nas.deserialize(nas.serialize(kernel))
    for each in kernel, loaded:
        with pytest.raises(ValueError, match=r"has the shape \(None, 3\), and it has \(3, 4\)"):
            each[1, 1](points.reshape(3, 4), out)


@launches
def test_a_type_picks_a_branch():
    @cuda.jit(device=True)
    def last(a):
        if a.dtype == np.complex64:
            return a[0].imag
        if a.ndim == 2 and a.shape[1] == 3:
            return a[0, 2]
        return a[len(a) - 1]

    @nas.jit
    def kernel(z, a, out):
        m = cuda.local.array((1, 3), float32)
        m[0, 2] = 7
        out[0], out[1], out[2] = last(z), last(m), last(a)

    kernel[1, 1](np.array([2j], np.complex64), np.arange(5), out := np.zeros(3))
    assert list(out) == [2, 7, 4]


def test_the_copy_is_in_registers():
    def kernel(points, out):
        out[0] = total_of_copy(points[cuda.grid(1)])

    assert opcodes(nas.compile(kernel, (ROWS_OF_3, float64[::1]))) == {"LDG", "STG"}


def test_an_extent_that_is_not_promised_is_refused():
    def kernel(points, out):
        out[0] = cuda.local.array(points.shape[0], float32)[0]

    with pytest.raises(nas.AddressSpaceError, match="constant"):
        nas.compile(kernel, (ROWS_OF_3, float64[::1]))


def test_a_shape_that_a_loop_changes_is_refused():
    def kernel(out):
        v = cuda.local.array(3, float32)
        for i in range(len(out)):
            v = cuda.local.array(len(v) + 1, float32)
            out[i] = len(v)

    with pytest.raises(nas.AddressSpaceError, match="must be a constant, and a loop changes it"):
        nas.compile(kernel, (float64[::1],))
