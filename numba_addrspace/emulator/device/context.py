"""The emulated device and its one context, as subclasses of numba-cuda's."""

import uuid
from typing import Any, NoReturn

from numba_addrspace._numba import Stream, driver
from numba_addrspace.compiler import concurrency, target
from numba_addrspace.compiler.dispatch.streams import DEFAULT_STREAM
from numba_addrspace.emulator.device import events
from numba_addrspace.emulator.device.attributes import device_attributes
from numba_addrspace.emulator.device.memory_manager import MemoryManager
from numba_addrspace.types import EmulationError


class _NoAttributeError(EmulationError, AttributeError):
    """So that `hasattr` works."""


class EmulatedDevice(driver.Device):
    id = 0
    uuid = f"GPU-{uuid.UUID(int=0)}"

    def __init__(self, cc: target.ComputeCapability) -> None:
        self.__dict__.update(device_attributes(cc))
        self.compute_capability = cc
        self.name = "Emulated H100" if cc == target.HOPPER else "Emulated sm_{}{}".format(*cc)
        self.primary_context = EmulatedContext(self)

    def __getattr__(self, name: str) -> NoReturn:
        raise _NoAttributeError(f"the emulated device has no attribute {name}")

    def reset(self) -> None:
        """Its arrays live for as long as Python refers to them."""

    release_primary_context = reset


class EmulatedContext(driver.Context):
    def __init__(self, device: EmulatedDevice) -> None:
        super().__init__(device, driver.binding.CUcontext(0))
        self.memory_manager = MemoryManager(self)

    def push(self) -> None:
        """It is current wherever the emulator is."""

    pop = reset = push

    def create_stream(self) -> Any:
        """All streams are one. This name for it does no harm if it ever reaches a GPU."""
        return Stream(driver.binding.CUstream(DEFAULT_STREAM))

    def create_event(self, timing: bool = True) -> Any:
        return events.new_event(timing)

    def get_active_blocks_per_multiprocessor(
        self, func: Any, blocksize: int, memsize: int, flags: int | None = None
    ) -> int:
        return func.resident_blocks(blocksize, memsize)

    def get_max_potential_block_size(
        self, func: Any, b2d_func: Any, memsize: int, blocksizelimit: int, flags: int | None = None
    ) -> tuple[Any, int]:
        """numba-cuda gives a status and the largest block, whatever is asked."""
        return driver.binding.CUresult.CUDA_SUCCESS, func.attrs.maxthreads

    def can_access_peer(self, peer_device: int) -> bool:
        return False

    def create_module_image(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise EmulationError("the emulator cannot load PTX or a cubin: it runs Numba's kernels")


_device_of = concurrency.once(EmulatedDevice)


def current_device() -> EmulatedDevice:
    """Return the device of the architecture that this thread emulates."""
    return _device_of(target.current())
