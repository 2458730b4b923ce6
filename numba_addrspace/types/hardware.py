"""The sizes and limits of NVIDIA's GPUs, each defined once."""

from numba_addrspace.types.array import AddressSpace

OLDEST = (7, 5)  # the compute capability that we support

# Threads
WARP_SIZE, FULL_MASK = 32, -1
MOST_THREADS = 1024  # in a block
RESIDENT_THREADS = 1024  # that a multiprocessor holds, on any GPU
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
_SHARED_KIB = {(7, 0): 96, (7, 2): 96, (7, 5): 64, (8, 0): 163, (8, 7): 163}
_SHARED_KIB_BY_MAJOR = {8: 99, 9: 227, 10: 227, 11: 227, 12: 99}
MOST_SHARED_BYTES = max(_SHARED_KIB_BY_MAJOR.values()) * _KIB  # in a block


def limit(space: AddressSpace, cc: tuple[int, int]) -> int:
    """Return the most bytes of arrays that a kernel can have in `space`."""
    if space is AddressSpace.SHARED:
        return _SHARED_KIB.get(cc, _SHARED_KIB_BY_MAJOR.get(cc[0], 48)) * _KIB
    return {AddressSpace.CONSTANT: CONSTANT_BYTES, AddressSpace.LOCAL: LOCAL_BYTES}[space]


def most_registers(threads: int) -> int:
    """Return how many each thread of such a block can have. They come in eights, for four warps."""
    rounded = -(-threads // 128) * 128
    return min(MULTIPROCESSOR_REGISTERS // rounded // 8 * 8, THREAD_REGISTERS - 1)
