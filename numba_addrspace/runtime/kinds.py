"""The kinds of array: how to read one's description, and how to make another like it.

CuPy and PyTorch speak both protocols. Their attributes say the same in a fraction of the time, so
those are read instead, and DLPack's rule for streams is applied by hand. Neither is ever imported.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import cuda

from numba_addrspace._numba import Stream
from numba_addrspace.compiler.launches import is_intercepted
from numba_addrspace.compiler.streams import LEGACY, canonical, exported, imported
from numba_addrspace.runtime import dlpack, gpu
from numba_addrspace.runtime.devices import EMULATED, entered
from numba_addrspace.runtime.views import Shape, View

if TYPE_CHECKING:
    from numba_addrspace.runtime.calls import Call

# An array's memory; its device, unless it has no address; the stream that may still be working on
# it; whether it may be written; and what has to be kept while the memory is used on any stream.
Description = tuple[View, int | None, int | None, bool, Any]


class Kind:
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
        view = View(int(pointer or 0), shape, strides, dtype)
        if producer is None:  # so there is no stream to hold up, and a pool may have it back early
            return view, _ordinal_of(name, view), None, not is_read_only, array
        return view, _ordinal_of(name, view), canonical(producer), not is_read_only, None

    def producer(self, name: str, array: Any, stream: int) -> int | None:
        """Return only the stream that `describe` does, for an array that may be of any dtype."""
        return self.describe(name, array, stream)[2]

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        """Return all that `describe` would go by, if that is quicker than to describe them.

        It may raise, if some are of another kind. A library that pools its memory also takes None,
        for an output still to be made: that is likely to get a known address.
        """
        return None

    def allocator(self, call: Call, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        """Return what allocates an array that is ready for use on the call's stream."""
        stream = call.given_stream
        if stream is None:
            stream = getattr(call.lead, "stream", None)
        if not isinstance(stream, Stream):
            owner, stream = stream, call.stream and Stream(call.stream, external=True)
            if stream:
                stream.owner = owner or call.lead
        return functools.partial(cuda.device_array, shape, dtype, stream=stream)

    def narrows(self, call: Call, dtype: np.dtype) -> bool:
        """Tell whether `adopt` would convert an array to fewer bits, as JAX does without x64."""
        info = getattr(_namespace(call), "__array_namespace_info__", None)
        return info is not None and dtype.itemsize >= 8 and dtype.name not in info().dtypes()

    def adopt(self, call: Call, array: Any) -> Any:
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


def _namespace(call: Call) -> Any:
    has_one = hasattr(call.lead, "__array_namespace__") and call.device.ordinal != EMULATED
    return call.lead.__array_namespace__() if has_one else None


# A managed array has these too, and only its class tells it from a device view of its memory.
_NUMBA_FACTS = operator.attrgetter(
    "__class__", "device_ctypes_pointer.value", "shape", "strides", "dtype"
)


def _stream_of(array: Any) -> int | None:
    return canonical(int(array.stream.handle)) if array.stream else None


class _Numba(Kind):
    """Its interface would give no strides for Fortran order."""

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        view = View(array.device_ctypes_pointer.value or 0, array.shape, array.strides, array.dtype)
        return view, _ordinal_of(name, view), _stream_of(array), True, None

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        return *map(_NUMBA_FACTS, arrays), *map(_stream_of, arrays)

    def head(self, array: Any, length: int) -> Any:
        return type(array)((length,), array.strides, array.dtype, array.stream, array.gpu_data)


class _DLPack(Kind):
    holds_up_producer = False

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        where, ordinal = array.__dlpack_device__()
        if where not in (dlpack.CUDA, dlpack.PINNED, dlpack.MANAGED):
            raise _off_device(name, f"DLPack's device type {int(where)}")
        waiting = None if where == dlpack.PINNED else LEGACY if stream is None else stream
        told = None if waiting is None else exported(waiting)
        view, is_writable, capsule = dlpack.borrow(array, told)
        ordinal = _ordinal_of(name, view) if is_intercepted() else ordinal
        return view, ordinal, waiting, is_writable, capsule


class _Jax(_DLPack):
    """Its arrays are immutable, though before JAX 0.12 their capsules do not say so."""

    is_immutable = True

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        view, ordinal, producer, _, capsule = super().describe(name, array, stream)
        return view, ordinal, producer, False, capsule


class _Pooled(Kind):
    """A library that has a current stream, and reuses a dead array's memory on that at once."""

    holds_up_producer = False

    def narrows(self, call: Call, dtype: np.dtype) -> bool:
        return False

    def adopt(self, call: Call, array: Any) -> Any:
        return array


class _CuPy(_Pooled):
    def __init__(self, cupy: Any) -> None:
        self._cupy, self._current_stream = cupy, cupy.cuda.get_current_stream

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        memory = array.data
        view, ordinal = View(memory.ptr, array.shape, array.strides, array.dtype), memory.device_id
        return view, ordinal, imported(self._current_stream(ordinal).ptr), True, None

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        facts: tuple[Any, ...] = ()
        for a in arrays:
            if a is None:
                facts += (None,)
            else:
                memory = a.data
                facts += memory.device_id, memory.ptr, a.shape, a.strides, a.dtype
        return self._current_stream(facts[0]).ptr, facts

    def allocator(self, call: Call, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        allocate = functools.partial(self._cupy.empty, shape, dtype)
        if call.stream == imported(self._current_stream().ptr):
            return allocate
        return functools.partial(self._on_stream, call.stream, allocate)

    def _on_stream(self, stream: int, allocate: Callable[[], Any]) -> Any:
        streams, stream = self._cupy.cuda, 0 if stream == LEGACY else exported(stream)
        borrow = getattr(streams.Stream, "from_external", None)  # since CuPy 14
        with borrow(Stream(stream)) if borrow else streams.ExternalStream(stream):
            return allocate()


class _Torch(_Pooled):
    def __init__(self, torch: Any) -> None:
        names = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
        self._theirs = {np.dtype(n): getattr(torch, n) for n in names if hasattr(torch, n)}
        self._torch, self._ours = torch, {theirs: ours for ours, theirs in self._theirs.items()}
        self.note_write = torch.autograd.graph.increment_version
        # The public way takes longer than all the rest of a call.
        self._current_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda n: torch.cuda.current_stream(n).cuda_stream,
        )

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        if not array.is_cuda:
            raise _off_device(name, f"the device {array.device}")
        if (dtype := self._ours.get(array.dtype)) is None:
            raise TypeError(f"`{name}` has the dtype {array.dtype}, which NumPy lacks")
        if fix := self._fix(array):
            raise ValueError(f"`{name}` is more than its memory: pass `{name}.{fix}()`")
        size, ordinal = dtype.itemsize, array.get_device()
        try:
            pointer, strides = array.data_ptr(), tuple([step * size for step in array.stride()])
        except RuntimeError:  # it is sparse, nested, fake or inside a functional transform
            pointer = None
        if pointer is None or (pointer == array.storage_offset() * size and array.numel()):
            raise ValueError(
                f"`{name}` is a {type(array).__name__} with no strided memory of its own: pass the "
                "plain tensor that has its elements"
            )
        view = View(pointer, tuple(array.shape), strides, dtype)
        return view, ordinal, imported(self._current_stream(ordinal)), True, None

    def _fix(self, array: Any) -> str | None:
        """Return the method that gives a tensor which its memory says all about, if it is none."""
        if array.requires_grad and self._torch.is_grad_enabled():
            return "detach"
        return "resolve_neg" if array.is_neg() else "resolve_conj" if array.is_conj() else None

    def producer(self, name: str, array: Any, stream: int) -> int | None:
        return imported(self._current_stream(array.get_device()))

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        facts: tuple[Any, ...] = ()
        for a in arrays:
            if a is None:
                facts += (None,)
            elif self._fix(a):
                return None
            else:
                facts += a.get_device(), a.data_ptr(), a.shape, a.stride(), a.dtype
        return None if facts[0] < 0 else (self._current_stream(facts[0]), facts)

    def allocator(self, call: Call, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        ordinal, theirs = call.device.ordinal, self._theirs[dtype]
        device = self._torch.device("cuda", ordinal)
        allocate = functools.partial(self._torch.empty, shape, dtype=theirs, device=device)
        if call.stream == imported(self._current_stream(ordinal)):
            return allocate
        return functools.partial(self._on_stream, call.stream, ordinal, allocate)

    def _on_stream(self, stream: int, ordinal: int, allocate: Callable[[], Any]) -> Any:
        streams = self._torch.cuda
        ours = stream != LEGACY and streams.ExternalStream(exported(stream), ordinal)
        with streams.stream(ours or streams.default_stream(ordinal)):
            return allocate()


class _Host(Kind):
    """NumPy's arrays, which a call copies."""

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        return View(0, array.shape, None, array.dtype), None, None, array.flags.writeable, None

    def allocator(self, call: Call, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        return functools.partial(np.empty, shape, dtype)

    def adopt(self, call: Call, array: Any) -> Any:
        return array if array.ndim else array[()]


class _Export:
    """A Numba array that has been written on a call's stream, as DLPack's producer."""

    def __init__(self, array: Any, call: Call) -> None:
        self._array, self._device, self._stream = array, call.device, call.stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._device.ordinal

    def __dlpack__(self, *, stream: int | None = None, max_version: Any = None, **_: Any) -> Any:
        if stream != -1:
            with entered(self._device):  # or a default stream would be the current GPU's
                self._device.order(self._stream, imported(stream or 0))
        view, *_rest = NUMBA.describe("out", self._array, None)
        options = {"max_version": max_version} if max_version else {}
        return dlpack.lend(view, self._device.ordinal, self._array, **options)


HOST, NUMBA, _INTERFACE, _DLPACK, _JAX = _Host(), _Numba(), Kind(), _DLPack(), _Jax()


def is_array(value: Any) -> bool:
    """Tell whether `kind_of` knows it."""
    return bool(kind_of_all(value.__class__)) or hasattr(value, "__cuda_array_interface__")


def is_managed(array: np.ndarray | np.generic) -> bool:
    """Tell whether it is Numba's too, in memory that a GPU can reach with no copy."""
    return hasattr(type(array), "__cuda_ndarray__")


def kind_of(name: str, array: Any) -> Kind:
    """Return how to treat the argument `name`."""
    if kind := kind_of_all(array.__class__):
        return kind
    if hasattr(array, "__cuda_array_interface__"):
        return _INTERFACE
    raise TypeError(
        f"`{name}` must be a NumPy array, or have DLPack or the CUDA array interface, "
        f"and is of type {type(array).__name__}"
    )


@functools.lru_cache(maxsize=64)
def kind_of_all(array_type: type) -> Kind | None:
    """Return how to treat the arrays of a type, if the type alone says."""
    for module, name, kind in ("cupy", "ndarray", _CuPy), ("torch", "Tensor", _Torch):
        if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
            return kind(sys.modules[module])
    if issubclass(array_type, getattr(sys.modules.get("jax"), "Array", ())):
        return _JAX
    if is_masked(array_type):
        raise TypeError("masked arrays are not supported: pass `.compressed()` or `.filled()`")
    if issubclass(array_type, np.ndarray):
        return HOST
    if hasattr(array_type, "__cuda_ndarray__"):
        return NUMBA
    return _DLPACK if hasattr(array_type, "__dlpack__") else None


def is_masked(array_type: type) -> bool:
    """To name `np.ma` would import it, which takes longer than to load a plan and call it."""
    return issubclass(array_type, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def _off_device(name: str, where: str) -> ValueError:
    return ValueError(f"`{name}` is on {where}: move it to a CUDA GPU, or pass a NumPy array")


def _ordinal_of(name: str, view: View) -> int | None:
    if not view.size:
        return None
    if not is_intercepted():
        if (ordinal := gpu.ordinal_at(view.pointer)) is None:
            raise _off_device(name, "memory that no GPU can reach")
        return ordinal
    from numba_addrspace.runtime import emulated  # importing it compiles the emulator

    if not emulated.owns(view.pointer):
        raise ValueError(f"`{name}` is not in the emulator's memory: pass a NumPy array")
    return EMULATED
