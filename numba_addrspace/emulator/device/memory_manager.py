"""The emulated device's memory, behind numba-cuda's interface for external memory managers."""

import ctypes
import weakref
from typing import Any, NoReturn

import numpy as np
from numba import cuda

from numba_addrspace._numba import driver
from numba_addrspace._numba.driver_objects import HostVisiblePointer
from numba_addrspace.emulator.device.attributes import MEMORY_BYTES
from numba_addrspace.emulator.memory import Allocation, aligned_bytes
from numba_addrspace.types import EmulationError


class MemoryManager(cuda.HostOnlyCUDAMemoryManager):
    """It frees an array with its last reference, so that a dangling pointer is caught at once."""

    interface_version = 1

    def __init__(self, context: Any) -> None:
        super().__init__(context=context)
        self._sizes: dict[int, int] = {}  # of what is allocated, by address

    def initialize(self) -> None:
        """There is nothing to start."""

    def get_memory_info(self) -> Any:
        return cuda.MemoryInfo(MEMORY_BYTES - sum(self._sizes.copy().values()), MEMORY_BYTES)

    def memalloc(self, size: int) -> Any:
        if size > MEMORY_BYTES:
            raise _out_of_memory(size, "the emulated device")
        try:
            memory = Allocation(size)
        except MemoryError:
            raise _out_of_memory(size, "the host") from None
        self._sizes[memory.pointer] = size
        weakref.finalize(memory, self._sizes.pop, memory.pointer)
        return cuda.MemoryPointer(self.context, ctypes.c_void_p(memory.pointer), size, owner=memory)

    def memallocmanaged(self, size: int, attach_global: bool) -> Any:
        return self.memhostalloc(size, mapped=True)

    def memhostalloc(
        self, size: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> Any:
        host = aligned_bytes(size)
        return self.mempin(host, host.ctypes.data, size, mapped)

    def mempin(self, owner: Any, pointer: int, size: int, mapped: bool = False) -> Any:
        if not mapped:
            return cuda.PinnedMemory(self.context, pointer, size, owner=owner)
        window = (ctypes.c_uint8 * size).from_address(pointer)
        memory = Allocation(np.ctypeslib.as_array(window))
        return HostVisiblePointer(self.context, memory.pointer, pointer, size, (memory, owner))

    def get_ipc_handle(self, memory: Any) -> NoReturn:
        raise EmulationError("the emulator cannot share device memory between processes (CUDA IPC)")


def _out_of_memory(size: int, place: str) -> Exception:
    """Return the driver's error, which programs catch to try a smaller batch."""
    code = driver.binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    return driver.CudaAPIError(code, f"{code.name}: {place} has no room for {size} bytes")
