"""DLPack capsules, read and written. No ownership changes hands, so their destructors clean up.

cuda.core's `StridedMemoryView` reads them too, but as of 1.3 it takes a producer's copy for
writable, where results would be lost, and it reads a capsule of any major version.
"""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple, cast

import numpy as np

from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16
from numba_addrspace.runtime.stub.bytecode import Object, UnboundError

CUDA, PINNED, MANAGED = 2, 3, 13  # the device types that a kernel can reach

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4
_VERSION = (1, 0)
_READ_ONLY, _IS_COPY = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class _Exchange(ctypes.Structure):
    """DLPack's table of C functions, which a class may have since version 1.2."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("earlier", c_void_p),
        ("for_managed_tensors", c_void_p * 3),
        ("describe", c_void_p),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_contents = _capsule_function("PyCapsule_GetPointer", c_void_p)


def tensor_in(capsule: Any) -> tuple[_Tensor, int]:
    """Return a capsule's tensor, which is valid while the capsule lives, and its flags."""
    if _is_named(capsule, b"dltensor"):
        return _Tensor.from_address(_contents(capsule, b"dltensor")), 0
    if not _is_named(capsule, b"dltensor_versioned"):
        raise TypeError(f"__dlpack__ gave {capsule!r}, and not an unused DLPack capsule")
    versioned = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    if versioned.major != _VERSION[0]:
        raise TypeError(f"__dlpack__ gave version {versioned.major}, and not {_VERSION[0]}")
    return versioned.tensor, versioned.flags


class Borrowed(NamedTuple):
    """An array's memory, for as long as `capsule` is kept."""

    view: View
    is_writable: bool
    capsule: Any


def borrow(array: Any, stream: int | None) -> Borrowed:
    """Ask for the memory of `array`. Its producer makes `stream` wait for it."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # it is from before there were versions
        capsule = array.__dlpack__(stream=stream)
    tensor, flags = tensor_in(capsule)
    is_bfloat16 = (tensor.code, tensor.bits) == (_BFLOAT, 16)
    if not (tensor.code in _KINDS or is_bfloat16) or tensor.lanes != 1 or tensor.bits % 8:
        found = f"type code {tensor.code} with {tensor.bits} bits and {tensor.lanes} lanes"
        raise TypeError(f"NumPy has no dtype for DLPack's {found}")
    dtype = BFLOAT16 if is_bfloat16 else np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    axes = range(tensor.ndim)
    shape = tuple(tensor.shape[axis] for axis in axes)
    strides = tuple(tensor.strides[a] * dtype.itemsize for a in axes) if tensor.strides else None
    view = View((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype)
    return Borrowed(view, not flags & (_READ_ONLY | _IS_COPY), capsule)


def trace(array: Object, example: Any, dtype: np.dtype) -> Any:
    """Have a binder describe an array by that table, and guard its device, rank and dtype."""
    capsule, name = getattr(example, "__dlpack_c_exchange_api__", None), b"dlpack_exchange_api"
    table = _Exchange.from_address(_contents(capsule, name)) if _is_named(capsule, name) else None
    if not (table and table.major == _VERSION[0] and table.describe):
        raise UnboundError
    seen = (c_uint64 * (ctypes.sizeof(_Tensor) // 8))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, c_void_p)(table.describe)(example, seen)

    tensor = array.code.memory([0] * len(seen))
    array.code.status(table.describe, array, tensor).require(0)
    data, device, kind, shape, strides, offset = (tensor.load(8 * n) for n in range(len(seen)))
    device.require(seen[1])
    kind.require(seen[2])
    axes = range(0, 8 * example.ndim, 8)
    steps: Any = tuple(strides.load(axis) * dtype.itemsize for axis in axes)
    extents: Any = tuple(map(shape.load, axes))
    return View(cast(int, data + offset), extents, steps, dtype)


def lend(view: View, ordinal: int, owner: Any, **options: Any) -> Any:
    """Return a capsule that keeps `owner` alive. NumPy makes it, and we correct its device."""
    capsule = view.shadow(owner).__dlpack__(**options)
    tensor, _ = tensor_in(capsule)
    tensor.device_type, tensor.device_id, tensor.data = CUDA, ordinal, view.pointer
    return capsule
