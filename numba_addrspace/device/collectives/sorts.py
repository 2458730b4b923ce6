"""The definitions of `nas.block.sort` and `nas.block.merge`."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import cuda_target
from numba_addrspace.device import block, operands
from numba_addrspace.device.builtins import Does, Emitter, choice, defines, is_absent, refuse
from numba_addrspace.device.collectives.groups import Group
from numba_addrspace.device.collectives.merging import MOST_ITEMS, Work, merging, sorting
from numba_addrspace.device.collectives.tiles import check_line, reaching
from numba_addrspace.device.collectives.values import check_operator
from numba_addrspace.lowering.core.device_calls import (
    argument_type,
    calling,
    function_value,
    inlined,
)
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import Misuse, Operation
from numba_addrspace.types.array import Facts

# With a NaN, `<` is no order.
_NAN_LAST = {
    operator.lt: inlined(lambda a, b: (not a >= b) & (a == a)),
    operator.gt: inlined(lambda a, b: (not a <= b) & (a == a)),
}
_UFUNCS = {np.less: operator.lt, np.greater: operator.gt}


class _SortCall:
    """What a sort and a merge have in common. Making one checks it."""

    def __init__(
        self, name: str, keys: Any, values: Any, less: Any, items: Any, threads: Any, check: Any
    ) -> None:
        choice(name, "check", check, [True, False])
        self._name, self._keys, self._group = name, keys, Group.of(name, threads)
        self._values = keys if is_absent(values) else values  # in which case they are not touched
        for array in keys, self._values:
            check_line(name, array)
            operands.check_writable(array)
        self._less = _ordering(name, argument_type(less), keys.dtype)
        length = _items_of(name, keys, items, self._group.threads)
        value = None if is_absent(values) else values.dtype
        greatest = None if value else _greatest(self._less, keys.dtype)
        # A sort makes its own runs, so with a built-in order there is nothing to check.
        is_trusted = not check or (name == "block.sort" and _built_in(less) is not None)
        self.work = Work(self._group.threads, length, keys.dtype, value, greatest, is_trusted)

    def define(self, function: Any, last: types.Type) -> tuple[types.Type, Emitter]:
        """Define a call of `function(keys, values, less, last)`."""
        result, call = calling(function, self._keys, self._values, self._less, last)

        def emit(context: Any, builder: ir.IRBuilder, *held_by_position: Any) -> Any:
            keys, values, less, other = held_by_position
            values = values if self.work.value else keys
            count = context.make_array(self._keys)(context, builder, keys).nitems
            room = builder.mul(self._group.size(builder), count.type(self.work.length))
            problem = f"nas.{self._name}: there are more keys than `items` for each thread"
            device_assert(builder, builder.icmp_signed("<=", count, room), problem)
            for name, kind, held in ("values", self._values, values), ("heads", last, other):
                if isinstance(kind, types.Array) and held is not keys:
                    length = context.make_array(kind)(context, builder, held).nitems
                    problem = f"nas.{self._name}: there are fewer {name} than keys"
                    device_assert(builder, builder.icmp_signed(">=", length, count), problem)
            return call(
                context, builder, keys, values, function_value(context, self._less, less), other
            )

        return result, emit


def _built_in(less: types.Type) -> Any:
    """Return `operator.lt` or `operator.gt` if `less` spells one, and otherwise None."""
    function: Any = getattr(argument_type(less), "typing_key", None)
    return function if function in _NAN_LAST else _UFUNCS.get(function)


def _ordering(name: str, less: types.Type, key: types.Type) -> types.Type:
    check_operator(name, less, key, types.boolean)
    if (function := _built_in(less)) is None:
        return less
    is_exact = isinstance(key, types.Integer | types.Boolean)
    return cuda_target.typing_context.resolve_value_type(
        function if is_exact else _NAN_LAST[function]
    )


def _greatest(less: types.Type, key: types.Type) -> Any:
    """Return the last of all keys, if they are integers in their usual order or its reverse."""
    function = getattr(less, "typing_key", None)
    if function not in _NAN_LAST or not isinstance(key, types.Integer):
        return None
    return np.dtype(key.name).type(key.maxval if function is operator.lt else key.minval)


def _items_of(name: str, keys: Any, items: Any, threads: int) -> int:
    shape = Facts.of(keys).shape
    if items is None:
        if not (shape and threads):
            lacking = "the block" if shape else Misuse.ARRAY
            fix = "give items=, the most keys for a thread, or threads= and all of a shared array"
            refuse(f"nas.{name} does not know the size of {lacking}", fix, keys)
        items = -(-shape[0] // threads)
        items |= items < MOST_ITEMS  # if it is even, threads meet in the same banks
    if type(items) is not int or not 0 < items <= MOST_ITEMS:
        fix = f"use enough threads that each has from 1 to {MOST_ITEMS}"
        refuse(f"nas.{name} cannot give each thread {items!r} keys", fix)
    if shape and threads and shape[0] > threads * items:
        problem = f"nas.{name} has room for {threads * items} keys, and {Misuse.ARRAY} has"
        refuse(f"{problem} {shape[0]}", "raise `items`, or leave it out", keys)
    return items


_CONSTANTS = "items threads check"
_CHANGES = [
    does
    for array in ("keys", "values")
    for does in (Does(Operation.LOAD, array), *reaching(Operation.STORE, array))
]


@defines(block.sort, "block.sort", _CONSTANTS, [*_CHANGES, *reaching(Operation.LOAD, "heads")])
def _define_sort(heads: Any, **arguments: Any) -> tuple[types.Type, Emitter]:
    call, has_heads = _SortCall("block.sort", **arguments), not is_absent(heads)
    if has_heads:
        check_line("block.sort", heads)
    result, emit = call.define(sorting(call.work, has_heads), heads if has_heads else types.none)

    def emit_sort(context: Any, builder: Any, keys: Any, values: Any, less: Any, flags: Any) -> Any:
        return emit(
            context, builder, keys, values, less, flags if has_heads else context.get_dummy_value()
        )

    return result, emit_sort


@defines(block.merge, "block.merge", _CONSTANTS, _CHANGES)
def _define_merge(middle: types.Type, **arguments: Any) -> tuple[types.Type, Emitter]:
    call = _SortCall("block.merge", **arguments)
    if not isinstance(middle, types.Integer):
        refuse(f"nas.block.merge cannot take {middle} for the middle", "give an integer")
    _, emit = call.define(merging(call.work), middle)

    def emit_merge(context: Any, builder: Any, keys: Any, at: Any, values: Any, less: Any) -> None:
        makes_sense = emit(context, builder, keys, values, less, at)
        if not call.work.is_trusted:
            problem = "nas.block.merge: `middle` is outside the keys, which are not one sorted run"
            device_assert(builder, makes_sense, problem)

    return types.none, emit_merge
