"""From a kernel's pointer to host memory, by way of every check."""

from numba_addrspace.emulator.machine import state
from numba_addrspace.emulator.machine.banks import note_request
from numba_addrspace.emulator.machine.native import (
    checking,
    memcmp,
    memmove,
    memset,
    native,
    pause,
    service,
)
from numba_addrspace.emulator.machine.races import check_shared
from numba_addrspace.emulator.machine.state import LOCAL_REGIONS, AccessKind, Machine, Pause
from numba_addrspace.types import AddressSpace

pointer_to, region_of = native(state.pointer_to), native(state.region_of)


@native
def region_number(m: Machine, pointer: int) -> int:
    """As `region_of`, but 0 too for a local array whose function has returned."""
    number = region_of(pointer)
    returned = m.threads[m.current].locals <= number < LOCAL_REGIONS
    return 0 if returned else number


@native
def locate(
    m: Machine, pointer: int, size: int, align: int, space: int, access: int, stored: int
) -> int:
    """Return the host address for an access. `stored` is that of the new bytes, for a store."""
    thread, number = m.threads[m.current], region_number(m, pointer)
    region = thread.regions[number] if number < LOCAL_REGIONS else m.regions[number]
    offset = pointer - region.start
    inside = 0 <= size <= region.size and 0 <= offset <= region.size - size
    in_space = space == region.space or space == AddressSpace.GENERIC
    allowed = in_space and m.legal[access] >> region.space & 1 != 0
    for place, detail in enumerate((pointer, size, align, space, access, number)):
        thread.details[place] = detail

    if not allowed and region.size > 0 and checking(m, Pause.SPACE):
        pause(m, Pause.SPACE)
    if not inside:
        if checking(m, Pause.BOUNDS) or not 0 <= size <= m.nowhere.nbytes:
            pause(m, Pause.BOUNDS)
        memset(m.nowhere.ctypes.data, 0, size)
        return m.nowhere.ctypes.data
    if pointer & (align - 1) and checking(m, Pause.ALIGNMENT):
        pause(m, Pause.ALIGNMENT)

    host = region.host + offset
    if region.space == AddressSpace.SHARED and size > 0:
        unchanged = access == AccessKind.STORE and stored != 0 and memcmp(host, stored, size) == 0
        check_shared(m, host - m.shared, size, align, access, unchanged)
        note_request(m, host - m.shared, size, align, access)
    if access > AccessKind.STORE:  # an atomic can order what follows it, but not itself
        m.now += 1
        thread.acquired = m.now
    return host


@service
def reach(m: Machine, pointer: int, size: int, align: int, space: int, access: int) -> int:
    """Return the host address at which the kernel is to do a load or an atomic."""
    return locate(m, pointer, size, align, space, access, 0)


@service
def store(m: Machine, pointer: int, size: int, align: int, space: int, value: int) -> None:
    """Store the bytes at the host address `value`, or zeros if that is null."""
    host = locate(m, pointer, size, align, space, AccessKind.STORE, value)
    memmove(host, value, size) if value else memset(host, 0, size)


@service
def copy(m: Machine, target: int, source: int, size: int) -> None:
    if size:
        value = locate(m, source, size, 1, AddressSpace.GENERIC, AccessKind.LOAD, 0)
        memmove(
            locate(m, target, size, 1, AddressSpace.GENERIC, AccessKind.STORE, value), value, size
        )


@service
def fill(m: Machine, target: int, byte: int, size: int) -> None:
    if size:
        memset(locate(m, target, size, 1, AddressSpace.GENERIC, AccessKind.STORE, 0), byte, size)


@service
def space_at(m: Machine, pointer: int) -> int:
    """As on a GPU, whatever lies in no other space counts as global."""
    number = region_number(m, pointer)
    if 0 < number < LOCAL_REGIONS:
        return AddressSpace.LOCAL.value
    return m.regions[number].space or AddressSpace.GLOBAL.value


@native
def push_region(m: Machine, size: int, align: int) -> int:
    thread = m.threads[m.current]
    host = (thread.arena_top + align - 1) & -align
    if thread.locals == LOCAL_REGIONS or size > thread.arena_end - host:
        pause(m, Pause.STACK)
    region = thread.regions[thread.locals]
    region.start, region.line = pointer_to(thread.locals, host), m.line
    region.size, region.host, region.space = size, host, AddressSpace.LOCAL.value
    thread.locals, thread.arena_top = thread.locals + 1, host + size
    return region.start


@service
def allocate_local(m: Machine, size: int, align: int) -> int:
    return push_region(m, size, align)


@service
def enter(m: Machine, stack_pointer: int) -> int:
    """Begin a call, and return the frame to `leave`."""
    if stack_pointer < m.threads[m.current].stack_end:
        pause(m, Pause.STACK)
    push_region(m, 0, 1)
    return m.threads[m.current].locals - 1


@service
def leave(m: Machine, frame: int) -> None:
    thread = m.threads[m.current]
    thread.locals, thread.arena_top = frame, thread.regions[frame].host
    m.line = thread.regions[frame].line
