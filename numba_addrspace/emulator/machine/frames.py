"""A thread's local memory: a stack of regions, in which an empty one begins each call."""

from numba_addrspace.emulator.machine import state
from numba_addrspace.emulator.machine.native import (
    memset,
    native,
    pause,
    region_at,
    service,
    subroutine,
    thread_at,
)
from numba_addrspace.emulator.machine.state import (
    DEFINED,
    LOCAL_REGIONS,
    NEVER_WRITTEN,
    REGION,
    Machine,
    Pause,
    Region,
    Thread,
)
from numba_addrspace.types import AddressSpace

pointer_to = native(state.pointer_to)
_REGION_BYTES = REGION.itemsize


@native
def local_region(m: Machine, thread: Thread, number: int) -> Region:
    return region_at(thread.regions + number * _REGION_BYTES)


@subroutine
def push_region(m: Machine, size: int, align: int, is_array: bool) -> int:
    thread = thread_at(m.thread)
    host = (thread.arena_top + align - 1) & -align
    if thread.locals == LOCAL_REGIONS or size > thread.arena_end - host:
        pause(m, Pause.STACK)
    region = local_region(m, thread, thread.locals)
    region.start, region.line = pointer_to(thread.locals, host), m.line
    region.size, region.host, region.space = size, host, AddressSpace.LOCAL.value
    region.marks = thread.arena_marks + host - thread.arena
    if size:
        memset(region.marks, NEVER_WRITTEN if is_array else DEFINED, size)
    thread.locals, thread.arena_top = thread.locals + 1, host + size
    return region.start


@service
def allocate_array(m: Machine, size: int, align: int) -> int:
    return push_region(m, size, align, True)


@service
def allocate_temporary(m: Machine, size: int, align: int) -> int:
    return push_region(m, size, align, False)


@service
def enter(m: Machine, stack_pointer: int) -> int:
    """Begin a call, and return the frame to `leave`."""
    if stack_pointer < thread_at(m.thread).stack_end:
        pause(m, Pause.STACK)
    push_region(m, 0, 1, False)
    return thread_at(m.thread).locals - 1


@service
def leave(m: Machine, frame: int) -> None:
    thread = thread_at(m.thread)
    region = local_region(m, thread, frame)
    thread.locals, thread.arena_top, m.line = frame, region.host, region.line
