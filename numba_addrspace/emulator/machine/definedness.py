"""Memory that nothing has written.

To read some is no fault outside shared memory, where kernels often load padding and drop it. The
value is *tainted* instead, with the number of that read. The kernel carries each taint along beside
its value, and marks carry it through local and shared memory, until it is used for a result.
"""

from numba_addrspace.emulator.machine.native import (
    block_at,
    byte_at,
    int_at,
    native,
    pause,
    service,
    subroutine,
    thread_at,
)
from numba_addrspace.emulator.machine.state import DEFINED, NEVER_WRITTEN, Machine, Pause, Region


@native
def is_defined(m: Machine, marks: int, size: int) -> bool:
    if size == 4:
        return int_at(marks).value == DEFINED
    found = 0
    for place in range(size):
        found |= byte_at(marks + place).value
    return found == DEFINED


@native
def count_unwritten(m: Machine, marks: int, size: int) -> int:
    count = 0
    for place in range(size):
        count += byte_at(marks + place).value == NEVER_WRITTEN
    return count


@native
def set_marks(m: Machine, marks: int, size: int, mark: int) -> None:
    for place in range(size):
        byte_at(marks + place).value = mark


@subroutine
def taint_of(m: Machine, number: int, region: Region, offset: int, size: int, marks: int) -> int:
    """Return that of a load. One with any defined byte has none: the rest may be padding."""
    taint = NEVER_WRITTEN
    for place in range(size):
        taint = min(taint, byte_at(marks + place).value)
    if taint != NEVER_WRITTEN:
        return taint

    taint = 1
    while taint <= m.origin_count and (
        m.origins[taint].line != m.line or m.origins[taint].region != number
    ):
        taint += 1
    taint = min(taint, NEVER_WRITTEN - 1)  # any further reads share the last number
    m.origin_count = max(m.origin_count, taint)
    origin = m.origins[taint]
    origin.line, origin.region, origin.region_line = m.line, number, region.line
    origin.space, origin.offset, origin.size = region.space, offset, size
    origin.block, origin.thread = block_at(m.block).number, m.current
    return taint


@native
def refuse_taint(m: Machine, taint: int, how: int) -> None:
    if taint:
        details = thread_at(m.thread).details
        details[0], details[1] = taint, how
        pause(m, Pause.TAINT)


@service
def use(m: Machine, taint: int, how: int) -> None:
    """A value with this taint is used for a result."""
    refuse_taint(m, taint, how)
