"""`TensorMap`, and which arrays TMA can address."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from numba_addrspace._numba import ArgumentHint
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.tensor.map_types import MOST_AXES, TensorMapType, map_type

_EXTENTS, _STRIDES = 1 << 31, 1 << 40  # each is below these
_PAD = "use a copy whose rows are padded to a multiple of 16 bytes, and slice the padding off"


class TensorMap:
    """A kernel's argument, by which TMA moves any `box` of `array` to or from shared memory.

    With `swizzle`, a box goes to a `nas.shared.tile`, and without, to a plain shared array. It is
    cheap to make, since each launch checks and encodes it. In a signature, it is
    `TensorMap[dtype, box]`, or `TensorMap[dtype, box, False]` with no swizzle.
    """

    __slots__ = ("array", "box", "swizzle")

    def __init__(self, array: Any, box: int | Sequence[int], swizzle: bool = True) -> None:
        self.array, self.swizzle = array, swizzle
        self.box: Shape = box if type(box) is tuple else _as_tuple(box)

    def __class_getitem__(cls, parts: Any) -> TensorMapType:
        if type(parts) is not tuple or len(parts) not in (2, 3):
            raise TypeError("write TensorMap[dtype, box], or TensorMap[dtype, box, False]")
        dtype, box, *swizzle = parts
        return map_type(dtype, _as_tuple(box), *swizzle)

    @property
    def shape(self) -> Shape:
        """That of its array."""
        return tuple(unhinted(self).shape)

    @property
    def dtype(self) -> Any:
        """That of its array, as the array's library spells it."""
        return unhinted(self).dtype

    def __repr__(self) -> str:
        array = f"<{type(self.array).__name__}>"
        return f"TensorMap({array}, box={self.box}, swizzle={self.swizzle})"


def _as_tuple(box: Any) -> Shape:
    return tuple(box) if np.iterable(box) else (box,)


def wrappers_of(value: Any) -> Iterator[Any]:
    """Yield each `TensorMap`, `cuda.In` or the like that is around an argument, outermost first."""
    while isinstance(value, ArgumentHint | TensorMap):
        yield value
        value = value.array if isinstance(value, TensorMap) else value.value


def unhinted(value: Any) -> Any:
    """Return an argument without those."""
    while isinstance(value, ArgumentHint | TensorMap):
        value = value.array if isinstance(value, TensorMap) else value.value
    return value


def map_around(value: Any) -> TensorMap | None:
    """Return the map among them, if there is one."""
    return next((each for each in wrappers_of(value) if isinstance(each, TensorMap)), None)


def outer_strides(view: View) -> list[Any]:
    """Return those of all axes but the last, with 0 where no element depends on one."""
    return [s * (n > 1) for n, s in zip(view.shape[:-1], view.strides[:-1], strict=True)]


def is_mappable(view: View) -> bool:
    """Tell whether a tensor map can address it. For `SymbolicInt`s, that is a single guard."""
    if not 1 <= len(view.shape) <= MOST_AXES:
        return False
    strides = outer_strides(view)
    faults = [
        _any([view.pointer, *strides]) & VECTOR_BYTES - 1,
        (view.strides[-1] - view.dtype.itemsize) * (view.shape[-1] > 1),
        _any([*view.shape, *(n - 1 for n in view.shape)]) & -_EXTENTS,
        _any([0, *strides]) & -_STRIDES,
    ]
    return not _any(faults)


def has_whole_chunks(view: View) -> bool:
    """Tell whether TMA can store to it. It clips a row only at a multiple of 16 bytes."""
    return not view.shape[-1] * view.dtype.itemsize & VECTOR_BYTES - 1


def check_storable(name: str, view: View) -> None:
    """Refuse an array past whose rows a store would write."""
    if not has_whole_chunks(view):
        nbytes = view.shape[-1] * view.dtype.itemsize
        raise ValueError(
            f"the kernel stores through the tensor map `{name}`, whose rows have {nbytes} bytes, "
            f"and TMA would write past them, up to a multiple of {VECTOR_BYTES}: map rows that "
            "are padded to that, or store with `nas.fragment.store`. If it is only loaded, say so "
            "with `cuda.In`"
        )


def _any(words: Sequence[Any]) -> Any:
    return functools.reduce(operator.or_, words)


def check_mappable(name: str, view: View) -> None:
    """Refuse an array that `is_mappable` does, and say why."""
    if not is_mappable(view):
        problem, fix = next(_obstacles(view))
        raise ValueError(f"`{name}` cannot be a tensor map, since {problem}: {fix}")


def _obstacles(view: View) -> Iterator[tuple[str, str]]:
    shape, strides = view.shape, outer_strides(view)
    layout = f"its strides are {view.strides} bytes"
    if not 1 <= len(shape) <= MOST_AXES:
        yield f"it has {len(shape)} axes", f"reshape it to have from 1 to {MOST_AXES}"
    if not view.size:
        yield f"it is empty, with the shape {shape}", "skip the launch"
    if max(shape) >= _EXTENTS:
        problem = f"its shape is {shape}, and TMA takes extents below 2**31"
        yield problem, "split that axis in two, or map a part at a time"
    if shape[-1] > 1 and view.strides[-1] != view.dtype.itemsize:
        fix = "map its transpose if that is contiguous, or else a contiguous copy"
        yield f"{layout}, and TMA needs the last axis packed", fix
    if any(stride < 0 for stride in strides):
        yield f"{layout}, and TMA takes no negative one", "map it unreversed, or a contiguous copy"
    if any(stride % VECTOR_BYTES for stride in strides):
        yield f"{layout}, and TMA needs multiples of {VECTOR_BYTES} for all but the last", _PAD
    if any(stride >= _STRIDES for stride in strides):
        yield f"{layout}, and TMA takes those below 2**40", "map a contiguous copy"
    problem = f"it starts {view.pointer % VECTOR_BYTES} bytes past a multiple of {VECTOR_BYTES}"
    yield problem, "map the whole array and add the offset to the coordinates, or map a copy"
