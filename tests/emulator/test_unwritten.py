"""Memory that nothing wrote may be read, so long as no result comes of it."""

import math

import numpy as np
import pytest
from numba import cuda, float32, int8

import numba_addrspace as nas
from numba_addrspace import algorithms
from tests.tiers import covering


@cuda.jit(device=True)
def larger(x, y):
    if x > y:
        return x
    return y


@cuda.jit(device=True)
def both(x, y):
    return x, y


def copied(a, out, used):
    x = a[1]
    out[0] = x if used else a[0]


def through_arithmetic(a, out, used):
    x = math.sqrt(a[1] * 2) // 3 + int(a[1]) % 5
    out[0] = x if used else a[0]


def through_a_branch(a, out, used):
    x = 1.0
    if a[1] > 0:
        x = 2.0
    out[0] = x if used else a[0]


def through_a_function(a, out, used):
    x = larger(a[0], a[1])
    out[0] = x if used else a[0]


def beside_it_in_a_tuple(a, out, used):
    pair = a[0], a[1]
    out[0] = pair[1] if used else both(*pair)[0]


def through_local_memory(a, out, used):
    own = cuda.local.array(2, float32)
    own[0], own[1] = a[0], a[1]
    out[0] = own[int(used)]


def through_shared_memory(a, out, used):
    tile, t = cuda.shared.array(2, float32), cuda.threadIdx.x
    tile[t] = a[t]
    cuda.syncthreads()
    out[0] = tile[int(used)]


def through_a_shuffle(a, out, used):
    out[0] = cuda.shfl_sync(3, a[cuda.threadIdx.x], int(used))


def behind_a_guard(a, out, used):
    if (used > 0) & (a[1] > 0):
        out[1] = 1
    out[0] = a[0]


def with_bits_set(a, out, used):
    x = a.view(np.uint32)[1] | np.uint8(used) << 16
    out[0] = x if used else a[0]


def as_an_index(a, out, used):
    where = int(a[1]) & 1
    out[where if used else 0] = a[0]


def as_a_trip_count(a, out, used):
    count = int(a[1]) & 3
    for _ in range(count if used else 1):
        out[0] = a[0]


def by_an_atomic(a, out, used):
    cuda.atomic.max(a, int(used), 0)
    out[0] = 7


def into_an_atomic(a, out, used):
    cuda.atomic.max(out, 0, a[int(used)])


KERNELS = [
    copied,
    through_arithmetic,
    through_a_branch,
    through_a_function,
    beside_it_in_a_tuple,
    through_local_memory,
    through_shared_memory,
    through_a_shuffle,
    behind_a_guard,
    with_bits_set,
    as_an_index,
    as_a_trip_count,
    by_an_atomic,
    into_an_atomic,
]


@covering
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
@pytest.mark.parametrize("kernel", KERNELS)
def test_it_is_a_fault_only_where_it_reaches_a_result(kernel, jit):
    launch, out = jit(kernel)[1, 2], np.zeros(2, np.float32)
    with nas.emulate():
        a = cuda.device_array(2, np.float32)
        a[:1].copy_to_device(np.float32([7]))
        launch(a, out, 0)
        assert out.tolist() == [7, 0]
        with pytest.raises(nas.EmulationError, match="the global array `a`") as caught:
            launch(a, out, 1)
    assert caught.value.kind == "unwritten"
    assert 0 < caught.value.line - kernel.__code__.co_firstlineno < 3


@cuda.jit
def accumulate(out):
    out[cuda.grid(1)] += 1


def test_it_is_tracked_across_launches_and_copies():
    @cuda.jit
    def clear(out):
        out[cuda.grid(1)] = 0

    with nas.emulate():
        a, b = cuda.device_array(4), cuda.to_device(np.zeros(4))
        with nas.emulate(checks=False):
            clear[1, 3](a)
        b.copy_to_device(a)
        accumulate[1, 3](b)
        with pytest.raises(nas.EmulationError, match="8 bytes at byte 24 of") as caught:
            accumulate[1, 4](b)
        assert caught.value.thread == (3, 0, 0)
        b[3] = 0
        accumulate[1, 4](b)
        assert b.copy_to_host().tolist() == [3, 3, 3, 1]


MOVES = {
    "transpose": lambda a: a.T,
    "assignment": lambda a: (b := cuda.to_device(np.zeros((4, 4)))).__setitem__(slice(4), a) or b,
    "strided copy": lambda a: algorithms.copy(cuda.device_array((4, 2)), a[:, ::2]),
    "transposing copy": lambda a: algorithms.copy(cuda.device_array((4, 4), order="F"), a),
}


@covering(most=1)
@pytest.mark.parametrize("move", MOVES)
def test_a_librarys_copy_passes_it_on(move):
    @cuda.jit
    def add_one(a, at):
        a[at, at] += 1

    with nas.emulate():
        (a := cuda.device_array((4, 4)))[0, 0] = 1
        add_one[1, 1](moved := MOVES[move](a), 0)
        assert moved[0, 0] == 2
        with pytest.raises(nas.EmulationError, match="nothing has written"):
            add_one[1, 1](moved, 1)


def test_a_narrow_lane_does_not_taint_the_word_that_it_shares():
    @nas.jit
    def kernel(a, out):
        tile = nas.shared.array(4, int8, 8)
        nas.store(tile, 0, (a[0], a[1], a[2], a[3]))
        out[0] = tile[0]

    with nas.emulate():
        (a := cuda.device_array(4, np.int8))[0] = 5
        kernel[1, 1](a, out := np.zeros(1))
    assert out[0] == 5


def test_a_complex_number_and_a_record_are_followed_whole():
    padded = np.dtype([("n", "i1"), ("x", "f8")], align=True)

    @nas.jit
    def copy(a, out):
        out[0] = a[0]

    with nas.emulate():
        for dtype in np.complex64, padded:
            with pytest.raises(nas.EmulationError, match="is stored in global memory"):
                copy[1, 1](cuda.device_array(1, dtype), np.zeros(1, dtype))
