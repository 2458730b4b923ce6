"""Workspaces, slots and a binder's guards on a stream, against a mock of the driver."""

import contextlib
import ctypes
import itertools
from unittest import mock

import pytest
from cuda.bindings.driver import CUcontext, CUresult

from numba_addrspace.runtime.backend import context_memory, gpu
from numba_addrspace.runtime.stub.bytecode import Bytecode
from numba_addrspace.runtime.stub.interpreter import dispatcher_of

SUCCESS = CUresult.CUDA_SUCCESS


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(context_memory, "driver", driver := mock.Mock())
    monkeypatch.setattr(context_memory, "sparing_captures", contextlib.nullcontext)
    monkeypatch.setattr(context_memory, "_by_handle", {})
    driver.cuCtxGetCurrent.return_value = SUCCESS, CUcontext(7)
    driver.cuCtxGetId.return_value = driver.cuStreamGetId.return_value = SUCCESS, 1
    driver.cuMemAlloc.side_effect = ((SUCCESS, n << 20) for n in itertools.count(1))
    driver.cuMemHostRegister.return_value = (SUCCESS,)
    driver.cuMemHostGetDevicePointer.return_value = SUCCESS, 4096
    return driver


def test_a_handle_that_is_used_again_gets_new_memory(driver):
    def memory():
        kept = context_memory.of_current_context()
        return kept.workspace(9).pointer >> 20, kept.readback_slots.take().pointer

    assert [memory(), memory()] == [(1, 4096), (1, 4096 + 31 * 2048)]
    driver.cuStreamGetId.return_value = SUCCESS, 2
    assert memory()[0] == 2
    driver.cuCtxGetId.return_value = SUCCESS, 2
    assert (memory(), len(context_memory._by_handle)) == ((3, 4096), 1)


@pytest.mark.parametrize("name", ["cuStreamIsCapturing", "cuStreamGetId", "cuStreamGetFlags"])
def test_a_binder_gives_up_on_a_stream_that_has_changed(name, driver, monkeypatch):
    answers = {"cuStreamIsCapturing": 0, "cuStreamGetId": 1, "cuStreamGetFlags": 0}

    def function(name):
        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int))
        def ask(stream, answer):
            answer[0] = answers[name]
            return stream != 9

        return ask

    functions = {name: function(name) for name in answers}
    addresses = {name: ctypes.cast(f, ctypes.c_void_p).value for name, f in functions.items()}
    monkeypatch.setattr(gpu, "entry_point", addresses.get)
    monkeypatch.setattr(gpu, "is_capturing", lambda _: False)
    device, code = gpu.Gpu.__new__(gpu.Gpu), Bytecode()
    device.guard_capture(code, 9)
    device.guard_workspace(code, 9)
    device.guard_in_order(code, gpu.LEGACY, 9)
    is_bound = dispatcher_of([(code.finish(True),), lambda: False])
    assert is_bound()
    answers[name] += 1
    assert not is_bound()
