"""A loop nest over a shape whose extents may be constants."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core import loops
from numba_addrspace.types.numpy_types.array_expressions import SMALL

Extent: TypeAlias = int | ir.Value
Indices = Sequence[ir.Value]
_WRITTEN_OUT = 32  # iterations, which then cost libNVVM nothing to unroll


def word(extent: Extent) -> ir.Value:
    """Return an extent as a value."""
    return cgutils.intp_t(extent) if isinstance(extent, int) else extent


def count(builder: ir.IRBuilder, shape: Sequence[Extent]) -> Extent:
    """Return the number of elements."""
    total: Extent = math.prod(extent for extent in shape if isinstance(extent, int))
    for extent in shape:
        total = total if isinstance(extent, int) else builder.mul(word(total), extent)
    return total


def for_each(
    builder: ir.IRBuilder, shape: Sequence[Extent], body: Callable[[Indices], object]
) -> None:
    """Emit `body` for each index, in C order. Only constant indices keep an array in registers."""
    size = count(builder, shape)
    if isinstance(size, int) and size <= _WRITTEN_OUT:
        for index in itertools.product(*map(range, shape)):
            body(list(map(word, index)))
        return
    with cgutils.for_range(builder, word(shape[0])) as loop:
        for_each(builder, shape[1:], lambda rest: body([loop.index, *rest]))
        latch = builder.block
    if isinstance(shape[0], int) and (size if isinstance(size, int) else shape[0]) <= SMALL:
        loops.unroll(latch.terminator, "full")
