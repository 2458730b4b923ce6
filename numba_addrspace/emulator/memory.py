"""The one machine of this process, and the host memory behind its regions."""

import collections
import contextlib
import ctypes
import itertools
import mmap
import weakref

import numpy as np

from numba_addrspace.emulator.machine.state import (
    BLOCK,
    DEFINED,
    FIRST_ALLOCATION,
    LOCAL_REGIONS,
    MACHINE,
    NEVER_WRITTEN,
    PEER_REGIONS,
    REGIONS,
    THREAD,
    pointer_to,
    region_of,
)
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import ALLOCATION_ALIGNMENT

# What memory holds before anything is written: NaN as a float, and -1 as an integer.
POISON = 0xFF
_NORESERVE = 0x4000  # which `mmap` names from Python 3.13

# Numbers for the variables of whichever kernel is running.
STATIC_REGIONS = range(LOCAL_REGIONS, PEER_REGIONS)


def reserve(size: int) -> np.ndarray:
    """Return zeroed bytes that take up memory only where they are touched."""
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NORESERVE)
    with contextlib.suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def aligned_bytes(size: int) -> np.ndarray:
    padded = np.zeros(size + ALLOCATION_ALIGNMENT, np.uint8)
    return padded[-padded.ctypes.data % ALLOCATION_ALIGNMENT :][:size]


def aligned_copy(contents: np.ndarray) -> np.ndarray:
    copy = aligned_bytes(contents.size)
    copy[:] = contents
    return copy


machine = reserve(MACHINE.itemsize).view(MACHINE).reshape(())


def view_at(address: int, dtype: np.dtype, count: int) -> np.ndarray:
    memory = (ctypes.c_uint8 * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)


def current_block() -> np.void:
    return view_at(int(machine["block"]), BLOCK, 1)[0]


def current_cluster() -> list[np.ndarray]:
    """Return the running block and its peers, by rank."""
    addresses = current_block()["peers"][: machine["cluster"]].tolist()
    return [view_at(address, BLOCK, 1).reshape(()) for address in addresses]


def turn_to(block: np.ndarray, number: int) -> None:
    """Make a thread that is suspended the current one, so that an error is about it."""
    thread = block["threads"][number : number + 1]
    machine["block"], machine["thread"] = block.ctypes.data, thread.ctypes.data
    machine["current"], machine["line"] = number, thread["line"][0]


def current_thread() -> np.void:
    return view_at(int(machine["thread"]), THREAD, 1)[0]


def map_region(number: int, host: np.ndarray, space: AddressSpace, line: int = 0) -> None:
    at = host.ctypes.data
    machine["regions"][number] = (pointer_to(number, at), host.size, at, space, line, 0, 0, False)


def map_shared(number: int, offset: int, size: int, line: int) -> None:
    start = pointer_to(number, offset)
    space = AddressSpace.SHARED if number in STATIC_REGIONS else AddressSpace.CLUSTER
    machine["regions"][number] = (start, size, offset, space, line, 0, 0, True)


def unmap_region(number: int) -> None:
    machine["regions"][number] = 0


_unused = itertools.count(FIRST_ALLOCATION)
_freed: collections.deque[int] = collections.deque()


class Allocation:
    """Global memory, which kernels can reach for as long as this object lives.

    Given a size, it is new, and nothing has written it. Given an array of bytes, it is those, which
    the host may write at any time, and so they all count as written. What `is_private` is a
    thread's own, from the heap: it holds no results, and no others race for it.
    """

    def __init__(self, contents: int | np.ndarray, *, is_private: bool = False) -> None:
        if isinstance(contents, np.ndarray):
            self.bytes, self._marks = contents, None
        else:
            self.bytes = aligned_bytes(contents)
            self.bytes.fill(POISON)
            self._marks = np.full(contents, NEVER_WRITTEN, np.uint8)
        # A number is used again as late as can be, so that a dangling pointer stays one.
        if (number := next(_unused)) >= REGIONS:
            if not _freed:
                raise EmulationError(
                    f"the emulator holds at most {REGIONS - FIRST_ALLOCATION} arrays"
                )
            number = _freed.popleft()
        map_region(number, self.bytes, AddressSpace.GLOBAL)
        region = machine["regions"][number]
        region["marks"] = 0 if self._marks is None else self._marks.ctypes.data
        region["is_array"] = not is_private
        self.pointer = pointer_to(number, self.bytes.ctypes.data)
        weakref.finalize(self, _free, number)


def _free(number: int) -> None:
    unmap_region(number)
    _freed.append(number)


def host_address(region: np.void, pointer: int, size: int) -> int | None:
    """Return where `size` bytes at `pointer` are kept, if they lie within `region`."""
    offset = pointer - int(region["start"])
    inside = 0 <= offset <= offset + size <= int(region["size"])
    return int(region["host"]) + offset if inside else None


def transfer(target: int, source: int, size: int) -> None:
    """Copy bytes, as the driver does. Each address is the host's, or a kernel's pointer."""
    if not size:
        return
    (to, to_marks), (at, marks) = _resolved(target, size), _resolved(source, size)
    ctypes.memmove(to, at, size)
    if to_marks:
        ctypes.memmove(to_marks, marks, size) if marks else ctypes.memset(to_marks, DEFINED, size)


def _resolved(pointer: int, size: int) -> tuple[int, int]:
    """Return the host's address of the bytes, and that of their marks if they have any."""
    if not (number := region_of(pointer)):
        return pointer, 0
    region = machine["regions"][number]
    if (address := host_address(region, pointer, size)) is None:
        raise EmulationError(f"the {size} bytes at {pointer:#x} are in no array", "bounds")
    return address, int(region["marks"]) and int(region["marks"] - region["host"]) + address
