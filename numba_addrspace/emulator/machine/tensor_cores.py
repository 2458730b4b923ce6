"""The products of `mma.sync` and `wgmma`.

Each thread stages its part of the operands, from its registers or from a tile. The last to arrive
multiplies them, in `float64`, and each thread then adds its part of that to its sums.
"""

import numpy as np

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.flights import commit_reads, note_read, retire_reads
from numba_addrspace.emulator.machine.gatherings import dismiss, gather
from numba_addrspace.emulator.machine.halves import FRACTION_BITS
from numba_addrspace.emulator.machine.native import (
    MIXER,
    block_at,
    checking,
    half_at,
    native,
    pause,
    service,
    subroutine,
    swizzled,
    thread_at,
)
from numba_addrspace.emulator.machine.state import (
    DEFINED,
    MOST_COLUMNS,
    MOST_DEPTH,
    AccessKind,
    Agent,
    Machine,
    Pause,
)
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import VECTOR_BYTES, WARP_SIZE
from numba_addrspace.types.tensor.fragments import WARP_ROWS, WARPGROUP_SIZE

_BFLOAT = FRACTION_BITS["bf16"]
_QUAD, _SIDE = 4, 8  # the lanes that share a row, and the rows or the halves of a core matrix
_SWIZZLES = 0, 128, 64, 32  # by a descriptor's top two bits
_FIELD = (1 << 14) - 1


@native
def widened(m: Machine, bits: int, fraction_bits: int) -> float:
    """Return the value of a half, by way of a `float32` with the same fields."""
    if fraction_bits == _BFLOAT:
        return np.float64(np.uint32(bits << 16).view(np.float32))
    magnitude = (bits & 0x7FFF) << 13 | (0x7F800000 if bits & 0x7C00 == 0x7C00 else 0)
    single = np.uint32((bits & 0x8000) << 16 | magnitude).view(np.float32)
    return np.float64(single) * 2.0**112  # the difference between the two exponents' biases


@subroutine
def stage(m: Machine, is_left: bool, warp: int, outer: int, inner: int, value: float) -> None:
    """`outer` counts rows or columns from the first of `warp`."""
    if is_left:
        block_at(m.block).left[warp * WARP_ROWS + outer, inner] = value
    else:
        block_at(m.block).right[warp, inner, outer] = value


@service
def stage_register(m: Machine, is_left: bool, number: int, bits: int, fraction_bits: int) -> None:
    """Stage one of a thread's registers: two halves, or with no `fraction_bits`, a `float64`."""
    warp, lane = divmod(m.current, WARP_SIZE)
    outer, along = divmod(lane, _QUAD)
    if is_left:
        outer, number = outer + number % 2 * _SIDE, number // 2
    inner = (along + number * _QUAD) % _SIDE
    if not fraction_bits:
        stage(m, is_left, warp, outer, inner, np.int64(bits).view(np.float64))
    for half in range(2 if fraction_bits else 0):
        value = widened(m, bits >> 16 * half & 0xFFFF, fraction_bits)
        stage(m, is_left, warp, outer, 2 * inner + half, value)


@service
def stage_tile(
    m: Machine,
    is_left: bool,
    extent: int,
    pointer: int,
    low: int,
    high: int,
    is_turned: bool,
    fraction_bits: int,
) -> None:
    """Stage a thread's share of the chunks that a descriptor's two words describe.

    The operand has `extent` rows or columns. A chunk runs along them if it `is_turned`, and else
    along the inner axis. Of a left operand, each warp reads only its own rows.
    """
    thread, (group, rank) = thread_at(m.thread), divmod(m.current, WARPGROUP_SIZE)
    start, swizzle = pointer + (low & _FIELD) * VECTOR_BYTES, _SWIZZLES[high >> 30 & 3]
    slab_step, atom_step = (low >> 16 & _FIELD) * VECTOR_BYTES, (high & _FIELD) * VECTOR_BYTES
    warp, thread.agent = group * WARPGROUP_SIZE // WARP_SIZE, Agent.PRODUCT.value
    thread.tiles = thread.tiles * MIXER + start
    for chunk in range(rank, 2 * min(extent, MOST_COLUMNS), WARPGROUP_SIZE):
        if is_turned:
            outer, inner = chunk // MOST_DEPTH * _SIDE, chunk % MOST_DEPTH
            row, (slab, along) = inner, divmod(2 * outer, swizzle)
        else:
            outer, inner = chunk // 2, chunk % 2 * _SIDE
            row, slab, along = outer, 0, 2 * inner
        at = start + slab * slab_step + row // _SIDE * atom_step + row % _SIDE * swizzle + along
        at, shared = swizzled(at, swizzle), AddressSpace.SHARED.value
        host = locate(m, at, VECTOR_BYTES, VECTOR_BYTES, shared, AccessKind.LOAD, 0, DEFINED)
        note_read(m, group, host)
        for n in range(_SIDE):
            value = widened(m, half_at(host + 2 * n).value, fraction_bits)
            stage(m, is_left, warp, outer + n * is_turned, inner + n * (1 - is_turned), value)
    thread.agent = Agent.THREAD.value


@service
def multiply(m: Machine, threads: int, columns: int, depth: int) -> None:
    """Wait for the warp or the warpgroup, and for the product of what it has staged."""
    tiles, thread_at(m.thread).tiles = thread_at(m.thread).tiles, 0
    if gather(m, threads, tiles):
        block, warp = block_at(m.block), (m.current & -threads) // WARP_SIZE
        for number in range(warp * WARP_SIZE, warp * WARP_SIZE + threads):
            if block.threads[number].value != tiles and checking(m, Pause.BARRIER):
                pause(m, Pause.OPERANDS)
        for row in range(warp * WARP_ROWS, (warp + threads // WARP_SIZE) * WARP_ROWS):
            sums = block.product[row, :columns]
            sums[:] = 0
            for inner in range(depth):
                factor, terms = block.left[row, inner], block.right[warp, inner]
                for column in range(len(sums)):
                    sums[column] += factor * terms[column]
        dismiss(m, threads)


@native
def term(m: Machine, number: int) -> float:
    """Return the element of the product that goes to that one of a thread's sums."""
    warp, lane = divmod(m.current, WARP_SIZE)
    row = warp * WARP_ROWS + lane // _QUAD + (number >> 1 & 1) * _SIDE
    return block_at(m.block).product[row, (number >> 2) * _SIDE + lane % _QUAD * 2 + (number & 1)]


@service
def add_single(m: Machine, number: int, total: np.float32) -> np.float32:
    return np.float32(total + term(m, number))


@service
def add_double(m: Machine, number: int, total: float) -> float:
    return total + term(m, number)


@service
def commit_products(m: Machine) -> None:
    if gather(m, WARPGROUP_SIZE, 0):
        commit_reads(m, block_at(m.block).queues[m.current // WARPGROUP_SIZE])
        dismiss(m, WARPGROUP_SIZE)


@service
def wait_for_products(m: Machine, pending: int) -> None:
    """The warpgroup waits as one, so whatever any of it has released by now was too early."""
    if gather(m, WARPGROUP_SIZE, 0):
        retire_reads(m, block_at(m.block).queues[m.current // WARPGROUP_SIZE], pending)
        dismiss(m, WARPGROUP_SIZE)
