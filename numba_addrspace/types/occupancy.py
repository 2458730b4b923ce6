"""How many blocks a multiprocessor holds at once, as the driver works it out."""

from typing import NamedTuple

from numba_addrspace.types.hardware import (
    MULTIPROCESSOR_REGISTERS,
    REGISTER_GRANULE,
    SUB_PARTITIONS,
    WARP_SIZE,
    multiprocessor,
)


class Occupancy(NamedTuple):
    """What is resident on one multiprocessor. With no blocks, a GPU refuses the launch."""

    blocks: int
    warps: int
    fraction: float  # of the warps that the multiprocessor could hold
    limit: str  # "warps", "blocks", "registers" or "shared": the first that allows no more blocks


def occupancy(
    cc: tuple[int, int],
    registers: int,
    static_shared_bytes: int,
    threads: int,
    dynamic_shared_bytes: int = 0,
) -> Occupancy:
    """Return that of blocks of `threads`, each with `registers`, for the default carveout."""
    room = multiprocessor(cc)
    block_warps = _round_up(threads, WARP_SIZE) // WARP_SIZE
    allowed = {"warps": room.warps // block_warps, "blocks": room.blocks}

    # A warp takes all its registers from one sub-partition, so each has its own leftovers.
    if warp_registers := _round_up(registers, REGISTER_GRANULE) * WARP_SIZE:
        warps_each = MULTIPROCESSOR_REGISTERS // SUB_PARTITIONS // warp_registers
        allowed["registers"] = warps_each * SUB_PARTITIONS // block_warps

    if shared := static_shared_bytes + dynamic_shared_bytes + room.reserved_shared_bytes:
        allowed["shared"] = room.shared_bytes // _round_up(shared, room.shared_granule)

    limit = min(allowed, key=allowed.__getitem__)
    warps = allowed[limit] * block_warps
    return Occupancy(allowed[limit], warps, warps / room.warps, limit)


def _round_up(number: int, granule: int) -> int:
    return number + -number % granule
