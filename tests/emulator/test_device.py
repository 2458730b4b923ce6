"""numba-cuda's host API on the emulated device. What a GPU does too is checked on one."""

import asyncio
import gc
import sys
import threading
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from numba import cuda, float32, guvectorize, int32, vectorize
from numba.cuda import random
from numba.cuda.cudadrv import driver
from numba.cuda.memory_management import rtsys

import numba_addrspace as nas
from numba_addrspace._numba import driver_objects
from numba_addrspace.compiler import target
from numba_addrspace.emulator.device.attributes import device_attributes
from tests.support import launches
from tests.tiers import full

JITS = pytest.mark.parametrize("jit", [cuda.jit, nas.jit], ids=["plain", "typed"])


@pytest.fixture
def emulated():
    with nas.emulate():
        yield


def increment(a):
    i = cuda.grid(1)
    if i < len(a):
        a[i] += 1


def test_only_a_thread_that_emulates_finds_the_device():
    before, elsewhere = cuda.is_available(), []
    with nas.emulate():
        assert cuda.is_available()
        assert cuda.cuda_error() is None
        assert target.has_gpu() == before
        thread = threading.Thread(target=lambda: elsewhere.append(cuda.is_available()))
        thread.start()
        thread.join()
    assert elsewhere == [before] == [cuda.is_available()]


def test_there_is_one_device(emulated, capsys):
    assert [gpu.id for gpu in cuda.list_devices()] == [0]
    with cuda.gpus[0]:
        assert (
            cuda.gpus.current.name == cuda.select_device(0).name == driver.driver.get_device().name
        )
    assert cuda.detect()
    assert "Emulated" in capsys.readouterr().out
    with pytest.raises(IndexError, match="there is no device 1"):
        cuda.select_device(1)
    cuda.close()
    with cuda.defer_cleanup(), cuda.profiling():
        assert cuda.to_device(np.arange(3))[2] == 2


@pytest.mark.parametrize(
    ("cc", "shared_kib", "threads"), [((9, 0), 227, 2048), ((8, 6), 99, 1536), ((7, 5), 64, 1024)]
)
def test_the_attributes_follow_the_architecture(emulated, cc, shared_kib, threads):
    with target.targeting(cc):
        device = cuda.get_current_device()
    assert cc == (device.COMPUTE_CAPABILITY_MAJOR, device.COMPUTE_CAPABILITY_MINOR)
    assert shared_kib << 10 == device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    assert threads == device.MAX_THREADS_PER_MULTIPROCESSOR
    assert (device.MULTIPROCESSOR_COUNT, device.MAX_BLOCK_DIM_Z) == (132, 64)
    assert not hasattr(device, "MAXIMUM_TEXTURE1D_WIDTH")


def test_each_attribute_is_one_of_the_drivers():
    names = {f"CU_DEVICE_ATTRIBUTE_{name}" for name in device_attributes((9, 0))}
    assert names <= set(driver.binding.CUdevice_attribute.__members__)


@pytest.mark.gpu
def test_a_real_hopper_has_the_same_attributes():
    device = cuda.get_current_device()
    if device.compute_capability != (9, 0):
        pytest.skip("needs an H100 or an H200")
    of_one_machine = ("PCI", "CLOCK", "BUS_WIDTH", "L2", "COUNT", "ECC", "PAGEABLE", "NATIVE")
    table = device_attributes((9, 0))
    table = {k: v for k, v in table.items() if not any(part in k for part in of_one_machine)}
    assert {name: getattr(device, name) for name in table} == table


def test_free_memory_follows_the_arrays(emulated):
    gc.collect()
    free, total = cuda.current_context().get_memory_info()
    a = cuda.device_array(1000, np.uint8)
    assert cuda.current_context().get_memory_info() == (free - 1000, total)
    del a
    assert cuda.current_context().get_memory_info().free == free
    with pytest.raises(driver.CudaAPIError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        cuda.device_array(total + 1, np.uint8)


TABLE = np.arange(100, dtype=np.int32)


def uses_each_space(a):
    shared, local = cuda.shared.array(256, float32), cuda.local.array(500, int32)
    i = cuda.threadIdx.x
    for k in range(len(a)):
        local[a[k]] = cuda.const.array_like(TABLE)[i + k]
    shared[i] = local[a[i]]
    cuda.syncthreads()
    a[i] = shared[a[0]]


@launches
@JITS
def test_a_kernel_knows_its_resources(jit):
    kernel = jit("void(int32[::1])", launch_bounds=96)(uses_each_space)
    (compiled,) = kernel.overloads.values()
    assert 8 <= compiled.regs_per_thread <= 255
    assert (compiled.shared_mem_per_block, compiled.const_mem_size) == (1024, TABLE.nbytes)
    assert compiled.local_mem_per_thread >= 2000
    assert kernel.get_max_threads_per_block(compiled.signature) == 96
    assert ".entry" in next(iter(kernel.inspect_asm().values()))


@launches
@JITS
def test_occupancy(jit):
    (compiled,) = jit("void(int32[::1])")(increment).overloads.values()
    context, function = cuda.current_context(), compiled.library.get_cufunc()
    device = context.device
    blocks = device.MAX_THREADS_PER_MULTIPROCESSOR // 256
    assert context.get_active_blocks_per_multiprocessor(function, 256, 0) == blocks
    assert compiled.max_cooperative_grid_blocks((16, 16)) == blocks * device.MULTIPROCESSOR_COUNT
    blocks = device.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR // (41 << 10)
    assert (
        compiled.max_cooperative_grid_blocks(32, 40 << 10) == blocks * device.MULTIPROCESSOR_COUNT
    )


@launches
@JITS
def test_forall_takes_the_largest_block(jit):
    def block_size(out):
        if cuda.grid(1) == 0:
            out[0] = cuda.blockDim.x

    for options, expected in ({}, 1024), ({"launch_bounds": 64}, 64):
        jit(block_size, **options).forall(5)(out := np.zeros(1))
        assert out[0] == expected


@launches
@JITS
@pytest.mark.parametrize("allocate", [cuda.mapped_array, cuda.managed_array, cuda.pinned_array])
def test_memory_that_the_host_can_reach(jit, allocate):
    a = allocate(5, np.float32)
    a[:] = np.arange(5)
    jit(increment)[1, 8](a)
    cuda.synchronize()
    assert a.tolist() == [1, 2, 3, 4, 5]


@launches
@JITS
def test_an_array_is_mapped_in_place(jit):
    a, b = np.zeros(4), np.ones(4)
    with cuda.mapped(a) as mapped, cuda.pinned(b):
        mapped.copy_to_device(b)
        jit(increment)[1, 4](mapped)
        cuda.synchronize()
        assert a.tolist() == [2] * 4


@launches
@JITS
@pytest.mark.parametrize(
    "make",
    [cuda.stream, cuda.default_stream, cuda.legacy_default_stream, cuda.per_thread_default_stream],
)
def test_streams(jit, make):
    stream = make()
    with stream.auto_synchronize():
        a = cuda.to_device(np.zeros(3), stream=stream)
        jit(increment)[1, 3, cuda.external_stream(int(stream.handle))](cuda.as_cuda_array(a))
        result = a.copy_to_host(stream=stream)
    assert result.tolist() == [1, 1, 1]


def test_callbacks(emulated):
    stream, calls = cuda.stream(), []
    stream.add_callback(lambda *args: calls.append(args), "argument")
    assert calls == [(stream, 0, "argument")]
    with pytest.warns(UserWarning, match="Exception in stream callback: division by zero"):
        stream.add_callback(lambda *args: 1 / 0)

    async def wait():
        return await stream.async_done()

    assert asyncio.run(wait()) is stream


@launches
def test_events():
    start, end, untimed, unrecorded = cuda.event(), cuda.event(), cuda.event(False), cuda.event()
    start.record()
    start.synchronize()
    time.sleep(0.02)
    for event in end, untimed:
        event.record(stream := cuda.stream())
        event.wait(stream)
        event.synchronize()
        assert event.query()
    assert 15 < start.elapsed_time(end) == cuda.event_elapsed_time(start, end) < 60_000
    for other in untimed, unrecorded:
        with pytest.raises(driver.CudaAPIError, match="CUDA_ERROR_INVALID_HANDLE"):
            start.elapsed_time(other)


@pytest.mark.parametrize("waited_for", [cuda.current_context, cuda.stream, cuda.event])
def test_each_wait_raises_what_a_kernel_has(emulated, waited_for):
    @nas.jit
    def kernel(a):
        raise ValueError("from the kernel")

    kernel[1, 1](cuda.device_array(1))
    with pytest.raises(nas.KernelError, match="from the kernel"):
        waited_for().synchronize()


@launches
def test_a_device_arrays_methods():
    host = np.arange(12.0).reshape(3, 4)
    a = cuda.to_device(host)
    assert np.array_equal(a.T.copy_to_host(), host.T)
    a[1:, ::2] = host[1:, ::2] = -1
    assert np.array_equal(a.reshape(2, 6).view(np.int64), host.reshape(2, 6).view(np.int64))
    assert [part[0] for part in a.ravel().split(5)] == host.ravel()[::5].tolist()
    a[0].copy_to_device(cuda.from_cuda_array_interface(a[2].__cuda_array_interface__))
    driver.device_memset(a[1], 0, a[1].nbytes)
    assert a.copy_to_host().tolist() == [host[2].tolist(), [0] * 4, host[2].tolist()]


@full
@launches
def test_numba_cudas_own_kernels():
    a = np.arange(200, dtype=np.float32)
    assert cuda.reduce(lambda x, y: x + y)(a) == a.sum()

    @vectorize(["f4(f4)"], target="cuda")
    def twice(x):
        return 2 * x

    assert np.array_equal(twice(a), 2 * a)

    @guvectorize(["void(f4[:], f4[:])"], "(n)->()", target="cuda")
    def last(row, out):
        out[0] = row[-1]

    assert np.array_equal(last(a.reshape(20, 10)), a[9::10])

    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = random.xoroshiro128p_uniform_float32(states, cuda.grid(1))

    draw[1, 200](random.create_xoroshiro128p_states(200, seed=1), a)
    assert 0.4 < a.mean() < 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cuda.device_array(1).get_ipc_handle(), "between processes"),
        (lambda: cuda.current_context().create_module_ptx(".version 8.0"), "cannot load PTX"),
        (lambda: cuda.get_current_device().NUMA_ID, "has no attribute NUMA_ID"),
    ],
)
def test_what_it_lacks_is_named(emulated, call, message):
    with pytest.raises(nas.EmulationError, match=message):
        call()


@pytest.mark.skipif(cuda.is_available(), reason="needs a machine with no GPU")
def test_a_function_of_the_driver_that_it_lacks_is_named(emulated):
    with pytest.raises(nas.EmulationError, match="in place of the driver's cuMemAdvise"):
        driver.driver.cuMemAdvise(0, 0, 0, 0)


@JITS
def test_an_array_of_cupys_is_refused(emulated, monkeypatch, jit):
    class OnGpu:
        shape, strides, dtype = (1,), (8,), np.dtype("f8")
        data = SimpleNamespace(ptr=1 << 40, device_id=0)

        @property
        def __cuda_array_interface__(self):
            return {"shape": (1,), "typestr": "<f8", "data": (1 << 40, False), "version": 3}

    cupy = MagicMock(ndarray=OnGpu)
    cupy.cuda.get_current_stream.return_value.ptr = 0
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises((nas.EmulationError, ValueError), match="the emulator cannot run CuPy"):
        jit(increment)[1, 1](OnGpu())


@pytest.mark.gpu
@JITS
def test_a_real_tensor_or_cupy_array_is_refused(jit, cupy, torch):
    for array, library in (cupy.zeros(1), "CuPy"), (torch.zeros(1, device="cuda"), "PyTorch"):
        refusal = pytest.raises((nas.EmulationError, ValueError), match=f"cannot run {library}")
        with nas.emulate(), refusal:
            jit(increment)[1, 1](array)


@launches
def test_the_nrts_counters(monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)
    monkeypatch.setattr("numba.cuda.core.config.CUDA_NRT_STATS", True)

    @cuda.jit
    def kernel(a):
        a[0] = a.copy()[1]

    rtsys.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    kernel[1, 1](np.zeros(2))
    assert np.subtract(rtsys.get_allocation_stats(), before).tolist() == [1, 1, 1, 1]
    assert rtsys.memsys_get_stats_mi_free() == before.mi_free + 1
    rtsys.memsys_disable_stats()
    with pytest.raises(RuntimeError, match="NRT stats are disabled"):
        rtsys.get_allocation_stats()


def test_other_calls_reach_the_driver_each_time(monkeypatch):
    calls = []
    with nas.emulate():
        a = cuda.to_device(np.ones(1))
    monkeypatch.setattr(driver.driver, "ensure_initialized", lambda: None)
    monkeypatch.setattr(driver.driver, "initialization_error", None)
    monkeypatch.setattr(driver, "_logger", MagicMock(), raising=False)
    monkeypatch.setattr(driver.binding, "cuMemsetD8", lambda *args: calls.append(args) or (0,))
    monkeypatch.setattr(driver_objects, "_stock", driver_objects._stock.__wrapped__)
    for pointer in 1 << 40, a.device_ctypes_pointer.value, 1 << 40:
        driver.driver.cuMemsetD8(pointer, 0, 8)
    assert calls == [(1 << 40, 0, 8)] * 2
    with nas.emulate():
        assert a[0] == 0
