"""One loop over the items of an N-D grid, by one thread or shared out among a block.

Neighbouring threads take neighbouring items. Each works out its first position by division, and
from then on adds a fixed step and carries, as an odometer does, so the loop never divides.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core import loops
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.array import Facts
from numba_addrspace.types.hardware import MOST_THREADS, THREAD_REGISTERS

_I32, _I64 = cgutils.int32_t, cgutils.intp_t
_ABOVE_ANY_BLOCK = 2 * MOST_THREADS
BATCH = 4  # loads in flight for a thread. With 8, a block of 1,024 can run out of registers.


class MemRef(NamedTuple):
    """Memory of an array's `type`, laid out as a grid. The strides are in bytes."""

    type: types.Array
    data: ir.Value  # a generic pointer to bytes
    extents: Sequence[ir.Value]
    strides: Sequence[ir.Value]

    @staticmethod
    def of(
        context: Any, builder: ir.IRBuilder, array_type: types.Array, value: ir.Value
    ) -> "MemRef":
        """Return the view that an array gives of its elements."""
        array = context.make_array(array_type)(context, builder, value)
        extents, strides = (cgutils.unpack_tuple(builder, t) for t in (array.shape, array.strides))
        if array_type.is_contig:  # stock does not trust the strides of such an array either
            strides = packed(builder, extents, _I64(itemsize(array_type.dtype)), array_type.layout)
        return MemRef(array_type, builder.bitcast(array.data, cgutils.voidptr_t), extents, strides)

    def size(self, builder: ir.IRBuilder) -> ir.Value:
        """Return the number of items."""
        return functools.reduce(builder.mul, self.extents, _I64(1))

    def at(self, builder: ir.IRBuilder, offset: ir.Value) -> ir.Value:
        """Return the generic address that is `offset` bytes on."""
        return builder.gep(self.data, [offset])

    def placed(self, builder: ir.IRBuilder, pointer: ir.Value, pointee: ir.Type) -> ir.Value:
        """Return one of this view's addresses as a pointer to `pointee`, in its space."""
        return in_space(builder, self.type, builder.bitcast(pointer, pointee.as_pointer()))


def packed(
    builder: ir.IRBuilder, extents: Sequence[ir.Value], step: ir.Value, layout: str = "C"
) -> list[ir.Value]:
    """Return the strides of a grid whose consecutive items are `step` bytes apart."""
    if layout == "F":
        return packed(builder, extents[::-1], step)[::-1]
    return [functools.reduce(builder.mul, extents[n + 1 :], step) for n in range(len(extents))]


def fits_registers(array_type: types.Array) -> bool:
    """Tell whether this is a local array that registers may hold, with one element in each."""
    shape = Facts.of(array_type).shape
    if shape is None or space_of(array_type) is not AddressSpace.LOCAL:
        return False
    return math.prod(shape) * max(itemsize(array_type.dtype), 4) <= 4 * THREAD_REGISTERS


def walk(
    builder: ir.IRBuilder,
    views: Sequence[MemRef],
    finish: Callable[..., Any],
    *,
    fetch: Callable[..., ir.Value] | None = None,
    batch: int = 1,
    team: Team | None = None,
) -> None:
    """Call `finish` with the addresses of each item in `views`, which have the same extents.

    It is also given what `fetch` has returned for them. All of a `batch` are fetched before any is
    finished, so that their loads are in flight together: NVVM will not move one past a store.
    They are finished last first, or ptxas would pair each load with its store again.
    """
    integer = _I32 if any(_offset_type(view) == _I32 for view in views) else _I64
    count = builder.trunc(views[0].size(builder), integer)
    first, step = (builder.zext(n, integer) for n in team or (_I32(0), _I32(1)))

    with builder.if_then(builder.icmp_signed("<", first, count)):
        odometer = _Odometer(builder, views, integer, team)
        start, entry = [first, *odometer.start], builder.block
        header = builder.append_basic_block("walk")
        builder.branch(header)
        builder.position_at_end(header)
        phis = [builder.phi(value.type) for value in start]

        (item, *position), is_live, fetched = phis, None, []
        for _ in range(batch):
            addresses = odometer.addresses(position)
            values = [_where(builder, is_live, fetch, addresses)] if fetch else []
            fetched.append((is_live, addresses + values))
            item, position = builder.add(item, step), odometer.advance(position)
            is_live = builder.icmp_signed("<", item, count)
        for condition, operands in reversed(fetched):
            _where(builder, condition, finish, operands)

        for phi, initial, following in zip(phis, start, [item, *position], strict=True):
            phi.add_incoming(initial, entry)
            phi.add_incoming(following, builder.block)
        latch = builder.cbranch(is_live, header, done := builder.append_basic_block("walked"))
        # Only constant indices keep a local array in registers.
        in_registers = any(fits_registers(view.type) for view in views)
        loops.unroll(latch, "full" if in_registers else "runtime.disable")
        builder.position_at_end(done)


def _where(
    builder: ir.IRBuilder, condition: ir.Value | None, emit: Callable[..., Any], operands: list[Any]
) -> ir.Value | None:
    """Run what `emit` builds only if `condition` holds, and return its value if it has one."""
    if condition is None:
        return emit(*operands)
    skipping = builder.block
    with builder.if_then(condition):
        value, running = emit(*operands), builder.block
    if value is None or isinstance(value.type, ir.VoidType):
        return None
    merged = builder.phi(value.type)
    merged.add_incoming(value, running)
    merged.add_incoming(value.type(ir.Undefined), skipping)
    return merged


def _offset_type(view: MemRef) -> ir.IntType:
    return _I64 if space_of(view.type) in (AddressSpace.GLOBAL, AddressSpace.GENERIC) else _I32


class _Odometer:
    """A position is the offset into each view, and then the index along each axis but the first."""

    def __init__(
        self, builder: ir.IRBuilder, views: Sequence[MemRef], integer: ir.IntType, team: Team | None
    ) -> None:
        self._builder, self._views, self._integer = builder, views, integer
        self._extents = views[0].extents
        self._strides = [[builder.trunc(s, _offset_type(v)) for s in v.strides] for v in views]
        zeros = [_I32(0)] * len(self._extents)
        first, step = map(self._indices, team) if team else (zeros, [*zeros, _I32(1)][1:])
        self.start, self._step = self._position(first), self._position(step)

    def addresses(self, position: Sequence[ir.Value]) -> list[ir.Value]:
        pairs = zip(self._views, position, strict=False)
        return [view.at(self._builder, offset) for view, offset in pairs]

    def advance(self, position: Sequence[ir.Value]) -> list[ir.Value]:
        builder, count = self._builder, len(self._views)
        moved = [builder.add(*pair) for pair in zip(position, self._step, strict=True)]
        offsets, indices, carry = moved[:count], [None, *moved[count:]], cgutils.false_bit
        for axis in range(len(self._extents) - 1, 0, -1):
            extent = builder.trunc(self._extents[axis], self._integer)
            index = builder.add(indices[axis], builder.zext(carry, self._integer))
            carry = builder.icmp_signed(">=", index, extent)
            indices[axis] = builder.select(carry, builder.sub(index, extent), index)
            for n, strides in enumerate(self._strides):
                span = builder.mul(
                    builder.trunc(self._extents[axis], offsets[n].type), strides[axis]
                )
                jump = builder.select(carry, builder.sub(strides[axis - 1], span), span.type(0))
                offsets[n] = builder.add(offsets[n], jump)
        return offsets + indices[1:]

    def _indices(self, item: ir.Value) -> list[ir.Value]:
        """Return the indices of an item whose number is at most the size of a block."""
        builder, indices = self._builder, []
        for extent in self._extents[:0:-1]:
            is_short = builder.icmp_signed("<", extent, _I64(_ABOVE_ANY_BLOCK))
            divisor = builder.select(is_short, builder.trunc(extent, _I32), _I32(_ABOVE_ANY_BLOCK))
            indices.append(builder.urem(item, divisor))
            item = builder.udiv(item, divisor)
        return [item, *indices[::-1]][: len(self._extents)]

    def _position(self, indices: Sequence[ir.Value]) -> list[ir.Value]:
        builder, offsets = self._builder, []
        for view, strides in zip(self._views, self._strides, strict=True):
            pairs = zip(indices, strides, strict=True)
            terms = [builder.mul(builder.zext(index, s.type), s) for index, s in pairs]
            offsets.append(functools.reduce(builder.add, terms, _offset_type(view)(0)))
        return offsets + [builder.zext(index, self._integer) for index in indices[1:]]
