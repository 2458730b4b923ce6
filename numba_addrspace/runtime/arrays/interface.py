"""The CUDA array interface, which all adapters start from, and Numba's own arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numba import cuda

from numba_addrspace._numba import Stream
from numba_addrspace._numba.kernel import CACHED_VIEW
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.dispatch.streams import canonical, imported
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays import capsules
from numba_addrspace.runtime.backend import emulation, gpu
from numba_addrspace.runtime.backend.devices import EMULATED, Device, entered
from numba_addrspace.runtime.backend.driver_calls import ordinal_at
from numba_addrspace.runtime.stub.bytecode import Object, UnboundError, Word

# An array's memory; its device, unless it has no address; the stream that may still be working on
# it; whether it may be written; and what has to be kept while the memory is used on any stream.
Description = tuple[View, int | None, int | None, bool, Any]

_ADDRESSES = 1 << 57  # of any real memory. The emulator's lie above


class Consumer(Protocol):
    """The call that an output is made for."""

    device: Device
    stream: int
    given_stream: Any  # as the user passed it, or None
    lead: Any  # its first array on the device


class ArrayAdapter:
    """Any array with the CUDA array interface."""

    # Whether the array's stream must in turn wait for ours, as that interface asks.
    holds_up_producer = True
    is_immutable = False
    # What tells its library that an array has been written, if that has to know.
    note_write: Callable[[Any], None] | None = None

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        """Describe the argument `name`, which is going to be used on `stream`."""
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"`{name}` has a mask, which is not supported")
        if (producer := interface.get("stream")) == 0:
            raise ValueError(f"`{name}` gives the stream 0, which its interface forbids")
        (pointer, is_read_only), strides = interface["data"], interface.get("strides")
        shape, strides = tuple(map(int, interface["shape"])), strides and tuple(map(int, strides))
        if (dtype := np.dtype(interface["typestr"])).kind == "V" and "descr" in interface:
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
        if dtype.kind == "V" and isinstance(getattr(array, "dtype", None), np.dtype):
            dtype = array.dtype  # no type string spells bfloat16, or says that a record is aligned
        view = View(int(pointer or 0), shape, strides, dtype)
        if producer is None:  # so there is no stream to hold up, and a pool may have it back early
            return view, ordinal_of(name, view), None, not is_read_only, array
        return view, ordinal_of(name, view), canonical(producer), not is_read_only, None

    def producer(self, name: str, array: Any, stream: int) -> int | None:
        """Return only the stream that `describe` does, for an array that may be of any dtype."""
        return self.describe(name, array, stream)[2]

    def layout(self, name: str, array: Any) -> tuple[View, bool]:
        """Return only the memory that `describe` does, and whether it may be written."""
        view, _, _, is_writable, _ = self.describe(name, array, None)
        return view, is_writable

    def trace(self, array: Object, example: Any, device: Device) -> View:
        """Have a binder describe an array of the class of `example`.

        It guards all but the address, the extents and the strides, which are words in the result.
        """
        view, *rest, _ = self.describe("", example, None)
        wanted, rank = (view.dtype, *rest), len(view.shape)

        def read(other: Any) -> tuple[Any, ...] | None:
            view, *rest, _ = self.describe("", other, None)
            is_alike = (view.dtype, *rest) == wanted
            return (view.pointer, view.shape, view.strides) if is_alike else None

        pointer, shape, strides = array.code.call(read, array).items(3)
        words: Any = pointer.integer(), shape.integers(rank), strides.integers(rank), view.dtype
        return View(*words)

    def trace_address(self, array: Object) -> Word:
        """Have it read the address of one that `allocator` has made."""
        raise UnboundError

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> functools.partial[Any]:
        """Return what allocates a C-contiguous array that is ready for use on the call's stream.

        What depends on `shape` is among its positional arguments, where a binder passes its own.
        """
        stream = call.given_stream
        if stream is None:
            stream = getattr(call.lead, "stream", None)
        if not isinstance(stream, Stream):
            owner, stream = stream, call.stream and Stream(call.stream, external=True)
            if stream:
                stream.owner = owner or call.lead
        return functools.partial(cuda.device_array, shape, dtype, stream=stream)

    def narrows(self, call: Consumer, dtype: np.dtype) -> bool:
        """Tell whether `adopt` would convert an array to fewer bits, as JAX does without x64."""
        info = getattr(_namespace(call), "__array_namespace_info__", None)
        return info is not None and dtype.itemsize >= 8 and dtype.name not in info().dtypes()

    def adopt(self, call: Consumer, array: Any) -> Any:
        """Hand a new array to the library of the call's first array, if it has a way in."""
        namespace = _namespace(call)
        return namespace.from_dlpack(_Export(array, call)) if namespace else array

    def head(self, array: Any, length: int) -> Any:
        """Return a view of the first elements of a 1-D array."""
        if hasattr(array, "__getitem__"):
            return array[:length]
        view, *_, kept = self.describe("out", array, None)
        layout = {"shape": (length,), "strides": view.strides, "typestr": view.dtype.str}
        interface = {"data": (view.pointer, False), "version": 3, **layout}
        return cuda.from_cuda_array_interface(interface, owner=(array, kept))


def _namespace(call: Consumer) -> Any:
    has_one = hasattr(call.lead, "__array_namespace__") and call.device.ordinal != EMULATED
    return call.lead.__array_namespace__() if has_one else None


def _stream_of(array: Any) -> int | None:
    return canonical(int(array.stream.handle)) if array.stream else None


class NumbaAdapter(ArrayAdapter):
    """Its interface would give no strides for Fortran order.

    As stock does, a dispatcher's kernel takes one from `any_gpu`, since the memory may be managed
    or a peer's. Nor does it wait for one's stream if it is given another, or no copy could overlap.
    """

    def __init__(self, any_gpu: bool = False, has_stream: bool = True) -> None:
        self._any_gpu, self._has_stream = any_gpu, has_stream

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        view = View(array.device_ctypes_pointer.value or 0, array.shape, array.strides, array.dtype)
        is_anywhere = self._any_gpu and not is_emulating() and 0 < view.pointer < _ADDRESSES
        ordinal = None if is_anywhere else ordinal_of(name, view)
        return view, ordinal, _stream_of(array) if self._has_stream else None, True, None

    def layout(self, name: str, array: Any) -> tuple[View, bool]:
        return IN_PLACE.describe(name, array, None)[0], True

    def trace(self, array: Object, example: Any, device: Device) -> View:
        if not hasattr(example, CACHED_VIEW):
            raise UnboundError
        code, address = array.code, array.attribute(CACHED_VIEW).attribute("ptr")
        with code.unless(address, code.object(None)):
            pointer = address.integer()
        view = traced_view(array, example, pointer)
        if self._any_gpu and device.ordinal != EMULATED:
            (pointer < _ADDRESSES).require(1)
        else:
            device.guard_memory(pointer, view.size)
        if self._has_stream and example.stream:
            code.call(_stream_of, array).require_equal(_stream_of(example))
        elif self._has_stream:
            array.attribute("stream").require_is(example.stream)
        return view

    def head(self, array: Any, length: int) -> Any:
        return type(array)((length,), array.strides, array.dtype, array.stream, array.gpu_data)


class PooledAdapter(ArrayAdapter):
    """A library that has a current stream, and reuses a dead array's memory on that at once.

    CuPy and PyTorch speak both protocols. Their attributes say the same in a fraction of the time,
    so those are read instead, and we apply DLPack's rule for streams. Neither is ever imported.
    """

    holds_up_producer = False

    def narrows(self, call: Consumer, dtype: np.dtype) -> bool:
        return False

    def adopt(self, call: Consumer, array: Any) -> Any:
        return array


NUMBA = NumbaAdapter()
ON_ITS_STREAM, IN_PLACE = NumbaAdapter(any_gpu=True), NumbaAdapter(any_gpu=True, has_stream=False)


def traced_view(array: Object, example: Any, pointer: Any) -> View:
    """Have a binder read an array that has NumPy's attributes."""
    array.attribute("dtype").require_equal(example.dtype)
    rank = len(example.shape)
    shape, strides = (array.attribute(name).integers(rank) for name in ("shape", "strides"))
    return View(pointer, shape, strides, example.dtype)


class _Export:
    """A Numba array that has been written on a call's stream, as DLPack's producer."""

    def __init__(self, array: Any, call: Consumer) -> None:
        self._array, self._device, self._stream = array, call.device, call.stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return capsules.CUDA, self._device.ordinal

    def __dlpack__(self, *, stream: int | None = None, max_version: Any = None, **_: Any) -> Any:
        if stream != -1:
            with entered(self._device):  # or a default stream would be the current GPU's
                self._device.order(self._stream, imported(stream or 0))
        view, *_rest = NUMBA.describe("out", self._array, None)
        options = {"max_version": max_version} if max_version else {}
        return capsules.lend(view, self._device.ordinal, self._array, **options)


def off_device(name: str, where: str) -> ValueError:
    """Return the error for an array that no kernel can reach."""
    return ValueError(f"`{name}` is on {where}: move it to a CUDA GPU, or pass a NumPy array")


def ordinal_of(name: str, view: View) -> int | None:
    """Return the device that an array is on, unless it is empty."""
    if not view.size:
        return None
    if not is_emulating():
        gpu.start_driver()
        if (ordinal := ordinal_at(view.pointer)) is None:
            raise off_device(name, "memory that no GPU can reach")
        return ordinal
    if not emulation().is_emulated(view.pointer):
        raise ValueError(f"`{name}` is not in the emulator's memory: pass a NumPy array")
    return EMULATED
