"""Where two views of memory lie against each other."""

import functools
from collections.abc import Sequence

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.copy.walks import MemRef
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.alignment import itemsize

_I64 = cgutils.intp_t
_ZERO, _ONE = _I64(0), _I64(1)
STAGED_BYTES = 1024  # of local memory, for an assignment that no order of stores gets right


def never_meet(first: MemRef, second: MemRef) -> bool:
    """Tell whether their types prove that a store to one leaves the other as it is."""
    one, other = space_of(first.type), space_of(second.type)
    return not one.overlaps(other) or AddressSpace.CONSTANT in (one, other)


def gaps(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> tuple[ir.Value, ir.Value]:
    """Return the least and the most bytes by which an element's source lies above it."""
    gap = builder.sub(*(builder.ptrtoint(view.data, _I64) for view in (src, dst)))
    drifts = [builder.sub(*pair) for pair in zip(src.strides, dst.strides, strict=True)]
    return _bounds(builder, gap, dst.extents, drifts)


def _bounds(
    builder: ir.IRBuilder, start: ir.Value, extents: Sequence[ir.Value], strides: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Value]:
    """Return the least and the most that `start + index * strides` comes to in a grid."""
    least = most = start
    for extent, stride in zip(extents, strides, strict=True):
        reach = builder.mul(builder.sub(extent, _ONE), stride)
        is_back = builder.icmp_signed("<", reach, _ZERO)
        least = builder.add(least, builder.select(is_back, reach, _ZERO))
        most = builder.add(most, builder.select(is_back, _ZERO, reach))
    return least, most


def span(builder: ir.IRBuilder, view: MemRef) -> tuple[ir.Value, ir.Value]:
    """Return the address of the lowest byte, and the one after the highest."""
    first, last = _bounds(builder, builder.ptrtoint(view.data, _I64), view.extents, view.strides)
    return first, builder.add(last, _I64(itemsize(view.type.dtype)))


def are_apart(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    ends = [span(builder, view) for view in (dst, src)]
    tests = [builder.icmp_unsigned("<=", a[1], b[0]) for a, b in (ends, ends[::-1])]
    return functools.reduce(builder.or_, tests, cgutils.is_null(builder, dst.size(builder)))


def flipped(
    builder: ir.IRBuilder, views: Sequence[MemRef], axes: Sequence[ir.Value]
) -> list[MemRef]:
    """Return `views`, each reversed along the axes for which a condition holds."""
    results = []
    for view in views:
        start, strides = _ZERO, []
        for is_flipped, extent, stride in zip(axes, view.extents, view.strides, strict=True):
            reach = builder.mul(builder.sub(extent, _ONE), stride)
            start = builder.add(start, builder.select(is_flipped, reach, _ZERO))
            strides.append(builder.select(is_flipped, builder.neg(stride), stride))
        results.append(view._replace(data=view.at(builder, start), strides=strides))
    return results


def ascends(builder: ir.IRBuilder, view: MemRef) -> ir.Value:
    """Return whether each element, in C order, lies wholly above the one before."""
    holds, span = cgutils.true_bit, _I64(itemsize(view.type.dtype))
    for extent, stride in zip(view.extents[::-1], view.strides[::-1], strict=True):
        is_single = builder.icmp_signed("==", extent, _ONE)
        holds = builder.and_(holds, builder.or_(is_single, builder.icmp_signed(">=", stride, span)))
        span = builder.add(span, builder.mul(builder.sub(extent, _ONE), stride))
    return holds


def stretched(builder: ir.IRBuilder, view: MemRef, extents: Sequence[ir.Value]) -> MemRef:
    """Return a view with the `extents` that it broadcasts to."""
    axes = zip(view.extents, view.strides, strict=True)
    strides = [builder.select(builder.icmp_signed("==", n, _ONE), _ZERO, step) for n, step in axes]
    padded = [_ZERO] * len(extents) + strides
    return view._replace(extents=extents, strides=padded[len(strides) :])
