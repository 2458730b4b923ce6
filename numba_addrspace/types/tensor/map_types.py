"""The type of a tensor map, and what TMA moves in one instruction."""

from collections.abc import Sequence
from typing import Any

from numba import types

from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.half_types import listed
from numba_addrspace.types.tensor.shared_tiles import swizzle_for

MAP_BYTES, MAP_ALIGNMENT = 128, 64  # of the driver's `CUtensorMap`
MOST_AXES, MOST_BOX = 5, 256

# Where the emulator's tensor map has each field, in 64-bit words. Its axes go from the last to the
# first, as the driver's do. `FORMAT` is `itemsize | rank << 8 | swizzle << 16`, and the last axis
# has no stride.
POINTER, FORMAT, EXTENTS, STRIDES, BOX = 0, 1, 2, 7, 11


class TensorMapType(types.Type):
    """A kernel's view of a `nas.TensorMap`. It is passed as the map, and then each extent as int32.

    One that `is_swizzled` moves a `box` to and from a tile, and any other a plain shared array.
    """

    def __init__(self, dtype: types.Type, box: tuple[int, ...], is_swizzled: bool = True) -> None:
        self.dtype, self.box, self.ndim, self.is_swizzled = dtype, box, len(box), is_swizzled
        self.swizzle = (swizzle_for(box[-1] * itemsize(dtype)) or 0) if is_swizzled else 0
        super().__init__(f"TensorMap({listed([dtype])}, box={box}, swizzle={self.swizzle})")

    @property
    def instruction_box(self) -> tuple[int, ...]:
        """The box that the driver is told of. A tile takes an instruction for each slab."""
        if not self.is_swizzled:
            return self.box
        return *[1] * (self.ndim - 2), self.box[-2], self.swizzle // itemsize(self.dtype)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.dtype, self.box, self.is_swizzled

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        return "tensor_map", [self.dtype, *self.box, self.swizzle]
