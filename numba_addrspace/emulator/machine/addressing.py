"""From a kernel's pointer to host memory, by way of every check."""

from numba_addrspace.emulator.machine import state
from numba_addrspace.emulator.machine.definedness import (
    count_unwritten,
    is_defined,
    refuse_taint,
    set_marks,
    taint_of,
)
from numba_addrspace.emulator.machine.flights import refuse_flights
from numba_addrspace.emulator.machine.frames import local_region
from numba_addrspace.emulator.machine.native import (
    MIXER,
    block_at,
    checking,
    digest_of,
    history_at,
    memcmp,
    memmove,
    memset,
    native,
    pause,
    service,
    subroutine,
    suspend,
    thread_at,
)
from numba_addrspace.emulator.machine.peers import visit
from numba_addrspace.emulator.machine.races import STORED, check_global, check_shared, refuse_races
from numba_addrspace.emulator.machine.requests import note_request
from numba_addrspace.emulator.machine.state import (
    DEFINED,
    LOCAL_REGIONS,
    NEVER_WRITTEN,
    ROUNDS,
    AccessKind,
    Agent,
    Block,
    Machine,
    Pause,
    Region,
    Sink,
    State,
)
from numba_addrspace.types import AddressSpace

region_of = native(state.region_of)


@native
def region_number(m: Machine, pointer: int) -> int:
    """As `region_of`, but 0 too for a local array whose function has returned."""
    number = region_of(pointer)
    return 0 if thread_at(m.thread).locals <= number < LOCAL_REGIONS else number


@subroutine
def refuse_unwritten_shared(
    m: Machine, block: Block, offset: int, size: int, is_padded: bool
) -> None:
    if count_unwritten(m, block.marks + offset, size) < (size if is_padded else 1):
        return
    # Mostly a barrier is missing, and the writer is just behind. Give every warp a turn.
    for _ in range((ROUNDS + 1) * (1 if m.cluster == 1 else 4 * m.cluster)):
        suspend(m, State.READY)
    refuse_flights(m, block, offset, size, False)
    for granule in range(offset >> m.granule, (offset + size - 1 >> m.granule) + 1):
        refuse_races(m, history_at(block.history), granule, 1 << STORED)
    pause(m, Pause.UNWRITTEN)


@subroutine
def communicate(m: Machine, region: Region, offset: int, size: int, access: int) -> None:
    """Before an atomic in global memory: let other blocks get ahead, and notice a spin."""
    if not block_at(m.block).has_communicated:
        block_at(m.block).has_communicated = m.is_yielding = True
        suspend(m, State.READY)
    m.has_communicated = True
    if access == AccessKind.ATOMIC or access >= AccessKind.SWAP:
        polls, place = thread_at(m.thread).polls, (region.start + offset) * MIXER
        digest = place + digest_of(m, region.host + offset, size)
        m.is_waiting |= polls[place >> 62 & 3] == digest
        polls[place >> 62 & 3] = digest


@native
def locate_inline(
    m: Machine,
    pointer: int,
    size: int,
    align: int,
    space: int,
    access: int,
    stored: int,
    taint: int,
) -> int:
    """Return the host address for an access, and leave the taint of what it reads in `m.taint`.

    A store gives the address of its bytes in `stored`, if it has them, and their `taint`.
    """
    thread, number = thread_at(m.thread), region_number(m, pointer)
    region = local_region(m, thread, number) if number < LOCAL_REGIONS else m.regions[number]
    offset = pointer - region.start
    inside = 0 <= size <= region.size and 0 <= offset <= region.size - size
    in_space = space == region.space or space == AddressSpace.GENERIC
    allowed = in_space and m.legal[access] >> region.space & 1 != 0
    details = thread.details
    details[0], details[1], details[2] = pointer, size, align
    details[3], details[4], details[5] = space, access, number

    m.taint = DEFINED
    if not allowed and region.size > 0 and checking(m, Pause.SPACE):
        pause(m, Pause.SPACE)
    if not inside:
        if checking(m, Pause.BOUNDS) or not 0 <= size <= m.nowhere.nbytes:
            pause(m, Pause.BOUNDS)
        memset(m.nowhere.ctypes.data, 0, size)
        return m.nowhere.ctypes.data
    if pointer & (align - 1) and checking(m, Pause.ALIGNMENT):
        pause(m, Pause.ALIGNMENT)

    is_peers = region.space == AddressSpace.CLUSTER
    is_shared = region.space == AddressSpace.SHARED or is_peers
    is_counted = thread.agent == Agent.THREAD and not is_peers
    is_result = region.space == AddressSpace.GLOBAL and region.is_array != 0
    host, marks = region.host + offset, region.marks and region.marks + offset
    place = host  # in shared memory
    owner = block_at(visit(m, number, access) if is_peers else m.block)
    if is_shared:
        host, marks = owner.shared + place, owner.marks + place
    if size == 0:
        return host
    if is_result and access > AccessKind.STORE:
        communicate(m, region, offset, size, access)
    if is_shared and m.has_flights and checking(m, Pause.RACE):
        refuse_flights(m, owner, place, size, AccessKind.STORE <= access < AccessKind.OBSERVE)

    is_new = marks != 0 and not is_defined(m, marks, size)
    only_writes = access == AccessKind.STORE or access == AccessKind.EXCHANGE
    if is_new and not only_writes and checking(m, Pause.UNWRITTEN):
        if is_shared:  # wider than its alignment, it is a struct or a copy
            is_padded = access == AccessKind.RECORD or size > align
            refuse_unwritten_shared(m, owner, place, size, is_padded)
        m.taint = taint_of(m, number, region, offset, size, marks)
        if AccessKind.STORE < access < AccessKind.OBSERVE:
            refuse_taint(m, m.taint, Sink.ATOMIC)

    if is_shared:
        if checking(m, Pause.RACE):
            is_unchanged = stored != 0 and memcmp(host, stored, size) == 0
            check_shared(m, owner, place, size, access, is_unchanged)
    elif is_result:
        refuse_taint(m, DEFINED if m.only_moves else taint, Sink.STORE)
        taint = NEVER_WRITTEN if taint else DEFINED  # a read's number lasts for one launch
        if checking(m, Pause.RACE):
            check_global(m, region, offset, size, access, stored, is_new)
    if is_counted and (is_shared or is_result):
        base = region.host if is_shared else region.start
        note_request(m, number, region.space, base, offset, size, align, access)

    if marks and (is_new or taint) and AccessKind.STORE <= access < AccessKind.OBSERVE:
        set_marks(m, marks, size, taint)
    if access == AccessKind.ATOMIC or access >= AccessKind.SWAP:  # it orders only what follows it
        m.now += 1
        thread.acquired = m.now
    return host


@subroutine
def locate(
    m: Machine,
    pointer: int,
    size: int,
    align: int,
    space: int,
    access: int,
    stored: int,
    taint: int,
) -> int:
    """Only a load is frequent enough to have a copy of its own."""
    return locate_inline(m, pointer, size, align, space, access, stored, taint)


@subroutine
def store_repeated(m: Machine, pointer: int, size: int, align: int, space: int, byte: int) -> None:
    stored = m.repeated.ctypes.data if 0 <= size <= m.repeated.nbytes else 0
    if stored:  # so that the checks can tell whether it changes anything
        memset(stored, byte, size)
    memset(locate(m, pointer, size, align, space, AccessKind.STORE, stored, DEFINED), byte, size)


@service
def reach(m: Machine, pointer: int, size: int, align: int, space: int, access: int) -> int:
    """Return the host address at which the kernel is to do a load or an atomic."""
    return locate_inline(m, pointer, size, align, space, access, 0, DEFINED)


@service
def store(
    m: Machine, pointer: int, size: int, align: int, space: int, value: int, taint: int
) -> None:
    """Store the bytes at the host address `value`, or zeros if that is null."""
    if value:
        memmove(locate(m, pointer, size, align, space, AccessKind.STORE, value, taint), value, size)
    else:
        store_repeated(m, pointer, size, align, space, 0)


@service
def clear_array(m: Machine, pointer: int) -> None:
    """Numba zeroes a local array as it allocates it. It promises no such thing: no write counts."""
    region = local_region(m, thread_at(m.thread), region_of(pointer))
    memset(region.host, 0, region.size)


@service
def copy(m: Machine, target: int, source: int, size: int) -> None:
    if size:
        anywhere = AddressSpace.GENERIC
        value = locate(m, source, size, 1, anywhere, AccessKind.LOAD, 0, DEFINED)
        host = locate(m, target, size, 1, anywhere, AccessKind.STORE, value, m.taint)
        memmove(host, value, size)


@service
def fill(m: Machine, target: int, byte: int, size: int) -> None:
    if size:
        store_repeated(m, target, size, 1, AddressSpace.GENERIC, byte)


@service
def note_stray(m: Machine, index: int, extent: int, axis: int) -> int:
    """Take an index that is past its axis, and tell whether that is a fault."""
    stray = thread_at(m.thread).stray
    stray[0], stray[1], stray[2], stray[3] = index, extent, axis, m.line
    return checking(m, Pause.BOUNDS)


@service
def space_at(m: Machine, pointer: int) -> int:
    """As on a GPU, whatever lies in no other space counts as global."""
    number = region_number(m, pointer)
    if 0 < number < LOCAL_REGIONS:
        return AddressSpace.LOCAL.value
    return m.regions[number].space or AddressSpace.GLOBAL.value
