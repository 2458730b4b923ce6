"""The choice of a tile and of a split of the inner axis, by a model of their time.

The arithmetic has no branches, since each would be a guard: one binder serves all the sizes that
come to the same kernel.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._matmul.batching import Extents, MatrixBatch
from numba_addrspace.algorithms._plan.plans import blocks_for
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call

# A part's length is a multiple of this, so its slabs are whole and as aligned as the operand.
PART_GRANULE = 128


class TiledKernel(Protocol):
    """A kernel that makes a product tile by tile.

    The bits of its sums may depend on `length`, but not on the tile or on the layouts.
    """

    @property
    def pace(self) -> tuning.Pace:
        """Its tile, and its times."""

    def can_write(self, out: View) -> bool:
        """Tell whether it can store results there. If not, it is asked for one partial sum."""

    def queue(self, call: Call, batch: MatrixBatch, partials: View | None, length: int) -> None:
        """Write `batch.out`, or else to `partials[n]` the sums over the nth `length` of K.

        No extent is 0, and no part is empty.
        """


class Schedule(NamedTuple):
    """Which of a plan's tiled kernels to launch, and how much of the inner axis a block takes."""

    kernel: int
    length: int


def least(a: int, b: int) -> int:
    """`min`, with no branch."""
    return a + (b < a) * (b - a)


def greatest(a: int, b: int) -> int:
    """`max`, with no branch."""
    return a + (a < b) * (b - a)


def part_length(inner: int, parts: int) -> int:
    """Return the least length that cuts the inner axis into at most so many parts."""
    return blocks_for(inner, greatest(parts, 1) * PART_GRANULE) * PART_GRANULE


def fastest(
    paces: Sequence[tuning.Pace],
    extents: Extents,
    itemsize: int,
    multiprocessors: int,
    length: int | None = None,
) -> Schedule:
    """Return the schedule that should end first, perhaps of one `length`. Sums have `itemsize`."""
    matrices, rows, columns, inner = extents
    part_time = matrices * rows * columns * itemsize * 1000 // tuning.PARTIAL_BYTES_PER_NANOSECOND

    def candidates() -> Iterator[tuple[int, int, int]]:
        for n, pace in enumerate(paces):
            tiles = matrices * blocks_for(rows, pace.tile[0]) * blocks_for(columns, pace.tile[1])
            lengths = _lengths(pace, tiles, inner, multiprocessors) if length is None else [length]
            for each in lengths:
                parts = blocks_for(inner, each)
                waves = blocks_for(tiles * parts, multiprocessors)  # on the busiest one
                time = waves * (each * pace.step + pace.ends) + each * pace.stall
                yield time + (parts > 1) * (tuning.SPLIT_PICOSECONDS + parts * part_time), n, each

    best, *others = candidates()
    for other in others:
        wins = other[0] < best[0]
        time, kernel, each = (x + wins * (y - x) for x, y in zip(best, other, strict=True))
        best = time, kernel, each
    return Schedule(*best[1:])


def _lengths(pace: tuning.Pace, tiles: int, inner: int, multiprocessors: int) -> Iterator[int]:
    yield part_length(inner, 1)
    if inner >= 2 * pace.least_part:
        for waves in tuning.SPLIT_WAVES:
            parts = least(waves * multiprocessors // tiles, inner // pace.least_part)
            yield part_length(inner, parts)
