"""Stream-ordered pools of scratch memory. They are ours, so their settings change nobody else's."""

from collections import defaultdict
from typing import Any

from cuda.bindings import driver

from numba_addrspace.runtime.graphs import sparing_captures
from numba_addrspace.runtime.launching import checked

_KEPT_SHARE = 4  # past a quarter of the memory, a pool shrinks at a synchronisation
_NAMES = driver.CUmemPool_attribute

_retired: dict[int, list[Any]] = defaultdict(list)  # by GPU


class Pool:
    """One on the GPU with this number. Any streams and threads may share it."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        try:
            self.handle = _retired[ordinal].pop()
        except IndexError:
            self.handle = _create(ordinal)
        total = checked(driver.cuDeviceTotalMem(checked(driver.cuDeviceGet(ordinal))))
        checked(self._keep(total // _KEPT_SHARE))

    @property
    def reserved_bytes(self) -> int:
        """What it holds, in use or not."""
        reserved = _NAMES.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        return int(checked(driver.cuMemPoolGetAttribute(self.handle, reserved)))

    def retire(self) -> None:
        """Give back what is idle now, and the rest at the first synchronisation after its use.

        The empty pool waits for its next owner. The driver promises that one can be destroyed while
        frees are still queued, but that of CUDA 13.0 then crashes now and again.
        """
        with sparing_captures():
            self._keep(0)
            driver.cuMemPoolTrimTo(self.handle, 0)
        _retired[self._ordinal].append(self.handle)

    def _keep(self, nbytes: int) -> Any:
        threshold = _NAMES.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        return driver.cuMemPoolSetAttribute(self.handle, threshold, driver.cuuint64_t(nbytes))


def _create(ordinal: int) -> Any:
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    pool = checked(driver.cuMemPoolCreate(properties))
    # It would make one stream wait for another, to reuse what that has freed.
    waiting = _NAMES.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES
    checked(driver.cuMemPoolSetAttribute(pool, waiting, 0))
    return pool
