"""A tensor map's 128 bytes: the driver's `CUtensorMap`, and the emulator's own."""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from numba_addrspace.runtime.abi.parameters import Parameter
from numba_addrspace.runtime.abi.tensor_maps import outer_strides
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.backend.driver_calls import entry_point, fail
from numba_addrspace.runtime.stub.bytecode import Bytecode, Word
from numba_addrspace.runtime.stub.interpreter import WIDE_ARGUMENTS, Opcode
from numba_addrspace.types.tensor import map_types
from numba_addrspace.types.tensor.map_types import MAP_ALIGNMENT, MAP_BYTES

_ENCODE = "cuTensorMapEncodeTiled"
_ROOM = [0] * ((MAP_BYTES + MAP_ALIGNMENT) // 8)  # in words, wherever they start
_BLACKWELL = range(10, 13)  # its major compute capabilities


def encoded(parameter: Parameter, view: View, cc: tuple[int, int], kept: list[Any]) -> int:
    """Return the address of the driver's map, which is good for as long as `kept` is."""

    def memory(words: Sequence[int]) -> int:
        kept.append(block := (ctypes.c_uint64 * len(words))(*words))
        return ctypes.addressof(block)

    arguments = _arguments(parameter, view, memory)
    if status := _function(entry_point(_ENCODE))(*arguments):
        fail(status)
    if cc[0] in _BLACKWELL:
        ctypes.c_int64.from_address(arguments[0] + 8).value &= _second_word_mask(view)
    return arguments[0]


def trace_encoding(
    code: Bytecode, parameter: Parameter, view: View, cc: tuple[int, int]
) -> tuple[Word, Word]:
    """Have a binder do the same, for a view of `SymbolicInt`s. Return the driver's status too."""
    arguments = _arguments(parameter, view, code.memory)
    target, status = arguments[0], code.wide_status(entry_point(_ENCODE), arguments)
    if cc[0] in _BLACKWELL:
        mended = code.emit(Opcode.AND, target.load(8), _second_word_mask(view))
        code.native("memcpy", target + 8, code.memory([mended]), 8)
    return target, status


def _second_word_mask(view: View) -> Any:
    """Clear bit 85 for an array of under 128 KiB, with which TMA may fault on Blackwell.

    See https://github.com/triton-lang/triton/issues/10442. Delete this when every driver that we
    support encodes those properly.
    """
    steps = zip(view.shape, view.strides, strict=True)
    span = sum((n - 1) * stride for n, stride in steps) + view.dtype.itemsize
    return -1 - (span < 128 << 10) * (1 << 21)


@functools.cache
def _function(address: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * WIDE_ARGUMENTS)(address)


def _arguments(parameter: Parameter, view: View, memory: Callable[[Any], Any]) -> list[Any]:
    """The driver counts axes from the last."""
    element, box, steps, options = _constants(parameter)
    target = (memory(_ROOM) + (MAP_ALIGNMENT - 1)) & -MAP_ALIGNMENT
    extents, strides = memory(view.shape[::-1]), memory([*outer_strides(view)[::-1], 0])
    array = element, len(view.shape), view.pointer, extents, strides
    return [target, *array, memory(box), memory(steps), *options]


@functools.lru_cache(maxsize=256)
def _constants(parameter: Parameter) -> tuple[int, Sequence[int], Sequence[int], Sequence[int]]:
    dtype, declared = parameter.dtype, parameter.map_type
    kinds, prefix = driver.CUtensorMapDataType, "CU_TENSOR_MAP_DATA_TYPE_"
    bits = getattr(kinds, f"{prefix}UINT{8 * dtype.itemsize}")  # which serve for any other dtype
    swizzle = f"{declared.swizzle}B" if declared.swizzle else "NONE"
    options = (
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,  # which gives zeros
    )
    box, steps = _in_pairs(declared.instruction_box[::-1]), _in_pairs([1] * declared.ndim)
    return int(getattr(kinds, prefix + dtype.name.upper(), bits)), box, steps, [*map(int, options)]


def _in_pairs(numbers: Sequence[int]) -> Sequence[int]:
    """Return the words that hold an array of uint32."""
    padded = struct.pack(f"{len(numbers)}I0Q", *numbers)
    return struct.unpack(f"{len(padded) // 8}Q", padded)


def emulated_map(parameter: Parameter, view: View) -> np.ndarray:
    """Return the bytes of the emulator's map."""
    declared, words = parameter.map_type, np.zeros(MAP_BYTES // 8, np.int64)
    fields = {
        map_types.POINTER: [view.pointer],
        map_types.FORMAT: [parameter.dtype.itemsize | declared.ndim << 8 | declared.swizzle << 16],
        map_types.EXTENTS: view.shape[::-1],
        map_types.STRIDES: outer_strides(view)[::-1],
        map_types.BOX: declared.instruction_box[::-1],
    }
    for start, values in fields.items():
        words[start : start + len(values)] = values
    return words.view(np.uint8)
