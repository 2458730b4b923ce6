import numpy as np
import pytest
from numba import cuda, int32

import numba_addrspace as nas
from tests.support import launches

BARRIER = 'call i32 @"llvm.nvvm.barrier0'


@cuda.jit(device=True)
def any_left(left):
    return cuda.syncthreads_or(int32(left > 0))


def simple(a):
    left, t = a[cuda.threadIdx.x], cuda.threadIdx.x
    while cuda.syncthreads_or(int32(left > 0)):
        left -= 1
        if t % 3:
            continue
        cuda.atomic.add(a, t, 100)


def compound_with_else(a):
    left, t, rounds = a[cuda.threadIdx.x], cuda.threadIdx.x, 0
    while rounds < 50 and not cuda.syncthreads_and(int32(left <= 0)):
        left, rounds = left - 1, rounds + 1
        if t % 3:
            continue
        if rounds > 60:
            break
        cuda.atomic.add(a, t, 100)
    else:
        a[t] += rounds - 4


def nested_and_in_a_helper(a):
    t = cuda.threadIdx.x
    left = a[t]
    for _ in range(2):
        while any_left(left):
            left, k = left - 1, 0
            while abs(k) < 5:
                k += 1
                if k % 2 or t % 3:
                    continue
                cuda.atomic.add(a, t, 25)
            if t % 3:
                continue
            cuda.atomic.add(a, t, 50)


@nas.jit(device=True, inline="always")
def drain(a, t, left):
    while cuda.syncthreads_count(int32(left > 0)):
        left -= 1
        if t % 3:
            continue
        cuda.atomic.add(a, t, 100)


def inlined(a):
    drain(a, cuda.threadIdx.x, a[cuda.threadIdx.x])


def with_a_long_body():
    """Its jumps need two bytes."""
    padding = "\n".join(f"        t = max(t, {-k})" for k in range(40))
    source = f"""
def long(a):
    left, t = a[cuda.threadIdx.x], cuda.threadIdx.x
    while cuda.syncthreads_or(int32(left > 0)):
        left -= 1
        if t % 3:
            continue
{padding}
        cuda.atomic.add(a, t, 100)
"""
    exec(source, names := {"cuda": cuda, "int32": int32, "__name__": __name__})
    return names["long"]


KERNELS = [simple, compound_with_else, nested_and_in_a_helper, inlined, with_a_long_body()]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_test_has_one_barrier(kernel):
    """libNVVM may peel an iteration or unroll a loop, which splits no threads."""
    code = nas.compile(kernel, (int32[::1],))
    assert code.llvm.count(BARRIER) == 1
    assert kernel is not simple or code.ptx.count("bar.red") == 1


@launches
@pytest.mark.parametrize("kernel", KERNELS)
def test_threads_that_continue_meet_those_that_do_not(kernel):
    t = np.arange(64, dtype=np.int32)
    nas.jit(kernel)[1, 64](a := t % 5)
    np.testing.assert_array_equal(a, t % 5 + 400 * (t % 3 == 0))


def test_a_plain_kernel_is_left_as_it_is():
    assert nas.compile(simple, (int32[::1],), typed=False).llvm.count(BARRIER) == 2
