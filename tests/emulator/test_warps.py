"""Indices, barriers that vote, and warp collectives."""

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from tests.support import launches

pytestmark = launches

THREADS = np.arange(64)
LANES, FIRST = THREADS % 32, THREADS & -32


def each_thread(function, values, count=1, dtype=np.int64):
    """Return what `function(value)` gives in each thread of one block."""
    function = cuda.jit(function, device=True)

    @nas.jit
    def kernel(values, out):
        t = cuda.threadIdx.x
        for k, result in enumerate(function(values[t])):
            out[k, t] = result

    out = np.zeros((count, len(values)), dtype)
    kernel[1, len(values)](values, out)
    return out


def ballot(flags):
    return np.array([(flags[first : first + 32] << LANES[:32]).sum() for first in FIRST])


def test_indices_in_three_dimensions():
    @nas.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        t, b, row = cuda.threadIdx, cuda.blockIdx, out[z, y, x]
        row[0], row[1], row[2], row[3], row[4], row[5] = b.z, t.z, b.y, t.y, b.x, t.x
        row[6], row[7] = cuda.laneid, cuda.lanemask_lt()
        row[8], row[9], row[10] = cuda.gridsize(3)
        row[11] = cuda.warpsize

    out = np.zeros((4 * 3, 3 * 5, 2 * 7, 12), np.uint32)
    kernel[(2, 3, 4), (7, 5, 3)](out)
    indices = np.indices((4, 3, 3, 5, 2, 7)).reshape(6, -1)
    lane = ((indices[1] * 5 + indices[3]) * 7 + indices[5]) % 32
    expected = np.broadcast_arrays(*indices, lane, (1 << lane) - 1, 14, 15, 12, 32)
    np.testing.assert_array_equal(out.reshape(-1, 12).T, expected)


@pytest.mark.parametrize("ayes", [0, 1, 69, 70])
def test_barriers_that_vote(ayes):
    def votes(x):
        return cuda.syncthreads_count(x), cuda.syncthreads_and(x), cuda.syncthreads_or(x)

    out = each_thread(votes, np.int32(np.arange(70) < ayes) * 6, 3)
    np.testing.assert_array_equal(out.T, [[ayes, ayes == 70, ayes > 0]] * 70)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_shuffles(dtype):
    def shuffles(x):
        return (
            cuda.shfl_sync(-1, x, 37 - cuda.laneid),
            cuda.shfl_up_sync(-1, x, 3),
            cuda.shfl_down_sync(-1, x, 3),
            cuda.shfl_xor_sync(-1, x, 21),
        )

    values = ((THREADS - 9) * (2**40 + 1)).astype(dtype)
    sources = [
        (37 - LANES) % 32,
        np.where(LANES >= 3, LANES - 3, LANES),
        np.where(LANES < 29, LANES + 3, LANES),
        LANES ^ 21,
    ]
    np.testing.assert_array_equal(each_thread(shuffles, values, 4, dtype), values[FIRST + sources])


def test_a_shuffle_does_not_wait_for_lanes_that_finished_or_never_were():
    def from_the_left(x):
        return (cuda.shfl_up_sync(-1, x, 1) if x < 36 else -1,)

    (out,) = each_thread(from_the_left, np.arange(40))
    assert out.tolist() == [0, *range(31), 32, 32, 33, 34, -1, -1, -1, -1]


def test_two_halves_of_a_warp_shuffle_apart():
    def halves(x):
        if cuda.laneid < 16:
            for _ in range(3):
                x = cuda.shfl_xor_sync(0xFFFF, x, 1)
            return (x,)
        return (cuda.shfl_sync(0xFFFF0000, x, 31),)

    expected = np.where(LANES < 16, THREADS ^ 1, FIRST + 31)
    np.testing.assert_array_equal(each_thread(halves, THREADS)[0], expected)


@pytest.mark.parametrize("flags", [THREADS < 32, THREADS % 5 == 0], ids=["uniform", "mixed"])
def test_votes(flags):
    def votes(x):
        every, some, same = cuda.all_sync(-1, x), cuda.any_sync(-1, x), cuda.eq_sync(-1, x)
        return int(every), int(some), int(same), cuda.ballot_sync(-1, x) & 0xFFFFFFFF

    every, some = (np.repeat(f(flags.reshape(2, 32), axis=1), 32) for f in (np.all, np.any))
    expected = [every, some, every | ~some, ballot(flags)]
    np.testing.assert_array_equal(each_thread(votes, flags, 4), expected)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_matches(dtype):
    def matches(x):
        lanes, same = cuda.match_all_sync(-1, x)
        return cuda.match_any_sync(-1, x) & 0xFFFFFFFF, lanes & 0xFFFFFFFF, int(same)

    keys = np.where(THREADS < 32, THREADS % 3, 7)
    values = (-keys << (33 if dtype == "i8" else 0)).astype(dtype)
    peers = [ballot(keys == keys[t])[t] for t in THREADS]
    expected = [peers, (THREADS >= 32) * 0xFFFFFFFF, THREADS >= 32]
    np.testing.assert_array_equal(each_thread(matches, values, 3), expected)


def test_activemask_in_and_after_a_branch():
    @nas.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t % 3 == 0:
            out[0, t] = cuda.activemask()
        cuda.syncwarp()
        out[1, t] = cuda.activemask()

    out = np.zeros((2, 64), np.uint32)
    kernel[1, 64](out)
    np.testing.assert_array_equal(out[0], ballot(THREADS % 3 == 0) * (THREADS % 3 == 0))
    assert (out[1] == 0xFFFFFFFF).all()


def test_warp_aggregated_atomics():
    @nas.jit
    def kernel(a, count, out):
        value = a[cuda.grid(1)]
        if value % 3:
            active = cuda.activemask()
            leader, first = cuda.ffs(active) - 1, 0
            if cuda.laneid == leader:
                first = cuda.atomic.add(count, 0, cuda.popc(active))
            first = cuda.shfl_sync(active, first, leader)
            out[first + cuda.popc(active & cuda.lanemask_lt())] = value

    a, count, out = np.arange(300), np.zeros(1, np.int64), np.zeros(200, np.int64)
    kernel[3, 100](a, count, out)
    np.testing.assert_array_equal(np.sort(out), a[a % 3 > 0])
