"""Functions of functions and of tuples, with which one kernel serves elements of any structure."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, cgutils, lowering_registry, register_model
from numba_addrspace.device.builtins import Does, Emitter, defines, is_absent, refuse
from numba_addrspace.device.collectives.values import lanes_in, value_type
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core.device_calls import calling, item_of
from numba_addrspace.lowering.core.words import from_lanes, to_lanes
from numba_addrspace.types import Operation
from numba_addrspace.types.array import Facts
from numba_addrspace.types.partial import Partial

_SEQUENCES = "items", "second", "third"


def partial(function: Any, value: Any) -> Any:
    """Return `function` with `value` for its first argument. It can be called, and passed on."""
    kernel_only("partial")


def map(function: Any, items: Any, second: Any = None, third: Any = None) -> tuple[Any, ...]:
    """Return the tuple of `function(items[i], ...)`. The items may all differ in type."""
    kernel_only("map")


def to_words(value: Any) -> tuple[int, ...]:
    """Return the bits of a number, or of a tuple of them, as a tuple of `uint32`."""
    kernel_only("to_words")


def from_words(words: tuple[int, ...], like: Any) -> Any:
    """Undo `to_words`, for a value that has the type of `like`."""
    kernel_only("from_words")


@register_model(Partial)
class _PartialModel(StructModel):
    def __init__(self, manager: Any, function: Partial) -> None:
        super().__init__(manager, function, [("bound", function.bound)])


@lowering_registry.lower(Partial, Partial, types.VarArg(types.Any))
def _call(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    (callee, *given), (held, *values) = sig.args, args
    _, call = calling(callee.function, callee.bound, *given)
    return call(context, builder, builder.extract_value(held, 0), *values)


def _check_function(name: str, function: types.Type) -> None:
    if not isinstance(function, types.Callable):
        refuse(f"nas.{name} cannot call {function}", "give a device function")


@defines(partial, "partial")
def _partial(function: types.Type, value: types.Type) -> tuple[types.Type, Emitter]:
    _check_function("partial", function)
    if isinstance(function, Partial):
        refuse("nas.partial is given a partial function", "bind a tuple of both values, once")
    result = Partial(function, types.unliteral(value))

    def emit(context: Any, builder: ir.IRBuilder, _: ir.Value, held: ir.Value) -> ir.Value:
        bound = context.cast(builder, held, value, result.bound)
        return builder.insert_value(context.get_constant_undef(result), bound, 0)

    return result, emit


def _items_in(sequence: types.Type) -> tuple[list[types.Type], Callable[..., ir.Value]]:
    """Return the type of each item, and an emitter that takes one out."""
    if isinstance(sequence, types.BaseTuple):
        return list(sequence), lambda _, builder, held, n: builder.extract_value(held, n)
    shape = Facts.of(sequence).shape if isinstance(sequence, types.Array) else None
    if not shape or len(shape) != 1:
        refuse(f"nas.map cannot go over {sequence}", "give a tuple, or a 1-D array of static shape")
    return [sequence.dtype] * shape[0], item_of(sequence)


@defines(map, "map", does=[Does(Operation.LOAD, name) for name in _SEQUENCES])
def _map(function: types.Type, **sequences: types.Type) -> tuple[types.Type, Emitter]:
    _check_function("map", function)
    given = {n: _items_in(each) for n, each in enumerate(sequences.values()) if not is_absent(each)}
    if len(lengths := {len(kinds) for kinds, _ in given.values()}) != 1:
        refuse(f"nas.map is given the lengths {sorted(lengths)}", "give sequences of one length")
    rows = zip(*(kinds for kinds, _ in given.values()), strict=True)
    calls = [calling(function, *row) for row in rows]
    result = types.BaseTuple.from_types([types.unliteral(returned) for returned, _ in calls])

    def emit(context: Any, builder: ir.IRBuilder, callee: ir.Value, *held: ir.Value) -> ir.Value:
        results = []
        for n, (returned, call) in enumerate(calls):
            items = [take(context, builder, held[at], n) for at, (_, take) in given.items()]
            value = call(context, builder, *items, callee=callee)
            results.append(context.cast(builder, value, returned, result[n]))
        return context.make_tuple(builder, result, results)

    return result, emit


@defines(to_words, "to_words")
def _to_words(value: types.Type) -> tuple[types.Type, Emitter]:
    plain = value_type("to_words", value)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value) -> ir.Value:
        lanes = to_lanes(builder, context.cast(builder, held, value, plain))
        return cgutils.pack_array(builder, lanes)

    return types.UniTuple(types.uint32, lanes_in(plain)), emit


@defines(from_words, "from_words")
def _from_words(words: types.Type, like: types.Type) -> tuple[types.Type, Emitter]:
    result = value_type("from_words", like)
    if words != types.UniTuple(types.uint32, count := lanes_in(result)):
        refuse(f"nas.from_words cannot make {result} of {words}", f"give a tuple of {count} uint32")

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value, _: ir.Value) -> ir.Value:
        lanes = iter(cgutils.unpack_tuple(builder, held))
        return from_lanes(builder, lanes, context.get_value_type(result))

    return result, emit
