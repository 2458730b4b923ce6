"""A fragment's operators and methods. No element leaves its thread, except in a row's reduction."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import cgutils
from numba_addrspace.device.builtins import Emitter, is_absent, refuse
from numba_addrspace.device.sync.members import constant_attribute, method, operation
from numba_addrspace.device.sync.requirements import integer
from numba_addrspace.device.tensor.fragment_io import as_element, new_fragment, require_ready
from numba_addrspace.device.tensor.tile_views import named_dtype
from numba_addrspace.lowering.core.assumptions import assume_among
from numba_addrspace.lowering.core.device_calls import calling
from numba_addrspace.lowering.tensor.fragment_values import (
    I32,
    Lane,
    columns_of,
    converted,
    elements_of,
    extremum,
    from_elements,
)
from numba_addrspace.types.half_types import listed
from numba_addrspace.types.hardware import FULL_MASK
from numba_addrspace.types.tensor.fragments import Fragment

_BINARY = {
    **{getattr(operator, n): getattr(operator, n) for n in ("add", "sub", "mul", "truediv")},
    **{getattr(operator, f"i{n}"): getattr(operator, n) for n in ("add", "sub", "mul", "truediv")},
    **{ufunc: ufunc for ufunc in (np.maximum, np.minimum)},
}
_UNARY = operator.neg, abs, np.abs, np.exp, np.exp2, np.log, np.log2, np.sqrt, np.tanh

constant_attribute(Fragment, "shape", lambda fragment: fragment.shape)
constant_attribute(Fragment, "dtype", lambda fragment: fragment.dtype)


def _broadcast(given: Sequence[types.Type]) -> Fragment:
    """Return the widest of the fragments among some operands. A lone column goes with any."""
    fragments = [require_ready(each) for each in given if isinstance(each, Fragment)]
    widest = max(fragments, key=lambda each: each.shape[1])
    for other in fragments:
        if other.group != widest.group or other.shape not in (widest.shape, (widest.shape[0], 1)):
            fix = "give them one group and one shape, or give one of them a single column"
            refuse(f"{widest} and {other} do not go together", fix)
    return widest


def _spread(builder: ir.IRBuilder, given: Any, value: ir.Value, over: Fragment) -> list[ir.Value]:
    """Return an operand's value for each element of a fragment."""
    if not isinstance(given, Fragment):
        return [value] * len(over.places)
    own = dict(zip(given.places, elements_of(builder, given, value), strict=True))
    return [own[row, column if given.shape[1] > 1 else 0] for row, column in over.places]


def _on_elements(function: Any, fragment: Fragment, arity: int) -> Emitter:
    """Return an emitter of `function`, from elements of the fragment's dtype to another."""
    if fragment.dtype == types.float32 and function in (np.maximum, np.minimum):
        which = function.__name__[:3]  # one instruction, where NVVM would test for NaN
        return lambda context, builder, x, y: extremum(builder, x.type, x, y, which=which)
    returned, call = calling(function, *[fragment.dtype] * arity)
    back = as_element(returned, fragment)
    return lambda context, builder, *items: back(context, builder, call(context, builder, *items))


def _elementwise(function: Any, *given: types.Type) -> tuple[types.Type, Emitter]:
    result = _broadcast(given)
    if len(dtypes := {each.dtype for each in given if isinstance(each, Fragment)}) > 1:
        problem = f"cannot combine fragments of {listed(sorted(dtypes, key=str))}"
        refuse(problem, "convert one with `astype`")
    numbers = {n: as_element(x, result) for n, x in enumerate(given) if not isinstance(x, Fragment)}
    apply = _on_elements(function, result, len(given))

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        values = [
            numbers[n](context, builder, x) if n in numbers else x for n, x in enumerate(held)
        ]
        columns = [_spread(builder, *each, result) for each in zip(given, values, strict=True)]
        items = [apply(context, builder, *each) for each in zip(*columns, strict=True)]
        return from_elements(builder, result, items)

    return result, emit


for _key, _function in _BINARY.items():
    operation(_key, Fragment, 2, is_symmetric=True)(functools.partial(_elementwise, _function))
for _key in _UNARY:
    operation(_key, Fragment, 1)(functools.partial(_elementwise, _key))


@method(Fragment, "astype")
def _astype(fragment: Fragment, dtype: types.Type) -> tuple[types.Type, Emitter]:
    wanted = named_dtype("`astype`", dtype)
    result = new_fragment("`astype`", wanted, require_ready(fragment).shape, fragment.group)
    return result, lambda context, builder, x, _: converted(context, builder, fragment, x, wanted)


@method(Fragment, "map")
def _map(
    fragment: Fragment,
    function: types.Type,
    first: Any = None,
    second: Any = None,
    third: Any = None,
) -> tuple[types.Type, Emitter]:
    if not isinstance(function, types.Callable):
        refuse(f"`map` cannot call {function}", "give a device function of (value, row, column)")
    extras = {n: x for n, x in enumerate((first, second, third)) if not is_absent(x)}
    result = _broadcast([fragment, *extras.values()]).but(dtype=fragment.dtype)
    passed = [x.dtype if isinstance(x, Fragment) else x for x in extras.values()]
    returned, call = calling(function, fragment.dtype, types.int32, types.int32, *passed)
    back = as_element(returned, result)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        value, callee, *rest = held
        lane, items = Lane(builder, result.group), []
        left = lane.column if result.shape[1] > 1 else I32(0)
        others = [_spread(builder, x, rest[n], result) for n, x in extras.items()]
        rows = zip(result.places, _spread(builder, fragment, value, result), *others, strict=True)
        for (down, along), item, *more in rows:
            place = builder.or_(lane.row, I32(down)), builder.or_(left, I32(along))
            items.append(
                back(context, builder, call(context, builder, item, *place, *more, callee=callee))
            )
        return from_elements(builder, result, items)

    return result, emit


def _row_reduction(name: str, function: Any) -> None:
    @method(Fragment, name)
    def define(fragment: Fragment) -> tuple[types.Type, Emitter]:
        if require_ready(fragment).is_packed:
            fix = "convert it first: `astype(float32)`"
            refuse(f"`{name}` would round at each step in {listed([fragment.dtype])}", fix)
        result, combine = (
            fragment.but(shape=(fragment.shape[0], 1)),
            _on_elements(function, fragment, 2),
        )
        _, shuffle = calling(cuda.shfl_xor_sync, types.int32, fragment.dtype, types.int32)

        def emit(context: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
            placed, totals = (
                list(zip(fragment.places, elements_of(builder, fragment, value), strict=True)),
                [],
            )
            step = functools.partial(combine, context, builder)
            for row, _ in result.places:
                total = _in_a_tree(step, [item for place, item in placed if place[0] == row])
                for distance in (1, 2) if fragment.shape[1] > 1 else ():
                    total = step(
                        total, shuffle(context, builder, I32(FULL_MASK), total, I32(distance))
                    )
                totals.append(total)
            return from_elements(builder, result, totals)

        return result, emit


def _in_a_tree(step: Callable[..., ir.Value], items: list[ir.Value]) -> ir.Value:
    half = len(items) // 2
    return (
        step(_in_a_tree(step, items[:half]), _in_a_tree(step, items[half:])) if half else items[0]
    )


for _name, _function in {
    "row_sum": operator.add,
    "row_max": np.maximum,
    "row_min": np.minimum,
}.items():
    _row_reduction(_name, _function)


@method(Fragment, "columns", "n")
def _columns(fragment: Fragment, i: types.Type, n: Any) -> tuple[types.Type, Emitter]:
    rows, columns = require_ready(fragment).shape
    if type(n) is not int or n < 1 or n % 8 or columns % n:
        fix = f"give a multiple of 8 that divides {columns}"
        refuse(f"{fragment} has no bands of {n!r} columns", fix)
    as_word, count = integer("`columns`", "an index", i), columns // n
    if isinstance(i, types.IntegerLiteral) and not 0 <= i.literal_value < count:
        refuse(f"{fragment} has no band {i.literal_value}", f"give one from 0 to {count - 1}")

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, held: ir.Value) -> ir.Value:
        """Once the index is a constant, as in an unrolled loop, nothing of this is left."""
        index = as_word(context, builder, held)
        assume_among(builder, "band", index, range(count))
        chosen, *others = (columns_of(builder, fragment, value, k * n, n) for k in range(count))
        for k, band in enumerate(others, 1):
            is_it = builder.icmp_unsigned("==", index, I32(k))
            chosen = [builder.select(is_it, *pair) for pair in zip(band, chosen, strict=True)]
        return cgutils.pack_array(builder, chosen)

    return fragment.but(shape=(rows, n)), emit
