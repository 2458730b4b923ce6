"""The type of a tensor map, and what TMA moves in one instruction."""

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from numba import types

from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.dtype_spellings import element_type
from numba_addrspace.types.half_types import NUMBERS, listed
from numba_addrspace.types.hardware import MOST_SHARED_BYTES, VECTOR_BYTES
from numba_addrspace.types.partial import Partial
from numba_addrspace.types.tensor.shared_tiles import ATOM_ROWS, SWIZZLES, swizzle_for

MAP_BYTES, MAP_ALIGNMENT = 128, 64  # of the driver's `CUtensorMap`
MOST_AXES, MOST_BOX = 5, 256
MAPS_SINCE = (9, 0)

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


def map_type(dtype: Any, box: tuple[Any, ...], swizzle: Any = True) -> TensorMapType:
    """Return the type for what a user has written, or refuse what TMA cannot move."""
    element = element_type(dtype)
    if not isinstance(element, NUMBERS) or itemsize(element) > 8:
        problem = f"a tensor map holds numbers of 1, 2, 4 or 8 bytes, not {element or dtype}"
        raise TypeError(f"{problem}: view the array as such numbers")
    if not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in box):
        raise TypeError(f"a tensor map's box is a tuple of positive integers, not {box!r}")
    if not isinstance(swizzle, bool):
        raise TypeError(f"`swizzle` is True or False, not {swizzle!r}: the box decides its width")
    declared = TensorMapType(element, tuple(map(int, box)), swizzle)
    for problem, fix in _faults(declared):
        raise ValueError(f"a tensor map cannot have the box {declared.box}, since {problem}: {fix}")
    return declared


def _faults(declared: TensorMapType) -> Iterator[tuple[str, str]]:
    box, size = declared.box, itemsize(declared.dtype)
    if not 1 <= len(box) <= MOST_AXES:
        yield f"it has {len(box)} axes", f"give it and its array from 1 to {MOST_AXES}"
    plain = "pass swizzle=False and use a plain shared array"
    if declared.is_swizzled and len(box) < 2:
        yield "a swizzled tile has rows and columns", plain
    unit = min(SWIZZLES) if declared.is_swizzled else VECTOR_BYTES
    if (row_bytes := box[-1] * size) % unit:
        fix = f"make its last extent a multiple of {unit // size}"
        fix += f", or {plain}" * (row_bytes % VECTOR_BYTES == 0)
        yield f"its rows have {row_bytes} bytes, which is no multiple of {unit}", fix
    if declared.is_swizzled and box[-2] % ATOM_ROWS:
        fix = f"give it a multiple of {ATOM_ROWS} rows, or {plain}"
        yield f"a swizzle repeats every {ATOM_ROWS} rows, and it has {box[-2]}", fix
    if (longest := max(declared.instruction_box)) > MOST_BOX:
        problem = f"TMA moves at most {MOST_BOX} elements along an axis, not {longest}"
        yield problem, "use a smaller box, and several copies"
    if (nbytes := math.prod(box) * size) > MOST_SHARED_BYTES:
        problem = f"it takes {nbytes} bytes, and a block's shared memory has {MOST_SHARED_BYTES}"
        yield problem, "use a smaller box"


def has_map(declared: types.Type) -> bool:
    """Tell whether a parameter is a tensor map, or holds one."""
    if isinstance(declared, Partial):
        return has_map(declared.bound)
    if isinstance(declared, types.BaseTuple):
        return any(map(has_map, declared))
    return isinstance(declared, TensorMapType)
