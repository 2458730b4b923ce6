"""Swizzled tiles in shared memory.

A matrix is cut into *slabs*, each `swizzle` bytes wide, which lie one after another. Within a slab
the rows are packed, and the 16-byte chunks of each row are permuted by an XOR with bits of its
number. So eight rows of one column lie in different banks. TMA writes this layout, and the tensor
cores read it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba import types

from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.half_types import listed

SWIZZLES = 128, 64, 32
ATOM_ROWS = 8  # after which the permutation repeats
TILE_ALIGNMENT = ATOM_ROWS * max(SWIZZLES)


def swizzle_for(row_bytes: int) -> int | None:
    """Return the widest swizzle for rows of that length, if there is any."""
    return next((width for width in SWIZZLES if row_bytes % width == 0), None)


class SwizzledLayout(NamedTuple):
    """How a tile lies in memory. Any axes before the last two number packed matrices."""

    dtype: types.Type
    shape: tuple[int, ...]
    swizzle: int
    pitch: int  # the bytes from one slab to the next, which a band of rows keeps
    is_transposed: bool = False  # it is indexed by column first

    @property
    def itemsize(self) -> int:
        """The bytes in an element."""
        return itemsize(self.dtype)

    @property
    def nbytes(self) -> int:
        """The bytes in all of them."""
        return math.prod(self.shape) * self.itemsize

    @property
    def row_bytes(self) -> int:
        """The bytes in a row. Only a band of columns can have fewer than a slab."""
        return self.shape[-1] * self.itemsize


class SharedTile(types.Type):
    """What `nas.shared.tile` returns. It converts to no array, which would lose the swizzle."""

    def __init__(self, layout: SwizzledLayout) -> None:
        packed = layout.shape[-2] * layout.swizzle
        if layout.row_bytes <= layout.swizzle:  # one slab has no pitch to tell it from another
            layout = layout._replace(pitch=packed)
        self.layout, self.dtype = layout, layout.dtype
        self.shape = layout.shape[::-1] if layout.is_transposed else layout.shape
        facts = f"{listed([self.dtype])}, {self.shape}, swizzle={layout.swizzle}"
        facts += f", pitch={layout.pitch}" * (layout.pitch != packed)
        super().__init__(f"tile({facts}{', transposed' * layout.is_transposed})")

    def but(self, **changes: Any) -> "SharedTile":
        """Return one whose layout has these `changes`."""
        return SharedTile(self.layout._replace(**changes))

    @property
    def key(self) -> SwizzledLayout:
        return self.layout

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        return "tile", [self.dtype, *self.layout.shape, *map(int, self.layout[2:])]
