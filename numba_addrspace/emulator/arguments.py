"""A launch's arguments. numba-cuda flattens them as ever; only the arrays' addresses are ours."""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda

from numba_addrspace._numba import ArgumentHint, In
from numba_addrspace.compiler.launches import Launch
from numba_addrspace.emulator.memory import Allocation, region_of
from numba_addrspace.emulator.program import Program
from numba_addrspace.types import EmulationError


class ArrayArgument:
    """Stands in for the wrapper that takes an array or a record to the GPU and back."""

    def __init__(self, value: Any) -> None:
        self._copies_back = not isinstance(value, In)
        self._value = value.value if isinstance(value, ArgumentHint) else value

    def to_device(self, afterwards: list[Callable[[], None]], stream: Any) -> Any:
        value = self._value
        if interface := getattr(value, "__cuda_array_interface__", None):
            if (pointer := interface["data"][0]) and region_of(pointer) is None:
                raise EmulationError(
                    f"the emulator cannot reach the GPU memory of this {type(value).__name__}: "
                    "pass a NumPy array, or call `cuda.to_device` inside `emulate()`"
                )
            array = value if hasattr(value, "gpu_data") else cuda.as_cuda_array(value, sync=False)
            return array._strided_memory_view_shim

        copy = _Copy(np.asarray(value), self._copies_back)
        afterwards.append(copy)
        return copy


class _Copy:
    """A NumPy array in global memory, with the same strides. Calling it copies the array back."""

    def __init__(self, array: np.ndarray, copies_back: bool) -> None:
        if array.dtype.hasobject:
            raise EmulationError("the emulator cannot run on an array of Python objects")
        self.array, self._copies_back = array, copies_back and array.flags.writeable
        low, high = np.lib.array_utils.byte_bounds(array) if array.size else (0, 0)
        self.extent, first = range(low, high), array.ctypes.data - low if array.size else 0
        self.allocation = Allocation(high - low, poisoned=False)
        self._inside = np.ndarray(
            array.shape, array.dtype, self.allocation.bytes, first, array.strides
        )
        self._inside[...] = array

        self.ptr, self.size = self.allocation.pointer + first, array.size
        self.shape, self.dtype = array.shape, array.dtype
        self._layout = SimpleNamespace(
            strides_in_bytes=array.strides, is_contiguous_c=True, is_contiguous_f=True
        )

    def __call__(self) -> None:
        if self._copies_back:
            self.array[...] = self._inside


def pass_arguments(launch: Launch, program: Program, afterwards: list[Any]) -> dict[int, str]:
    """Fill in `program.arguments`, and return what to call each region that they lead to."""
    kernel, flattened = launch.kernel, []
    for name, argtype, value in zip(
        program.parameters, kernel.argument_types, launch.args, strict=False
    ):
        parts: list[Any] = []
        kernel._prepare_args(argtype, value, launch.stream, afterwards, parts)
        flattened += [(name, argtype, part) for part in parts]
    if len(launch.args) != len(kernel.argument_types) or len(flattened) != len(program.arguments):
        raise TypeError(f"the arguments of {program.name} do not fit {kernel.argument_types}")

    names = {}
    for place, (name, _, part) in enumerate(flattened):
        if isinstance(part, ctypes._SimpleCData):
            word = int.from_bytes(bytes(part), "little", signed=True)
        else:
            word = _redirect(int(part or 0), afterwards)
        program.arguments[place] = ctypes.c_int64(word).value
        if (region := region_of(word)) is not None:
            names[region] = f"the global array `{name}`"
    return names


def _redirect(address: int, afterwards: list[Any]) -> int:
    """Turn a pointer into a NumPy argument into one into its copy."""
    for copy in afterwards:
        if isinstance(copy, _Copy) and address in copy.extent:
            return copy.allocation.pointer + address - copy.extent.start
    return address
