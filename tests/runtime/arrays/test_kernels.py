"""Typed kernels among PyTorch, CuPy and JAX: their streams, graphs, autograd and memory."""

import gc
import operator
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.arrays import cupy as cupy_adapter
from numba_addrspace.runtime.backend import gpu, pools
from tests.runtime.arrays.test_ownership import in_a_process_of_its_own

pytestmark = pytest.mark.gpu


@nas.jit
def add(out, x, milliseconds):
    for _ in range(milliseconds):
        cuda.nanosleep(1_000_000)
    out[cuda.threadIdx.x] += x[cuda.threadIdx.x]


def warm(*arrays):
    for _ in range(3):
        add[1, 32](*arrays, 0)
    cuda.synchronize()


@pytest.mark.parametrize("has_binder", [False, True])
def test_a_kernel_is_in_order_with_the_current_stream_and_the_default_one(torch, has_binder):
    t, ones, side = (
        torch.zeros(32, device="cuda"),
        torch.ones(32, device="cuda"),
        torch.cuda.Stream(),
    )
    mine = cuda.to_device(np.ones(32, "f4"))
    kernel = nas.jit(add.py_func)
    with torch.cuda.stream(side):
        for _ in range(1 + 2 * has_binder):
            kernel[1, 32](t, ones, 0), kernel[1, 32](mine, t, 0)
        t.zero_().clone()
    mine.copy_to_device(np.zeros(32, "f4"))
    torch.cuda.synchronize()

    torch.cuda._sleep(10**8)
    t.fill_(10)  # on the default stream, as stock's launches are
    with torch.cuda.stream(side):
        kernel[1, 32](t, ones, 100)
        seen = t.clone()
        torch.cuda._sleep(10**8)
        t.mul_(2)
        kernel[1, 32](mine, t, 100)
    assert not side.query()  # the host has not waited
    assert mine.copy_to_host().tolist() == [22] * 32
    assert seen.tolist() == [11] * 32


def test_two_libraries_each_wait_for_a_kernel(torch, cupy):
    t, c = torch.zeros(32, device="cuda"), cupy.ones(32, "f4")
    warm(t, c), warm(c, t)
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for _ in range(4):
            t.fill_(1), c.fill(2)
            add[1, 32](t, c, 30)
            add[1, 32](c, t, 30)
            assert (t.tolist(), c.tolist()) == ([3] * 32, [5] * 32)


def test_kernels_on_named_streams_overlap():
    first, second = cuda.stream(), cuda.stream()
    x, a, b = (cuda.to_device(np.ones(32, "f4"), stream=first) for _ in range(3))
    warm(a, x)
    add[1, 32, first](a, x, 1000)
    (slow := cuda.event()).record(first)
    add[1, 32, second](b, x, 0)
    second.synchronize()
    assert not slow.query()
    cuda.synchronize()


def test_eight_threads_launch_at_once(cupy):
    def work(number):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            total, steps = cupy.zeros(32, "f4"), [cupy.full(32, number + n, "f4") for n in range(3)]
            for n in range(1500):
                add[1, 32, stream if n % 2 else 0](total, steps[n % 3], 0)
                algorithms.transform(operator.add, total, steps[0], out=total)
            return total.tolist() == [1500 * (2 * number + 1)] * 32

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def launching_for_long():
    import cupy
    import torch

    def launch(count):
        for n in range(count):
            x = cupy.ones(32 + n % 7, "f4")
            add[1, 32](x, t, 0)
            algorithms.reduce(big if n % 2 else x)
        cuda.synchronize()
        gc.collect()
        with open("/proc/self/statm") as file:
            resident = int(file.read().split()[1]) << 12
        pooled = cupy.get_default_memory_pool().total_bytes() + torch.cuda.memory_reserved()
        return (
            tracemalloc.get_traced_memory()[0],
            resident,
            pooled + gpu.current()._pool.reserved_bytes,
        )

    t, big = torch.ones(32, device="cuda"), torch.ones(1 << 20, device="cuda")
    launch(1000)
    tracemalloc.start()
    before, after = launch(10_000), launch(50_000)
    assert (np.subtract(after, before) <= [50_000, 2 << 20, 0]).all(), (before, after)


def test_100_000_launches_leave_memory_flat(cupy, torch):
    in_a_process_of_its_own(launching_for_long)


def test_a_kernel_joins_pytorchs_graph(torch):
    @nas.jit
    def new(x):  # so it is compiled, loaded and armed during the capture
        if x[0] < 0:
            raise ValueError
        x[cuda.threadIdx.x] *= 2

    t, ones, graph = (
        torch.zeros(32, device="cuda"),
        torch.ones(32, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    big = torch.ones(1 << 20, device="cuda")
    warm(t.clone(), ones)
    algorithms.reduce(big)
    with torch.cuda.graph(graph):
        for _ in range(4):
            add[1, 32](t, ones, 0)
        new[1, 32](t)
        total = algorithms.reduce(big)
    assert t[0] == 0
    graph.replay(), graph.replay()
    assert (t.tolist(), total.item()) == ([24] * 32, 1 << 20)


def test_a_kernel_joins_cupys_graph_whose_scratch_no_array_gets(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, ones, big = cupy.zeros(32, "f4"), cupy.ones(32, "f4"), cupy.ones(1 << 20, "f4")
        total = cupy.zeros((), "f4")
        for _ in range(3):
            add[1, 32](x, ones, 0), algorithms.reduce(big, out=total)
        stream.begin_capture()
        add[1, 32](x, ones, 0), algorithms.reduce(big, out=total)
        graph = stream.end_capture()
        others = [cupy.full(128, 7, "f4") for _ in range(100)]
        big *= 2
        graph.launch(), graph.launch()
        assert (x.tolist(), total.item()) == ([5] * 32, 2 << 20)
        assert all((other == 7).all() for other in others)


def compiling_with_torch():
    import warnings

    import torch

    fresh, plan = nas.jit(add.py_func), algorithms.make_inclusive_scan(np.float32)

    @torch.compile(backend="eager")
    def model(x):
        y = x * 2
        fresh[1, 32](y, x, 0)
        fresh.forall(32, 32)(y, x, 0)
        return plan(y) + algorithms.reduce(y)

    warnings.filterwarnings("error", ".*Dynamo")
    for n in range(12):
        assert model(torch.full((32,), float(n), device="cuda"))[-1] == 4 * n * 64


def test_a_launch_within_torch_compile(torch):
    in_a_process_of_its_own(compiling_with_torch)


@pytest.mark.parametrize("launches_before", [0, 3])
def test_a_tensor_is_never_misread_and_autograd_hears_of_a_write(torch, launches_before):
    kernel, out = nas.jit(add.py_func), torch.zeros(32, dtype=torch.complex64, device="cuda")
    z, real = torch.full_like(out, 1 + 2j), torch.ones(32, device="cuda")
    weights = torch.nn.Parameter(real.clone())
    for _ in range(launches_before):
        kernel[1, 32](out, z, 0), kernel[1, 32](real, z.imag, 0), kernel[1, 32](real, real, 0)
        with torch.no_grad():
            kernel[1, 32](real, weights, 0)
    refusals = {
        r"pass `x.resolve_conj\(\)`": (out, z.conj()),
        r"pass `x.resolve_neg\(\)`": (real, z.conj().imag),
        r"pass `x.detach\(\)`": (real, weights),
        "`x` is on the device cpu": (real, real.cpu()),
        "no strided memory of its own": (real, real.to_sparse()),
    }
    for message, arrays in refusals.items():
        with pytest.raises(ValueError, match=message):
            kernel[1, 32](*arrays, 0)

    source = real.clone()
    stale, fresh = (weights * real).sum(), (weights * source).sum()
    kernel[1, 32](real, source, 0)
    fresh.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def test_tensors_of_any_layout_and_bfloat16(torch, in_python):
    @nas.jit
    def double(out, x):
        for i in np.ndindex(x.shape):
            out[i] = float32(x[i]) * 2

    whole = torch.arange(48, device="cuda").reshape(6, 8).bfloat16()
    views = whole, whole[1:], whole.T, whole[::2, 1::3], whole[:1], whole[:0], whole[0].expand(3, 8)
    for repeat in range(3):
        in_python.clear()
        for x in views:
            double[1, 1](out := torch.zeros(x.shape, dtype=x.dtype, device="cuda"), x)
            assert torch.equal(out, 2 * x), (repeat, x.stride())
    assert not in_python
    loaded = nas.deserialize(nas.serialize(double))
    loaded[1, 1](out := torch.zeros_like(whole), whole)
    assert torch.equal(algorithms.copy(torch.empty_like(whole).view(8, 6), out.T), 2 * whole.T)


@pytest.mark.parametrize("by_fields", [True, False], ids=["fields", "attributes"])
def test_cupys_arrays_of_any_rank_and_layout(cupy, by_fields, in_python, monkeypatch):
    @nas.jit
    def double(out, x):
        for i in np.ndindex(x.shape):
            out[i] = 2 * x[i]

    whole = cupy.arange(48.0).reshape(6, 8)
    views = whole, whole.T, whole[::-2, 1::3], whole[2], whole[2, 3], whole[:0], whole.view("i8")
    assert all(map(cupy_adapter._has_known_layout, views)) or cupy.__version__[:3] != "14."
    if not by_fields:
        monkeypatch.setattr(cupy_adapter, "_has_known_layout", lambda _: False)
    for _ in range(3):
        in_python.clear()
        for x in views:
            double[1, 1](out := cupy.zeros(x.shape, x.dtype), x)
            assert (out == 2 * x).all()
    assert not in_python


def launching_on_jax():
    import jax.numpy as jnp

    add[1, 32](out := np.zeros(32, "f4"), x := jnp.arange(32.0), 0)
    assert out.tolist() == list(range(32))
    with pytest.raises(ValueError, match="`out` is read-only"):
        add[1, 32](x, out, 0)
    assert algorithms.copy(np.zeros(32, jnp.bfloat16), x.astype(jnp.bfloat16))[-1] == 31


def test_jax():
    pytest.importorskip("jax")
    in_a_process_of_its_own(launching_on_jax)


def test_too_many_registers_are_named_with_the_largest_block():
    @nas.jit
    def hungry(x):
        held = cuda.local.array(100, np.float32)
        for i in nas.unroll(range(100)):
            held[i] = x[i]
        for step in range(len(x)):
            for i in nas.unroll(range(100)):
                held[i] = held[i] * held[i - 1] + x[step]
        for i in nas.unroll(range(100)):
            x[i] = held[i]

    x = cuda.to_device(np.zeros(100, "f4"))
    for _ in range(3):
        hungry[1, 1](x)
    (kernel,) = hungry.overloads.values()
    message = (
        f"{kernel.regs_per_thread} registers, .* at most {kernel.max_threads_per_block} threads"
    )
    with pytest.raises(ValueError, match=message):
        hungry[1, 1024](x)


def test_a_cooperative_grid_that_is_too_large_is_named():
    @nas.jit
    def kernel():
        cuda.cg.this_grid().sync()

    for _ in range(3):
        kernel[2, 32]()
    with pytest.raises(ValueError, match=r"a cooperative grid can have at most \d+ such blocks"):
        kernel[100_000, 1024]()


@pytest.mark.parametrize("is_aside", [False, True])
def test_scratch_memory_is_within_cupys_limit(cupy, is_aside):
    sort, pool = algorithms.make_radix_sort("u4"), cupy.cuda.MemoryPool()
    stream = cupy.cuda.Stream(non_blocking=True) if is_aside else None
    with cupy.cuda.using_allocator(pool.malloc):
        keys = cupy.zeros(1 << 22, "u4")
        for _ in range(3):
            sort(keys, out=keys, stream=stream)
        assert pool.used_bytes() == keys.nbytes < pool.total_bytes() / 2
        cuda.synchronize()
        pool.free_all_blocks()
        pool.set_limit(size=keys.nbytes * 3 // 2)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            sort(keys, out=keys, stream=stream)


def test_scratch_memory_is_pytorchs_to_free(torch):
    keys = torch.zeros(1 << 24, dtype=torch.int32, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    algorithms.radix_sort(keys, out=keys)
    assert (
        torch.cuda.memory_allocated() <= before <= torch.cuda.max_memory_allocated() - keys.nbytes
    )


def idling():
    keys, pool = cuda.device_array(1 << 26, "u4"), gpu.current()._pool
    for _ in range(2):
        algorithms.radix_sort(keys, out=keys)
        assert pool.reserved_bytes >= keys.nbytes
        deadline = time.monotonic() + 20 * pools.IDLE_SECONDS
        while pool.reserved_bytes and time.monotonic() < deadline:  # and nobody synchronises
            time.sleep(0.05)
        assert not pool.reserved_bytes


def test_our_pool_gives_its_memory_back_when_it_is_idle():
    in_a_process_of_its_own(idling)
