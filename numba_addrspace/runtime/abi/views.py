"""Where an array's elements are, whichever library it came from."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_addrspace.lowering.core.model import packed_strides

Shape = tuple[int, ...]

_OVERLAP_EFFORT = 100_000  # in NumPy's search, after which two arrays count as overlapping


class View:
    """Memory on a device, with strides in bytes. `None` gives those of C order.

    Its numbers may be `SymbolicInt`s, for which each branch on them is a guard. So the methods
    decide no more than they must, and never hand an address to a function that needs an `int`.
    """

    __slots__ = ("dtype", "pointer", "shape", "size", "strides")

    def __init__(self, pointer: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> None:
        self.pointer, self.shape, self.dtype, self.size = pointer, shape, dtype, math.prod(shape)
        if strides is None:
            strides = tuple(packed_strides(shape, dtype.itemsize, "C"))
        self.strides = strides

    @property
    def nbytes(self) -> int:
        """The bytes in the elements."""
        return self.size * self.dtype.itemsize

    def flat(self, in_order: bool = True) -> View | None:
        """Return a 1-D view of the elements, if there is one: in C order, or else in any."""
        if len(self.shape) == 1:
            return self
        if self.size <= 1:
            return View(self.pointer, (self.size,), None, self.dtype)
        (line,) = merge_axes([self] if in_order else sort_axes([self]))
        return line if len(line.shape) == 1 else None

    def with_axes(self, axes: Sequence[int]) -> View:
        """Return the view with these of its axes, in this order, and index 0 on the others."""
        shape, strides = (tuple(part[axis] for axis in axes) for part in (self.shape, self.strides))
        return View(self.pointer, shape, strides, self.dtype)

    def split(self, index: int) -> tuple[View, View]:
        """Return `view[:index]` and `view[index:]`."""
        (extent, *others), rest = self.shape, self.pointer + index * self.strides[0]
        head = View(self.pointer, (index, *others), self.strides, self.dtype)
        return head, View(rest, (extent - index, *others), self.strides, self.dtype)

    def bounds(self) -> tuple[int, int]:
        """Return the address of the lowest byte, and the one after the highest."""
        low = high = self.pointer
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + self.dtype.itemsize

    def is_aligned(self) -> bool:
        """Tell whether each element lies at a multiple of its alignment, as a GPU needs."""
        steps = (s for n, s in zip(self.shape, self.strides, strict=True) if n > 1)
        bits = functools.reduce(operator.or_, steps, self.pointer)
        return not self.size or bits % self.dtype.alignment == 0

    def is_packed(self, order: str) -> bool:
        """Tell whether the elements are contiguous, in "C" or in "F" order."""
        if self.strides == (self.dtype.itemsize,):
            return True
        packed = packed_strides(self.shape, self.dtype.itemsize, order)
        steps = zip(self.shape, self.strides, packed, strict=True)
        return not self.size or all(n == 1 or stride == wanted for n, stride, wanted in steps)

    def is_same(self, other: View) -> bool:
        """Tell whether each element is in the same bytes as its counterpart in C order."""

        def walk(view: View) -> tuple[Any, ...]:
            (merged,) = merge_axes([view])
            return view.pointer, view.nbytes, merged.shape, merged.strides

        return walk(self) == walk(other)

    def overlaps(self, other: View) -> bool:
        """Tell whether the two share a byte. Views that interleave do not."""
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        if (high <= other_low) | (other_high <= low) or not (self.size and other.size):
            return False
        if self.pointer == other.pointer:
            return True
        if period := math.gcd(*self.strides, *other.strides):  # such as a row, for two columns
            gap = (other.pointer - self.pointer) % period
            if self.dtype.itemsize <= gap <= period - other.dtype.itemsize:
                return False
        origin = min(low, other_low) - 1  # since only their distance matters
        a, b = (View(int(v.pointer - origin), v.shape, v.strides, v.dtype) for v in (self, other))
        try:
            return np.shares_memory(a.shadow(), b.shadow(), max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type,unused-ignore]
        except np.exceptions.TooHardError:
            return True

    def may_overlap_itself(self) -> bool:
        """Tell whether some axis steps by less than the axes below it span."""
        span = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < span:
                return self.size > 0
            span += (extent - 1) * stride
        return False

    def shadow(self, owner: Any = None) -> np.ndarray:
        """Return a NumPy array at these addresses. Its elements must never be touched."""
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        # NumPy takes a null pointer for a request to look elsewhere.
        interface = {"data": (self.pointer or 256, False), "version": 3, **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def sort_axes(views: Sequence[View]) -> list[View]:
    """Reorder the axes of views of one shape, and reverse some, so that the first one ascends."""
    lead = views[0]
    axes = sorted(range(len(lead.shape)), key=lambda axis: -abs(lead.strides[axis]))
    signs = [-1 if stride < 0 else 1 for stride in lead.strides]

    def ascending(view: View) -> View:
        steps = list(zip(view.shape, view.strides, signs, strict=True))
        pointer = view.pointer + sum((n - 1) * stride for n, stride, sign in steps if sign < 0)
        return View(pointer, view.shape, tuple(s * sign for _, s, sign in steps), view.dtype)

    return [ascending(view).with_axes(axes) for view in views]


def merge_axes(views: Sequence[View]) -> list[View]:
    """Join the neighbouring axes that each of these views, of one shape, walks at one stride."""
    shape: list[int] = []
    kept: list[int] = []
    for axis, extent in enumerate(views[0].shape):
        if extent == 1:
            continue
        if kept and all(v.strides[kept[-1]] == v.strides[axis] * extent for v in views):
            shape[-1], kept[-1] = shape[-1] * extent, axis
        else:
            shape.append(extent)
            kept.append(axis)
    return [
        View(v.pointer, tuple(shape) or (1,), tuple(v.strides[a] for a in kept) or None, v.dtype)
        for v in views
    ]
