import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda, int64

import numba_addrspace as nas
from tests.support import launches
from tests.tiers import covering, full


@launches
def test_a_scan_that_looks_back_at_earlier_blocks():
    @nas.jit
    def scan(a, tickets, totals, out):
        tile, before = cuda.shared.array(32, int64), cuda.shared.array(2, int64)
        t = cuda.threadIdx.x
        if t == 0:
            before[0] = cuda.atomic.add(tickets, 0, 1)
        cuda.syncthreads()
        block = before[0]
        tile[t] = a[block, t]
        cuda.syncthreads()
        if t == 0:
            before[1] = -1 if block else 0
            while before[1] < 0:
                cuda.nanosleep(20)
                before[1] = cuda.atomic.add(totals, block - 1, 0)
            cuda.threadfence()
            cuda.atomic.exch(totals, block, before[1] + tile.sum())
        cuda.syncthreads()
        out[block, t] = before[1] + tile[: t + 1].sum()

    a = np.random.default_rng(0).integers(100, size=(300, 32))
    out = np.zeros_like(a)
    scan[300, 32](a, np.zeros(1, np.int64), np.full(300, -1), out)
    np.testing.assert_array_equal(out.ravel(), a.cumsum())


@launches
def test_each_thread_waits_for_the_next():
    @nas.jit
    def countdown(turn, order):
        t = cuda.threadIdx.x
        while cuda.atomic.add(turn, 0, 0) != t:
            pass
        order[t] = cuda.atomic.sub(turn, 0, 1)

    order = np.zeros(80, np.int32)
    countdown[1, 80](np.int32([79]), order)
    np.testing.assert_array_equal(order, np.arange(80))


@launches
def test_barriers_inside_recursion():
    @nas.jit((nas.SHARED(int64[::1]), int64), device=True)
    def fold(tile, half):
        t = cuda.threadIdx.x
        cuda.syncthreads()
        if half == 0:
            return tile[0]
        if t < half:
            tile[t] += tile[t + half]
        return fold(tile, half // 2)

    @nas.jit
    def kernel(a):
        tile = cuda.shared.array(16, int64)
        tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
        a[cuda.threadIdx.x] = fold(tile, 8)

    a = np.arange(16)
    kernel[1, 16](a)
    assert (a == 120).all()


@nas.jit
def take_tickets(counter, order):
    for k in range(order.shape[1]):
        order[cuda.grid(1), k] = cuda.atomic.add(counter, 0, 1)


def ticket_order():
    order = np.zeros((200, 150), np.int64)
    with nas.emulate():
        take_tickets[2, 100](np.zeros(1, np.int64), order)
    return order


def test_threads_interleave_in_the_same_way_every_time_and_in_every_python_thread():
    first = ticket_order()
    assert (np.diff(first, axis=1) > 1).any()
    with ThreadPoolExecutor(3) as pool:
        for order in [pool.submit(ticket_order) for _ in range(6)]:
            np.testing.assert_array_equal(order.result(), first)


@nas.jit
def spin(flags):
    if cuda.grid(1) == cuda.gridsize(1) - 1 and cuda.blockIdx.x:
        cuda.atomic.exch(flags, 0, 1)
    while cuda.syncthreads_and(cuda.threadIdx.x or cuda.atomic.add(flags, 0, 0) == 0):
        pass


@full
def test_a_kernel_that_cannot_finish_ends_at_the_default_bound():
    @nas.jit
    def forever(a):
        while a[0] == 0:
            pass

    with nas.emulate(), pytest.raises(nas.EmulationError, match="in 100,000,000 steps") as caught:
        forever[1000, 1024](np.zeros(1))
    assert (caught.value.kind, caught.value.block) == ("steps", (0, 0, 0))
    assert caught.value.line - forever.py_func.__code__.co_firstlineno in (2, 3)


@launches
@pytest.mark.parametrize("blocks", [2, 100])
def test_a_block_may_wait_for_a_later_one(blocks):
    spin[blocks, 64](flags := np.zeros(1, np.int64))
    assert flags[0] == 1


def test_waiting_for_a_block_that_a_gpu_would_not_start_is_explained():
    limit = "a GPU holds 132 such blocks, and later ones must wait"
    with nas.emulate(max_steps=10**5), pytest.raises(nas.EmulationError, match=limit):
        spin[133, 1, 0, 200_000](np.zeros(1, np.int64))


@nas.jit
def look_back(prefixes, spins):
    block, before = cuda.blockIdx.x, 0
    while block and before == 0:
        before = nas.load(prefixes, block - 1, order="acquire")
        spins[block] += before == 0
    nas.store(prefixes, block, before + 1, order="release")


def test_a_look_back_really_waits_and_each_seed_has_a_schedule_of_its_own():
    def spins(seed):
        prefixes, spins = np.zeros((2, 40), np.int64)
        with nas.emulate(seed=seed):
            look_back[40, 1](prefixes, spins)
        assert prefixes.tolist() == list(range(1, 41))
        return tuple(spins)

    schedules = list(map(spins, range(4)))
    assert all(map(any, schedules))
    assert len(set(schedules)) == 4
    assert list(map(spins, range(4))) == schedules


def test_a_seed_changes_the_order_within_a_block():
    def first(seed):
        order = np.zeros((96, 1), np.int64)
        with nas.emulate(seed=seed):
            take_tickets[1, 96](np.zeros(1, np.int64), order)
        return int(order.argmin())

    firsts = [first(seed) for seed in range(12)]
    assert firsts[0] == 0
    assert len({thread // 32 for thread in firsts}) > 1 < len({thread % 32 for thread in firsts})


def rotate(a, b, steps):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    for _ in range(steps):
        b[i] = a[(i + 1) % len(a)]
        grid.sync()
        a, b = b, a


@covering
@launches
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
@pytest.mark.parametrize(("blocks", "threads"), [(1, 1), (3, 40), (140, 32)])
def test_grid_sync(jit, blocks, threads):
    a = np.arange(blocks * threads)
    jit(rotate)[blocks, threads](a, np.zeros_like(a), 4)
    np.testing.assert_array_equal(a, np.roll(np.arange(len(a)), -4))


def test_each_block_of_a_cooperative_grid_has_its_own_limit_on_steps():
    a, kernel = np.arange(20), cuda.jit(rotate)[20, 1]
    with nas.emulate(max_steps=1000):
        kernel(a, np.zeros_like(a), 200)
        with pytest.raises(nas.EmulationError, match="raise `max_steps`"):
            kernel(a, np.zeros_like(a), 2000)


def test_a_cooperative_grid_that_a_gpu_cannot_hold_is_refused():
    a = np.zeros(1)
    with nas.emulate(), pytest.raises(nas.EmulationError, match="at most 264 such blocks, not 265"):
        cuda.jit(rotate, max_registers=32)[265, 1024](a, a, 0)


def test_the_bound_is_on_steps_with_no_thread_finishing():
    counter, order = np.zeros(1, np.int64), np.zeros((500, 1000), np.int64)
    with nas.emulate(max_steps=1010):
        take_tickets[500, 1](counter, order)
    with nas.emulate(max_steps=990), pytest.raises(nas.EmulationError, match="raise `max_steps`"):
        take_tickets[500, 1](counter, order)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals")
def test_a_signal_interrupts_a_launch():
    def interrupt(*args):
        raise KeyboardInterrupt

    with nas.emulate(max_steps=2**62 - 1):
        spin[1, 64](np.ones(1, np.int64))
        previous = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            with pytest.raises(KeyboardInterrupt):
                spin[1, 64](np.zeros(1, np.int64))
        finally:
            signal.signal(signal.SIGALRM, previous)
    assert ticket_order().max() == 200 * 150 - 1
