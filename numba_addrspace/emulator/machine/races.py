"""Shared memory that is read before it is written, or that two threads race for.

Each granule remembers two accesses of each kind. `m.now` is a clock that ticks at each
synchronisation, so an access from an earlier block needs no erasing.
"""

from numba_addrspace.emulator.machine.native import checking, native, pause, suspend
from numba_addrspace.emulator.machine.state import ROUNDS, AccessKind, Machine, Pause, State
from numba_addrspace.types.hardware import WARP_SIZE

KINDS = ("a store", "a load", "an atomic", "a compare-and-swap or an ordered load")
STORED, LOADED, UPDATED, SWAPPED = range(len(KINDS))

# The kind that each access is remembered as, and the kinds that it races with. A compare-and-swap
# may meet loads, because a loop around one starts with a load, and copes with a stale value.
_RULES = {
    AccessKind.LOAD: (LOADED, [STORED, UPDATED]),
    AccessKind.RECORD: (LOADED, [STORED, UPDATED]),
    AccessKind.STORE: (STORED, [STORED, LOADED, UPDATED, SWAPPED]),
    AccessKind.ATOMIC: (UPDATED, [STORED, LOADED]),
    AccessKind.EXCHANGE: (UPDATED, [STORED, LOADED]),
    AccessKind.POLL: (UPDATED, [STORED, LOADED]),
    AccessKind.SWAP: (SWAPPED, [STORED]),
    AccessKind.OBSERVE: (SWAPPED, [STORED]),
}
_KIND = tuple(_RULES[access][0] for access in AccessKind)
_RIVALS = tuple(sum(1 << kind for kind in _RULES[access][1]) for access in AccessKind)


@native
def is_unordered(m: Machine, granule: int, kind: int, which: int) -> bool:
    """Tell whether nothing orders an earlier access before what the current thread does next."""
    trace, us = m.traces[granule, kind, which], m.threads[m.current]
    if trace.time < m.barrier_passed or trace.thread == m.current:
        return False
    if (
        trace.thread // WARP_SIZE == m.current // WARP_SIZE
        and trace.time < us.known[trace.thread % WARP_SIZE]
    ):
        return False
    # A lock or a flag: they have fenced since, and then we did an atomic. On what, we do not ask.
    return trace.time >= us.acquired or trace.time >= m.threads[trace.thread].published


@native
def refuse_races(m: Machine, granule: int, rivals: int) -> None:
    for kind in range(len(KINDS)):
        for which in range(2):
            if rivals >> kind & 1 and is_unordered(m, granule, kind, which):
                details = m.threads[m.current].details
                details[6], details[7], details[8] = granule, kind, which
                pause(m, Pause.RACE)


@native
def remember(m: Machine, granule: int, kind: int) -> None:
    """Of many unordered accesses keep two, from different warps if there are any."""
    which = int(is_unordered(m, granule, kind, 0))
    warp = m.traces[granule, kind, 0].thread // WARP_SIZE
    spans_warps = which and m.traces[granule, kind, 1].thread // WARP_SIZE != warp
    if not (spans_warps and m.current // WARP_SIZE == warp and is_unordered(m, granule, kind, 1)):
        trace = m.traces[granule, kind, which]
        trace.time, trace.thread, trace.line = m.now, m.current, m.line


@native
def is_written(m: Machine, granule: int) -> bool:
    stored, updated = m.traces[granule, STORED, 0], m.traces[granule, UPDATED, 0]
    return stored.time >= m.block_began or updated.time >= m.block_began


@native
def refuse_flights(m: Machine, granule: int) -> None:
    flight = m.flights[granule]
    if flight.time >= max(m.block_began, m.threads[flight.thread].landed):
        m.threads[m.current].details[6] = granule
        pause(m, Pause.IN_FLIGHT)


@native
def check_shared(
    m: Machine, offset: int, size: int, align: int, access: int, unchanged: bool
) -> None:
    """`unchanged` is for a store of what is there already. Threads may all raise one flag."""
    first, stop = offset >> m.granule, ((offset + size - 1) >> m.granule) + 1
    rivals = _RIVALS[access] & ~(unchanged << STORED) if checking(m, Pause.RACE) else 0
    written = 0
    for granule in range(first, stop):
        written += is_written(m, granule)
        if rivals:
            refuse_flights(m, granule)
    # Wider than its alignment, it is a struct or a copy, and may well take in padding too.
    is_junk = (
        written == 0 if access == AccessKind.RECORD or size > align else written < stop - first
    )
    reads = access != AccessKind.STORE and access != AccessKind.EXCHANGE
    if reads and is_junk and checking(m, Pause.UNWRITTEN):
        # Mostly a barrier is missing, and the writer is just behind. Give every warp a turn.
        for _ in range(ROUNDS + 1):
            suspend(m, State.READY)
        for granule in range(first, stop):
            refuse_races(m, granule, rivals & 1 << STORED)
        pause(m, Pause.UNWRITTEN)

    for granule in range(first, stop):
        refuse_races(m, granule, rivals)
        remember(m, granule, _KIND[access])
