"""What is known at compile time leaves no arithmetic behind."""

import re

import numpy as np
import pytest
from numba import cuda, float32, int32, int64, uint64

import numba_addrspace as nas
from tests.support import build, instructions, launches, spaces

VECTOR = float32[::1]


def wraps(code):
    """Tell whether the PTX tests a sign, as wraparound does."""
    return re.search(r"shr\.s(32|64).*, (31|63);|setp\.(lt.s\d+.*, 0|gt.s\d+.*, -1);", code.ptx)


def by_thread(a):
    a[cuda.threadIdx.x + cuda.threadIdx.y] = 1


def by_block(a):
    a[cuda.blockIdx.x * cuda.blockDim.y + cuda.gridDim.z] = 1


def by_grid(a):
    a[cuda.grid(1) + cuda.laneid] = 1


@pytest.mark.parametrize("kernel", [by_thread, by_block, by_grid])
def test_thread_and_block_indices_need_no_wraparound(kernel):
    assert wraps(nas.compile(kernel, (VECTOR,), cc=(9, 0), typed=False))
    assert not wraps(nas.compile(kernel, (VECTOR,), cc=(9, 0)))


def test_a_loop_counter_needs_no_wraparound():
    def kernel(a):
        for i in range(3, 1000):
            a[i] += 1

    assert wraps(nas.compile(kernel, (VECTOR,), cc=(9, 0), typed=False))
    assert not wraps(nas.compile(kernel, (VECTOR,), cc=(9, 0)))


def before_the_thread(a, out):
    out[cuda.threadIdx.x] = a[cuda.threadIdx.x - 3]


def test_an_index_that_may_be_negative_still_wraps():
    assert "selp" in nas.compile(before_the_thread, (VECTOR, VECTOR), cc=(9, 0)).ptx


@launches
def test_negative_indices_match_numpy():
    a, out = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
    nas.jit(before_the_thread)[1, 32](a, out)
    np.testing.assert_array_equal(out, np.roll(a, 3))


@launches
def test_the_largest_indices():
    @nas.jit
    def kernel(largest):
        t, b = cuda.threadIdx, cuda.blockIdx
        for i, index in enumerate((t.x, t.y, t.z, b.x, b.y, b.z, cuda.blockDim.x, cuda.gridDim.y)):
            if index > largest[i]:
                cuda.atomic.max(largest, i, index)

    largest = cuda.to_device(np.zeros(8, np.int32))
    for grid in (2**20, (1, 65535), (1, 1, 65535)):
        kernel[grid, 1](largest)
    for block in (1024, (1, 1024), (1, 1, 64)):
        kernel[1, block](largest)
    assert list(largest.copy_to_host()) == [1023, 1023, 63, 2**20 - 1, 65534, 65534, 1024, 65535]


@launches
@pytest.mark.parametrize("integer", [int32, int64, uint64], ids=str)
def test_ranges_match_python(integer):
    @nas.jit
    def kernel(start, stop, step, out):
        count = last = 0
        for i in range(start, stop, step):
            count, last = count + 1, int64(i)
        out[0], out[1] = count, last

    top = 2**31 - 1 if integer is int32 else 2**63 - 1
    bounds = [(0, 0, 1), (5, 2, 1), (1, 11, 3), (top - 9, top, 4)]
    bounds += [(9, -4, -5), (-top + 9, -top, -4)] if integer.signed else []
    for limits in bounds:
        out = np.zeros(2, np.int64)
        kernel[1, 1](*map(np.dtype(str(integer)).type, limits), out)
        assert list(out) == [len(range(*limits)), [0, *range(*limits)][-1]]


def test_a_static_shape_folds_into_addresses_after_a_swap():
    def kernel(a, n):
        x, y = cuda.shared.array((5, 24), float32), cuda.shared.array((5, 24), float32)
        t = cuda.threadIdx.x
        while n > 0:
            y[3, 1] = x[-1, 2] + a[t]
            cuda.syncthreads()
            x, y, n = y, x, n - 1
        a[t] = x[1, t]

    ptx = nas.compile(kernel, (VECTOR, int32), cc=(9, 0)).ptx
    assert re.search(rf"st\.shared\.\w+\s+\[%\w+\+{(3 * 24 + 1) * 4}\]", ptx)
    assert re.search(rf"ld\.shared\.\w+\s+%\w+, \[%\w+\+{(4 * 24 + 2) * 4}\]", ptx)


def test_a_local_array_with_constant_indices_stays_in_registers():
    def kernel(a):
        mine = cuda.local.array((2, 4), float32)
        mine[:] = 1
        for i in range(4):
            mine[i & 1, i] += a[i]
        for v in mine[:, 2]:
            a[0] += v

    assert spaces(nas.compile(kernel, (VECTOR,))) == {nas.GLOBAL}


def test_reshape_needs_no_call_and_no_stack():
    def kernel(a, n):
        a[0] = a.reshape((n, -1))[1, 2]

    code = nas.compile(kernel, (VECTOR, int64))
    assert "numba_attempt_nocopy_reshape" not in code.llvm
    assert spaces(code) == {nas.GLOBAL}
    assert instructions(code)


@launches
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((5, 2), "total size"),
        ((5, -1), "total size"),
        ((0, -1), "total size"),
        ((-1, -1), "multiple"),
    ],
)
def test_a_bad_reshape_raises_in_a_debug_build(shape, message):
    @nas.jit(debug=True, opt=False)
    def kernel(a, shape):
        a[0] = a.reshape(shape).size

    with pytest.raises(ValueError, match=message):
        kernel[1, 1](np.zeros(12), shape)


def test_a_constant_array_knows_its_itemsize():
    table = np.zeros(4, np.complex128)

    def kernel(out):
        out[0] = table.itemsize + 1000

    assert re.search(r"\b1016\b", build(kernel, (np.zeros(1, np.int32),)).ptx)
