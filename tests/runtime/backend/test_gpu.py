"""Finding the thread's GPU and its scratch memory, against a mock of the driver."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from cuda.bindings.driver import CUcontext, CUdevice, CUresult
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.backend import gpu, pools
from tests.algorithms.support import assert_same, fetched, noise

SUCCESS = CUresult.CUDA_SUCCESS


@pytest.mark.parametrize(
    ("context", "ordinal", "pushes"), [(0, 0, False), (0, 1, True), (7, 0, False), (7, 1, True)]
)
def test_the_driver_is_asked_for_a_device_only_if_there_is_a_context(
    context, ordinal, pushes, monkeypatch
):
    monkeypatch.setattr(gpu, "driver", driver := mock.Mock())
    driver.cuCtxGetCurrent.return_value = SUCCESS, CUcontext(context)
    driver.cuCtxGetDevice.return_value = SUCCESS, CUdevice(0)
    driver.cuCtxPushCurrent.return_value = driver.cuDevicePrimaryCtxRetain.return_value = (SUCCESS,)
    driver.cuCtxSetCurrent.return_value = (SUCCESS,)
    device = gpu.Gpu.__new__(gpu.Gpu)
    device.ordinal, device._handle = ordinal, None
    assert (device.enter(), driver.cuCtxGetDevice.called) == (pushes, bool(context))
    assert driver.cuCtxSetCurrent.called == (context == ordinal == 0)


def test_threads_that_start_at_once_get_one_gpu_and_so_one_pool(monkeypatch):
    monkeypatch.setattr(gpu, "start_driver", lambda: time.sleep(0.1))
    monkeypatch.setattr(gpu, "Gpu", lambda _: object())
    absent = 1000  # since it stays in the cache
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(gpu.numbered, [absent] * 4))) == 1


def test_a_gpu_with_no_memory_pools_frees_scratch_only_after_its_stream(monkeypatch):
    monkeypatch.setattr(pools, "driver", driver := mock.Mock())
    monkeypatch.setattr(pools, "is_capturing", lambda stream: stream == 9)
    monkeypatch.setattr(pools, "device_attribute", lambda *_: False)
    for name in "cuStreamSynchronize", "cuMemFree":
        getattr(driver, name).return_value = SUCCESS, 0
    driver.cuMemAlloc.return_value = SUCCESS, 4096
    pool = pools.new_pool(0)
    pool.free(pool.allocate(100, 7), 7)
    expected = (
        mock.call.cuMemAlloc(100),
        mock.call.cuStreamSynchronize(7),
        mock.call.cuMemFree(4096),
    )
    assert driver.mock_calls == list(expected)
    with pytest.raises(RuntimeError, match="no memory pools, so another library cannot capture"):
        pool.allocate(100, 9)


@pytest.mark.gpu
def test_algorithms_and_graphs_run_with_no_memory_pools(monkeypatch):
    monkeypatch.setattr(pools, "_StreamOrdered", lambda _: pools._Synchronous())
    monkeypatch.setattr(gpu.current(), "_pool", pool := pools.new_pool(0))
    x = cuda.to_device(keys := noise(1_000_000, "i4"))
    sort = algorithms.make_radix_sort(keys.dtype)
    assert_same(fetched(sort(x)), np.sort(keys))
    assert pool.reserved_bytes == 0
    with nas.Context(backend="graph") as context:
        out = sort(x)
    x.copy_to_device(-keys)
    context.replay()
    assert_same(fetched(out), np.sort(-keys))
