"""The machine's whole state, as one record that Python and native code both read."""

import enum
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from numba_addrspace.types import Operation, hardware
from numba_addrspace.types.copies import MAX_GROUPS
from numba_addrspace.types.hardware import (
    ALLOCATION_ALIGNMENT,
    MOST_SHARED_BYTES,
    MOST_THREADS,
    WARP_SIZE,
)

MAX_LINES = 1 << 16

# A kernel never holds a host address. Its pointers name a region, and point near the middle of the
# 2^40 addresses that belong to that region alone. The name is the region's number, scrambled, so
# that an overrun which leaves even those is most unlikely to land in another.
POINTER_TAG = 1 << 62
REGION_SHIFT = 40
REGION_MIDDLE = 1 << (REGION_SHIFT - 1)
NAMES = 1 << 22
SCRAMBLE = 2_592_223
UNSCRAMBLE = pow(SCRAMBLE, -1, NAMES)
LOCAL_REGIONS = 2048  # the lowest numbers, which mean something else in each thread
REGIONS = 1 << 18

QUANTUM = 64  # the steps that a lane takes before the next one has its turn
ROUNDS = 16  # the turns that each lane has before the next warp's
REQUESTS = 1 << 16  # to shared memory, that are gathered before their conflicts are counted


def pointer_to(region: int, offset: int) -> int:
    """Return a kernel's pointer to a region that begins `offset` bytes past an aligned address."""
    name = region * SCRAMBLE % NAMES
    # Its low bits agree with those of the host address behind it.
    return POINTER_TAG | name << REGION_SHIFT | REGION_MIDDLE | offset % ALLOCATION_ALIGNMENT


def region_of(pointer: int) -> int:
    """Return the region that `pointer` names, or 0, which is always empty."""
    name = (pointer ^ POINTER_TAG) >> REGION_SHIFT
    number = name * UNSCRAMBLE % NAMES
    return number if 0 <= name < NAMES and number < REGIONS else 0


class AccessKind(enum.IntEnum):
    LOAD = 0
    RECORD = 1  # the load of a whole record, which may take in padding that nothing has written
    STORE = 2
    ATOMIC = 3
    EXCHANGE = 4  # an atomic that makes no use of the old value
    POLL = 5  # the volatile load that starts an atomic which is really a loop
    SWAP = 6  # a compare-and-swap
    OBSERVE = 7  # a load with an order


OPERATIONS = {
    **dict.fromkeys(AccessKind, Operation.ATOMIC),
    AccessKind.LOAD: Operation.LOAD,
    AccessKind.RECORD: Operation.LOAD,
    AccessKind.STORE: Operation.STORE,
}


class State(enum.IntEnum):
    """What a thread is doing."""

    READY = 0
    FINISHED = 1
    AT_BARRIER = 2
    AT_SYNCWARP = 3
    AT_SHUFFLE = 4
    AT_VOTE = 5
    AT_MATCH = 6
    AT_ACTIVEMASK = 7


class Pause(enum.IntEnum):
    """Why the machine has handed control to Python. It goes on only after the first two."""

    BREATH = 0  # so that Ctrl-C works
    CALLBACK = 1
    DONE = 2
    SPACE = 3
    BOUNDS = 4
    ALIGNMENT = 5
    UNWRITTEN = 6
    RACE = 7
    BARRIER = 8
    MASK = 9
    DEADLOCK = 10
    STEPS = 11
    STACK = 12
    OVERFLOW = 13
    IN_FLIGHT = 14
    OVERLAP = 15


def _record(integers: str, **others: Any) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, *field) for name, field in others.items()], align=True)


# `start` is a kernel's pointer and `host` a real one. Among a thread's local regions, an empty one
# marks each call, with the `line` of the caller.
REGION = _record("start size host space line")
THREAD = _record(
    "state line instance context restart stack_end"
    " locals arena arena_top arena_end mask value published acquired groups landed"
    " agreements",
    commits=(np.int64, MAX_GROUPS),  # the times of its last groups. Copies before `landed` have.
    index=(np.int64, 3),
    details=(np.int64, 9),  # for Python, when the machine pauses
    known=(np.int64, WARP_SIZE),  # until when each lane's accesses are ordered before ours
    regions=(REGION, LOCAL_REGIONS),
)
# An earlier access to shared memory.
TRACE = np.dtype([("time", np.int64), ("thread", np.int32), ("line", np.int32)], align=True)
# What the lanes of a warp ask of shared memory in one instruction.
REQUEST = _record("key slot line access width pieces lanes", offsets=(np.int32, WARP_SIZE))
# What the first thread to make its `number`th claim of agreement had. Older ones go unchecked.
AGREEMENT = _record("time number digest")
AGREEMENTS = 4096
TALLY = _record("requests conflicts ways")

# Numba's disk cache notices a change to a function's own file or to its signature. Every function
# in the other files takes the machine, so this field's name makes it notice a change to any file.
_FILES = Path(hardware.__file__), *sorted(Path(__file__).parent.glob("*.py"))

MACHINE = _record(
    f"version_{hashlib.sha256(b''.join(map(Path.read_bytes, _FILES))).hexdigest()[:16]}"
    # Kernels write these two: where the running thread is, and in which calls and iterations.
    " line instance"
    " checks max_steps thread_count dynamic_bytes shared shared_bytes granule"
    " current steps quantum resumes host_context paused_context scheduler_context"
    " now block_began barrier_passed votes request_count pause",
    legal=(np.int64, len(AccessKind)),  # for each access, a bit for each space that allows it
    grid=(np.int64, 3),
    block=(np.int64, 3),
    block_index=(np.int64, 3),
    posted=(np.int64, MOST_THREADS),  # each thread's operand, in its latest warp collective
    threads=(THREAD, MOST_THREADS),
    regions=(REGION, REGIONS),
    traces=(TRACE, (MOST_SHARED_BYTES, 4, 2)),
    flights=(TRACE, MOST_SHARED_BYTES),  # the last asynchronous copy to each granule
    agreements=(AGREEMENT, AGREEMENTS),
    requests=(REQUEST, REQUESTS),
    request_slots=(np.int32, 4 * REQUESTS),
    banks=(np.int32, (WARP_SIZE, WARP_SIZE + 1)),
    tallies=(TALLY, (MAX_LINES, len(AccessKind))),
    nowhere=(np.int64, 8192),  # where unchecked accesses go when they are out of bounds
)

Machine = Any
