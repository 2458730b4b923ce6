"""`Call.stamped`: no launch finds a word with its own stamp."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda, types

import numba_addrspace as nas
from numba_addrspace.compiler.dispatch.streams import PER_THREAD_STREAM
from numba_addrspace.runtime.backend import context_memory, workspaces
from numba_addrspace.runtime.launch.calls import Call
from tests.runtime.launch.tiny_plans import WARM, bound, built
from tests.support import launches

INT64 = np.dtype(np.int64)


@built
def stamping():
    """`seen` counts the words with this stamp and those with another, and keeps the last stamp."""

    def stamp_all(words, seen, stamp):
        for i in range(words.size):
            if words[i]:
                seen[0 if np.int64(words[i] >> np.uint64(36)) == stamp else 1] += 1
            words[i] = np.uint64(stamp) << np.uint64(36) | np.uint64(1 << 32)
        seen[2] = stamp

    return stamp_all, (types.uint64[::1], types.int64[::1], types.int64)


def stamper():
    kernel = stamping()

    def queue(call, seen):
        view = call.changes("a0", seen, INT64)
        words, stamp = call.stamped(view.size)
        call.launch(kernel, 1, words, view, stamp, threads=1)

    return bound(queue)


def zeros(size=4):
    return cuda.to_device(np.zeros(size, INT64))


@launches
def test_a_bound_call_is_one_launch_among_stale_words(in_python):
    run, stamps = stamper(), set()
    for size in range(9, 3, -1):
        own, stale, stamp = run(None, (zeros(size),))[0].copy_to_host()[:3]
        assert (own, stale) == (0, size) or size == 9
        stamps.add(stamp)
    assert (len(stamps), len(in_python)) == (6, WARM)


@launches
def test_stamps_start_again_on_cleared_memory(monkeypatch):
    monkeypatch.setattr(workspaces, "STAMPS", 1)  # so that each launch has the same
    run, seen = stamper(), zeros()
    for _ in range(6):
        run(None, (seen,))
    assert seen.copy_to_host()[:3].tolist() == [0, 0, 0]


@launches
def test_stamps_do_not_start_again_while_a_launch_is_yet_to_be_queued(monkeypatch):
    monkeypatch.setattr(workspaces, "STAMPS", 1)
    with Call(None) as slow:
        shared = slow.stamped(4)[0].pointer
        with Call(None) as other:
            assert other.stamped(4)[0].pointer != shared
            assert not other.is_typical
    with Call(None) as later:
        assert later.stamped(4)[0].pointer == shared


@launches
def test_no_words_cost_nothing_and_too_many_are_scratch():
    with Call(None) as call:
        assert (call.stamped(0)[0].size, call.steps, call.stamps) == (0, [], [])
        view, stamp = call.stamped(workspaces.WORKSPACE_BYTES // 8 + 1)
        assert (view.pointer % 16, stamp, [step[0] for step in call.steps]) == (0, 0, ["set"])


@launches
def test_a_graph_clears_words_of_its_own():
    run, seen = stamper(), zeros()
    with nas.Context(backend="graph") as context:
        run(None, (seen,))
    context.replay()
    cuda.synchronize()
    assert seen.copy_to_host()[:3].tolist() == [0, 0, 0]


def test_a_binder_outlives_its_emulation(in_python):
    with nas.emulate():
        run = stamper()
    for _ in range(WARM + 2):
        with nas.emulate():
            assert run(None, (zeros(),))[0].copy_to_host()[0] == 0
    assert len(in_python) == WARM


def pointer_on(stream):
    with Call(stream) as call:
        return call.stamped(4)[0].pointer, call.stamps


@pytest.fixture
def own_workspaces(monkeypatch):
    """Other tests may have used up the context's. What these allocate stays until the end."""
    cuda.synchronize()
    monkeypatch.setattr(context_memory.of_current_context(), "_workspaces", {})


@pytest.mark.gpu
@pytest.mark.usefixtures("own_workspaces")
def test_streams_have_a_workspace_each_until_there_are_too_many(monkeypatch):
    monkeypatch.setattr(context_memory, "MOST_WORKSPACES", 2)
    a, b, c = (cuda.stream() for _ in range(3))
    assert pointer_on(a)[0] == pointer_on(a)[0] != pointer_on(b)[0]
    assert pointer_on(c)[1] == [None]
    with nas.Context(a, resources=nas.Resources()):
        assert pointer_on(None)[1] == []


@pytest.mark.gpu
@pytest.mark.usefixtures("own_workspaces")
def test_a_binder_tells_the_per_thread_streams_apart():
    run = stamper()

    def last_stamp():
        seen = zeros()
        for _ in range(5):
            run(PER_THREAD_STREAM, (seen,))
        cuda.synchronize()
        return seen.copy_to_host()[2]

    first = last_stamp()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(last_stamp).result() == first == 4


@pytest.mark.gpu
@pytest.mark.usefixtures("own_workspaces")
def test_threads_on_one_stream_never_meet_their_own_stamp(monkeypatch):
    monkeypatch.setattr(workspaces, "STAMPS", 5)
    run, stream = stamper(), cuda.stream()

    def own_stamps_met(_):
        seen = zeros()
        for _ in range(500):
            run(stream, (seen,))
        stream.synchronize()
        return seen.copy_to_host()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(own_stamps_met, range(4))) == [0] * 4


@pytest.mark.gpu
@pytest.mark.usefixtures("own_workspaces")
def test_another_librarys_capture_neither_gets_a_workspace_nor_is_spoilt_by_one(cupy):
    run, seen, other = stamper(), cupy.zeros(4, INT64), cupy.cuda.Stream(non_blocking=True)
    aside = zeros()
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(WARM + 1):
            run(None, (seen,))
        seen.fill(0)
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        run(None, (seen,))
        for _ in range(WARM + 1):  # which allocate a workspace, and then ask for the stream's id
            run(other.ptr, (aside,))
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert seen.get()[:3].tolist() == [0, 0, 0]
    other.synchronize()
    assert aside.copy_to_host()[2] == WARM
