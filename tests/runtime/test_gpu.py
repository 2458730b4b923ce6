"""Finding the thread's GPU, against a mock of the driver."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from cuda.bindings.driver import CUcontext, CUdevice, CUresult

from numba_addrspace.runtime import gpu

SUCCESS = CUresult.CUDA_SUCCESS


@pytest.mark.parametrize(
    ("context", "ordinal", "pushes"), [(0, 0, True), (7, 0, False), (7, 1, True)]
)
def test_the_driver_is_asked_for_a_device_only_if_there_is_a_context(
    context, ordinal, pushes, monkeypatch
):
    monkeypatch.setattr(gpu, "driver", driver := mock.Mock())
    driver.cuCtxGetCurrent.return_value = SUCCESS, CUcontext(context)
    driver.cuCtxGetDevice.return_value = SUCCESS, CUdevice(0)
    driver.cuCtxPushCurrent.return_value = driver.cuDevicePrimaryCtxRetain.return_value = (SUCCESS,)
    device = gpu.Gpu.__new__(gpu.Gpu)
    device.ordinal, device._handle = ordinal, None
    assert (device.enter(), driver.cuCtxGetDevice.called) == (pushes, bool(context))


def test_threads_that_start_at_once_get_one_gpu_and_so_one_pool(monkeypatch):
    monkeypatch.setattr(gpu, "_start_driver", lambda: time.sleep(0.1))
    monkeypatch.setattr(gpu, "Gpu", lambda _: object())
    absent = 1000  # since it stays in the cache
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(gpu.numbered, [absent] * 4))) == 1
