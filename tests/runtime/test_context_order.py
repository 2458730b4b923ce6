"""Contexts on streams that really are busy.

Each test of an order also runs with that order taken out, and must then fail.
"""

import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime import stock_launches
from numba_addrspace.runtime.backend.driver_calls import checked
from numba_addrspace.runtime.backend.gpu import Gpu
from numba_addrspace.runtime.graphs import dependencies, stream_capture
from numba_addrspace.runtime.launch import scopes
from tests.algorithms.support import assert_same, noise
from tests.runtime.arrays import test_libraries

pytestmark = pytest.mark.gpu
N = 1 << 20
both_backends = pytest.mark.parametrize("kind", ["stream", "graph"])


fill_late = nas.jit(test_libraries.fill_late)  # it takes a third of a second


def late(value):
    for _ in range(300):
        cuda.nanosleep(1_000_000)
    return value + 1


@pytest.fixture
def total(cupy):
    """A plan, with all that the tests launch already loaded, since loading may wait."""
    plan, x = algorithms.make_reduce("i8"), cupy.zeros(N, "i8")
    fill_late[1, 256](x, 0)
    (plan(x * 2) + 1).get()
    return plan


@pytest.fixture
def stream(cupy):
    return cupy.cuda.Stream(non_blocking=True)


def zeros(cupy, size=N):
    array = cupy.zeros(size, "i8")
    cuda.synchronize()
    return array


def is_busy(stream):
    return driver.cuStreamQuery(stream)[0] == driver.CUresult.CUDA_ERROR_NOT_READY


def holds_only_with(scenario, monkeypatch, *removal):
    assert scenario()
    cuda.synchronize()
    monkeypatch.setattr(*removal)
    assert not scenario()
    cuda.synchronize()


@both_backends
@pytest.mark.parametrize("is_default", [False, True])
def test_with_a_stream_closing_does_not_block(cupy, total, stream, kind, is_default):
    x, handle = zeros(cupy), 0 if is_default else stream.ptr
    with nas.Context(resources=(resources := nas.Resources())):
        algorithms.radix_sort(zeros(cupy, 16 * N))  # which leaves memory to be given back
    with nas.Context(handle, kind, resources):
        fill_late[1, 256](x, 1)
        result = total(x)
        del resources
    assert is_busy(handle)
    checked(driver.cuStreamSynchronize(handle))
    assert result.get() == N


@both_backends
def test_with_none_closing_waits(cupy, total, stream, kind, monkeypatch):
    def scenario():
        x = zeros(cupy)
        with nas.Context(None, kind):
            fill_late[1, 256](x, 1)
        with stream:  # which waits for no other
            return total(x).get() == N

    holds_only_with(scenario, monkeypatch, Gpu, "synchronize", lambda *_: None)


@both_backends
def test_with_none_work_follows_the_default_streams(cupy, total, kind, monkeypatch):
    def scenario():
        x, out = cuda.to_device(np.zeros(N, "i8")), cuda.device_array((), "i8")
        fill_late[1, 256](x, 1)
        with nas.Context(None, kind):
            total(x, out=out)
        return out.copy_to_host() == N

    fill_late[1, 1](cuda.device_array(1, "i8"), 0)
    borrow = Gpu.borrow_stream
    never_blocking = lambda gpu, blocking: borrow(gpu, blocking=False)  # noqa: E731
    holds_only_with(scenario, monkeypatch, Gpu, "borrow_stream", never_blocking)


@both_backends
@pytest.mark.parametrize("second", ["stream", "graph"])
def test_contexts_on_one_stream_stay_in_order(cupy, total, stream, kind, second):
    def scenario(later):
        x = zeros(cupy)
        with nas.Context(stream, kind):
            fill_late[1, 256](x, 1)
        with nas.Context(later, second):
            result = total(x)
        cuda.synchronize()
        return result.get() == N

    assert scenario(stream)
    assert not scenario(cupy.cuda.Stream(non_blocking=True))


@pytest.mark.parametrize("inner", ["stream", "graph", "replay"])
def test_a_context_with_none_follows_the_one_around_it(cupy, total, stream, inner, monkeypatch):
    def scenario():
        x, out = cuda.to_device(np.zeros(N, "i8")), cuda.device_array((), "i8")
        with nas.Context(backend="graph") as earlier:
            total(x, out=out)
        with nas.Context(stream):
            fill_late[1, 256](x, 1)
            if inner == "replay":
                earlier.replay()
            else:
                with nas.Context(backend=inner):
                    total(x, out=out)
        return out.copy_to_host() == N

    holds_only_with(scenario, monkeypatch, nas.Context, "_follow", lambda *_: None)


def test_a_kernel_that_is_waited_for_is_in_a_context_too(cupy, total, stream, monkeypatch):
    @cuda.jit(debug=True, opt=False)
    def refuse_ones(x):
        if x[0] == 1:
            raise KeyError

    def scenario():
        refuse_ones[1, 1](x := cuda.to_device(np.zeros(1, "i8")))
        with nas.Context(stream), contextlib.suppress(KeyError):
            fill_late[1, 1](x, 1)
            refuse_ones[1, 1](x)
            return False
        return True

    holds_only_with(scenario, monkeypatch, stock_launches, "why_it_waits", lambda _: None)


def test_a_kernel_with_no_stream_takes_the_contexts(cupy, total, stream, monkeypatch):
    def scenario():
        x = cuda.as_cuda_array(zeros(cupy), sync=False)
        x.stream = 0
        with nas.Context(stream):
            fill_late[1, 256](x, 1)
            result = total(x, stream=stream)
        cuda.synchronize()
        return result.copy_to_host() == N

    holds_only_with(scenario, monkeypatch, scopes, "claiming", lambda _: None)


@pytest.mark.parametrize("is_default", [False, True])
def test_a_graph_first_waits_for_its_arrays_stream(cupy, total, stream, is_default, monkeypatch):
    def scenario():
        x = zeros(cupy)
        with cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True) as theirs:
            fill_late[1, 256, theirs](x, 1)
            with nas.Context(stream, "graph"):
                result = total(x)
        cuda.synchronize()
        return result.get() == N

    holds_only_with(scenario, monkeypatch, stream_capture.StreamCapture, "follow", lambda *_: None)


@pytest.mark.parametrize("hazard", ["read after write", "write after read", "write after write"])
def test_calls_of_a_graph_that_share_memory_stay_in_order(cupy, hazard, monkeypatch):
    slow = algorithms.make_transform(late, "i8")
    copy, fill = algorithms.make_copy("i8"), algorithms.make_fill("i8")
    add = algorithms.make_transform(np.add, "i8", "i8")

    def only_true_dependencies(calls, footprint):
        return calls._writers.of(footprint.reads)

    def scenario():
        a, b, c = (zeros(cupy, 8) for _ in range(3))
        with nas.Context(backend="graph"):
            slow(a, out=b)
            if hazard == "write after read":  # by a call that has to wait before it reads
                add(a, b, out=c)
            if hazard == "read after write":
                copy(c, b)
            elif hazard == "write after read":
                fill(a[4:], 5)
            else:
                fill(b[4:], 1000)
        return b.get()[-1] == 1000 if hazard == "write after write" else c.get()[-1] == 1

    fewer = (lambda *_: set()) if hazard == "read after write" else only_true_dependencies
    holds_only_with(scenario, monkeypatch, dependencies.Dependencies, "_conflicting", fewer)


def test_other_work_on_its_stream_joins_a_graph_in_order(cupy, stream):
    slow, (a, b, c, d) = algorithms.make_transform(late, "i8"), (zeros(cupy, 8) for _ in range(4))
    copy = algorithms.make_copy("i8")
    cupy.add(a, a, out=a)
    with stream, nas.Context(stream, "graph") as context:
        slow(a, out=b)
        copy(d, a)
        cupy.add(b, b, out=c)
        fill_late[1, 8](b, 7)
        copy(d, b)
    with stream:
        assert (c.get()[0], d.get()[0]) == (2, 7)
        a += 1
        context.replay()
        assert c.get()[0] == 4


def test_a_long_graph_is_right(cupy):
    scan, x = algorithms.make_inclusive_scan("i8"), noise(20_000, "i8")
    rows = cupy.asarray(np.stack([x] * 7))
    with nas.Context(backend="graph"):
        for n in range(3 * stream_capture.MOST_COMPARED):
            scan(rows[n % 7], out=rows[n * n % 5])
    expected = np.stack([x] * 7)
    for n in range(3 * stream_capture.MOST_COMPARED):
        expected[n * n % 5] = expected[n % 7].cumsum()
    assert_same(rows.get(), expected)


@both_backends
@pytest.mark.alone
def test_streams_and_threads_share_resources_and_may_drop_them(cupy, total, kind):
    sort, resources = algorithms.make_radix_sort("i8"), nas.Resources()
    keys = [noise(N, "i8", 1 << 40, seed) for seed in range(4)]
    jobs = [(cupy.cuda.Stream(non_blocking=True), cupy.asarray(k), zeros(cupy)) for k in keys]

    gc.collect()  # of earlier tests' arrays, since to free one can wait for the GPU
    cuda.current_context().deallocations.clear()

    def queue(stream, x, out, resources):
        for n in range(5):
            with stream, nas.Context(stream, kind, resources):
                if not n:
                    for _ in range(6):
                        fill_late[1, 256](out, 0)
                sort(x, out=out)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(queue, *zip(*jobs), [resources] * len(jobs)))
    assert resources.reserved_bytes >= len(jobs) * 8 * N
    del resources
    gc.collect()
    with nas.Context(cupy.cuda.Stream(non_blocking=True), resources=nas.Resources()):
        sort(jobs[0][1])  # which would take that memory, if it had been let go too soon
    assert all(is_busy(stream.ptr) for stream, *_ in jobs)
    cuda.synchronize()
    for (*_, out), unsorted in zip(jobs, keys):
        assert_same(out.get(), np.sort(unsorted))


@both_backends
def test_resources_come_and_go_while_work_is_queued(cupy, total, kind):
    x, results = zeros(cupy) + 1, []
    cuda.synchronize()
    for n in range(300):
        with nas.Context([0, None, cuda.stream()][n % 3], kind, nas.Resources()):
            results.append(total(x))
    cuda.synchronize()
    assert {int(result) for result in results} == {N}


@both_backends
@pytest.mark.alone
def test_dropped_resources_give_their_memory_back(cupy, kind):
    sort, x, resources = algorithms.make_radix_sort("i8"), zeros(cupy, 1 << 26), nas.Resources()
    sort(x, out=x)  # a call that the plan has seen must still take the context's pool
    assert resources.reserved_bytes == 0
    with nas.Context(None, kind, resources):
        sort(x, out=x)
    held, (free, _) = resources.reserved_bytes, cupy.cuda.Device().mem_info
    del resources
    gc.collect()
    cuda.synchronize()
    assert cupy.cuda.Device().mem_info[0] - free >= held >= x.nbytes


@pytest.mark.parametrize("is_caught", [False, True])
def test_a_spoiled_capture_leaves_the_stream_usable(cupy, total, stream, is_caught):
    def spoil():
        with nas.Context(stream, "graph"):
            total(x)
            outcome = driver.cuStreamSynchronize(stream.ptr)
            if not is_caught:
                checked(outcome)

    x = zeros(cupy) + 1
    cuda.synchronize()
    with pytest.raises(RuntimeError, match="was spoiled" if is_caught else "CAPTURE_UNSUPPORTED"):
        spoil()
    with stream, nas.Context(stream, "graph"):
        result = total(x)
    assert result.get(stream) == N


@pytest.mark.parametrize("make_stream", [lambda: None, cuda.stream], ids=["none", "blocking"])
def test_a_capture_survives_compiling_allocating_and_freeing(torch, make_stream):
    @nas.jit
    def double(x):
        x[cuda.grid(1)] = x[cuda.grid(1)] + x[cuda.grid(1)]

    x, narrow = torch.ones(32, device="cuda"), torch.ones(32, device="cuda").bfloat16()
    torch.cuda.synchronize()
    with nas.Context(make_stream(), "graph") as context:
        double[1, 32](x)
        double[1, 32](narrow)
        for _ in range(50):  # Numba frees in batches
            cuda.device_array(1000)
        result = algorithms.transform(lambda v: v + 12345, x)
    context.replay()
    assert (result[0].item(), narrow[0].item()) == (12349, 4)


def test_jax_arrays_go_into_a_graph():
    x = pytest.importorskip("jax.numpy").arange(1000, dtype="i4")
    out = cuda.device_array((), "i8")
    with nas.Context(backend="graph"):
        algorithms.reduce(x, out=out)
    assert out.copy_to_host() == 499_500
