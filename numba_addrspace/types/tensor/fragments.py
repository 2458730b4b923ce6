"""A matrix in the registers of a warp or a warpgroup, laid out as the tensor cores want it.

A warp holds bands of 16 rows, and a warpgroup bands of 64, of which each of its warps has 16. In a
warp's rows, lane `l` has the rows `l // 4` and `l // 4 + 8`, and of each 8 columns the two from
`l % 4 * 2`. A fragment with one column has a value for each row, which those four lanes all hold.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import Conversion
from numba_addrspace.types.half_types import HALVES, listed
from numba_addrspace.types.hardware import WARP_SIZE

WARPGROUP_SIZE = 4 * WARP_SIZE
GROUPS = {"warpgroup": WARPGROUP_SIZE, "warp": WARP_SIZE}
FRAGMENT_DTYPES = *HALVES, types.float32, types.float64
WARP_ROWS, DEPTH = 16, 16  # a product's inner axis goes in steps of `DEPTH`


class Fragment(types.Type):
    """While it `is_pending`, the tensor cores may be writing it, and it can only be added to."""

    def __init__(
        self, dtype: types.Type, shape: tuple[int, int], group: str, is_pending: bool = False
    ) -> None:
        self.dtype, self.shape, self.group, self.is_pending = dtype, shape, group, is_pending
        super().__init__(f"fragment({listed([dtype])}, {shape}, {group}{', pending' * is_pending})")

    def but(self, **changes: Any) -> "Fragment":
        """Return one with these `changes`."""
        own = dict(zip(("dtype", "shape", "group", "is_pending"), self.key, strict=True))
        return Fragment(**own | changes)

    @property
    def band_rows(self) -> int:
        """The rows in a band."""
        return WARP_ROWS * GROUPS[self.group] // WARP_SIZE

    @property
    def bands(self) -> range:
        """The first row of each."""
        return range(0, self.shape[0], self.band_rows)

    @property
    def places(self) -> list[tuple[int, int]]:
        """How far each of a thread's elements is from its first, in rows and in columns."""
        columns = self.shape[1]
        grid = itertools.product(self.bands, range(0, columns, 8), (0, 8), range(min(columns, 2)))
        return [(band + half, block + pair) for band, block, half, pair in grid]

    @property
    def is_packed(self) -> bool:
        """Whether two elements share each register."""
        return self.dtype in HALVES

    @property
    def registers(self) -> int:
        """How many of 32 bits a thread needs for it."""
        return len(self.places) * self.dtype.bitwidth // 32

    def unify(self, typingctx: Any, other: types.Type) -> "Fragment | None":
        """One that is pending on either path is pending, so inference follows it through loops."""
        pending = self.but(is_pending=True)
        is_alike = isinstance(other, Fragment) and other.but(is_pending=True) == pending
        return pending if is_alike else None

    def can_convert_to(self, typingctx: Any, other: types.Type) -> Conversion | None:
        """A ready one may pass for pending."""
        return Conversion.safe if other == self.but(is_pending=True) else None

    @property
    def key(self) -> tuple[Any, ...]:
        return self.dtype, self.shape, self.group, self.is_pending

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        return "fragment", [self.dtype, *self.shape, self.group, int(self.is_pending)]
