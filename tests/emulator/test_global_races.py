"""Correct kernels that look like races in global memory. The faulty ones are in twins.py."""

import functools

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.support import launches
from tests.tiers import covering

N = 96
CASES = {}
RING = np.stack([np.roll(np.arange(N), shift) for shift in (1, -1, 7, -7)], axis=1)


def idiom(expected, start=None):
    """Each kernel takes a = 0, 1, ... 95, and `out`, on three blocks."""

    def register(kernel):
        CASES[kernel.__name__] = kernel, np.zeros(N) if start is None else start, expected

    return register


def first(*values):
    return [*values] + [0] * (N - len(values))


@idiom(first(1))
def many_set_one_flag(a, out):
    if a[cuda.grid(1)] % 3:
        out[0] = 1


@idiom(first(1))
def looking_before_setting_a_flag(a, out):
    for k in range(3):
        if out[0]:
            return
        if a[cuda.grid(1)] + k > 40:
            out[0] = 1


@idiom([5] * N)
def all_write_one_value_and_read_it_back(a, out):
    out[0] = 5
    for _ in range(a[90]):  # for longer than a turn
        pass
    out[cuda.grid(1)] = out[0]


@idiom([2 * (k < 48 or np.any(RING[k] < 48)) - (k < 48) for k in range(N)], np.arange(N) < N // 2)
def a_level_of_a_breadth_first_search(a, out):
    i = cuda.grid(1)
    if out[i] == 1:
        for shift in 1, -1, 7, -7:
            if out[(i + shift) % N] == 0:
                out[(i + shift) % N] = 2


@idiom(first(N - 1))
def looking_before_an_atomic(a, out):
    if a[cuda.grid(1)] > out[0]:
        cuda.atomic.max(out, 0, a[cuda.grid(1)])


@idiom([0] + [1] * (N - 1), [0] + [99] * (N - 1))
def relaxing_distances(a, out):
    i = cuda.grid(1)
    cuda.atomic.min(out, i, out[(i + 1) % N] + 1)
    cuda.atomic.min(out, i, out[0] + 1)


@idiom(np.float32([0] + [1.5] * (N - 1)).view("i4"), np.float32([0] + [99] * (N - 1)).view("i4"))
def relaxing_float_distances(a, out):
    i, distances = cuda.grid(1), out.view(np.float32)
    cuda.atomic.min(distances, i, distances[(i + 1) % N] + float32(1.5))
    cuda.atomic.min(distances, i, distances[0] + float32(1.5))


@idiom(np.minimum(np.arange(N), N - np.arange(N)) + 1, first(1))
def a_whole_breadth_first_search(a, out):
    i = cuda.grid(1)
    for depth in range(1, N // 2 + 1):
        if out[i] == depth:
            for shift in 1, -1:
                if out[(i + shift) % N] == 0:
                    out[(i + shift) % N] = depth + 1
        cuda.cg.this_grid().sync()


@idiom(first(5), first(4))
def many_set_one_bit(a, out):
    out[0] |= 1


@idiom(first(0, N))
def a_lock_that_a_store_opens(a, out):
    while cuda.atomic.cas(out, 0, 0, 1):
        pass
    cuda.threadfence()
    out[1] += 1
    cuda.threadfence()
    out[0] = 0


@idiom([0] * N, np.arange(N))
def rewriting_what_others_read_unchanged(a, out):
    """As Floyd and Warshall's algorithm does the pivot's row."""
    out[cuda.grid(1)] = min(out[cuda.grid(1)], out[0])


@idiom(first(0, 96, 0, 32, 64))
def the_last_block_adds_up_and_resets_the_counter(a, out):
    is_last = cuda.shared.array(1, np.int32)
    if cuda.threadIdx.x == 0:
        out[2 + cuda.blockIdx.x] = a[cuda.grid(1)]
        cuda.threadfence()
        is_last[0] = cuda.atomic.add(out, 0, 1) == cuda.gridDim.x - 1
    cuda.syncthreads()
    if is_last[0] and cuda.threadIdx.x == 5:
        out[0], out[1] = 0, out[2:5].sum()


@idiom(first(0, N))
def a_lock(a, out):
    while cuda.atomic.cas(out, 0, 0, 1):
        pass
    cuda.threadfence()
    out[1] += 1
    cuda.threadfence()
    cuda.atomic.exch(out, 0, 0)


@idiom(first(1, 7, 7))
def a_flag_raised_by_a_store_after_a_fence(a, out):
    if cuda.grid(1) == N - 1:
        out[1] = 7
        cuda.threadfence()
        out[0] = 1
    elif cuda.grid(1) == 0:
        while cuda.atomic.add(out, 0, 0) == 0:
            pass
        cuda.threadfence()
        out[2] = out[1]


@idiom([3, *range(N - 1, 0, -1)])
def a_grid_barrier_by_hand(a, out):
    i = cuda.grid(1)
    a[i] = N - i
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        nas.atomic.add(out, 0, 1, order="release")
        while nas.load(out, 0, order="acquire") < cuda.gridDim.x:
            pass
    cuda.syncthreads()
    if i:
        out[i] = N - a[N - i]


@idiom(np.arange(N) ^ 31)
def a_blocks_own_part_after_its_barrier(a, out):
    i = cuda.grid(1)
    out[i] = a[i]
    cuda.syncthreads()
    other = out[i ^ 31]
    cuda.syncwarp()
    out[i] = other


@idiom([0] * 8 + [1] * (N - 8), np.ones(N))
def all_clear_the_same_elements(a, out):
    out[:4].view(np.complex64)[1] = 0j
    out[:8] = 0


@idiom([0x01010101] * (N // 4) + [0] * (N - N // 4))
def neighbouring_bytes(a, out):
    out.view(np.uint8)[cuda.grid(1)] += 1


def check(name, jit):
    kernel, start, expected = CASES[name]
    out = np.array(start, np.int32)
    jit(kernel)[3, 32](np.arange(N, dtype=np.int32), out)
    np.testing.assert_array_equal(out, expected)


@launches
@pytest.mark.parametrize("name", CASES)
def test_an_idiom_is_no_race(name):
    check(name, nas.jit)


@covering(most=4)
@pytest.mark.parametrize("name", CASES)
def test_nor_is_it_in_a_plain_kernel_on_other_schedules(name):
    jit = functools.cache(cuda.jit)
    for seed in range(6):
        with nas.emulate(seed=seed):
            check(name, jit)


@pytest.mark.parametrize("seed", range(4))
def test_a_sum_that_is_read_while_others_add_to_it(seed):
    @nas.jit
    def normalise(a, total):
        cuda.atomic.add(total, 0, a[cuda.grid(1)])
        cuda.syncthreads()
        a[cuda.grid(1)] /= total[0]

    with nas.emulate(seed=seed), pytest.raises(nas.EmulationError, match=r"race: .*`total`"):
        normalise[2, 32](np.ones(64), np.zeros(1))


def finds_the_maximum(a, out):
    cuda.atomic.max(a, 0, cuda.grid(1))
    cuda.syncthreads()
    if a[0] == cuda.grid(1):
        out[cuda.grid(1)] = 1


def loops_over_a_count(a, out):
    cuda.atomic.add(a, 0, 1)
    cuda.syncthreads()
    j = 0
    while j < a[0]:
        out[cuda.grid(1)] += 1
        j += 1


def reads_another_blocks_mask(a, out):
    a[cuda.grid(1)] = 1
    cuda.syncthreads()
    if a[63 - cuda.grid(1)]:
        out[cuda.grid(1)] = 1


def scatters_after_a_fence(a, out):
    cuda.threadfence()
    a[cuda.threadIdx.x] = cuda.blockIdx.x + 1


def adds_between_an_atomic_and_a_fence(a, out):
    cuda.atomic.add(out, 0, 1)
    a[0] += 1
    cuda.threadfence()


def spins_with_a_fence(a, out):
    """Such a loop has hung an H200, as it never yields to the lane that it waits for."""
    if cuda.grid(1) == 0:
        while a[0] == 0:
            cuda.threadfence()
        a[1] = 1
    elif cuda.grid(1) == 9:
        cuda.threadfence()
        a[0] = 1


def writes_a_narrower_neighbour(a, out):
    if cuda.grid(1) == 0:
        a[0] = 5
        a.view(np.int8)[9] = 1
    out[cuda.grid(1)] = a[0]


@covering
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
@pytest.mark.parametrize(
    "kernel",
    [
        finds_the_maximum,
        loops_over_a_count,
        reads_another_blocks_mask,
        scatters_after_a_fence,
        adds_between_an_atomic_and_a_fence,
        spins_with_a_fence,
        writes_a_narrower_neighbour,
    ],
)
def test_a_bug_that_is_near_to_an_idiom_is_a_race(kernel, jit):
    with nas.emulate(), pytest.raises(nas.EmulationError, match=r"race: .*`a`"):
        jit(kernel)[2, 32](*np.zeros((2, 64), np.int32))


def test_a_game_of_life_in_place_is_no_array_of_flags():
    @nas.jit
    def step(board):
        i = cuda.grid(1)
        board[i] = 1 if board[i - 1] == 0 else 0

    with nas.emulate(), pytest.raises(nas.EmulationError, match=r"race: .*`board`"):
        step[1, 32](np.random.default_rng(0).integers(2, size=32))


def test_an_array_that_is_passed_twice_races_with_itself_and_launches_never_race():
    @cuda.jit
    def smooth(a, out):
        i = cuda.grid(1)
        out[i] = (a[i - 1] + a[i]) * float32(0.5)

    with nas.emulate():
        a, b = cuda.to_device(np.arange(8.0)), cuda.device_array(8)
        smooth[2, 4](a, b)
        smooth[2, 4](b, a)
        with pytest.raises(nas.EmulationError, match="race"):
            smooth[2, 4](a, a)
