"""TMA's copies of a box, between the array behind a tensor map and shared memory."""

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.flights import (
    STORES,
    commit_reads,
    note_flight,
    note_read,
    retire_reads,
)
from numba_addrspace.emulator.machine.mbarriers import count_copy, offset_of
from numba_addrspace.emulator.machine.native import (
    block_at,
    checking,
    memmove,
    memset,
    native,
    pause,
    service,
    subroutine,
    swizzled,
    thread_at,
    word_at,
)
from numba_addrspace.emulator.machine.peers import in_peer, owner_of
from numba_addrspace.emulator.machine.state import DEFINED, AccessKind, Agent, Machine, Pause
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, VECTOR_BYTES
from numba_addrspace.types.tensor.map_types import BOX, EXTENTS, FORMAT, MAP_BYTES, POINTER, STRIDES

_ANYWHERE, _GLOBAL = AddressSpace.GENERIC.value, AddressSpace.GLOBAL.value
_MASK_BITS = 16


@native
def field(m: Machine, tensor_map: int, word: int) -> int:
    return word_at(tensor_map + 8 * word).value


@subroutine
def open_map(m: Machine, pointer: int, a: int, b: int, c: int, d: int, e: int) -> int:
    """Begin a copy whose box has that corner, from the last axis on. Return the map's address."""
    thread = thread_at(m.thread)
    thread.agent = Agent.TMA.value
    tensor_map = locate(m, pointer, MAP_BYTES, 8, _ANYWHERE, AccessKind.LOAD, 0, DEFINED)
    for axis, coordinate in enumerate((a, b, c, d, e)):
        thread.corner[axis] = coordinate << 32 >> 32
    itemsize = field(m, tensor_map, FORMAT) & 0xFF
    if thread.corner[0] * itemsize % VECTOR_BYTES and checking(m, Pause.ALIGNMENT):
        thread.details[0], thread.details[1] = thread.corner[0], itemsize
        pause(m, Pause.CORNER_ALIGNMENT)
    return tensor_map


@subroutine
def move_chunk(m: Machine, shared: int, array: int, first: int, stop: int, barrier: int) -> None:
    """Move 16 bytes, of which those from `first` to `stop` are within the array.

    `barrier` is one more than the offset of a load's mbarrier, and 0 for a store.
    """
    size = stop - first
    if barrier:
        source, m.taint = 0, DEFINED
        if size:
            source = locate(m, array + first, size, 1, _GLOBAL, AccessKind.LOAD, 0, DEFINED)
        host = locate(m, shared, VECTOR_BYTES, 1, _ANYWHERE, AccessKind.STORE, 0, m.taint)
        memset(host, 0, VECTOR_BYTES)
        memmove(host + first, source, size)
        note_flight(m, block_at(owner_of(m, shared)), host, VECTOR_BYTES, barrier)
    elif size:
        source = locate(m, shared + first, size, 1, _ANYWHERE, AccessKind.LOAD, 0, DEFINED)
        note_read(m, STORES, source)
        host = locate(m, array + first, size, 1, _GLOBAL, AccessKind.STORE, source, m.taint)
        memmove(host, source, size)


@subroutine
def move_box(m: Machine, tensor_map: int, shared: int, barrier: int) -> int:
    """Move all its chunks, which lie in shared memory row after row. Return how many bytes."""
    access = AccessKind.STORE if barrier else AccessKind.LOAD
    locate(m, shared, 0, CACHE_LINE_BYTES, _ANYWHERE, access.value, 0, DEFINED)
    form, corner = field(m, tensor_map, FORMAT), thread_at(m.thread).corner
    itemsize, axes, swizzle = form & 0xFF, form >> 8 & 0xFF, form >> 16
    row_bytes, length = (
        field(m, tensor_map, BOX) * itemsize,
        field(m, tensor_map, EXTENTS) * itemsize,
    )
    if not barrier:  # as the hardware does, a store writes all of a row's last chunk
        length += -length % VECTOR_BYTES
    rows = 1
    for axis in range(1, axes):
        rows *= field(m, tensor_map, BOX + axis)

    for row in range(rows):
        start, rest, is_within = field(m, tensor_map, POINTER), row, True
        for axis in range(1, axes):
            rest, step = divmod(rest, field(m, tensor_map, BOX + axis))
            is_within &= 0 <= corner[axis] + step < field(m, tensor_map, EXTENTS + axis)
            start += (corner[axis] + step) * field(m, tensor_map, STRIDES + axis - 1)
        for along in range(0, row_bytes, VECTOR_BYTES):
            at = corner[0] * itemsize + along
            first = min(max(-at, 0), VECTOR_BYTES)
            stop = max(min(length - at, VECTOR_BYTES), first) if is_within else first
            chunk = swizzled(shared + row * row_bytes + along, swizzle)
            move_chunk(m, chunk, start + at, first, stop, barrier)
    return rows * row_bytes


@subroutine
def load_into(m: Machine, tensor_map: int, target: int, barrier: int) -> None:
    offset = offset_of(m, barrier, AccessKind.REDUCE)
    nbytes = move_box(m, tensor_map, target, offset + 1)
    count_copy(m, block_at(owner_of(m, barrier)), offset, nbytes)


@service
def load_box(
    m: Machine,
    target: int,
    pointer: int,
    barrier: int,
    mask: int,
    a: int,
    b: int,
    c: int,
    d: int,
    e: int,
) -> None:
    """Load into each block whose rank is in `mask`, or with none, into the running one."""
    tensor_map, mask = open_map(m, pointer, a, b, c, d, e), mask or 1 << block_at(m.block).rank
    for rank in range(_MASK_BITS):
        if mask >> rank & 1:
            load_into(m, tensor_map, in_peer(m, target, rank), in_peer(m, barrier, rank))
    thread_at(m.thread).agent = Agent.THREAD.value


@service
def store_box(
    m: Machine, source: int, pointer: int, a: int, b: int, c: int, d: int, e: int
) -> None:
    tensor_map = open_map(m, pointer, a, b, c, d, e)
    if (a | b | c | d | e) >> 31 & 1 and checking(m, Pause.BOUNDS):
        pause(m, Pause.CORNER_BOUNDS)
    move_box(m, tensor_map, source, 0)
    thread_at(m.thread).agent = Agent.THREAD.value


@service
def commit_stores(m: Machine) -> None:
    commit_reads(m, block_at(m.block).queues[STORES + m.current])


@service
def wait_for_stores(m: Machine, pending: int) -> None:
    retire_reads(m, block_at(m.block).queues[STORES + m.current], pending)
