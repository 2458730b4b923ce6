"""`cuda.atomic` on halves and complex numbers."""

import re

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.compiler import target
from tests.support import build, launches, spaces
from tests.tiers import covering

HALVES = [ml_dtypes.bfloat16, np.float16]


def sums(a, values):
    tile, t = cuda.shared.array(3, a.dtype), cuda.threadIdx.x
    if t < 3:
        tile[t] = 0
    cuda.syncthreads()
    cuda.atomic.add(tile, t % 3, values[t])
    cuda.atomic.sub(a, (0, t % 3), values[t])
    nas.atomic.add(a[1], t % 3, 1, order="release")
    cuda.syncthreads()
    if t < 3:
        a[3, t] = cuda.atomic.add(a, (2, t), tile[t])


def check_sums(dtype):
    values = np.arange(96) % 5 - 1.5
    values = values * (1 - 2j) if np.dtype(dtype).kind == "c" else values
    nas.jit(sums)[1, 96](a := np.full((4, 3), 2, dtype), values.astype(dtype))
    totals = values.reshape(-1, 3).sum(0)
    assert (a.astype(values.dtype) == [2 - totals, [34] * 3, 2 + totals, [2] * 3]).all()


@launches
@pytest.mark.parametrize("dtype", [*HALVES, np.complex64, np.complex128])
def test_add_and_sub(dtype):
    check_sums(dtype)


def test_bfloat16_adds_on_an_older_gpu(monkeypatch):
    monkeypatch.setattr(target, "usable", lambda: (7, 5))
    with nas.emulate():
        check_sums(ml_dtypes.bfloat16)


@covering(most=3)
@pytest.mark.parametrize("cc", [(9, 0), (7, 5)], ids=str)
@pytest.mark.parametrize("dtype", [*HALVES, np.complex64, np.complex128])
def test_none_is_generic(dtype, cc):
    code = build(sums, (np.zeros((4, 3), dtype), np.zeros(1, dtype)), cc=cc)
    assert spaces(code) == {nas.GLOBAL, nas.SHARED}
    assert bool(re.search(r"atom\S*\.cas\.b16", code.ptx)) == (dtype is HALVES[0] and cc < (9, 0))


@launches
@pytest.mark.parametrize("dtype", HALVES)
def test_extrema_and_swaps_of_halves(dtype):
    @nas.jit
    def kernel(a, values, old):
        t = cuda.threadIdx.x
        cuda.atomic.max(a, 0, values[t])
        cuda.atomic.min(a, 1, values[t])
        cuda.atomic.max(a, 2, values[t])
        cuda.atomic.nanmin(a, 3, values[t])
        old[0, t] = cuda.atomic.exch(a, 4, t)
        old[1, t] = cuda.atomic.cas(a, 5, -1.5, 7)

    a, values = np.array([-9, 0, np.nan, np.nan, 64, -1.5], dtype), np.linspace(-8, -1, 64)
    values[5] = np.nan
    kernel[1, 64](a, values.astype(dtype), old := np.zeros((2, 64)))
    np.testing.assert_array_equal(a.astype("f8")[[0, 1, 2, 3, 5]], [-1, -8, np.nan, -8, 7])
    assert sorted([*old[0], float(a[4])]) == list(range(65))
    assert sorted(old[1]) == [-1.5] + [7] * 63
