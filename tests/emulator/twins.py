"""Faulty kernels and their repairs. Each is made by `make(bad)`, and marks the line that fails.

All take `a = 0, 1, ... 127` and fill `out`, on two blocks of 64 threads. Some go wrong only in the
second block. `python -m tests.emulator.twins NAME bad|good` runs one on the GPU.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import cuda, float32, int32, uint8

import numba_addrspace as nas

N = 64
A = np.arange(2 * N, dtype=np.int32)
BLOCKS = A.reshape(2, N)
TABLE = A.copy()


@dataclass(frozen=True)
class Twins:
    make: Callable
    kind: str
    block: int
    thread: int
    message: str
    expected: np.ndarray
    jit: Callable  # plain, where a typed kernel would not compile

    def launch(self, bad):
        out = cuda.to_device(np.zeros_like(A))
        self.jit(self.make(bad))[2, N, 0, 4 * N](cuda.to_device(A), out)
        return out.copy_to_host()

    @property
    def line(self):
        source, first = inspect.getsourcelines(self.make)
        (offset,) = (i for i, text in enumerate(source) if text.endswith("# fails\n"))
        return first + offset


TWINS: dict[str, Twins] = {}


def twins(kind, block, thread, message, expected, jit=nas.jit):
    def register(make):
        TWINS[make.__name__] = Twins(make, kind, block, thread, message, np.ravel(expected), jit)

    return register


@twins("space", 1, 0, "store .* of the global array `out`, through a shared pointer", A)
def wrong_cast(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        either = out if cuda.blockIdx.x else cuda.shared.array(2 * N, int32)
        if bad or nas.is_in(either, nas.SHARED):
            nas.cast(either, nas.SHARED, checked=False)[i] = 0  # fails
        out[i] = a[i]

    return kernel


@twins("space", 1, 0, "atomic .* which local memory does not allow", A, cuda.jit)
def atomic_on_local(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        either = cuda.local.array(128, int32) if bad and cuda.blockIdx.x else out
        cuda.atomic.add(either, i, a[i])  # fails

    return kernel


@twins("space", 0, 0, "load .* of a constant array, through a global pointer", A, cuda.jit)
def cache_hint_on_constant(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = cuda.ldcg(TABLE if bad else a, i)  # fails

    return kernel


@twins("bounds", 1, 63, "4-byte load at byte 512 of the global array `a`, which has 512", A + 1)
def global_overrun(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = a[i + 1] if bad or i + 1 < len(a) else len(a)  # fails

    return kernel


@twins("bounds", 0, 0, "store at byte -4 of the global array `out`", A)
def global_underrun(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        out[i - len(out) - int(bad)] = a[i]  # fails

    return kernel


@twins("bounds", 1, 0, "store at byte 256 of dynamic shared memory, which has 256", A)
def shared_overrun(bad):
    def kernel(a, out):
        tile = cuda.shared.array(0, int32)
        i = cuda.grid(1)
        place = i if bad else cuda.threadIdx.x
        tile[place] = a[i]  # fails
        cuda.syncthreads()
        out[i] = tile[place]

    return kernel


@twins("bounds", 0, 32, r"store at byte 128 of the shared array from line \d+, which has 128", A)
def overrun_into_a_neighbour(bad):
    size = N // 2 if bad else N

    def kernel(a, out):
        first, second = cuda.shared.array(size, int32), cuda.shared.array(N, int32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        first[t] = second[t] = a[i]  # fails
        cuda.syncthreads()
        out[i] = (first[t] + second[t]) // 2

    return kernel


@twins("bounds", 0, 0, r"store at byte 16 of the local array from line \d+, which has 16", A)
def local_overrun(bad):
    last = 4 if bad else 3

    def kernel(a, out):
        mine = cuda.local.array(4, int32)
        mine[a[last]] = a[cuda.grid(1)]  # fails
        out[cuda.grid(1)] = mine[a[last]]

    return kernel


@twins("bounds", 1, 63, "load at byte 512 of a constant array", np.roll(A, -1))
def constant_overrun(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = TABLE[i + 1 if bad else (i + 1) % len(a)]  # fails

    return kernel


@twins("bounds", 0, 0, "load on a local array of a function that has returned", A, cuda.jit)
def dangling_local(bad):
    @cuda.jit(device=True)
    def holding(value, spare):
        mine = cuda.local.array(1, int32) if bad else spare
        mine[0] = value
        return (mine,)

    def kernel(a, out):
        held = holding(a[cuda.grid(1)], cuda.local.array(1, int32))
        out[cuda.grid(1)] = held[0][0]  # fails

    return kernel


@twins("bounds", 1, 0, "load at byte 512 of the global array `a`", np.repeat([2016, 6112], N))
def overrun_inside_numba(bad):
    def kernel(a, out):
        row = a.reshape(2, N)[cuda.blockIdx.x * (1 + int(bad))]
        out[cuda.grid(1)] = row.sum()  # fails

    return kernel


@twins("alignment", 0, 0, "store at byte 2 of the shared array .* no multiple of 4", A)
def misaligned_view(bad):
    def kernel(a, out):
        raw = cuda.shared.array(4 * N + 4, uint8, alignment=8)
        start = a[2 if bad else 4]
        words = raw[start : start + 4 * N].view(float32)
        words[cuda.threadIdx.x] = a[cuda.grid(1)]  # fails
        cuda.syncthreads()
        out[cuda.grid(1)] = words[cuda.threadIdx.x]

    return kernel


@twins("unwritten", 1, 0, "load at byte 252 of the shared array", BLOCKS[:, ::-1])
def left_by_an_earlier_block(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        if not bad or i < len(a) - 1:
            tile[t] = a[i]
        cuda.syncthreads()
        out[i] = tile[N - 1 - t]  # fails

    return kernel


@twins("unwritten", 0, 0, "atomic at byte 0 of the shared array", np.full(2 * N, N))
def counter_never_zeroed(bad):
    def kernel(a, out):
        count = cuda.shared.array(1, int32)
        if not bad and cuda.threadIdx.x == 0:
            count[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(count, 0, 1)  # fails
        cuda.syncthreads()
        out[cuda.grid(1)] = count[0]

    return kernel


@twins("race", 0, 1, r"load .* since a store by thread \(0, 0, 0\)", BLOCKS[:, [0] * N])
def read_after_write(bad):
    def kernel(a, out):
        tile, i = cuda.shared.array(N, int32), cuda.grid(1)
        tile[cuda.threadIdx.x] = a[i]
        if not bad:
            cuda.syncthreads()
        out[i] = tile[0]  # fails

    return kernel


@twins("unwritten", 0, 0, "atomic at byte 0 of the shared array", A)
def exchange_whose_result_is_used(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        if not bad:
            cuda.atomic.exch(tile, t, a[i])
        out[i] = cuda.atomic.exch(tile, t, 0)  # fails

    return kernel


@twins("race", 0, 63, r"store .* since a store by thread \(0, 0, 0\)", np.ones_like(A))
def flag_raised_while_all_clear_it(bad):
    def kernel(a, out):
        flag = cuda.shared.array(1, int32)
        flag[0] = 0
        if not bad:
            cuda.syncthreads()
        if cuda.threadIdx.x == N - 1:
            flag[0] = 1  # fails
        cuda.syncthreads()
        out[cuda.grid(1)] = flag[0]

    return kernel


@twins("race", 0, 1, r"atomic .* since a load by thread \(0, 0, 0\)", BLOCKS[:, [-1] * N])
def read_among_atomics_that_loop(bad):
    def kernel(a, out):
        largest = cuda.shared.array(1, float32)
        largest[0] = 0
        cuda.syncthreads()
        cuda.atomic.max(largest, 0, a[cuda.grid(1)])  # fails
        if not bad:
            cuda.syncthreads()
        out[cuda.grid(1)] = largest[0]

    return kernel


@twins("race", 0, 0, r"load .* since a store by thread \(63, 0, 0\)", BLOCKS[:, [-1] * N])
def read_ahead_of_its_writer(bad):
    def kernel(a, out):
        tile, i = cuda.shared.array(N, int32), cuda.grid(1)
        tile[cuda.threadIdx.x] = a[i]
        if not bad:
            cuda.syncthreads()
        out[i] = tile[N - 1] if i % N == 0 or not bad else 0  # fails

    return kernel


@twins("race", 0, 1, r"store .* since a load by thread \(0, 0, 0\)", np.roll(BLOCKS, -3, axis=1))
def write_after_read(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        tile[t] = a[i]
        for _ in range(a[3]):
            cuda.syncthreads()
            right = tile[(t + 1) % N]
            if not bad:
                cuda.syncthreads()
            tile[t] = right  # fails
        out[i] = tile[t]

    return kernel


@twins("race", 0, 32, r"store .* since a store by thread \(0, 0, 0\)", BLOCKS[:, [0] * N])
def write_after_write(bad):
    def kernel(a, out):
        cell, i = cuda.shared.array(1, int32), cuda.grid(1)
        if cuda.threadIdx.x % (32 if bad else N) == 0:
            cell[0] = a[i]  # fails
        cuda.syncthreads()
        out[i] = cell[0]

    return kernel


@twins("race", 0, 0, r"load .* since a store by thread \(1, 0, 0\)", A ^ 1)
def shuffle_in_place_of_syncwarp(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        tile[t] = a[i]
        partner = cuda.shfl_xor_sync(-1, t, 1)
        if not bad:
            cuda.syncwarp()
        out[i] = tile[partner]  # fails

    return kernel


@twins("race", 0, 32, r"load .* since a store by thread \(0, 0, 0\)", A & ~32)
def syncwarp_between_warps(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        tile[t] = a[i]
        cuda.syncwarp()
        if not bad:
            cuda.syncthreads()
        out[i] = tile[t % 32]  # fails

    return kernel


@twins("race", 0, 16, r"load .* since a store by thread \(0, 0, 0\)", A & ~16)
def syncwarp_of_too_few_lanes(bad):
    def kernel(a, out):
        tile, i, t = cuda.shared.array(N, int32), cuda.grid(1), cuda.threadIdx.x
        tile[t] = a[i]
        cuda.syncwarp(0xFFFF << (t & 16) if bad else -1)
        out[i] = tile[t & ~16]  # fails

    return kernel


@twins("race", 0, 1, r"atomic .* since a load by thread \(0, 0, 0\)", np.full(2 * N, N))
def read_among_atomics(bad):
    def kernel(a, out):
        count = cuda.shared.array(1, int32)
        if cuda.threadIdx.x == 0:
            count[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(count, 0, 1)  # fails
        if not bad:
            cuda.syncthreads()
        out[cuda.grid(1)] = count[0]

    return kernel


@twins("race", 0, 1, r"load .* since a store by thread \(0, 0, 0\)", BLOCKS[:, [0] * N])
def fence_in_place_of_a_barrier(bad):
    def kernel(a, out):
        tile, i = cuda.shared.array(N, int32), cuda.grid(1)
        tile[cuda.threadIdx.x] = a[i]
        cuda.threadfence_block() if bad else cuda.syncthreads()
        out[i] = tile[0]  # fails

    return kernel


@twins("race", 0, 1, r"atomic .* since a store by thread \(0, 0, 0\)", np.full(2 * N, N))
def fence_between_zeroing_and_counting(bad):
    def kernel(a, out):
        count = cuda.shared.array(1, int32)
        if cuda.threadIdx.x == 0:
            count[0] = 0
        cuda.threadfence_block() if bad else cuda.syncthreads()
        cuda.atomic.add(count, 0, 1)  # fails
        cuda.syncthreads()
        out[cuda.grid(1)] = count[0]

    return kernel


@twins("race", 0, 4, r"load at byte 0 of the global array `out`, with no barrier", 32 * (A < 4))
def counting_without_an_atomic(bad):
    def kernel(a, out):
        k = a[cuda.grid(1)] % 4
        if bad:
            out[k] += 1  # fails
        else:
            cuda.atomic.add(out, k, 1)

    return kernel


@twins("race", 1, 0, r"no grid barrier.* a store by thread \(0, 0, 0\) of block \(0,", N * (A < 1))
def one_thread_of_each_block_adds(bad):
    def kernel(a, out):
        if cuda.threadIdx.x == 0 and bad:
            out[0] += 32  # fails
        elif cuda.threadIdx.x == 0:
            cuda.atomic.add(out, 0, 32)

    return kernel


@twins("race", 0, 3, r"load at byte 1 of the global array `out`", 0x4040 * (A < 1))
def counting_in_bytes(bad):
    def kernel(a, out):
        counts, i = out.view(uint8), cuda.grid(1)
        if i < (4 if bad else 2):
            counts[i % 2 if i != 2 else 3] += 64  # fails

    return kernel


@twins("race", 0, 1, r"store .* since a store by thread \(0, 0, 0\)", 127 * (A < 1))
def maximum_by_a_test(bad):
    def kernel(a, out):
        x = a[cuda.grid(1)] + int(bad)
        if not bad:
            cuda.atomic.max(out, 0, x)
        elif max(x, 0) > (0 if cuda.grid(1) < 2 else out[0]):
            out[0] = x  # fails

    return kernel


@twins("race", 0, 1, r"store at byte 4 of the global array `a`.* a load", np.roll(A, -1))
def shifting_in_place(bad):
    def kernel(a, out):
        i, target = cuda.grid(1), a if bad else out
        target[i] = a[(i + 1) % len(a)]  # fails

    return kernel


@twins("race", 1, 0, r"store .* no grid barrier.* since a load by thread \(63,", A[::-1] + 1)
def block_barrier_in_place_of_the_grids(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        a[i] = i + 1  # fails
        cuda.syncthreads() if bad else cuda.cg.this_grid().sync()
        out[i] = a[len(a) - 1 - i]

    return kernel


@twins("race", 1, 0, r"load .* nor a fence and an atomic, since a store", [7, 1, 7] + [0] * 125)
def flag_with_a_fence_for_one_block(bad):
    def kernel(a, out):
        if cuda.grid(1) == 0:
            out[0] = 7
            cuda.threadfence_block() if bad else cuda.threadfence()
            cuda.atomic.exch(out, 1, 1)
        elif cuda.grid(1) == N:
            while not cuda.atomic.add(out, 1, 0):
                pass
            cuda.threadfence()
            out[2] = out[0]  # fails

    return kernel


@twins("race", 1, 0, r"since a store by thread \(40, 0, 0\) of block", [7, 1, 7] + [0] * 125)
def flag_raised_before_the_blocks_barrier(bad):
    def kernel(a, out):
        if cuda.grid(1) == 40:
            out[0] = 7
        if not bad:
            cuda.syncthreads()
        if cuda.grid(1) == N - 1:
            cuda.threadfence()
            cuda.atomic.exch(out, 1, 1)
        elif cuda.grid(1) == N:
            while not cuda.atomic.add(out, 1, 0):
                pass
            cuda.threadfence()
            out[2] = out[0]  # fails

    return kernel


@twins("race", 0, 32, r"atomic .* since a load by thread \(0, 0, 0\)", [1] + [0] * 127)
def spin_on_a_plain_load(bad):
    def kernel(a, out):
        if cuda.grid(1) == 0:
            while (out[0] if bad else cuda.atomic.add(out, 0, 0)) == 0:
                pass
        elif cuda.grid(1) == 32:
            cuda.atomic.exch(out, 0, 1)  # fails

    return kernel


@twins("bounds", 0, 7, "byte 32 of the global array `a`: index 8 is past axis 1, whose len", A)
def past_the_end_of_a_row(bad):
    def kernel(a, out):
        row, column = divmod(cuda.grid(1), 8)
        out[cuda.grid(1)] = a.reshape(16, 8)[row, column + int(bad)]  # fails

    return kernel


@twins("bounds", 1, 0, "index -65 is past axis 0, whose length is 64", A, cuda.jit)
def before_the_start_of_a_slice(bad):
    def kernel(a, out):
        block, t = cuda.blockIdx.x, cuda.threadIdx.x
        part = out[block * N : block * N + N]
        cuda.atomic.add(part, t - N - block * bad, a[cuda.grid(1)])  # fails

    return kernel


@twins("bounds", 0, 0, r"shared array .* index 2 on line \d+ is past axis 0, whose length is 2", A)
def row_past_a_slice(bad):
    def kernel(a, out):
        tile, t = cuda.shared.array((4, N), int32), cuda.threadIdx.x
        row = tile[:2][a[2 if bad else 1]]
        row[t] = a[cuda.grid(1)]  # fails
        out[cuda.grid(1)] = row[t]

    return kernel


@twins("bounds", 0, 0, "16-byte load .* index 3 is past axis 0, whose length is 3", A * 0 + 3)
def vector_past_a_slice(bad):
    def kernel(a, out):
        part = nas.aligned(a[: a[3 if bad else 4]], 16)
        out[cuda.grid(1)] = nas.load(part, 0, 4)[3]  # fails

    return kernel


@twins("unwritten", 0, 0, r"4 bytes at byte 4 of the local array .* is stored in global", 2 * A)
def local_sum_never_zeroed(bad):
    def kernel(a, out):
        sums = cuda.local.array(2, int32)
        for k in range(1 if bad else 2):
            sums[k] = 0
        sums[1] += a[cuda.grid(1)]  # fails
        out[cuda.grid(1)] = 2 * sums[1]

    return kernel


@twins("unwritten", 0, 0, "the local array .* decides what the thread does here", A, cuda.jit)
def flag_never_cleared(bad):
    @cuda.jit(device=True)
    def is_set(flags):
        return flags[0] > 0  # fails

    def kernel(a, out):
        flags = cuda.local.array(1, int32)
        if not bad:
            flags[0] = 0
        if not is_set(flags):
            out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("exception", 1, 36, "the kernel raises AssertionError: too large", A, cuda.jit)
def assert_in_a_plain_kernel(bad):
    @cuda.jit(device=True)
    def checked(x):
        assert x < (100 if bad else 128), "too large"  # fails
        return x

    def kernel(a, out):
        out[cuda.grid(1)] = checked(a[cuda.grid(1)])

    return kernel


@twins("exception", 0, 0, r"ValueError: range\(\) arg 3 must not be zero", A, cuda.jit)
def exception_of_numbas_own(bad):
    def kernel(a, out):
        for _ in range(0, 1, a[0 if bad else 1]):  # fails
            out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 0, "a copy of it. Python compiles a `while` test twice", A, cuda.jit)
def barrier_in_a_while_test(bad):
    def kernel(a, out):
        again = 1
        while cuda.syncthreads_or(again):  # fails
            again = 0
            if bad and cuda.threadIdx.x == 0:
                continue
            out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 0, r"thread \(32, 0, 0\) waits at another on this line", A)
def two_barriers_on_one_line(bad):
    def kernel(a, out):
        is_first = (cuda.threadIdx.x if bad else cuda.blockIdx.x * 32) < 32
        cuda.syncthreads() if is_first else cuda.syncthreads_or(0)  # fails
        out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 0, "only some blocks reach the grid's barrier: 1 finished without it", A)
def block_that_skips_the_grids_barrier(bad):
    def kernel(a, out):
        if not bad or cuda.blockIdx.x == 0:
            cuda.cg.this_grid().sync()  # fails
        out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 1, 0, r"thread \(36, 0, 0\) has finished without it", np.where(A < 100, A, 0))
def early_return(bad):
    def kernel(a, out):
        i = cuda.grid(1)
        if bad and i >= 100:
            return
        cuda.syncthreads()  # fails
        if i < 100:
            out[i] = a[i]

    return kernel


@twins("barrier", 0, 0, r"thread \(32, 0, 0\) waits at another, on line \d+", A)
def barrier_in_each_branch(bad):
    def kernel(a, out):
        if (cuda.threadIdx.x if bad else cuda.blockIdx.x * 32) < 32:
            cuda.syncthreads()  # fails
        else:
            cuda.syncthreads()
        out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 0, r"thread \(32, 0, 0\) came to it through another call", A)
def helper_called_from_each_branch(bad, forceinline=False):
    @cuda.jit(device=True, forceinline=forceinline)
    def wait():
        cuda.syncthreads()  # fails

    def kernel(a, out):
        if (cuda.threadIdx.x if bad else cuda.blockIdx.x * 32) < 32:
            wait()
        else:
            wait()
        out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 16, "the mask 0x0000ffff leaves out the lane that passes it", A)
def lane_outside_its_mask(bad):
    def kernel(a, out):
        if bad or cuda.laneid < 16:
            cuda.syncwarp(0xFFFF)  # fails
        out[cuda.grid(1)] = a[cuda.grid(1)]

    return kernel


@twins("barrier", 0, 1, "the threads of the block give this call different arrays", A)
def block_copy_of_different_arrays(bad):
    def kernel(a, out):
        start = cuda.grid(1) if bad else cuda.blockIdx.x * N
        nas.block.copy(out[start : start + N], a[start : start + N])  # fails

    return kernel


@twins("overlap", 0, 0, "this copy overlap: they have 8 bytes, and start 4 apart", A)
def copy_onto_itself(bad):
    def kernel(a, out):
        own = cuda.local.array(4, int32)
        nas.fill(own, a[cuda.grid(1)])
        nas.copy(own[:2], own[1:3] if bad else own[2:])  # fails
        out[cuda.grid(1)] = own[0]

    return kernel


@twins("overflow", 1, 0, r"64 \* 33554432 does not fit the int32", A, nas.jit(int32=True))
def product_past_32_bits(bad):
    scale = 2**25 if bad else 2**24

    def kernel(a, out):
        out[cuda.grid(1)] = a[cuda.grid(1)] * scale // scale  # fails

    return kernel


@twins("deadlock", 0, 0, r"0xffffffff get here: thread \(16, 0, 0\) waits at a barrier", A)
def mask_names_absent_lanes(bad):
    def kernel(a, out):
        value = a[cuda.grid(1)]
        if cuda.laneid < 16:
            value = cuda.shfl_xor_sync(-1 if bad else 0xFFFF, value, 0)  # fails
        cuda.syncthreads()
        out[cuda.grid(1)] = value

    return kernel


@twins("trap", 1, 0, "the kernel traps", A)
def checked_cast(bad):
    def kernel(a, out):
        either = cuda.shared.array(1, int32) if bad and cuda.blockIdx.x else out
        nas.cast(either, nas.GLOBAL)[cuda.grid(1)] = a[cuda.grid(1)]  # fails

    return kernel


@twins("stack", 0, 0, "its calls go too deep", A)
def endless_recursion(bad):
    @cuda.jit("int64(int64)", device=True)
    def count(n):
        if n == (1 << 40 if bad else 0):
            return 0
        return 1 + count(n - 1)  # fails

    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = a[i] - i % 4 + count(i % 4)

    return kernel


if __name__ == "__main__":
    TWINS[sys.argv[1]].launch(bad=sys.argv[2] == "bad")
