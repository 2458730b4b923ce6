"""A fragment as a value: a thread's registers, and the elements and coordinates that they hold."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import PrimitiveModel, cgutils, lowering_registry, register_model
from numba_addrspace.lowering.core.words import join, split
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.tensor.warpgroups import rank_in
from numba_addrspace.types.half_types import HALVES
from numba_addrspace.types.hardware import WARP_SIZE
from numba_addrspace.types.tensor.fragments import WARP_ROWS, Fragment

I32, HALF_BITS = cgutils.int32_t, ir.IntType(16)
PTX_NAMES = dict(zip(HALVES, ("f16", "bf16"), strict=True))
Registers = Sequence[ir.Value]
_FLOATS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


def register_type(fragment: Fragment) -> ir.Type:
    """Halves stay in pairs, since NVVM would keep each in a register of its own across a loop."""
    return _FLOATS.get(fragment.dtype, I32)


@register_model(Fragment)
class _FragmentModel(PrimitiveModel):
    def __init__(self, manager: Any, fragment: Fragment) -> None:
        count = len(fragment.places) >> fragment.is_packed
        super().__init__(manager, fragment, ir.ArrayType(register_type(fragment), count))


@lowering_registry.lower_cast(Fragment, Fragment)
def _to_pending(context: Any, builder: Any, given: Any, wanted: Any, value: ir.Value) -> ir.Value:
    return value


def registers_of(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    """Return those of a fragment, or the results of an instruction."""
    return cgutils.unpack_tuple(builder, value)


def elements_of(builder: ir.IRBuilder, fragment: Fragment, value: ir.Value) -> list[ir.Value]:
    """Return a thread's, in the order of `Fragment.places`."""
    registers = registers_of(builder, value)
    if not fragment.is_packed:
        return registers
    return [half for pair in registers for half in split(builder, pair, HALF_BITS)]


def from_elements(builder: ir.IRBuilder, fragment: Fragment, items: Sequence[ir.Value]) -> ir.Value:
    """Undo `elements_of`."""
    if fragment.is_packed:
        items = [join(builder, items[n : n + 2]) for n in range(0, len(items), 2)]
    return cgutils.pack_array(builder, items)


def columns_of(
    builder: ir.IRBuilder, fragment: Fragment, value: ir.Value, first: int, count: int
) -> list[ir.Value]:
    """Return the registers of a band of columns."""
    places = fragment.places[:: 1 + fragment.is_packed]
    pairs = zip(places, registers_of(builder, value), strict=True)
    return [register for (_, column), register in pairs if first <= column < first + count]


def converted(
    context: Any, builder: ir.IRBuilder, fragment: Fragment, value: ir.Value, dtype: types.Type
) -> ir.Value:
    """Return the value of the same fragment in another dtype."""
    if dtype == fragment.dtype:
        return value
    items = elements_of(builder, fragment, value)
    if fragment.dtype == types.float32 and dtype in HALVES:
        pairs = zip(items[::2], items[1::2], strict=True)
        words = [_round_pair(builder, I32, *pair, half=PTX_NAMES[dtype]) for pair in pairs]
        return cgutils.pack_array(builder, words)
    items = [context.cast(builder, item, fragment.dtype, dtype) for item in items]
    return from_elements(builder, fragment.but(dtype=dtype), items)


class Lane:
    """A thread's place in a fragment. `top` is the first of its warp's rows in a band."""

    def __init__(self, builder: ir.IRBuilder, group: str) -> None:
        rank = rank_in(builder, group)
        self.number = builder.urem(rank, I32(WARP_SIZE))
        self.top = builder.mul(builder.udiv(rank, I32(WARP_SIZE)), I32(WARP_ROWS))
        self.quad, self.in_quad = builder.udiv(self.number, I32(4)), builder.urem(rank, I32(4))
        self.row, self.column = builder.or_(self.top, self.quad), builder.mul(self.in_quad, I32(2))


@primitive("cvt.rn.{half}x2.f32 $0, $2, $1;", "=r,f,f")
def _round_pair(host: HostBuilder, *pair: ir.Value, half: str) -> ir.Value:
    return join(host, [host.to_half(half, x) for x in pair])


@primitive("{which}.NaN.f32 $0, $1, $2;", "=f,f,f")
def extremum(host: HostBuilder, x: ir.Value, y: ir.Value, *, which: str) -> ir.Value:
    is_first = host.fcmp_ordered(">" if which == "max" else "<", x, y)
    return host.select(host.or_(is_first, host.fcmp_unordered("uno", x, x)), x, y)
