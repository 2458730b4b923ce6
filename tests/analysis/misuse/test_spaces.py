"""Atomics and cache hints in a space that has none, and the lookalikes that are no misuse."""

from collections import Counter

import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace import _numba
from tests.analysis.refusals import TABLE, TWO_ARRAYS, Cases, assert_allowed, assert_refused

N = 4

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)


@refused("cannot use an atomic on `mine`, which is in LOCAL memory")
def atomic_on_local(a, out):
    mine = cuda.local.array(4, float32)
    out[0] = cuda.atomic.add(mine, int(a[0]), 1)  # here


@refused("cannot use an atomic on `mine`, which is in LOCAL memory")
def atomic_with_star_args(a, out):
    mine = cuda.local.array(4, float32)
    operands = (mine, 0, 1)
    out[0] = cuda.atomic.add(*operands)  # here


@refused("cannot use an atomic on `TABLE`, which is in CONSTANT memory")
def atomic_on_constant(a, out):
    out[0] = cuda.atomic.max(TABLE, 0, 1)  # here


@refused("cannot use an atomic on `bins`, which may be in LOCAL memory")
def atomic_where_local_meets_global(a, out):
    for bins in (out, cuda.local.array(4, float32)):
        cuda.atomic.add(bins, 0, 1)  # here


@nas.jit((float32[::1],), device=True)
def count(bins):
    cuda.atomic.add(bins, 0, 1)  # here


@refused("cannot use an atomic on `bins`, which may be in LOCAL memory")
def atomic_behind_a_plain_signature(a, out):
    count(out)
    count(cuda.local.array(4, float32))  # here


@refused("cannot use a cache hint on `tile`, which is in SHARED memory")
def hint_on_shared(a, out):
    tile = cuda.shared.array(32, float32)
    tile[cuda.threadIdx.x] = a[0]
    out[0] = cuda.ldca(tile, 1)  # here


@refused("cannot use a cache hint on `mine.*`, which is in LOCAL memory")
def hint_on_local(a, out):
    mine = cuda.local.array((2, 2), float32)
    cuda.stwt(mine[1], 0, 1)  # here


@refused("cannot use a cache hint on `TABLE`, which is in CONSTANT memory")
def hint_on_constant(a, out):
    out[0] = cuda.ldcg(array=TABLE, i=1)  # here


@refused("cannot use a cache hint on `either`, which may be in SHARED memory")
def hint_where_shared_meets_global(a, out):
    either = cuda.shared.array(4, float32) if a[0] else a
    out[0] = cuda.ldcs(either, 0)  # here


test_refused = refused.each(assert_refused)


def test_a_plain_kernel_is_checked_only_for_its_typed_arrays():
    def kernel(a, out):
        mine = nas.local.array(4, float32)
        cuda.atomic.add(mine, 0, 1)  # here

    assert_refused(kernel, "atomic on `mine`", typed=False)
    assert nas.compile(atomic_on_local, TWO_ARRAYS, typed=False).cubin


# No misuse


@allowed("")
def a_branch_that_constants_rule_out(a, out):
    mine = cuda.local.array(N, float32)
    bins = out
    if N * 2 > 8:
        mine[N] = 1
        bins = mine
    cuda.atomic.add(bins, 0, 1)


@nas.jit(float32[::1](float32[::1]), device=True)
def same_but_generic(array):
    return array


@allowed("")
def a_helper_that_also_sees_local_arrays(a, out):
    out[0] = same_but_generic(cuda.local.array(2, float32))[0]
    cuda.atomic.add(same_but_generic(out), 0, 1)


@allowed("")
def an_atomic_that_is_in_guards(a, out):
    for bins in (out, cuda.local.array(4, float32)):
        if not nas.is_in(bins, nas.LOCAL):
            count(bins)


test_allowed = allowed.each(assert_allowed)


def test_a_callee_that_fails_is_compiled_no_more_often_than_in_stock(monkeypatch):
    def calling(inner):
        return lambda a: inner(a)

    stock, counts = _numba.CUDADispatcher.compile_device, Counter()
    monkeypatch.setattr(
        _numba.CUDADispatcher,
        "compile_device",
        lambda *args: counts.update([typed]) or stock(*args),
    )
    for typed in (False, True):
        chain = device(lambda a: a.shap)
        for _ in range(3):
            chain = device(calling(chain))
        with pytest.raises(_numba.NumbaError, match="shap"):
            nas.compile(calling(chain), (float32[::1],), typed=typed)
    assert 0 < counts[True] <= counts[False]
