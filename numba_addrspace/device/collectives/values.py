"""What collectives do with a value of any type: shuffle it, stash it and combine it."""

import operator
from typing import Any

from llvmlite import ir
from numba import cuda, types, uint32

from numba_addrspace._numba import CoreTypingError, TypingError, bfloat16, cgutils, cuda_target
from numba_addrspace.device import warp
from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.device_calls import calling, inlined, item_of
from numba_addrspace.lowering.core.words import from_lanes, to_lanes
from numba_addrspace.lowering.ptx.matching import match_byte
from numba_addrspace.lowering.ptx.primitives import keep_together
from numba_addrspace.types import AddressSpaceError, Misuse, alignment
from numba_addrspace.types.hardware import FULL_MASK
from numba_addrspace.types.structure import rebuild

_SHUFFLES = {"from": cuda.shfl_sync, "up": cuda.shfl_up_sync, "down": cuda.shfl_down_sync}
_KINDS: tuple[Any, ...] = (
    types.Boolean,
    types.Integer,
    (types.Float, type(bfloat16)),
    types.Complex,
)
_KINDS += types.NPTimedelta, types.NPDatetime


def value_type(name: str, value: types.Type) -> types.Type:
    """Return the type that a collective works in, given a number or a tuple of them."""
    if isinstance(value, types.BaseTuple) and len(value):
        return rebuild(value, [value_type(name, item) for item in value])
    if not isinstance(value, _KINDS):
        refuse(f"nas.{name} cannot take {value} for a value", "give a number, or a tuple of them")
    return types.unliteral(value)


def lanes_in(value: types.Type) -> int:
    """Return how many 32-bit words a value takes."""
    if isinstance(value, types.BaseTuple):
        return sum(map(lanes_in, value))
    return -(-alignment.itemsize(value) // 4)


def fits(given: types.Type, wanted: types.Type) -> bool:
    """Tell whether a conversion keeps the kind of each number, if not all its bits."""
    if isinstance(given, types.BaseTuple) and isinstance(wanted, types.BaseTuple):
        return len(given) == len(wanted) and all(map(fits, given, wanted))
    kinds = [[isinstance(t, kind) for kind in _KINDS] for t in (given, wanted)]
    return all(map(any, kinds)) and kinds[0].index(True) <= kinds[1].index(True)


def check_operator(name: str, op: types.Type, value: types.Type, wanted: types.Type) -> None:
    """Refuse an operator that does not make a `wanted` out of two values."""
    returned = "a third" if wanted == value else wanted
    fix = f"give a function of two values of type {value} that returns {returned}"
    if not isinstance(op, types.Callable):
        refuse(f"nas.{name} cannot take {op} for an operator", fix)
    try:
        signature = cuda_target.typing_context.resolve_function_type(op, (value, value), {})
    except AddressSpaceError:
        raise
    except (CoreTypingError, TypingError, TypeError) as error:
        problem = f"nas.{name} cannot compile its operator for {value}"
        unit.refuse(Misuse(problem, fix, cause=error))
    if signature is None or not fits(signature.return_type, wanted):
        result = getattr(signature, "return_type", "nothing")
        refuse(f"the operator of nas.{name} makes {result} out of two of {value}", fix)


def combine(op: Any, left: Any, right: Any) -> Any:
    """Return `op(left, right)` in the type of `right`. Numba would widen it."""
    kernel_only("combine")


@defines(combine, "combine")
def _combine(op: types.Type, left: types.Type, right: types.Type) -> tuple[types.Type, Emitter]:
    result, call = calling(op, left, right)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value, *operands: ir.Value) -> ir.Value:
        return context.cast(builder, call(context, builder, *operands, callee=held), result, right)

    return right, emit


def shuffle(direction: str, mask: int, value: Any, distance: int) -> Any:
    """Do one of `_SHUFFLES` among the lanes in `mask`."""
    kernel_only("shuffle")


@defines(shuffle, "shuffle", "direction")
def _shuffle(
    direction: str, mask: types.Type, value: types.Type, distance: types.Type
) -> tuple[types.Type, Emitter]:
    _, call = calling(_SHUFFLES[direction], types.int32, types.int32, types.int32)

    def emit(
        context: Any, builder: ir.IRBuilder, among: ir.Value, held: ir.Value, by: ir.Value
    ) -> ir.Value:
        among = context.cast(builder, among, mask, types.int32)
        by = context.cast(builder, by, distance, types.int32)
        keep_together(builder)
        moved = [call(context, builder, among, lane, by) for lane in to_lanes(builder, held)]
        return from_lanes(builder, iter(moved), held.type)

    return value, emit


@defines(warp.shuffle, "warp.shuffle")
def _shuffle_warp(value: types.Type, lane: types.Type) -> tuple[types.Type, Emitter]:
    if not isinstance(lane, types.Integer):
        refuse(f"nas.warp.shuffle cannot take {lane} for a lane", "give an integer")
    result, emit_shuffle = _shuffle("from", types.int32, value_type("warp.shuffle", value), lane)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value, source: ir.Value) -> ir.Value:
        held = context.cast(builder, held, value, result)
        return emit_shuffle(context, builder, cgutils.int32_t(FULL_MASK), held, source)

    return result, emit


_match_any = inlined(lambda word: uint32(cuda.match_any_sync(FULL_MASK, word)))


@defines(warp.match, "warp.match")
def _match(value: types.Type) -> tuple[types.Type, Emitter]:
    if not isinstance(value, types.Integer):
        refuse(f"nas.warp.match cannot take {value}", "give an integer")
    if value.bitwidth == 8:
        return types.uint32, lambda context, builder, held: match_byte(builder, held)
    word = types.int64 if value.bitwidth == 64 else types.int32
    _, call = calling(_match_any, word)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value) -> ir.Value:
        keep_together(builder)
        held = context.cast(builder, held, value, word)
        return call(context, builder, held)

    return types.uint32, emit


def stash(slot: Any, value: Any) -> None:
    """Store a value in an array of `int32`."""
    kernel_only("stash")


@defines(stash, "stash")
def _stash(slot: types.Type, value: types.Type) -> tuple[types.Type, Emitter]:
    _, store = calling(operator.setitem, slot, types.intp, types.int32)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, held: ir.Value) -> None:
        for n, lane in enumerate(to_lanes(builder, held)):
            store(context, builder, array, cgutils.intp_t(n), lane)

    return types.none, emit


def fetch(slot: Any, like: Any) -> Any:
    """Undo `stash`, for a value with the type of `like`."""
    kernel_only("fetch")


@defines(fetch, "fetch")
def _fetch(slot: types.Type, like: types.Type) -> tuple[types.Type, Emitter]:
    load = item_of(slot)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, held: ir.Value) -> ir.Value:
        lanes = [load(context, builder, array, n) for n in range(lanes_in(like))]
        return from_lanes(builder, iter(lanes), held.type)

    return like, emit


def neighbours(items: Any, first: int, width: int) -> Any:
    """Return a tuple of `width` items of a local array, with no vector to pin it in memory."""
    kernel_only("neighbours")


@defines(neighbours, "neighbours", "width")
def _neighbours(items: Any, first: types.Type, width: int) -> tuple[types.Type, Emitter]:
    _, load = calling(operator.getitem, items, first)
    result = types.UniTuple(items.dtype, width)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, i: ir.Value) -> ir.Value:
        indices = (builder.add(i, i.type(step)) for step in range(width))
        return context.make_tuple(
            builder, result, [load(context, builder, array, n) for n in indices]
        )

    return result, emit
