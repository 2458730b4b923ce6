"""A product of halves in Triton, with TMA descriptors and a persistent grid."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEPTH = 64
BAND = 8  # rows of tiles that are walked column by column, so that they share operands in L2


class Configuration(NamedTuple):
    """`halved` stores a tile in two pieces, which leaves shared memory for one more stage."""

    rows: int
    columns: int
    stages: int
    warps: int
    halved: bool


CONFIGURATIONS = [
    Configuration(128, 256, 3, 8, False),
    Configuration(128, 256, 4, 8, True),
    Configuration(256, 128, 4, 8, True),
    Configuration(128, 128, 5, 4, False),
]


@triton.jit
def corner_of(tile, down, across, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BAND: tl.constexpr):
    top, within = tile // (BAND * across) * BAND, tile % (BAND * across)
    height = tl.minimum(down - top, BAND)
    return (top + within % height) * ROWS, within // height * COLUMNS


@triton.jit
def multiply(
    a, b, out, down, across, slabs, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr, BAND: tl.constexpr, BLOCKS: tl.constexpr, HALVED: tl.constexpr,
):  # fmt: skip
    # With a counter of its own, the epilogue does not hold up the next tile's first loads.
    stored = tl.program_id(0) - BLOCKS
    for tile in tl.range(tl.program_id(0), down * across, BLOCKS, flatten=True):
        y, x = corner_of(tile, down, across, ROWS, COLUMNS, BAND)
        sums = tl.zeros((ROWS, COLUMNS), tl.float32)
        for slab in range(slabs):
            sums = tl.dot(a.load([y, slab * DEPTH]), b.load([slab * DEPTH, x]), sums)
        stored += BLOCKS
        top, left = corner_of(stored, down, across, ROWS, COLUMNS, BAND)
        if HALVED:
            pair = tl.permute(tl.reshape(sums, (ROWS, 2, COLUMNS // 2)), (0, 2, 1))
            first, second = tl.split(pair)
            out.store([top, left], first.to(out.dtype))
            out.store([top, left + COLUMNS // 2], second.to(out.dtype))
        else:
            out.store([top, left], sums.to(out.dtype))


def prepared(configuration, a, b, out, multiprocessors):
    """Return a function that writes `a @ b` to `out`. All three are in C order."""
    rows, columns, stages, warps, halved = configuration
    boxes = [rows, DEPTH], [DEPTH, columns], [rows, columns // (1 + halved)]
    maps = list(map(TensorDescriptor.from_tensor, (a, b, out), boxes))
    counts = list(map(triton.cdiv, (*out.shape, len(b)), (rows, columns, DEPTH)))
    blocks = min(multiprocessors, counts[0] * counts[1])
    constants = rows, columns, DEPTH, BAND, blocks, halved

    def run():
        multiply[(blocks,)](*maps, *counts, *constants, num_stages=stages, num_warps=warps)
        return out

    return run
