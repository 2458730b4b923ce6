"""Reductions and scans. Operands always meet in their own order, so none has to commute."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, int32, types

from numba_addrspace._numba import cgutils, typeof
from numba_addrspace.device import block, shared, warp
from numba_addrspace.device.builtins import Emitter, choice, defines, is_absent, refuse
from numba_addrspace.device.collectives.groups import Group, lanes_present, place_in
from numba_addrspace.device.collectives.tiles import shape_of_items
from numba_addrspace.device.collectives.values import (
    check_operator,
    combine,
    fetch,
    fits,
    lanes_in,
    shuffle,
    stash,
    value_type,
)
from numba_addrspace.device.unrolling import unroll
from numba_addrspace.lowering.core.device_calls import (
    argument_type,
    calling,
    function_value,
    inlined,
)
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE
from numba_addrspace.types.identities import identity

_STEPS = 5  # that double a distance until it spans a warp
_MOST_ELEMENTS = 1 << 30  # more than a block's local arrays can hold


@inlined
def _reduce_lanes(value: Any, op: Any, mask: int, lane: int, count: int | None) -> Any:
    """Return the reduction of the first `count` lanes, in lane 0."""
    for step in unroll(range(_STEPS)):
        right = shuffle("down", mask, value, 1 << step)
        if count is None or lane + (1 << step) < count:
            value = combine(op, value, right)
    return value


@inlined
def _scan_lanes(value: Any, op: Any, mask: int, lane: int) -> Any:
    for step in unroll(range(_STEPS)):
        left = shuffle("up", mask, value, 1 << step)
        if lane >= 1 << step:
            value = combine(op, left, value)
    return value


@functools.cache
def _reduction(group: Group, words: int, length: int) -> Any:
    """Make the reduction of one value a thread, or of a local array of that `length`."""
    threads = group.threads

    @inlined
    def of_warp(value: Any, op: Any, count: int | None) -> Any:
        return shuffle(
            "from", FULL_MASK, _reduce_lanes(value, op, FULL_MASK, cuda.laneid, count), 0
        )

    @inlined
    def of_block(value: Any, op: Any, count: int | None) -> Any:
        totals = shared.array((WARP_SIZE, words), int32)
        rank, size = place_in("block", threads)
        lane, mask = rank % WARP_SIZE, lanes_present(rank, size)
        taking_part = size if count is None else int32(min(size, count))
        if count is None and threads and threads % WARP_SIZE == 0:
            value = _reduce_lanes(value, op, mask, lane, None)
        else:
            value = _reduce_lanes(
                value, op, mask, lane, min(taking_part - (rank - lane), WARP_SIZE)
            )
        if lane == 0:
            stash(totals[rank // WARP_SIZE], value)
        cuda.syncthreads()
        value = fetch(totals[0], value)
        for other in range(1, (taking_part + WARP_SIZE - 1) // WARP_SIZE):
            value = combine(op, value, fetch(totals[other], value))
        cuda.syncthreads()
        return value

    of_values, name = of_warp if group.name == "warp" else of_block, group.name

    @inlined
    def of_items(items: Any, op: Any, count: int | None) -> Any:
        first, value = place_in(name, threads)[0] * length, items[0]
        for i in unroll(range(1, length)):
            if count is None or first + i < count:
                value = combine(op, value, items[i])
        if count is None:
            return of_values(value, op, None)
        return of_values(value, op, (count + length - 1) // length)

    return of_items if length else of_values


@functools.cache
def _prefixes(group: Group, words: int, wants_before: bool, wants_total: bool) -> Any:
    """Make a function that returns a thread's inclusive and exclusive prefixes, and the total.

    The first thread has nothing before it. What is not wanted is left undone.
    """
    threads = group.threads

    @inlined
    def of_warp(value: Any, op: Any) -> Any:
        up_to = _scan_lanes(value, op, FULL_MASK, cuda.laneid)
        before = shuffle("up", FULL_MASK, up_to, 1) if wants_before else up_to
        return (
            up_to,
            before,
            shuffle("from", FULL_MASK, up_to, WARP_SIZE - 1) if wants_total else up_to,
        )

    @inlined
    def of_block(value: Any, op: Any) -> Any:
        totals = shared.array((WARP_SIZE, words), int32)
        rank, size = place_in("block", threads)
        own, lane, mask = rank // WARP_SIZE, rank % WARP_SIZE, lanes_present(rank, size)
        up_to = _scan_lanes(value, op, mask, lane)
        before = shuffle("up", mask, up_to, 1) if wants_before else up_to
        if lane == WARP_SIZE - 1 or rank == size - 1:
            stash(totals[own], up_to)
        cuda.syncthreads()
        total = earlier = fetch(totals[0], value)
        for other in range(1, (size + WARP_SIZE - 1) // WARP_SIZE):
            earlier = total if other == own else earlier
            total = combine(op, total, fetch(totals[other], value))
        cuda.syncthreads()
        if own:
            up_to = combine(op, earlier, up_to)
            before = combine(op, earlier, before) if lane else earlier
        return up_to, before, total

    return of_warp if group.name == "warp" else of_block


@functools.cache
def _scan(group: Group, words: int, length: int, inclusive: bool, wants_total: bool) -> Any:
    """Make a scan that returns a thread's result, and the total. An inclusive one has no `init`."""
    prefixes = _prefixes(group, words, bool(length) or not inclusive, wants_total)
    name, threads = group

    @inlined
    def inclusive_of_values(value: Any, op: Any) -> Any:
        up_to, _, total = prefixes(value, op)
        return up_to, total

    @inlined
    def exclusive_of_values(value: Any, op: Any, init: Any) -> Any:
        _, before, total = prefixes(value, op)
        is_first = place_in(name, threads)[0] == 0
        return init if is_first else combine(op, init, before), combine(op, init, total)

    @inlined
    def inclusive_of_items(items: Any, op: Any) -> Any:
        for i in unroll(range(1, length)):
            items[i] = combine(op, items[i - 1], items[i])
        up_to, before, total = prefixes(items[length - 1], op)
        if place_in(name, threads)[0]:
            for i in unroll(range(length - 1)):
                items[i] = combine(op, before, items[i])
        items[length - 1] = up_to
        return up_to, total

    @inlined
    def exclusive_of_items(items: Any, op: Any, init: Any) -> Any:
        value = items[0]
        for i in unroll(range(1, length)):
            value = combine(op, value, items[i])
        value, total = exclusive_of_values(value, op, init)
        for i in unroll(range(length)):
            items[i], value = value, combine(op, value, items[i])
        return value, total

    if length:
        return inclusive_of_items if inclusive else exclusive_of_items
    return inclusive_of_values if inclusive else exclusive_of_values


class _Operands:
    """The value and the operator of a call. Making one checks them."""

    def __init__(self, name: str, value: Any, op: types.Type) -> None:
        self.length = shape_of_items(name, value, 1)[0] if isinstance(value, types.Array) else 0
        self.item = value_type(name, value.dtype if self.length else value)
        self.words, self._given = lanes_in(self.item), value
        self.types = [value if self.length else self.item, argument_type(op)]
        check_operator(name, self.types[1], self.item, self.item)

    def values(self, context: Any, builder: ir.IRBuilder, value: ir.Value, op: Any) -> list[Any]:
        """Return what is passed for `types`."""
        operand = context.cast(builder, value, self._given, self.types[0])
        return [operand, function_value(context, self.types[1], op)]

    def identity(self, context: Any, builder: ir.IRBuilder) -> ir.Value | None:
        """Return the operator's identity, if it is known to have one."""
        if isinstance(self.item, types.BaseTuple | types.NPDatetime | types.NPTimedelta):
            return None
        is_half = self.item.name.endswith("float16")  # whose constants are made by rounding
        dtype = np.dtype("f4" if is_half else self.item.name)
        if (number := identity(getattr(self.types[1], "typing_key", None), dtype)) is None:
            return None
        held = typeof(dtype.type(number))
        return context.cast(builder, context.get_constant(held, number), held, self.item)


def _define_reduce(
    name: str, value: Any, op: types.Type, count: Any, threads: Any = None
) -> tuple[types.Type, Emitter]:
    operands = _Operands(name, value, op)
    if not (is_absent(count) or isinstance(count, types.Integer)):
        refuse(f"nas.{name} cannot take {count} for a count", "give an integer")
    function = _reduction(Group.of(name, threads), operands.words, operands.length)
    result, call = calling(function, *operands.types, types.none if is_absent(count) else count)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value, f: Any, n: ir.Value) -> ir.Value:
        arguments = operands.values(context, builder, held, f)
        if is_absent(count):
            return call(context, builder, *arguments, context.get_dummy_value())
        compare = builder.icmp_signed if count.signed else builder.icmp_unsigned
        if operands.length and count.bitwidth >= 32:  # so that rounding it up cannot overflow
            most = n.type(_MOST_ELEMENTS)
            n = builder.select(compare("<", n, most), n, most)
        has_values = compare(">", n, n.type(0))
        if (empty := operands.identity(context, builder)) is None:
            problem = f"nas.{name}: `count` is less than 1, and `op` has no known identity"
            device_assert(builder, has_values, problem)
            return call(context, builder, *arguments, n)
        total = call(context, builder, *arguments, builder.select(has_values, n, n.type(1)))
        return builder.select(has_values, total, empty)

    return result, emit


def _define_scan(
    name: str, value: Any, op: types.Type, total: Any, init: Any = None, threads: Any = None
) -> tuple[types.Type, Emitter]:
    operands = _Operands(name, value, op)
    item, inclusive = operands.item, init is None
    choice(name, "total", total, [False, True])
    if not (inclusive or is_absent(init) or fits(init, item)):
        refuse(f"nas.{name} cannot start {item} from {types.unliteral(init)}", f"give it {item}")
    function = _scan(Group.of(name, threads), operands.words, operands.length, inclusive, total)
    pair, call = calling(function, *operands.types, *[item] * (not inclusive))
    # A local array has its results in place, so only the total can be left to return.
    without_total, with_total = (types.none, item) if operands.length else (item, pair)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value, f: Any, *first: Any) -> Any:
        arguments = operands.values(context, builder, held, f)
        if is_absent(init):
            start = operands.identity(context, builder)
            arguments.append(context.get_constant_null(item) if start is None else start)
        elif not inclusive:
            arguments.append(context.cast(builder, first[0], init, item))
        both = call(context, builder, *arguments)
        own, whole = cgutils.unpack_tuple(builder, both)
        if operands.length:
            return whole if total else None
        return both if total else own

    return with_total if total else without_total, emit


for _module, _name, _size in (warp, "warp", ""), (block, "block", "threads"):
    defines(_module.reduce, f"{_name}.reduce", _size)(
        functools.partial(_define_reduce, f"{_name}.reduce")
    )
    for _kind in "inclusive_scan", "exclusive_scan":
        defines(getattr(_module, _kind), f"{_name}.{_kind}", f"total {_size}")(
            functools.partial(_define_scan, f"{_name}.{_kind}")
        )
