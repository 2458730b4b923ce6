"""The functions of the CUDA driver that numba-cuda's arrays, streams and events call.

A call about memory or an event is the emulator's if they are. Any other is if its thread emulates.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from numba_addrspace._numba import driver, seams
from numba_addrspace._numba.driver_objects import divert
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.streams import PER_THREAD_STREAM
from numba_addrspace.emulator.arguments import is_emulated
from numba_addrspace.emulator.device import events
from numba_addrspace.emulator.device.context import current_device
from numba_addrspace.emulator.memory import transfer
from numba_addrspace.types import EmulationError

_FILL_BYTES = 1 << 20  # that a memset copies at a time


def _emulating(*args: Any) -> bool:
    return launches.is_emulating()


def _memory_at(*positions: int) -> Callable[..., bool]:
    """An empty array has a null pointer, which could be anyone's."""

    def is_ours(*args: Any) -> bool:
        pointers = [int(args[position] or 0) for position in positions]
        return any(map(is_emulated, pointers)) if any(pointers) else launches.is_emulating()

    return is_ours


def _our_stream(stream: Any, *args: Any) -> bool:
    """Beside a GPU, any but the default streams is a real one, with real work on it."""
    is_default = int(stream) <= PER_THREAD_STREAM
    return launches.is_emulating() and (is_default or not target.has_gpu())


def _our_event(event: Any, *args: Any) -> bool:
    return events.is_emulated_event(event)


# Memory


@divert("cuMemcpyHtoD cuMemcpyHtoDAsync", _memory_at(0))
@divert("cuMemcpyDtoH cuMemcpyDtoHAsync", _memory_at(1))
def _copy(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    transfer(int(dst or 0), int(src or 0), size)


@divert("cuMemcpyDtoD cuMemcpyDtoDAsync", _memory_at(0, 1))
def _copy_on_device(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    if size and not (is_emulated(int(dst)) and is_emulated(int(src))):
        raise EmulationError("cannot copy between a GPU and the emulator: go by way of NumPy")
    _copy(dst, src, size)


@divert("cuMemsetD8 cuMemsetD8Async", _memory_at(0))
def _fill(dst: Any, byte: int, size: int, stream: Any = 0) -> None:
    pattern = np.full(min(size, _FILL_BYTES), byte & 0xFF, np.uint8)
    for start in range(0, size, _FILL_BYTES):
        transfer(int(dst) + start, pattern.ctypes.data, min(size - start, _FILL_BYTES))


@divert("cuMemGetInfo", _emulating)
def _memory_info() -> tuple[int, int]:
    return current_device().primary_context.get_memory_info()


# Streams and events


@divert("cuCtxSynchronize", _emulating)
@divert("cuStreamSynchronize", _our_stream)
@divert("cuEventSynchronize", _our_event)
def _synchronize(*waited_for: Any) -> None:
    if emulator := launches.current().emulator:
        emulator.raise_posted()


@seams.add_callback
def _call_back(stock: Callable[..., None], stream: Any, callback: Any, arg: Any = None) -> None:
    """numba-cuda 0.30 never gets as far as the driver: it reads a `value` that handles lack."""
    if not _our_stream(stream.handle):
        return stock(stream, callback, arg)
    try:
        return callback(stream, 0, arg)
    except Exception as error:  # on a GPU it is in the driver's thread, and so cannot be caught
        return warnings.warn(f"Exception in stream callback: {error}", stacklevel=3)


@divert("cuEventRecord", _our_event)
def _record(event: int, stream: Any) -> None:
    events.record(event)


divert("cuEventElapsedTime", lambda *both: any(map(_our_event, both)))(events.milliseconds_between)


@divert("cuEventQuery", _our_event)
@divert("cuStreamQuery", _our_stream)
@divert("cuStreamWaitEvent", lambda stream, event, flags: _our_event(event))
@divert("cuProfilerStart cuProfilerStop cuKernelSetAttribute", _emulating)
def _succeed(*args: Any) -> None:
    """There is never anything to wait for, to profile or to opt in to."""


# The device


@divert("cuDeviceGetCount", _emulating)
def _count() -> int:
    return 1


@divert("cuDeviceGetAttribute", _emulating)
def _attribute(attribute: Any, device: Any) -> int:
    name = driver.binding.CUdevice_attribute(attribute).name
    return getattr(current_device(), name.removeprefix("CU_DEVICE_ATTRIBUTE_"))


@divert("cuDriverGetVersion", _emulating)
def _version() -> int:
    """The driver is as new as the toolkit."""
    major, minor = cuda.runtime.get_version()
    return 1000 * major + 10 * minor
