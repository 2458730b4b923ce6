"""Counts that kernels write to the host's memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda, types

import numba_addrspace as nas
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from tests.runtime.launch.tiny_plans import WARM, bound, built
from tests.support import launches

INT64 = np.dtype(np.int64)


@built
def doubling():
    def double(x, out):
        for i in range(x.size):
            out[i] = 2 * x[i]

    return double, (types.int64[::1], types.int64[::1])


def doubler():
    kernel = doubling()

    def queue(call, x, out):
        view = call.reads("a0", x, INT64)
        call.launch(kernel, 1, view, call.writes("a1", out, INT64, view.shape), threads=1)

    run = bound(queue)
    return lambda x, stream=None: run(stream, (x, READ_BACK))[1]


@launches
def test_a_binder_reads_back_any_size_through_one_slot(in_python):
    run, pointers = doubler(), set()
    for size in 3, 4, 5, 256, 2:
        readback = run(cuda.to_device(np.arange(size)))
        assert readback.tolist() == readback.tolist() == list(range(0, 2 * size, 2))
        pointers.add(readback.pointer)
    assert (len(pointers), len(in_python)) == (1, WARM)
    with pytest.raises(ValueError, match="`a1` has 257 elements of int64, and at most 256"):
        run(cuda.to_device(np.arange(257)))


@launches
def test_the_other_arrays_may_be_numpys():
    assert doubler()(np.arange(3)).tolist() == [0, 2, 4]


@launches
def test_a_slot_that_may_still_be_written_is_not_used_again():
    run, x = doubler(), cuda.to_device(np.arange(3))
    assert len({run(x).pointer for _ in range(40)}) == 40


@launches
def test_a_slot_that_no_work_got_is_used_again():
    def pointer():
        with Call(None, out=READ_BACK) as call:
            return call.writes("out", READ_BACK, INT64, ()).pointer

    assert pointer() == pointer()


@launches
def test_a_graph_cannot_read_back():
    run, x = doubler(), cuda.to_device(np.arange(3))
    with pytest.raises(RuntimeError, match="a graph cannot hold"), nas.Context(backend="graph"):
        run(x)


def test_what_kernels_have_posted_is_raised(monkeypatch):
    with nas.emulate():
        readback = doubler()(np.arange(3))
        monkeypatch.setattr(readback._device, "raise_posted", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            readback.tolist()


@pytest.mark.gpu
def test_threads_read_back_their_own_counts():
    run = doubler()

    def is_right(n):
        x, stream = cuda.to_device(np.full(200, n)), cuda.stream()
        cuda.synchronize()
        return all(run(x, stream).tolist() == [2 * n] * 200 for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))


@pytest.mark.gpu
def test_a_binder_does_not_read_back_in_another_librarys_capture(cupy):
    run = doubler()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(3)
        for _ in range(WARM + 1):
            assert run(x).tolist() == [0, 2, 4]
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="a graph cannot hold"):
            run(x)
        stream.end_capture()


@pytest.mark.gpu
def test_a_memset_reaches_a_readback():
    with Call(None, out=READ_BACK) as call:
        call.set(call.writes("out", READ_BACK, INT64, (2,)), b"\xff")
    assert call.results([READ_BACK])[0].tolist() == [-1, -1]
