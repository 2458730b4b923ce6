"""Accesses by two threads that nothing orders.

A history remembers two accesses of each kind for each granule of memory. `m.now` is a clock that
ticks at each synchronisation, so an access from before one needs no erasing.
"""

from numba_addrspace.emulator.machine.native import (
    block_at,
    digest_of,
    history_at,
    horizon,
    memcmp,
    native,
    pause,
    service,
    subroutine,
    thread_at,
    trace_at,
    word_at,
)
from numba_addrspace.emulator.machine.state import (
    TRACE,
    AccessKind,
    Agent,
    Block,
    History,
    Machine,
    Pause,
    Region,
    Trace,
)
from numba_addrspace.types.hardware import WARP_SIZE

KINDS = (
    "a store",
    "a load",
    "an atomic",
    "a compare-and-swap or an ordered load",
    "a load",  # for a test
    "a store",  # of what was there already
    "a store",  # just after a fence
    "a TMA store",  # which is remembered as a store too
)
STORED, LOADED, UPDATED, SWAPPED, TESTED, RESTORED, RELEASED, SENT = range(len(KINDS))
_TRACE_BYTES = TRACE.itemsize
_ORDERED, _IN_WARP, _IN_BLOCK, _IN_GRID = range(4)

# The kind that each access is remembered as, and the kinds that it races with. A compare-and-swap
# may meet loads, because a loop around one starts with a load, and copes with a stale value.
_WRITES = [STORED, RESTORED]
_RULES = {
    AccessKind.LOAD: (LOADED, [STORED, RELEASED, UPDATED]),
    AccessKind.RECORD: (LOADED, [STORED, RELEASED, UPDATED]),
    AccessKind.TEST: (TESTED, [STORED]),
    AccessKind.STORE: (STORED, [*_WRITES, RELEASED, LOADED, TESTED, UPDATED, SWAPPED]),
    AccessKind.ATOMIC: (UPDATED, [*_WRITES, LOADED]),
    AccessKind.REDUCE: (UPDATED, [*_WRITES, LOADED]),
    AccessKind.EXCHANGE: (UPDATED, [*_WRITES, LOADED]),
    AccessKind.POLL: (UPDATED, [*_WRITES, LOADED]),
    AccessKind.SWAP: (SWAPPED, _WRITES),
    AccessKind.OBSERVE: (SWAPPED, _WRITES),
}
_CHANGES = sum(1 << kind for kind in [STORED, RELEASED, UPDATED, SWAPPED])
_KIND = tuple(_RULES[access][0] for access in AccessKind)
_RELEASE_RIVALS = sum(1 << kind for kind in [*_WRITES, RELEASED, LOADED])
_RIVALS = tuple(sum(1 << kind for kind in _RULES[access][1]) for access in AccessKind)


@native
def published_at(m: Machine, block: int, thread: int) -> int:
    """Return where it is kept until when a thread's accesses are visible to other blocks.

    One past a block's last thread stands for all of them.
    """
    return m.published + 8 * (block % m.published_rows * (m.thread_count + 1) + thread)


@subroutine
def follows_peer(m: Machine, time: int, number: int, thread: int) -> bool:
    """Tell whether another block is of our cluster, which has ordered us after its access."""
    block = block_at(m.block)
    rank = number - block.number + block.rank
    if not 0 <= rank < m.cluster:
        return False
    peer = block_at(block.peers[rank])
    published = max(peer.published, peer.threads[thread].published)
    return time < block.cluster_passed or time < min(horizon(m), published)


@native
def distance_from(m: Machine, time: int, number: int, thread: int) -> int:
    """Tell how far off a thread of that block is, unless we come after what it did at `time`."""
    block, us = block_at(m.block), thread_at(m.thread)
    # A lock or a flag: they have fenced since, and then we read by an atomic. What, we do not ask.
    if number != block.number:
        is_ordered = time < horizon(m) and time < max(
            word_at(published_at(m, number, thread)).value,
            word_at(published_at(m, number, m.thread_count)).value,
        )
        if is_ordered or time < m.grid_passed:
            return _ORDERED
        return _ORDERED if m.cluster > 1 and follows_peer(m, time, number, thread) else _IN_GRID
    if time < block.barrier_passed or thread == m.current:
        return _ORDERED
    if time < us.acquired and time < block.threads[thread].published:
        return _ORDERED
    if m.has_handovers and time < block.met[m.current // WARP_SIZE, thread // WARP_SIZE]:
        return _ORDERED
    if thread ^ m.current >= WARP_SIZE:
        return _IN_BLOCK
    return _ORDERED if time < us.known[thread & WARP_SIZE - 1] else _IN_WARP


@native
def distance(m: Machine, history: History, trace: Trace) -> int:
    """Tell the same of an access in a history."""
    if trace.time < history.since:
        return _ORDERED
    return distance_from(m, trace.time, trace.block, trace.thread)


@native
def trace_of(m: Machine, history: History, granule: int, kind: int, which: int) -> Trace:
    return trace_at(
        history.traces + ((2 * kind + which) * history.granules + granule) * _TRACE_BYTES
    )


@native
def refuse_races(m: Machine, history: History, granule: int, rivals: int) -> None:
    rivals &= history.kinds
    for kind in range(len(KINDS)):
        if not rivals >> kind:
            break
        for which in range(2 * (rivals >> kind & 1)):
            trace = trace_of(m, history, granule, kind, which)
            if trace.time < history.since:  # the second is used only after the first
                break
            if distance(m, history, trace):
                details = thread_at(m.thread).details
                details[6], details[7] = kind, trace.line
                details[8] = trace.block * m.thread_count + trace.thread
                pause(m, Pause.RACE)


@subroutine
def refuse_unfenced(m: Machine, history: History, granule: int, rivals: int) -> None:
    """No barrier orders TMA's proxy and the threads'. Any thread's fence between them counts."""
    for kind in range(len(KINDS)):
        if (rivals & history.kinds) >> kind & 1:
            trace = trace_of(m, history, granule, kind, 0)
            if trace.time >= max(history.since, m.proxy_fenced):
                details = thread_at(m.thread).details
                details[6], details[7] = kind, trace.line
                pause(m, Pause.PROXY)


@service
def fence_proxy(m: Machine) -> None:
    m.now += 1
    m.proxy_fenced = m.now


@native
def remember(m: Machine, history: History, granule: int, kind: int) -> None:
    """Of many unordered accesses keep two, from threads as far apart as there are."""
    history.kinds |= 1 << kind
    trace = first = trace_of(m, history, granule, kind, 0)
    ours = distance(m, history, first)
    if ours:
        trace = trace_of(m, history, granule, kind, 1)
        theirs = _IN_BLOCK if trace.thread ^ first.thread >= WARP_SIZE else _IN_WARP
        theirs = _IN_GRID if trace.block != first.block else theirs
        if theirs > ours and distance(m, history, trace):
            return
    trace.time, trace.line = m.now, m.line
    trace.block, trace.thread = block_at(m.block).number, m.current


@native
def forget(m: Machine, history: History, granule: int, kind: int) -> None:
    for which in range(2 * (history.kinds >> kind & 1)):
        if trace_of(m, history, granule, kind, which).time:  # or a new page would be touched
            trace_of(m, history, granule, kind, which).time = 0


@native
def check_shared(
    m: Machine, owner: Block, offset: int, size: int, access: int, is_unchanged: bool
) -> None:
    """Threads may all raise one flag, by storing what is there already.

    What TMA and products do is remembered in flights.py, since it lasts until a wait.
    """
    history, is_own = history_at(owner.history), thread_at(m.thread).agent == Agent.THREAD
    access = AccessKind.LOAD.value if access == AccessKind.TEST else access
    rivals = _RIVALS[access] & ~(is_unchanged << STORED)
    for granule in range(offset >> m.granule, (offset + size - 1 >> m.granule) + 1):
        refuse_races(m, history, granule, rivals)
        if is_own:
            remember(m, history, granule, _KIND[access])


@native
def history_of(m: Machine, region: Region, offset: int, size: int) -> History:
    """Granules are words, until an access is narrower. Python then divides them."""
    sizes = offset | size
    granule = 0 if sizes & 1 else 1 if sizes & 2 else 2
    if not region.history or history_at(region.history).granule > granule:
        thread_at(m.thread).details[6] = granule
        pause(m, Pause.NEW_HISTORY)
    return history_at(region.history)


@native
def is_flags(m: Machine, history: History, access: int, stored: int, size: int) -> bool:
    """Tell whether an array has been given only one value since all threads last met."""
    if access == AccessKind.STORE:
        if history.valued_at < (
            block_at(m.block).barrier_passed if m.block_count == 1 else m.grid_passed
        ):
            history.values, history.valued_at = 0, m.now
        if history.values < 2:
            value = digest_of(m, stored, size) if stored else 0
            history.values += history.values == 0 or value != history.value
            history.value = value
    return history.values < 2


@subroutine
def check_global(
    m: Machine, region: Region, offset: int, size: int, access: int, stored: int, is_new: bool
) -> None:
    """Blocks have no barrier, so correct kernels lean on more races here than in shared memory.

    `stored` is the address of a store's bytes, if it has them, and the place `is_new` if nothing
    has written it.
    """
    history, us = history_of(m, region, offset, size), thread_at(m.thread)
    kind, rivals = _KIND[access], _RIVALS[access]
    if access == AccessKind.STORE and us.has_fenced:  # Numba has no volatile or release store
        kind, rivals = RELEASED, _RELEASE_RIVALS
    us.has_fenced &= access < AccessKind.STORE
    if stored and not is_new and memcmp(region.host + offset, stored, size) == 0:
        if kind == RELEASED:
            return
        kind, rivals = RESTORED, 1 << UPDATED
    if is_flags(m, history, access, stored, size):
        rivals = 0 if kind == TESTED else rivals & ~(1 << TESTED)

    for granule in range(offset >> history.granule, (offset + size - 1 >> history.granule) + 1):
        refuse_races(m, history, granule, rivals)
        if kind != RESTORED and (us.agent == Agent.TMA or history.kinds >> SENT):
            refuse_unfenced(m, history, granule, 1 << SENT)
            if us.agent == Agent.TMA:
                refuse_unfenced(m, history, granule, _CHANGES)
                if access == AccessKind.STORE:
                    remember(m, history, granule, SENT)
        if kind == RESTORED and distance(m, history, trace_of(m, history, granule, STORED, 0)):
            forget(m, history, granule, STORED)  # each of its writers may read the value back
        if access == AccessKind.ATOMIC or access > AccessKind.EXCHANGE:
            forget(m, history, granule, RELEASED)  # what it reads shows that it came after these
        if access == AccessKind.ATOMIC:
            forget(m, history, granule, UPDATED)
        remember(m, history, granule, kind)
