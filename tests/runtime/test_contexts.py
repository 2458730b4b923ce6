"""What contexts do in the emulator too. test_context_order.py has what takes a busy stream."""

import gc
import operator
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.backend.emulated import Emulated
from numba_addrspace.runtime.graphs import capture
from numba_addrspace.runtime.launch import scopes
from tests.algorithms.support import Placed, assert_same, noise
from tests.support import launches
from tests.tiers import full

X = noise(9000, "i8")
STREAMS = {"none": lambda: None, "default": lambda: 0, "own": cuda.stream}
each_stream = pytest.mark.parametrize("make_stream", STREAMS.values(), ids=STREAMS)


@nas.jit
def add_one(x):
    i = cuda.grid(1)
    if i < len(x):
        x[i] += 1


def counter():
    return cuda.to_device(np.zeros(1, "i8"))


def read(array):
    cuda.synchronize()
    return array.copy_to_host()


def pipeline(x):
    """Functions, plans, a kernel and its loaded twin, with scratch and outputs of their own."""
    sums = algorithms.inclusive_scan(x)
    add_one[71, 128](sums)
    nas.deserialize(nas.serialize(add_one))[71, 128](sums)
    both = algorithms.make_transform(operator.add, "i8", "i8")(sums, x)
    return algorithms.reduce(both), algorithms.copy(cuda.device_array_like(x), sums)


def check_pipeline(results, x):
    assert_same(read(results[0]), np.array((x.cumsum() + 2 + x).sum()))
    assert_same(read(results[1]), x.cumsum() + 2)


@full
@launches
@each_stream
@pytest.mark.parametrize("kind", ["stream", "graph"])
def test_both_backends_give_the_same_results(make_stream, kind):
    x = cuda.to_device(X)
    with nas.Context(make_stream(), kind, nas.Resources()) as context:
        results = pipeline(x)
    check_pipeline(results, X)
    if kind == "graph":
        x.copy_to_device(-X)
        context.replay()
        check_pipeline(results, -X)


@launches
@each_stream
def test_a_graph_runs_once_on_closing_and_once_for_each_replay(make_stream):
    count = counter()
    with nas.Context(make_stream(), "graph") as context:
        add_one[1, 1](count)
        add_one[1, 1, context.stream](count)
        add_one.forall(1)(count)
        context.close()
        context.close()
        assert read(count) == 3
        add_one[1, 1](count)
    context.close()
    assert read(count) == 4
    context.replay()
    assert read(count) == 7


@launches
@each_stream
def test_an_exception_drops_the_graph_and_leaves_the_stream_usable(make_stream):
    count, stream = counter(), make_stream()

    def fail():
        with context:
            add_one[1, 1](count)
            algorithms.reduce(count)
            raise KeyError

    context = nas.Context(stream, "graph")
    with pytest.raises(KeyError):
        fail()
    with pytest.raises(RuntimeError, match="has no graph"):
        context.replay()
    with nas.Context(stream, "graph"):
        add_one[1, 1](count)
    add_one[1, 1, stream or 0](count)
    assert read(count) == 2


@launches
def test_what_waits_is_refused_and_the_graph_goes_on():
    count, x = counter(), cuda.to_device(X)
    debugged = nas.jit(add_one, debug=True, opt=False)
    waiting = [
        lambda: algorithms.reduce(X),
        lambda: algorithms.segmented_reduce(x, count),
        lambda: add_one[1, 1](X),
        lambda: nas.jit(lambda record: None)[1, 1](np.zeros(1, "i4,f4")[0]),
        lambda: debugged[1, 1](count),
        lambda: nas.deserialize(nas.serialize(debugged))[1, 1](count),
    ]
    with nas.Context(backend="graph"):
        for call in waiting:
            with pytest.raises(RuntimeError, match="a graph cannot hold work that waits"):
                call()
        add_one[1, 1](count)
    assert read(count) == 1


def survivors(references, patience):
    """A thread drops another library's arrays, soon after our work on them is done."""
    deadline = time.monotonic() + patience
    gc.collect()
    while any(ref() is not None for ref in references) and time.monotonic() < deadline:
        time.sleep(0.01)
    return sum(ref() is not None for ref in references)


@launches
def test_a_graph_keeps_its_arrays_and_a_stream_does_not():
    for kind, is_kept in ("graph", True), ("stream", False):
        arrays = [Placed(X), Placed(X.copy())]
        with nas.Context(backend=kind) as context:
            arrays.append(algorithms.inclusive_scan(arrays[0]))
            add_one[1, 1](arrays[1])
        alive = list(map(weakref.ref, arrays))
        del arrays
        assert survivors(alive, patience=0.3 if is_kept else 10) == 3 * is_kept
        del context
        assert survivors(alive, patience=10) == 0


@launches
@pytest.mark.parametrize(("shared_from", "blocks"), [(1 << 20, 3), (1, 1)])
def test_the_calls_of_a_graph_share_only_large_scratch(shared_from, blocks, monkeypatch):
    monkeypatch.setattr(capture, "SHARED_FROM", shared_from)
    x = cuda.to_device(X)
    with nas.Context(backend="graph") as context:
        results = [algorithms.inclusive_scan(x[n:]) for n in range(3)]
    assert len(context._graph.scratch) == blocks
    for n, result in enumerate(results):
        assert_same(read(result), X[n:].cumsum())


def test_work_goes_to_the_innermost_stream_unless_it_names_another(monkeypatch):
    used = []
    monkeypatch.setattr(Emulated, "set", lambda *args: used.append(args[-1]))
    with nas.emulate():
        fill, x = algorithms.make_fill("i8"), counter()
        for _ in range(2):  # the second time, the plan has seen each call
            with nas.Context(7):
                fill(x, 0)
                with nas.Context(8):
                    fill(x, 0), fill(x, 0, stream=7), fill(x, 0, stream=9), fill(x, 0, stream=0)
                fill(x, 0)
                with ThreadPoolExecutor(1) as pool:
                    assert pool.submit(copy_context().run, scopes.claiming, None).result() is None
            fill(x, 0)
    assert used == [7, 8, 7, 9, 0, 7, 0] * 2


@pytest.mark.parametrize(("stream", "waits"), [(None, 2), (0, 0), (7, 0)])
def test_only_a_context_with_no_stream_waits(stream, waits, monkeypatch):
    waited = []
    monkeypatch.setattr(Emulated, "synchronize", lambda _, handle: waited.append(handle))
    with nas.emulate():
        with nas.Context(stream, "graph") as context:
            assert not waited
        context.close()
        context.replay()
    assert len(waited) == waits


@launches
def test_only_its_own_thread_ends_a_capture():
    count = counter()
    with nas.Context(backend="graph") as context, ThreadPoolExecutor(1) as pool:
        for end in context.close, lambda: context.__exit__(None, None, None):
            with pytest.raises(RuntimeError, match="only the thread that opened"):
                pool.submit(end).result()
        add_one[1, 1](count)
    context.replay()
    assert read(count) == 2


@launches
def test_misuse_is_named():
    with pytest.raises(ValueError, match="`backend` must be one of"):
        nas.Context(backend="graphs")
    with pytest.raises(TypeError, match="`resources` must be"):
        nas.Context(resources=nas.Resources)
    with pytest.raises(TypeError, match="a stream must have __cuda_stream__"):
        nas.Context("graph")
    with pytest.raises(RuntimeError, match="until `with` has opened it"):
        _ = nas.Context().stream

    with (
        nas.Context() as plain,
        nas.Context(backend="graph") as earlier,
        pytest.raises(RuntimeError, match="its block must have ended"),
    ):
        earlier.replay()
    with pytest.raises(RuntimeError, match='only a context with backend="graph"'):
        plain.replay()
    with pytest.raises(RuntimeError, match="opens only once"), plain:
        pass
    with nas.Context(backend="graph"):
        with pytest.raises(RuntimeError, match="no context can open in a graph's"), nas.Context():
            pass
        with pytest.raises(RuntimeError, match="no graph can be replayed in another"):
            earlier.replay()
