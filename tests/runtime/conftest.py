import sys
from types import SimpleNamespace

import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.runtime.backend.devices import EMULATED
from numba_addrspace.runtime.launch.calls import Call


@pytest.fixture
def in_python(monkeypatch):
    """The calls that no binder has made."""
    calls, enter = [], Call.__enter__
    monkeypatch.setattr(Call, "__enter__", lambda call: calls.append(call.stream) or enter(call))
    return calls


@pytest.fixture
def pooling(monkeypatch):
    """What a call uses of CuPy, over the emulator's memory. `sizes` has each allocation's."""

    class Array:
        def __init__(self, shape, dtype):
            self.held = cuda.device_array(shape, dtype)
            self.shape, self.strides, self.dtype = shape, self.held.strides, self.held.dtype
            pointer = self.held.device_ctypes_pointer.value
            self.data = SimpleNamespace(ptr=pointer, device_id=EMULATED)
            library.sizes.append(self.held.nbytes)

    def asarray(values):
        (array := Array(values.shape, values.dtype)).held.copy_to_device(values)
        return array

    stream = SimpleNamespace(ptr=0)
    streams = SimpleNamespace(get_current_stream=lambda *_: stream)
    library = SimpleNamespace(ndarray=Array, asarray=asarray, cuda=streams, stream=stream, sizes=[])
    monkeypatch.setitem(sys.modules, "cupy", library)
    with nas.emulate():
        yield library
