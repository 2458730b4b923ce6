"""What the tensor-core kernels have in common: their operands' layouts, and the order of tiles."""

import itertools
from typing import Any

from numba import int32

from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.compiler.constants.constexpr import constexpr

SharedTiles = Any  # from `nas.shared.tile`
Tensor = Any  # a tensor map

# Whether `a` and `b` lie by columns. The instructions differ, so each pair has its own kernel.
LAYOUTS = list(itertools.product((0, 1), repeat=2))


def stored_shape(rows: int, columns: int, is_turned: int) -> tuple[int, int]:
    """Return the shape of a slab as it lies in memory."""
    return (columns, rows) if is_turned else (rows, columns)


@device
def oriented(slab: SharedTiles, TURNED: constexpr) -> SharedTiles:
    """Undo `stored_shape`."""
    return slab.T if TURNED else slab


@device
def tile_numbered(number: int, down: int, across: int, RASTER: constexpr) -> tuple[int, int]:
    """Go down `RASTER` tiles before going across, so that blocks share their operands in L2."""
    band, rest = divmod(number, RASTER * across)
    height = int32(min(down - band * RASTER, RASTER))
    column, row = divmod(rest, height)
    return band * RASTER + row, column
