"""Read-only loads and sums in registers, but only where no thread could tell."""

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.optimiser.support import count, launched, ptx
from tests.support import launches

LOADS, READ_ONLY, STORES = r"ld\.global", r"ld\.global\.nc", r"st\.global"


def accumulate(out, a):
    for k in range(4):
        out[0] += a[k * k]


@launches
def test_a_sum_stays_in_a_register_until_the_arrays_overlap():
    kernel, a = nas.jit(accumulate), cuda.to_device(np.arange(1.0, 13))
    for _ in range(3):
        kernel[1, 1](out := cuda.to_device(np.zeros(1)), a)
    assert out.copy_to_host() == 18
    assert (count(kernel, READ_ONLY), count(kernel, STORES)) == (4, 1)

    expected = np.arange(1.0, 13)
    for start, offset in [(0, 0), (9, 0), (4, 0), (11, 1), (0, 1)] * 2:
        kernel[1, 1](a[start : start + 1], a[offset : offset + 10])
        accumulate(expected[start:], expected[offset:])
        assert a.copy_to_host().tolist() == expected.tolist()
    assert "a launch had out overlapping a" in str(kernel.variants)


@launches
def test_threads_still_talk_through_global_memory_across_a_barrier():
    def relay(mail, out, a):
        t = cuda.threadIdx.x
        for step in range(3):
            mail[t] = out[t] + a[step]
            cuda.syncthreads()
            out[t] = mail[t] + mail[(t + 1) % 64]
            cuda.syncthreads()

    expected = np.arange(64)
    kernel, (_, out, _) = launched(relay, (1, 64), np.zeros(64, int), expected, np.arange(3))
    for step in range(3):
        expected = expected + np.roll(expected, -1) + 2 * step
    assert out.tolist() == expected.tolist()
    assert count(kernel, LOADS) - count(kernel, READ_ONLY) >= 9
    assert count(kernel, READ_ONLY) > 0
    assert count(kernel, STORES) == 6


def fenced(out, flag, data):
    cuda.threadfence()
    out[0] = data[0]


def by_an_atomic(out, flag, data):
    while cuda.atomic.add(flag, 0, 0) == 0:
        pass
    out[0] = data[0]


def by_acquiring(out, flag, data):
    while nas.load(flag, 0, order="acquire") == 0:
        pass
    out[0] = data[0]


def by_polling(out, flag, data):
    seen = cuda.shared.array(1, np.int32)
    while True:
        if cuda.threadIdx.x == 0:
            seen[0] = flag[0]
        cuda.syncthreads()
        if seen[0]:
            break
        cuda.syncthreads()
    out[0] = data[0]


@launches
@pytest.mark.parametrize("function", [fenced, by_an_atomic, by_acquiring, by_polling])
def test_a_kernel_that_may_wait_for_another_gets_no_read_only_load(function):
    kernel, (out, *_) = launched(
        function, (1, 1), np.zeros(1), np.ones(1, np.int32), np.full(1, 7.0)
    )
    assert out == 7
    assert count(kernel, READ_ONLY) == 0
    assert "no array is apart, since the kernel" in str(kernel.variants)


@launches
def test_an_atomic_that_only_counts_is_no_obstacle():
    def histogram(counts, a):
        cuda.atomic.add(counts, a[cuda.grid(1)], 1)

    kernel, (counts, _) = launched(histogram, (1, 4), np.zeros(2, np.int32), np.array([1, 0, 1, 1]))
    assert (counts.tolist(), count(kernel, READ_ONLY)) == ([1, 3], 1)


@launches
@pytest.mark.parametrize("is_written", [True, False])
def test_a_captured_array_may_be_an_argument_too(is_written):
    captured = cuda.to_device(np.array([1.0, 0]))

    def writes(out, a):
        out[0] = a[0]
        captured[0] = 5
        out[1] = a[0]

    def reads(a, out):
        for k in range(2):
            out[k] = captured[0]
            a[0] = 5 + k

    out = cuda.device_array(2)
    kernel = nas.jit(writes if is_written else reads)
    kernel[1, 1](*[out, captured][:: 1 if is_written else -1])
    assert out.copy_to_host().tolist() == [1, 5]
    assert "noalias" not in str(kernel.inspect_llvm())
    assert ".nc" not in ptx(kernel)


@launches
def test_an_array_that_is_picked_at_run_time_counts_as_written():
    def either(a, b, out):
        target = a if out[0] else b
        out[1] = a[0]
        target[0] = float32(3)
        out[2] = a[0]

    kernel, (*_, out) = launched(either, (1, 1), np.ones(1), np.ones(1), np.ones(3))
    assert (out.tolist(), count(kernel, READ_ONLY)) == ([1, 1, 3], 0)
