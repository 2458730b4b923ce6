"""The machine's state, as records that Python and native code both read."""

import enum
import hashlib
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from numba_addrspace.types import Operation, hardware
from numba_addrspace.types.copies import MAX_GROUPS
from numba_addrspace.types.hardware import (
    ALLOCATION_ALIGNMENT,
    MOST_CLUSTER_BLOCKS,
    MOST_SHARED_BYTES,
    MOST_THREADS,
    VECTOR_BYTES,
    WARP_SIZE,
)
from numba_addrspace.types.tensor import fragments, map_types
from numba_addrspace.types.tensor.fragments import WARP_ROWS, WARPGROUP_SIZE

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
# As many again are for the kernel's variables, and then for those of each rank of a cluster.
PEER_REGIONS = 2 * LOCAL_REGIONS
FIRST_ALLOCATION = PEER_REGIONS + MOST_CLUSTER_BLOCKS * LOCAL_REGIONS
REGIONS = 1 << 18

QUANTUM = 64  # the steps that a lane takes before the next one has its turn
ROUNDS = 16  # the turns that each lane has before the next warp's
TIME_SLICE = 1 << 20  # the steps that a block takes before another has its turn
RESIDENT = 4  # the blocks that run at once, unless they wait for more
MOST_RESIDENT = 1 << 13
REQUESTS = 1 << 16  # that are gathered before their transactions are counted
TALLIES = 1 << 16

WARPS, WARPGROUPS = MOST_THREADS // WARP_SIZE, MOST_THREADS // WARPGROUP_SIZE
NAMED_BARRIERS = 16
KEPT_GROUPS = 16  # of products or of TMA stores. Older ones count as over
MOST_DEPTH, MOST_COLUMNS = 16, 256  # of one instruction's product

# Beside each byte of memory is a mark: one of these, or the number of the read that tainted it.
DEFINED, NEVER_WRITTEN = 0, 255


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


def peer_region(number: int, rank: int) -> int:
    """Return the region of a shared variable, or of any peer's, in the block of that rank."""
    return PEER_REGIONS + rank * LOCAL_REGIONS + number % LOCAL_REGIONS


class Agent(enum.IntEnum):
    """What makes an access for a thread."""

    THREAD = 0
    PRODUCT = 1
    TMA = 2


class AccessKind(enum.IntEnum):
    LOAD = 0
    RECORD = 1  # the load of a whole record, which may take in padding that nothing has written
    TEST = 2  # the look at a flag or a bound before a write to it
    STORE = 3
    ATOMIC = 4
    REDUCE = 5  # an atomic that does not return the old value
    EXCHANGE = 6  # one that makes no use of it at all
    POLL = 7  # the volatile load that starts an atomic which is really a loop
    SWAP = 8  # a compare-and-swap
    OBSERVE = 9  # a load with an order


OPERATIONS = {
    **dict.fromkeys(AccessKind, Operation.ATOMIC),
    **dict.fromkeys([AccessKind.LOAD, AccessKind.RECORD, AccessKind.TEST], Operation.LOAD),
    AccessKind.STORE: Operation.STORE,
}


class Sink(enum.IntEnum):
    """How a value reaches a result."""

    STORE = 0
    ADDRESS = 1
    ATOMIC = 2
    BRANCH = 3


class State(enum.IntEnum):
    """What a thread is doing. A block is READY, FINISHED, STALLED or at a wider barrier."""

    READY = 0
    FINISHED = 1
    AT_GRID_BARRIER = 2
    AT_BARRIER = 3
    AT_SYNCWARP = 4
    AT_SHUFFLE = 5
    AT_VOTE = 6
    AT_MATCH = 7
    AT_ACTIVEMASK = 8
    AT_MBARRIER = 9
    AT_CLUSTER_BARRIER = 10
    AT_NAMED_BARRIER = 11
    AT_WARP_INSTRUCTION = 12
    AT_WARPGROUP_INSTRUCTION = 13
    AT_REGISTER_POOL = 14
    STALLED = 15  # a block that only a peer could get going again


class Pause(enum.IntEnum):
    """Why the machine has handed control to Python. It goes on only after those before `DONE`."""

    BREATH = 0  # so that Ctrl-C works
    CALLBACK = enum.auto()
    NEW_BLOCK = enum.auto()
    NEW_HISTORY = enum.auto()
    DONE = enum.auto()
    SPACE = enum.auto()
    BOUNDS = enum.auto()
    ALIGNMENT = enum.auto()
    UNWRITTEN = enum.auto()
    TAINT = enum.auto()
    RACE = enum.auto()
    IN_FLIGHT = enum.auto()
    STILL_READ = enum.auto()
    PROXY = enum.auto()
    BYTE_COUNT = enum.auto()
    STILL_LANDING = enum.auto()
    RANK = enum.auto()
    PEER_UNSTARTED = enum.auto()
    PEER_EXITED = enum.auto()
    PEER_MAY_EXIT = enum.auto()
    CORNER_ALIGNMENT = enum.auto()
    CORNER_BOUNDS = enum.auto()
    BARRIER = enum.auto()
    CLUSTER_BARRIER = enum.auto()
    GRID_BARRIER = enum.auto()
    MASK = enum.auto()
    OPERANDS = enum.auto()
    DEADLOCK = enum.auto()
    STEPS = enum.auto()
    STACK = enum.auto()
    OVERFLOW = enum.auto()
    OVERLAP = enum.auto()
    EXCEPTION = enum.auto()


def _record(integers: str, **others: Any) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, *field) for name, field in others.items()], align=True)


# `start` is a kernel's pointer, and `host` a real one or an offset in a block's shared memory.
# `marks` and `history` are addresses too, or 0. Among a thread's local regions, an empty one marks
# each call, with the `line` of the caller. In global memory, `is_array` tells the user's arrays.
REGION = _record("start size host space line marks history is_array")
# The times, in `published` and the like, are those of the machine's clock `now`.
THREAD = _record(
    "state line instance context restart stack_end mask value agreements"
    " regions locals arena arena_top arena_end arena_marks"
    " published acquired has_fenced groups landed agent"
    " tiles",  # a digest of those that it has given to its next `wgmma`
    index=(np.int64, 3),
    details=(np.int64, 9),  # for Python, when the machine pauses
    stray=(np.int64, 4),  # its latest index past an axis: the index, extent, axis and line
    corner=(np.int64, map_types.MOST_AXES),  # of its latest TMA copy
    polls=(np.int64, 4),  # digests of what its latest atomics have found, and where
    commits=(np.int64, MAX_GROUPS),  # the times of its last groups. Copies before `landed` have.
    known=(np.int64, WARP_SIZE),  # until when each lane's accesses are ordered before ours
)
# An earlier access.
TRACE = np.dtype([("time", "i8"), ("block", "u4"), ("thread", "i2"), ("line", "u2")], align=True)
# The latest asynchronous copy to some bytes, and one more than the offset of its mbarrier.
FLIGHT = np.dtype([("time", "i8"), ("barrier", "u4"), ("thread", "i2"), ("line", "u2")], align=True)
# The accesses to some memory since a time. `traces` is the address of two planes for each kind,
# of which `kinds` has a bit for those in use. A plane has a trace for each 2**`granule` bytes.
HISTORY = _record("traces granules granule since kinds values value valued_at")
# What the first thread to make its `number`th claim of agreement had. Older ones go unchecked.
AGREEMENT = _record("time number digest")
AGREEMENTS = 4096
# `expected` and `copied` count the bytes of this phase, and `last_` those of the one before, which
# ended at `completed`. `landed` is the same time, as far as any thread has waited. `line` is that
# of the latest arrival, and the rest is about the latest copy.
MBARRIER = _record(
    "count pending parity expected copied last_expected last_copied completed landed line"
    " copy_time copy_block copy_thread copy_line"
)
# `waiting` has a bit for each warp. The rest is what the warps that have arrived hand on.
NAMED_BARRIER = _record("arrived wanted waiting acquired", met=(np.int64, WARPS))
# When each of the latest groups of asynchronous reads was committed, and waited for, or 0.
QUEUE = _record("groups", committed=(np.int64, KEPT_GROUPS), retired=(np.int64, KEPT_GROUPS))
# A peer's latest access to a block. One that `is_signal` is an atomic, or counts at an mbarrier.
VISIT = _record("time thread line is_signal")
BLOCK = _record(
    "number state began barrier_passed acquired votes steps steps_since"
    " warp idle_warps is_preempted has_communicated shared marks history flights"
    # `published` is the latest barrier that some thread had passed when it published.
    " rank cluster_passed published first_mbarrier last_mbarrier readers spare_registers",
    index=(np.int64, 3),
    posted=(np.int64, MOST_THREADS),  # each thread's operand, in its latest warp collective
    agreements=(AGREEMENT, AGREEMENTS),
    peers=(np.int64, MOST_CLUSTER_BLOCKS),  # the cluster's blocks, by rank
    visits=(VISIT, MOST_CLUSTER_BLOCKS),
    registers=(np.int64, WARPGROUPS),  # of each thread
    named_barriers=(NAMED_BARRIER, NAMED_BARRIERS),
    met=(np.int64, (WARPS, WARPS)),  # until when named barriers order the second before the first
    mbarriers=(MBARRIER, MOST_SHARED_BYTES // 8),
    # The latest read of each 16 bytes by each warpgroup's products, and then by a TMA store.
    # `readers` has a bit for each of those planes that is in use.
    reads=(TRACE, (WARPGROUPS + 1, MOST_SHARED_BYTES // VECTOR_BYTES)),
    queues=(QUEUE, WARPGROUPS + MOST_THREADS),  # each warpgroup's products, each thread's stores
    # The operands and the result of each warp's product. A warpgroup shares its first `right`.
    left=(np.float64, (WARPS * WARP_ROWS, MOST_DEPTH)),
    right=(np.float64, (WARPS, MOST_DEPTH, MOST_COLUMNS)),
    product=(np.float64, (WARPS * WARP_ROWS, MOST_COLUMNS)),
    threads=(THREAD, MOST_THREADS),
)
# What the lanes of a warp ask of memory in one instruction. `base` is where the region starts.
REQUEST = _record(
    "key slot line access region space base width pieces lanes", offsets=(np.int64, WARP_SIZE)
)
# The sum of the requests that are alike in the first fields, and the one with the most `waste`.
TALLY = _record(
    "key slot line access region space width requests transactions fewest ways waste lanes "
    "adjacent end",
    worst=(np.int64, WARP_SIZE),
)
# A line that has read what nothing wrote, and the latest such read.
ORIGIN = _record("line region region_line space offset size block thread")

# Numba's disk cache notices a change to a function's own file or to its signature. Every function
# in the other files takes the machine, so this field's name makes it notice a change to any file.
_FILES = [Path(str(module.__file__)) for module in (hardware, fragments, map_types)]
_FILES += sorted(Path(__file__).parent.glob("*.py"))

MACHINE = _record(
    f"version_{hashlib.sha256(b''.join(map(Path.read_bytes, _FILES))).hexdigest()[:16]}"
    # Kernels write the first two: where the running thread is, and in which calls and iterations.
    # They read the third, which is the taint of the latest load.
    " line instance taint"
    # The launch. `published` is the address of a table with a row for each block.
    " checks max_steps seed thread_count block_count dynamic_bytes shared_bytes granule"
    " published published_rows capacity only_moves cluster registers"
    # The addresses of the running block and thread, and the thread's number.
    " block thread current"
    " random steps step_limit finishes quantum resumes pause"
    " host_context paused_context scheduler_context"
    " started resident room made preempted stalls is_yielding has_communicated is_waiting"
    " now grid_passed proxy_fenced has_flights has_handovers request_count tally_count origin_count"
    # The address of the first mbarrier to be given more bytes than it expected.
    " overrun",
    blamed=(np.int64, 4),  # for a fault that shows later: its block, thread and line, and a block
    legal=(np.int64, len(AccessKind)),  # for each access, a bit for each space that allows it
    grid_shape=(np.int64, 3),
    block_shape=(np.int64, 3),
    blocks=(np.int64, MOST_RESIDENT),  # those that are resident, from the oldest, then the free
    regions=(REGION, REGIONS),
    origins=(ORIGIN, NEVER_WRITTEN),
    requests=(REQUEST, REQUESTS),
    request_slots=(np.int32, 4 * REQUESTS),
    tallies=(TALLY, TALLIES),
    tally_slots=(np.int32, 2 * TALLIES),
    banks=(np.int32, (WARP_SIZE, WARP_SIZE + 1)),
    sorted=(np.int64, WARP_SIZE),
    repeated=(np.int64, 8192),  # the bytes of a fill
    nowhere=(np.int64, 8192),  # where unchecked accesses go when they are out of bounds
)

Machine = Annotated[Any, MACHINE]
Block = Annotated[Any, BLOCK]
Thread = Annotated[Any, THREAD]
Region = Annotated[Any, REGION]
History = Annotated[Any, HISTORY]
Trace = Annotated[Any, TRACE]
MbarrierState = Annotated[Any, MBARRIER]
GroupQueue = Annotated[Any, QUEUE]
