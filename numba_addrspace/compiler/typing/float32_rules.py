"""The rules of `float32=True`, hooked into type inference.

They also hold wherever a weak number gets to, as when a plain kernel is returned one.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace._numba import AbstractTemplate, Signature, seams
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace.compiler.mode import OPTION, STOCK
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.overrides.float32_arithmetic import CONJUGATE, is_small_power
from numba_addrspace.types import weak
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.structure import rebuild, unless_none
from numba_addrspace.types.weak import Weak, as_double, as_single, has_double, has_weak

# These hand on the items of a tuple as they are.
_CARRIERS: tuple[Any, ...] = (operator.getitem, "static_getitem", "getiter", "iternext", len)
_CARRIERS += ("exhaust_iter", "pair_first", "pair_second", enumerate, zip, iter, next, tuple)
_CARRIERS += (operator.add, operator.iadd, operator.is_, operator.is_not)


@seams.resolve_function
def _call_in_float32(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    named = dict(kws)
    is_weak = has_weak(*args, *named.values())
    if not (is_weak or unit.current().float32):
        return stock(context, function, args, kws)

    def resolve(change: Callable[[types.Type], types.Type], given: Any = args) -> Any:
        changed = {name: change(each) for name, each in named.items()}
        return stock(context, function, tuple(map(change, given)), changed)

    key, operands = getattr(function, "typing_key", function), tuple(map(unless_none, args))
    if weak.is_arithmetic(key, operands) and not has_double(*operands, *named.values()):
        return _arithmetic(resolve, key, operands)
    if not is_weak or _takes_weak(function, key, operands):
        return stock(context, function, args, kws)
    beside = (getattr(function, name, types.none) for name in ("this", "instance_type"))
    # A device function that gets here has said `float32=False`.
    wants_double = key in (print, isinstance, type) or isinstance(function, types.Dispatcher)
    wants_double = wants_double or has_double(*args, *named.values(), *beside)
    return resolve(as_double if wants_double else as_single)


def _takes_weak(function: Any, key: Any, operands: tuple[types.Type, ...]) -> bool:
    """An explicit signature chooses a precision by itself."""
    if isinstance(function, types.Dispatcher):
        callee = function.dispatcher
        is_declined = callee.targetoptions.get(OPTION, STOCK).float32 is False
        return not (is_declined and can_compile(callee))
    if any(key is each for each in _CARRIERS):
        return not isinstance(operands[0], Weak)
    templates = getattr(function, "templates", ())
    has_one_signature = [len(getattr(each, "cases", ())) for each in templates] == [1]
    return has_one_signature or types.NamedTupleClass in (key, type(function))


def _arithmetic(resolve: Callable[..., Any], key: Any, operands: tuple[types.Type, ...]) -> Any:
    """With no `float64` among them, the operands make a `float32` or another weak number."""
    single = functools.partial(resolve, as_single, weak.converted(key, operands, types.float32))
    if is_small_power(key, operands) and operands[0] == types.complex64:
        return types.complex64(*operands)
    if any(map(weak.is_inexact, operands)):
        return single()
    if (double := resolve(as_double, operands)) is None:
        return None
    result = weak.weak_for(double.return_type)
    if result == double.return_type:
        return single() if has_weak(*operands) or has_double(*double.args) else double
    given = (*operands, *map(weak.weak_for, double.args[len(operands) :]))  # then any by name
    return result(*given).replace(pysig=double.pysig)


@seams.unify_pairs
def _unify_in_float32(
    stock: Callable[..., Any], context: Any, first: types.Type, second: types.Type
) -> Any:
    for one, other in (first, second), (second, first):
        if isinstance(one, Weak) and isinstance(other, (*NUMBERS, Weak)):
            return weak.unified_with_weak(context, one, other)
        is_integer = isinstance(other, types.Integer)
        if is_integer and one in (types.float32, types.complex64) and unit.current().float32:
            return one
    classes = {getattr(each, "instance_class", None) for each in (first, second)}
    if has_weak(first, second) and isinstance(first, types.BaseNamedTuple) and len(classes) == 1:
        items = list(map(context.unify_pairs, first, second))
        return None if None in items else rebuild(first, items)
    return stock(context, first, second)


@seams.resolve_setitem
def _store_weak(
    stock: Callable[..., Any], context: Any, whole: types.Type, index: types.Type, value: types.Type
) -> Any:
    if isinstance(unless_none(whole), types.Array) and isinstance(value, types.BaseTuple):
        value = as_double(value) if has_double(whole, value) else as_single(value)
    return stock(context, whole, index, value)


class _Conjugate(AbstractTemplate):
    key = CONJUGATE

    def generic(self, args: Any, kws: Any) -> Any:
        return None if args or kws else Signature(self.this, (), self.this)


@seams.resolve_getattr
def _weak_attribute(stock: Callable[..., Any], context: Any, owner: types.Type, name: str) -> Any:
    if not isinstance(owner, Weak):
        return stock(context, owner, name)
    if name == "conjugate":
        return types.BoundFunction(_Conjugate, owner)
    return weak.PYTHON_FLOAT if name in ("real", "imag") else stock(context, owner.single, name)
