"""The host memory of a resident block: its fibers, its shared memory and what the checks keep."""

import math

import numpy as np

from numba_addrspace.compiler.dispatch.launches import Dimensions
from numba_addrspace.emulator.machine.native import CONTEXT_BYTES, spawn
from numba_addrspace.emulator.machine.races import KINDS
from numba_addrspace.emulator.machine.state import (
    BLOCK,
    FLIGHT,
    HISTORY,
    LOCAL_REGIONS,
    REGION,
    TRACE,
)
from numba_addrspace.emulator.memory import POISON, aligned_bytes, machine, reserve, view_at
from numba_addrspace.types.hardware import LOCAL_BYTES

# What each fiber has, from low addresses to high. The odd size spreads them over the cache.
_STACK, _STACK_MARGIN = 256 << 10, 64 << 10
_ARENA = LOCAL_BYTES + (32 << 10)  # with room for Numba's temporaries
_PARTS = {
    "stack": _STACK,
    "context": CONTEXT_BYTES,
    "restart": CONTEXT_BYTES,
    "regions": LOCAL_REGIONS * REGION.itemsize,
    "arena": _ARENA,
    "arena_marks": _ARENA + 64,
}
_OFFSETS = dict(zip(_PARTS, np.cumsum([0, *_PARTS.values()]).tolist(), strict=False))
_FIBER = sum(_PARTS.values())
# A function takes its frame before it is checked, so a huge one can overrun. That ends the launch,
# and all it can have damaged is other threads' fibers, or this spare room below them.
_SPARE = 64 << 20


def new_history(size: int, granule: int) -> np.ndarray:
    """Return an empty one for that many bytes. Its traces follow it, and live as long."""
    granules = (size >> granule) + 1
    pages = reserve(HISTORY.itemsize + 2 * len(KINDS) * granules * TRACE.itemsize)
    history = pages[: HISTORY.itemsize].view(HISTORY).reshape(())
    history["traces"], history["since"] = pages.ctypes.data + HISTORY.itemsize, 1
    history["granules"], history["granule"] = granules, granule
    return history


def refined(old: np.ndarray, size: int, granule: int) -> np.ndarray:
    """Return the same history with smaller granules, each of which has its parent's traces."""
    new = new_history(size, granule)
    for name in "kinds", "values", "value", "valued_at":
        new[name] = old[name]
    planes = [
        view_at(int(each["traces"]), TRACE, 2 * len(KINDS) * int(each["granules"])).reshape(
            len(KINDS), 2, -1
        )
        for each in (old, new)
    ]
    parts = 1 << int(old["granule"]) - granule
    for kind in (kind for kind in range(len(KINDS)) if old["kinds"] >> kind & 1):
        which, parents = np.nonzero(planes[0][kind]["time"])
        for part in range(parts):
            children = np.minimum(parents * parts + part, new["granules"] - 1)
            planes[1][kind][which, children] = planes[0][kind][which, parents]
    return new


class ResidentBlock:
    """One block of a launch after another runs in it. `record` is the machine's part."""

    def __init__(self, shape: Dimensions, shared_bytes: int, thread_body: int) -> None:
        self.record = record = reserve(BLOCK.itemsize).view(BLOCK).reshape(())
        granule = int(machine["granule"])
        self._parts = {
            "shared": aligned_bytes(shared_bytes),
            "marks": aligned_bytes(shared_bytes),
            "history": new_history(shared_bytes, granule),
            "flights": np.zeros((shared_bytes >> granule) + 1, FLIGHT),
        }
        self._parts["shared"].fill(POISON)
        for name, part in self._parts.items():
            record[name] = part.ctypes.data

        threads = record["threads"][: math.prod(shape)]
        self._fibers = reserve(_SPARE + len(threads) * _FIBER)
        stacks = self._fibers.ctypes.data + _SPARE + _FIBER * np.arange(len(threads))
        for name in _PARTS.keys() - {"stack"}:
            threads[name] = stacks + _OFFSETS[name]
        threads["stack_end"], threads["arena_end"] = stacks + _STACK_MARGIN, threads["arena_marks"]
        threads["index"] = np.indices(shape[::-1]).reshape(3, -1).T[:, ::-1]
        for stack in stacks.tolist():
            spawn(stack + _OFFSETS["restart"], stack, _STACK, thread_body, machine.ctypes.data)
