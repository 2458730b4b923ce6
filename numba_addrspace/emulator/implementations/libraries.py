"""What a kernel takes from a C library: block copies, `print`, `reshape` and the heap."""

import ctypes
import re
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda

from numba_addrspace._numba import c_helpers, cgutils
from numba_addrspace.emulator.implementations.builder import HostBuilder, implements
from numba_addrspace.emulator.memory import Allocation

_CONVERSIONS = {"%d": "i4", "%lld": "i8", "%llu": "u8", "%f": "f8", "%+f": "f8", "%s": "i8"}
_MAX_DIMENSIONS = 32


@implements(r"llvm\.mem(cpy|move)\..*")
def _copy(
    host: HostBuilder, target: ir.Value, source: ir.Value, size: ir.Value, *_: ir.Value
) -> None:
    host.service("copy", target, source, size)


@implements(r"llvm\.memset\..*")
def _fill(
    host: HostBuilder, target: ir.Value, byte: ir.Value, size: ir.Value, *_: ir.Value
) -> None:
    host.service("fill", target, byte, size)


@implements("vprintf")
def _vprintf(host: HostBuilder, template: ir.Value, arguments: ir.Value) -> ir.Value:
    return host.python(_print, template, arguments)


def _print(execution: Any, template: int, arguments: int) -> None:
    def string(pointer: int) -> str:
        return execution.read(pointer).tobytes().partition(b"\0")[0].decode(errors="replace")

    def convert(match: re.Match[str]) -> str:
        nonlocal arguments
        if match[0] == "%%":
            return "%"
        if match[0] not in _CONVERSIONS:
            raise execution.error("unsupported", f"the emulator cannot print with {match[0]}")
        dtype = np.dtype(_CONVERSIONS[match[0]])
        arguments += -arguments % dtype.itemsize + dtype.itemsize
        (value,) = execution.read(arguments - dtype.itemsize, dtype.itemsize).view(dtype)
        return string(int(value)) if match[0] == "%s" else format(value, match[0].strip("%lu"))

    sys.stdout.write(re.sub(r"%[^a-zA-Z%]*l*.", convert, string(template)))


@implements("brkpt;")
def _breakpoint(host: HostBuilder) -> None:
    host.fail("trap", "the kernel reaches `breakpoint()`, and the emulator has no debugger")


@implements("numba_attempt_nocopy_reshape")
def _reshape(host: HostBuilder, *operands: ir.Value) -> ir.Value:
    return host.python(_find_strides, *operands)


def _find_strides(
    execution: Any,
    ndim: int,
    shape: int,
    strides: int,
    new_ndim: int,
    new_shape: int,
    new_strides: int,
    itemsize: int,
    fortran: int,
) -> int:
    """Numba has the same function for the CPU."""
    if max(ndim, new_ndim) > _MAX_DIMENSIONS:
        raise execution.error("unsupported", f"reshape takes at most {_MAX_DIMENSIONS} dimensions")

    def vectors(count: int, *pointers: int) -> list[int]:
        return [count, *(execution.read(pointer, 8 * count).ctypes.data for pointer in pointers)]

    old, new = vectors(ndim, shape, strides), vectors(new_ndim, new_shape, new_strides)
    signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 8)
    return signature(c_helpers["attempt_nocopy_reshape"])(*old, *new, itemsize, fortran)


class HeapStatistics:
    """The NRT's counters. They are the process's, as a GPU's are its context's."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(("alloc", "free", "mi_alloc", "mi_free"), 0)
        self.choice: bool | None = None  # if the program has made one

    @property
    def is_enabled(self) -> bool:
        return bool(cuda.config.CUDA_NRT_STATS) if self.choice is None else self.choice

    def count(self, event: str, has_meminfo: bool) -> None:
        self.counts[event] += self.is_enabled
        self.counts[f"mi_{event}"] += self.is_enabled and has_meminfo


heap_statistics = HeapStatistics()

# A block of the heap serves as its own NRT_MemInfo.
implements("NRT_MemInfo_data_fast")(lambda host, meminfo: meminfo)


@implements("NRT_(Allocate|(?P<meminfo>MemInfo)_(alloc_aligned|new_varsize(_dtor)?))")
def _new_block(host: HostBuilder, size: ir.Value, *_: ir.Value, meminfo: str | None) -> ir.Value:
    """Any block is aligned enough, and numba-cuda never calls the destructor of a list's items."""

    def allocate(execution: Any, size: int) -> int:
        heap_statistics.count("alloc", bool(meminfo))
        return _allocate(execution, size)

    return host.python(allocate, size)


def _allocate(execution: Any, size: int) -> int:
    if not 0 <= size <= execution.free_heap_bytes:
        return 0
    block = Allocation(size, is_private=True)
    execution.heap[block.pointer] = [block]  # once for each reference
    execution.free_heap_bytes -= size
    return block.pointer


@implements("NRT_(?P<change>incref|decref|Free)")
def _count_reference(host: HostBuilder, meminfo: ir.Value, *, change: str) -> None:
    def count(execution: Any, pointer: int) -> None:
        references = execution.heap.get(pointer)
        if references and change == "incref":
            references.append(references[0])
        elif references and len(references) > 1:
            references.pop()
        elif references:
            execution.free_heap_bytes += execution.heap.pop(pointer)[0].bytes.size
            heap_statistics.count("free", change == "decref")

    with host.if_then(cgutils.is_not_null(host, meminfo)):
        host.python(count, meminfo)
