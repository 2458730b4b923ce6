"""What we keep in a CUDA context for as long as it lives: workspaces, and slots to read back."""

import mmap

import numpy as np
from cuda.bindings import driver

from numba_addrspace.compiler import concurrency
from numba_addrspace.compiler.dispatch.streams import LEGACY, exported
from numba_addrspace.runtime.backend.driver_calls import checked, sparing_captures
from numba_addrspace.runtime.backend.readback_slots import ReadbackSlots
from numba_addrspace.runtime.backend.workspaces import WORKSPACE_BYTES, Workspace

MOST_WORKSPACES = 32  # the driver does not say when a stream is destroyed, so none is ever freed
_FLAGS = driver.CU_MEMHOSTREGISTER_PORTABLE | driver.CU_MEMHOSTREGISTER_DEVICEMAP


class ContextMemory:
    """The driver frees and unregisters it all with the context."""

    def __init__(self, context_id: int) -> None:
        self.context_id, self.readback_slots = context_id, ReadbackSlots(self._map)
        self._workspaces: dict[int | None, Workspace] = {}
        self._mappings: list[mmap.mmap] = []  # ours, so that they can be read after a reset

    def workspace(self, stream: int) -> Workspace | None:
        """Return that of a stream which is not being captured, if it is the legacy one or fits."""
        key = None if stream == LEGACY else stream_id(stream)
        with _lock():
            has_room = key is None or len(self._workspaces) < MOST_WORKSPACES
            if has_room and key not in self._workspaces:
                try:
                    with sparing_captures():
                        pointer = int(checked(driver.cuMemAlloc(WORKSPACE_BYTES)))
                except MemoryError:  # the call's own library may still have some in its pool
                    return None
                self._workspaces[key] = Workspace(pointer)
            return self._workspaces.get(key)

    def _map(self, nbytes: int) -> tuple[np.ndarray, int]:
        memory = np.frombuffer(mapping := mmap.mmap(-1, nbytes), np.uint8)
        with sparing_captures():
            checked(driver.cuMemHostRegister(memory.ctypes.data, nbytes, _FLAGS))
            self._mappings.append(mapping)
            return memory, int(checked(driver.cuMemHostGetDevicePointer(memory.ctypes.data, 0)))


_by_handle: dict[int, ContextMemory] = {}
_lock = concurrency.Lock()


def of_current_context() -> ContextMemory:
    """A handle with a new id shows that its earlier context is dead, so that one is forgotten."""
    handle = int(checked(driver.cuCtxGetCurrent()))
    context_id = int(checked(driver.cuCtxGetId(driver.CUcontext(0))))
    with _lock():
        if handle not in _by_handle or _by_handle[handle].context_id != context_id:
            _by_handle[handle] = ContextMemory(context_id)
        return _by_handle[handle]


def stream_id(stream: int) -> int:
    """Return what tells a stream from all others with its handle. To ask would spoil its capture.

    Handles are used again, and that of the per-thread stream names another in each thread.
    """
    return int(checked(driver.cuStreamGetId(exported(stream))))
