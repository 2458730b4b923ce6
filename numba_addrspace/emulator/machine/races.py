"""Shared memory that is read before it is written, or that two threads race for.

Each granule remembers its last store, two of its loads and two of its atomics. `m.now` is a clock
that ticks at each synchronisation, so an access from an earlier block needs no erasing.
"""

from numba_addrspace.emulator.machine.native import checking, native, pause
from numba_addrspace.emulator.machine.state import WARP, Access, Machine, Pause

STORED, LOADED, UPDATED = 0, 1, 3  # columns of `m.traces`


@native
def is_unordered(m: Machine, granule: int, column: int) -> bool:
    """Tell whether nothing orders an earlier access before what the current thread does next."""
    trace, us = m.traces[granule, column], m.threads[m.current]
    if trace.time < m.barrier_passed or trace.thread == m.current:
        return False
    if trace.thread // WARP == m.current // WARP and trace.time < us.known[trace.thread % WARP]:
        return False
    # A lock or a flag: they have fenced since, and then we did an atomic. On what, we do not ask.
    return trace.time >= us.acquired or trace.time >= m.threads[trace.thread].published


@native
def refuse_races(m: Machine, granule: int, first: int, stop: int) -> None:
    for column in range(first, stop):
        if is_unordered(m, granule, column):
            m.details[6], m.details[7] = granule, column
            pause(m, Pause.RACE)


@native
def note(m: Machine, granule: int, column: int) -> None:
    trace = m.traces[granule, column]
    trace.time, trace.thread, trace.line = m.now, m.current, m.line


@native
def note_among(m: Machine, granule: int, column: int) -> None:
    """Of many unordered accesses keep two, from different warps if there are any."""
    if not is_unordered(m, granule, column):
        note(m, granule, column)
        return
    first, second = m.traces[granule, column], m.traces[granule, column + 1]
    warp = first.thread // WARP
    spans_warps = second.thread // WARP != warp and is_unordered(m, granule, column + 1)
    if m.current // WARP != warp or not spans_warps:
        note(m, granule, column + 1)


@native
def check_shared(
    m: Machine, offset: int, size: int, align: int, access: int, unchanged: bool
) -> None:
    """`unchanged` is for a store of what is there already. Threads may all raise one flag."""
    first, stop = offset >> m.granule, ((offset + size - 1) >> m.granule) + 1
    unwritten = 0
    for granule in range(first, stop):
        latest = max(m.traces[granule, STORED].time, m.traces[granule, UPDATED].time)
        unwritten += latest < m.block_began
    # Wider than its alignment, it is a record or a copy, and may well take in padding.
    is_junk = unwritten == stop - first if size > align else unwritten > 0
    reads = access != Access.STORE and access != Access.EXCHANGE
    if reads and is_junk and checking(m, Pause.UNWRITTEN):
        pause(m, Pause.UNWRITTEN)

    for granule in range(first, stop):
        if checking(m, Pause.RACE):
            if not unchanged:
                refuse_races(m, granule, STORED, LOADED)
            if access != Access.LOAD and access != Access.POLL:
                refuse_races(m, granule, LOADED, UPDATED)
            if access <= Access.STORE:
                refuse_races(m, granule, UPDATED, UPDATED + 2)
        if access == Access.STORE:
            note(m, granule, STORED)
        elif access != Access.POLL:
            note_among(m, granule, LOADED if access == Access.LOAD else UPDATED)
