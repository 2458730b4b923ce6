"""The arguments of a launch that numba-cuda binds. Only the arrays' addresses are ours."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from numba_addrspace._numba import ArgumentHint, In, device_pointer, seams
from numba_addrspace._numba.kernel import flatten_argument, view_at, view_of
from numba_addrspace.compiler.dispatch.launches import (
    KernelLaunch,
    Words,
    is_emulating,
    remedy_for_gpu_array,
)
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.machine.state import region_of
from numba_addrspace.emulator.memory import Allocation, aligned_bytes
from numba_addrspace.types import EmulationError


def is_emulated(pointer: int) -> bool:
    """Tell whether an address is the emulator's, and not the host's or a GPU's."""
    return region_of(pointer) != 0


@seams.wrap_argument
def _wrap_argument(stock: Callable[..., Any], value: Any) -> Any:
    if is_emulating():
        return ArrayArgument(value)
    if hasattr(value, "__cuda_memory__") and is_emulated(device_pointer(value) or 0):
        raise EmulationError("an array that was made inside `emulate()` cannot be used on a GPU")
    return stock(value)


class ArrayArgument:
    """Stands in for the wrapper that takes an array or a record to the GPU and back."""

    def __init__(self, value: Any) -> None:
        self._copies_back = not isinstance(value, In)
        self._value = value.value if isinstance(value, ArgumentHint) else value

    def to_device(self, afterwards: list[Callable[[], None]], stream: Any) -> Any:
        value = self._value
        if interface := getattr(value, "__cuda_array_interface__", None):
            if (pointer := interface["data"][0]) and not is_emulated(pointer):
                raise EmulationError(
                    f"the emulator cannot reach the GPU memory of this {type(value).__name__}: "
                    + remedy_for_gpu_array(value)
                )
            array = value if hasattr(value, "gpu_data") else cuda.as_cuda_array(value)
            return view_of(array)

        copy = _StagedArray(np.asarray(value), self._copies_back)
        afterwards.append(copy)
        return view_at(copy.pointer, copy.array)


class _StagedArray:
    """A NumPy array in global memory, with the same strides. Calling it copies the array back."""

    def __init__(self, array: np.ndarray, copies_back: bool) -> None:
        if array.dtype.hasobject:
            raise EmulationError("the emulator cannot run on an array of Python objects")
        self.array, self._copies_back = array, copies_back and array.flags.writeable
        # Only NumPy 2 has `np.lib.array_utils.byte_bounds`, and Numba still runs on NumPy 1.
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        first = -sum(min(reach, 0) for reach in reaches) if array.size else 0
        size = sum(map(abs, reaches)) + array.itemsize if array.size else 0
        self.extent = range(array.ctypes.data - first, array.ctypes.data - first + size)
        self.allocation = Allocation(aligned_bytes(size))
        self._inside = np.ndarray(
            array.shape, array.dtype, self.allocation.bytes, first, array.strides
        )
        self._inside[...] = array
        self.pointer = self.allocation.pointer + first

    def __call__(self) -> None:
        if self._copies_back:
            self.array[...] = self._inside


def flatten_arguments(
    launch: KernelLaunch, program: Executable, afterwards: list[Any]
) -> tuple[list[int], dict[int, str]]:
    """Return a word for each of the compiled kernel's parameters, and a name for each region."""
    if isinstance(launch.args, Words):
        names = launch.args.names.items()
        return list(launch.args), {region_of(at): f"the global array `{n}`" for at, n in names}
    kernel, parts = launch.kernel, {name: list[Any]() for name in program.parameters}
    for name, argtype, value in zip(parts, kernel.argument_types, launch.args, strict=False):
        flatten_argument(kernel, argtype, value, launch.stream, afterwards, parts[name])

    words, regions = [], {}
    for name, part in [(key, item) for key in parts for item in parts[key]]:
        if isinstance(part, ctypes._SimpleCData):
            words.append(int.from_bytes(bytes(part), "little", signed=True))
            continue
        words.append(ctypes.c_int64(_redirect(int(part or 0), afterwards)).value)
        if region := region_of(words[-1]):
            regions[region] = f"the global array `{name}`"
    if len(launch.args) != len(parts) or len(words) != len(program.arguments):
        raise TypeError(f"the arguments of {program.name} do not fit {kernel.argument_types}")
    return words, regions


def _redirect(address: int, afterwards: list[Any]) -> int:
    """Turn a pointer into a NumPy argument into one into its copy."""
    for copy in afterwards:
        if isinstance(copy, _StagedArray) and address in copy.extent:
            return copy.allocation.pointer + address - copy.extent.start
    return address
