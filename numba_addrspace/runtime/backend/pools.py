"""Pools of scratch memory. They are ours, so their settings change nobody else's."""

import contextlib
import threading
import time
from collections import defaultdict
from typing import Any, Protocol

from cuda.bindings import driver

from numba_addrspace.compiler.concurrency import once
from numba_addrspace.runtime.backend import lifetimes
from numba_addrspace.runtime.backend.driver_calls import (
    checked,
    device_attribute,
    is_capturing,
    sparing_captures,
)

_KEPT_SHARE = 4  # past a quarter of the memory, a pool shrinks at a synchronisation
IDLE_SECONDS = 0.5  # to map memory again takes milliseconds, so a loop should not have to
_LARGE_BYTES = 1 << 20  # a pool that has held nothing so large stays small
_NAMES = driver.CUmemPool_attribute

_retired: dict[int, list[Any]] = defaultdict(list)  # by GPU


class Pool(Protocol):
    """Scratch memory on one GPU. Any streams and threads may share it."""

    @property
    def reserved_bytes(self) -> int:
        """What it holds, in use or not."""

    def allocate(self, nbytes: int, stream: int) -> int:
        """Return memory that is ready for what is queued next."""

    def free(self, pointer: int, stream: int) -> None:
        """Take memory back, once all that has been queued is done."""

    def retire(self) -> None:
        """Give back what is idle now, and the rest after its use."""


def new_pool(ordinal: int, is_shared: bool = False) -> Pool:
    """Return one on the GPU with this number. The one that all calls share empties when idle."""
    if not device_attribute(ordinal, "MEMORY_POOLS_SUPPORTED"):
        return _Synchronous()
    return _SelfTrimming(ordinal) if is_shared else _StreamOrdered(ordinal)


class _Synchronous:
    """For a GPU with no memory pools, as some virtual ones are. To free, the host has to wait."""

    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}

    @property
    def reserved_bytes(self) -> int:
        return sum(self._sizes.copy().values())

    def allocate(self, nbytes: int, stream: int) -> int:
        if is_capturing(stream):
            raise RuntimeError(
                "this GPU has no memory pools, so another library cannot capture a call that needs "
                'scratch memory: use nas.Context(backend="graph")'
            )
        self._sizes[pointer := int(checked(driver.cuMemAlloc(nbytes)))] = nbytes
        return pointer

    def free(self, pointer: int, stream: int) -> None:
        del self._sizes[pointer]
        checked(driver.cuStreamSynchronize(stream))
        checked(driver.cuMemFree(pointer))

    def retire(self) -> None:
        """Nothing is idle."""


class _StreamOrdered:
    """The driver's."""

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
        reserved = _NAMES.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        return int(checked(driver.cuMemPoolGetAttribute(self.handle, reserved)))

    def allocate(self, nbytes: int, stream: int) -> int:
        return int(checked(driver.cuMemAllocFromPoolAsync(nbytes, self.handle, stream)))

    def free(self, pointer: int, stream: int) -> None:
        checked(driver.cuMemFreeAsync(pointer, stream))

    def retire(self) -> None:
        """What is in use goes back at the first synchronisation after that.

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


class _SelfTrimming(_StreamOrdered):
    """The driver's, with a thread that gives its memory back once nobody asks for any."""

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self._is_in_use = threading.Event()
        self._large: set[int] = set()

    def allocate(self, nbytes: int, stream: int) -> int:
        pointer = super().allocate(nbytes, stream)
        if nbytes >= _LARGE_BYTES:
            self._large.add(pointer)
        if not self._is_in_use.is_set():
            self._is_in_use.set()
            _start_trimming(self)
        return pointer

    def free(self, pointer: int, stream: int) -> None:
        """The driver counts memory as in use until the host has waited for its free."""
        is_large = pointer in self._large
        self._large.discard(pointer)
        super().free(pointer, stream)
        if is_large and not is_capturing(stream):
            lifetimes.hold((), stream)  # whose thread does that

    def trim_when_idle(self) -> None:
        while self._is_in_use.wait():
            self._is_in_use.clear()
            with contextlib.suppress(RuntimeError), sparing_captures():  # the GPU may be lost
                while self.reserved_bytes:  # some of which queued work may still need
                    time.sleep(IDLE_SECONDS)
                    if self._is_in_use.is_set():
                        break
                    checked(driver.cuMemPoolTrimTo(self.handle, 0))


@once
def _start_trimming(pool: _SelfTrimming) -> None:
    threading.Thread(target=pool.trim_when_idle, name=__name__, daemon=True).start()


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
