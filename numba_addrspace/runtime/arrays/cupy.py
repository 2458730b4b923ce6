"""CuPy's arrays."""

import ctypes
import functools
from typing import Any

import numpy as np

from numba_addrspace._numba import Stream
from numba_addrspace.compiler.dispatch.streams import LEGACY, exported, imported
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays.interface import (
    Consumer,
    Description,
    PooledAdapter,
    traced_view,
)
from numba_addrspace.runtime.backend.devices import Device
from numba_addrspace.runtime.stub.bytecode import Object, Word


class _NDArray(ctypes.Structure):
    """CuPy 14's `_ndarray_base`. To ask it for its attributes would double a launch's own time."""

    _fields_ = (
        ("header", ctypes.c_void_p * 4),
        ("size", ctypes.c_ssize_t),
        ("shape", ctypes.c_size_t * 3),  # a `std::vector`: its start, its end, and its room's
        ("strides", ctypes.c_size_t * 3),
        ("flags", ctypes.c_int * 3),
        ("dtype", ctypes.c_size_t),
        ("data", ctypes.c_size_t),
    )


class _MemoryPointer(ctypes.Structure):
    _fields_ = (
        ("header", ctypes.c_void_p * 3),
        ("ptr", ctypes.c_size_t),
        ("device_id", ctypes.c_int),
    )


def _has_known_layout(example: Any) -> bool:
    """Tell whether those fields agree with the attributes. No pointer is followed until some do."""
    if type(example).__module__ != "cupy" or type(example).__basicsize__ < ctypes.sizeof(_NDArray):
        return False
    fields, memory = _NDArray.from_address(id(example)), example.data
    if (fields.size, fields.dtype, fields.data) != (example.size, id(example.dtype), id(memory)):
        return False
    pointer, vectors = _MemoryPointer.from_address(id(memory)), (fields.shape, fields.strides)
    if any(end - start != 8 * example.ndim for start, end, _ in vectors):
        return False
    found = [tuple((ctypes.c_int64 * example.ndim).from_address(v[0])) for v in vectors]
    expected = example.shape, example.strides, memory.ptr, memory.device_id
    return (*found, pointer.ptr, pointer.device_id) == expected


def _read_fields(array: Object, example: Any) -> View:
    memory, axes = array.load(_NDArray.data.offset), range(0, 8 * example.ndim, 8)
    (memory.load(_MemoryPointer.device_id.offset) & 0xFFFF_FFFF).require(example.data.device_id)
    array.member(_NDArray.dtype.offset).require_equal(example.dtype)
    shape, strides = array.load(_NDArray.shape.offset), array.load(_NDArray.strides.offset)
    array.require_at(_NDArray.shape.offset + 8, shape + 8 * example.ndim)
    words: Any = [memory.load(_MemoryPointer.ptr.offset)]
    words += tuple(map(shape.load, axes)), tuple(map(strides.load, axes)), example.dtype
    return View(*words)


class CuPyAdapter(PooledAdapter):
    def __init__(self, cupy: Any) -> None:
        self._cupy, self._current_stream = cupy, cupy.cuda.get_current_stream

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        memory = array.data
        view, ordinal = View(memory.ptr, array.shape, array.strides, array.dtype), memory.device_id
        return view, ordinal, imported(self._current_stream(ordinal).ptr), True, None

    def trace(self, array: Object, example: Any, device: Device) -> View:
        code, ordinal = array.code, example.data.device_id
        if _has_known_layout(example):
            view = _read_fields(array, example)
        else:
            (memory := array.attribute("data")).attribute("device_id").integer().require(ordinal)
            view = traced_view(array, example, memory.attribute("ptr").integer())
        if code.is_first((self, ordinal)):
            stream = code.call(self._current_stream, ordinal).attribute("ptr")
            stream.integer().require(self._current_stream(ordinal).ptr)
        return view

    def trace_address(self, array: Object) -> Word:
        return array.attribute("data").attribute("ptr").integer()

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> functools.partial[Any]:
        if call.stream == imported(self._current_stream().ptr):
            return functools.partial(self._cupy.ndarray, shape, dtype)
        streams, handle = self._cupy.cuda, 0 if call.stream == LEGACY else exported(call.stream)
        borrow = getattr(streams.Stream, "from_external", None)  # since CuPy 14
        # One object for all, since a stream-ordered pool frees on it only for as long as it lives.
        stream = borrow(Stream(handle)) if borrow else streams.ExternalStream(handle)
        return functools.partial(self._on_stream, stream, shape, dtype)

    def _on_stream(self, stream: Any, shape: Shape, dtype: np.dtype) -> Any:
        with stream:
            return self._cupy.ndarray(shape, dtype)
