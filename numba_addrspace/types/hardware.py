"""The sizes and limits of NVIDIA's GPUs, each defined once."""

from typing import NamedTuple

from numba_addrspace.types.array import AddressSpace

OLDEST = (7, 5)  # the compute capability that we support

# Threads
WARP_SIZE, FULL_MASK = 32, -1
MOST_THREADS = 1024  # in a block
RESIDENT_THREADS = 1024  # that a multiprocessor holds, on any GPU
MOST_CLUSTER_BLOCKS = 8  # that any GPU with clusters can launch
FIRST_WITH_CLUSTERS = (9, 0)
_MOST_BLOCK = {"x": MOST_THREADS, "y": MOST_THREADS, "z": 64}
_MOST_GRID = {"x": 2**31 - 1, "y": 2**16 - 1, "z": 2**16 - 1}
SPECIAL_REGISTERS = {  # and the values that each can have
    **{f"tid.{axis}": range(most) for axis, most in _MOST_BLOCK.items()},
    **{f"ntid.{axis}": range(1, most + 1) for axis, most in _MOST_BLOCK.items()},
    **{f"ctaid.{axis}": range(most) for axis, most in _MOST_GRID.items()},
    **{f"nctaid.{axis}": range(1, most + 1) for axis, most in _MOST_GRID.items()},
    "laneid": range(WARP_SIZE),
}

# Accesses
VECTOR_BYTES = 16  # the most that one instruction moves
SECTOR_BYTES, CACHE_LINE_BYTES = 32, 128
BANKS, BANK_BYTES = 32, 4
ALLOCATION_ALIGNMENT = 256  # what the driver promises

# Capacities
_KIB = 1024
THREAD_REGISTERS, MULTIPROCESSOR_REGISTERS = 256, 65536  # of 4 bytes
PARAMETER_BYTES = 4 * _KIB  # of a kernel, on every driver
CONSTANT_BYTES, LOCAL_BYTES = 64 * _KIB, 512 * _KIB
STATIC_SHARED_BYTES = 48 * _KIB  # the most without opting in, and for an older ptxas or GPU
RESERVED_SHARED_BYTES = _KIB  # which a cubin for sm_90 or later counts as the kernel's
SUB_PARTITIONS = 4  # of a multiprocessor. Each has a share of its registers, and whole warps
REGISTER_GRANULE = 8  # a thread is given a multiple of this many


class Multiprocessor(NamedTuple):
    """What one can hold at a time."""

    blocks: int
    warps: int
    shared_bytes: int
    reserved_shared_bytes: int = RESERVED_SHARED_BYTES  # that the driver adds to each block's
    shared_granule: int = 128  # a block is given a multiple of this many bytes

    @property
    def block_shared_bytes(self) -> int:
        """The most that one block can ask for."""
        return self.shared_bytes - self.reserved_shared_bytes


# From the toolkit's cuda_occupancy.h and libcu++'s arch_traits.h. Each row holds until the next.
_MULTIPROCESSORS = {
    (7, 0): Multiprocessor(32, 64, 96 * _KIB, reserved_shared_bytes=0, shared_granule=256),
    (7, 5): Multiprocessor(16, 32, 64 * _KIB, reserved_shared_bytes=0, shared_granule=256),
    (8, 0): Multiprocessor(32, 64, 164 * _KIB),
    (8, 6): Multiprocessor(16, 48, 100 * _KIB),
    (8, 7): Multiprocessor(16, 48, 164 * _KIB),
    (8, 8): Multiprocessor(16, 48, 100 * _KIB),
    (8, 9): Multiprocessor(24, 48, 100 * _KIB),
    (9, 0): Multiprocessor(32, 64, 228 * _KIB),
    (10, 1): Multiprocessor(24, 48, 228 * _KIB),  # CUDA 12's name for 11.0
    (10, 3): Multiprocessor(32, 64, 228 * _KIB),
    (10, 7): Multiprocessor(16, 32, 228 * _KIB),
    (11, 0): Multiprocessor(24, 48, 228 * _KIB),
    (12, 0): Multiprocessor(24, 48, 100 * _KIB),
}
MOST_SHARED_BYTES = max(each.block_shared_bytes for each in _MULTIPROCESSORS.values())


def multiprocessor(cc: tuple[int, int]) -> Multiprocessor:
    """Return that of an architecture. One that is not listed is taken for the one before it."""
    return _MULTIPROCESSORS[
        max((known for known in _MULTIPROCESSORS if known <= cc), default=OLDEST)
    ]


def limit(space: AddressSpace, cc: tuple[int, int]) -> int:
    """Return the most bytes of arrays that a kernel can have in `space`."""
    if space is AddressSpace.SHARED:
        return multiprocessor(cc).block_shared_bytes
    return {AddressSpace.CONSTANT: CONSTANT_BYTES, AddressSpace.LOCAL: LOCAL_BYTES}[space]


def most_registers(threads: int) -> int:
    """Return how many each thread can have, if that many threads are to be on a multiprocessor."""
    rounded = threads + -threads % (SUB_PARTITIONS * WARP_SIZE)
    share = MULTIPROCESSOR_REGISTERS // rounded
    return min(share - share % REGISTER_GRANULE, THREAD_REGISTERS - 1)
