"""Which calls and operators on arrays are ours, and their signatures.

Whatever stock can compile keeps stock's types, and so does whatever an extension has defined.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import AbstractTemplate, cuda_target, numba_ir, seams, typeof
from numba_addrspace._numba.scalar_types import declare, has_stock_loops
from numba_addrspace._numba.templates import definition_of
from numba_addrspace.analysis.constants import evaluate, sole_definition
from numba_addrspace.analysis.statements import SET_ITEM, Variable, expression
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import is_numbas, location_of
from numba_addrspace.types import Misuse, Operation, misuse
from numba_addrspace.types.alignment import itemsize, shaped_view
from numba_addrspace.types.half_types import HALVES
from numba_addrspace.types.hardware import LOCAL_BYTES
from numba_addrspace.types.numpy_types import array_functions as functions
from numba_addrspace.types.numpy_types.array_expressions import (
    KEEP,
    ArrayCall,
    ArrayExpression,
    Default,
    is_array_like,
    is_small,
    known_shape,
    local_array,
)
from numba_addrspace.types.numpy_types.array_functions import Rules, UnfitError
from numba_addrspace.types.numpy_types.ufunc_loops import is_elementwise, parameters_of
from numba_addrspace.types.structure import as_items, unless_none
from numba_addrspace.types.weak import Weak, has_double, is_inexact, weak_for

Arguments = Mapping[int | str, types.Type]  # by position or keyword

_SAME_NAME = (
    "sum prod min max mean var std any all argmin argmax dot copy clip round conj conjugate"
)
_METHODS = {name: getattr(np, name) for name in _SAME_NAME.split()} | {"astype": np.array}
_ALLOCATING = {np.array, np.copy, np.eye, np.identity}
_ALLOCATING |= {
    getattr(np, name + like)
    for name in ("zeros", "ones", "empty", "full")
    for like in ("", "_like")
}

_FUNCTIONS = frozenset(Rules(float32=False).table())

declare(np.inner)
declare(np.matmul)
declare(operator.imatmul)


@functools.cache
def _table(rules: Rules) -> dict[Any, tuple[Callable[..., ArrayExpression], int]]:
    return rules.table()


@seams.constrain_call
def _type_array_call(
    stock: Callable[..., None], constraint: Any, inferer: Any, typevars: Any, function: Any
) -> None:
    is_users = unit.current().typed and location_of(inferer.func_ir)
    found = _operands(constraint, typevars, function) if is_users else None
    try:
        signature = _signature(inferer, constraint.target, function, *found) if found else None
    except UnfitError as error:
        signature = unit.refuse(error.misuse) if error.misuse else None
    if not signature:
        return stock(constraint, inferer, typevars, function)
    inferer.add_type(constraint.target, signature.return_type, loc=constraint.loc)
    constraint.signature = signature
    return None


def _operands(constraint: Any, typevars: Any, callee: Any) -> tuple[Any, Arguments, Any] | None:
    """Return the function, and the type and any variable of each argument, if it may be ours."""
    function, this = getattr(callee, "typing_key", callee), []
    if isinstance(callee, types.BoundFunction) and is_array_like(callee.this):
        name = function[1] if isinstance(function, tuple) else str(function).rpartition(".")[2]
        function, this = _METHODS.get(name), [callee.this]
    if not isinstance(function, Hashable) or not _is_candidate(function):
        return None
    variables = dict(enumerate(constraint.args, len(this))) | dict(constraint.kws)
    rest = typevars[constraint.vararg.name].type if constraint.vararg else ()
    given = dict(enumerate(this)) | {key: typevars[v.name].type for key, v in variables.items()}
    if None in given.values() or not isinstance(rest, tuple | types.BaseTuple):
        return None
    given |= enumerate(rest, len(this) + len(constraint.args))
    return function, {key: unless_none(each) for key, each in given.items()}, variables


def _is_candidate(function: Any) -> bool:
    tables = functions.OPERATORS, functions.IN_PLACE, _FUNCTIONS, (len, operator.getitem)
    return is_elementwise(function) or any(function in table for table in tables)


def _signature(
    inferer: Any,
    target: str,
    callee: Any,
    function: Any,
    given: Arguments,
    variables: Mapping[Any, Variable],
) -> ArrayCall | None:
    if function is len or function is operator.getitem:
        return _look_into(function, given)
    is_in_place = function in functions.IN_PLACE
    if ufunc := functions.IN_PLACE.get(function) or functions.OPERATORS.get(function):
        function, is_ours = ufunc, any(map(is_array_like, given.values()))
    else:
        is_ours = _is_ours(function, given)
    if not is_ours or _is_extended(inferer.context, callee, given):
        return None
    settled = {
        key: _settled(inferer, each, variables[key]) if key in variables else each
        for key, each in given.items()
    }
    out = 0 if is_in_place and is_array_like(given[0]) else _out_of(function, settled)
    operands = settled if is_in_place else {key: t for key, t in settled.items() if key != out}
    float32 = unit.current().float32
    has_floats = any(is_inexact(getattr(each, "dtype", each)) for each in operands.values())
    may_be_weak = float32 and out is None and not has_floats
    rules = Rules(float32, may_be_weak and _is_consumed(inferer.func_ir, target))
    found, sources = _expression(rules, function, operands)
    result = _held_as(found) if out is None else _stored_in(given[out], found)
    return ArrayCall(result, list(given.values()), found, sources, out)


def _is_ours(function: Any, given: Arguments) -> bool:
    """Tell whether we lower a call of one of NumPy's functions."""
    first, has_heap = next(iter(given.values()), None), cuda_target.target_context.enable_nrt
    if any(isinstance(each, ArrayExpression) for each in given.values()):
        return True
    if function in _ALLOCATING:
        return not has_heap
    if function is np.asarray:  # which of an array is that array
        return isinstance(first, types.BaseTuple) and not has_heap
    if function is sum:
        return getattr(first, "dtype", None) in (types.float32, *HALVES) and unit.current().float32
    if function in (*functions.REDUCTIONS, *functions.SYNONYMS) and isinstance(first, types.Array):
        return len(given) > 1 or _reduces_better(function, first)
    is_stocks = has_stock_loops(function) and (has_heap or len(given) > function.nin)
    has_arrays = any(isinstance(each, types.Array | types.BaseTuple) for each in given.values())
    return has_arrays and ("out" in given or not is_stocks)


def _reduces_better(function: Any, array: types.Array) -> bool:
    """Stock accumulates halves as halves, and its loops can keep a small array in memory."""
    if array.dtype in HALVES:
        return True
    if function in (np.mean, np.average, np.var, np.std):  # which in stock give a `float64`
        return unit.current().float32
    return array.layout == "C" and is_small(known_shape(array))


def _is_extended(context: Any, callee: Any, given: Arguments) -> bool:
    """Tell whether a user's `@overload` takes the call."""
    args = tuple(each for key, each in given.items() if isinstance(key, int))
    kws = {key: each for key, each in given.items() if isinstance(key, str)}
    if isinstance(callee, types.BoundFunction):
        templates, args = [callee.template], args[1:]
    else:
        templates = getattr(callee, "templates", [])
    return any(
        (code := getattr(definition_of(template), "__code__", None))
        and not is_numbas(code.co_filename)
        and template(context).apply(args, kws)
        for template in templates
    )


def _settled(inferer: Any, held: types.Type, variable: Variable) -> types.Type:
    """Return an argument's type, with constants as literals and Python's floats weak."""
    if isinstance(held, types.Integer):
        value = evaluate(variable, functools.partial(sole_definition, inferer.func_ir))
        return types.literal(value) if type(value) is int else held
    is_vague = held in (types.float64, types.complex128) and not unit.current().float32
    return weak_for(held) if is_vague and not _is_from_numpy(inferer, variable) else held


def _is_from_numpy(inferer: Any, start: Variable) -> bool:
    """Tell whether a `float64` is computed from an array's elements or from an explicit one."""
    pending, seen = [start], {start.name}
    definition = functools.partial(sole_definition, inferer.func_ir)
    while pending:
        variable = pending.pop()
        held = inferer.typevars[variable.name].type
        node = definition(variable)
        operands = node.list_vars() if isinstance(node, numba_ir.expr_types) else []
        if isinstance(held, types.Array | ArrayExpression | types.NumberClass):
            if has_double(held):
                return True
        elif any(isinstance(inferer.typevars[v.name].type, types.Record) for v in operands):
            if has_double(held):  # a field
                return True
        elif isinstance(evaluate(variable, definition), np.float64 | np.complex128):
            return True
        elif not isinstance(held, types.Integer):
            pending += (new := [each for each in operands if each.name not in seen])
            seen.update(each.name for each in new)
    return False


def _out_of(function: Any, given: Arguments) -> int | str | None:
    keys: Any = "out", getattr(function, "nin", None)
    return next((key for key in keys if given.get(key, types.none) != types.none), None)


def _is_consumed(func_ir: Any, name: str) -> bool:
    """Tell whether a result goes straight into arithmetic or an assignment to an item."""
    definition = functools.partial(sole_definition, func_ir)
    for block in func_ir.blocks.values() if name.startswith("$") else ():
        for statement in block.body:
            if node := expression(statement, "binop", "inplace_binop", "unary"):
                operands = [node.rhs] if node.op == "inplace_binop" else node.list_vars()
            elif call := expression(statement, "call"):
                operands = call.args[: _operand_count(evaluate(call.func, definition))]
            else:
                operands = [statement.value] if isinstance(statement, SET_ITEM) else []
            if any(each.name == name for each in operands):
                return True
    return False


def _operand_count(function: Any) -> int | None:
    """Return how many of its arguments a function computes with, or None for all."""
    if is_elementwise(function):
        return getattr(function, "nin", None)
    return 2 if any(function is each for each in functions.PRODUCTS) else 0


def _expression(rules: Rules, function: Any, given: Arguments) -> tuple[ArrayExpression, list[Any]]:
    """Return the expression, and where each of its operands comes from."""
    rule, count = _table(rules).get(function, (None, None))
    positions = sorted(key for key in given if isinstance(key, int))
    keywords = {key: key for key in given if isinstance(key, str)}
    parameters = inspect.signature(rule) if rule else parameters_of(function, keywords)
    try:
        bound = parameters.bind(*positions, **keywords).arguments if parameters else None
    except TypeError:
        raise UnfitError from None
    if rule and bound is not None:
        found = rule(**{name: given[key] for name, key in bound.items()})
        sources = list(bound.values())[:count]
        return found, sources[len(sources) - len(found.operands) :]
    if keywords and not parameters:
        raise UnfitError
    named = parameters.parameters.items() if parameters else ()
    sources = [(bound or {}).get(name, Default(each.default)) for name, each in named] or positions
    operands = [_type_of(s.value) if isinstance(s, Default) else given[s] for s in sources]
    return rules.elementwise(function, *operands), sources


def _type_of(default: Any) -> types.Type:
    return types.literal(default) if type(default) is int else weak_for(typeof(default))


def _held_as(found: ArrayExpression) -> types.Type:
    """A function that exists to make an array makes one of any static size."""
    if not found.ndim:
        return found.dtype
    if isinstance(found.dtype, Weak):
        return found
    is_made = found.function in _ALLOCATING and None not in found.extents
    if (
        is_made
        and (size := math.prod(filter(None, found.extents))) * itemsize(found.dtype) > LOCAL_BYTES
    ):
        problem = f"{size} elements of {found.dtype} exceed a thread's {LOCAL_BYTES} local bytes"
        raise UnfitError(Misuse(problem, "pass in an array from the host"))
    return local_array(found.dtype, found.extents) if is_made or is_small(found.extents) else found


def _stored_in(target: types.Type, value: ArrayExpression, in_place: bool = True) -> types.Array:
    if isinstance(target, ArrayExpression):
        problem = "cannot update an array of run-time size, which a kernel has nowhere to keep"
        raise UnfitError(Misuse(problem, KEEP))
    if not isinstance(target, types.Array) or misuse(Operation.STORE, target):
        raise UnfitError
    Rules(False).element(target)
    functions.check_assignable(target, value, in_place=in_place)
    return target


def _look_into(function: Any, given: Arguments) -> ArrayCall | None:
    """Type `len` of an expression, or one of its elements."""
    if not isinstance(whole := given.get(0), ArrayExpression):
        return None
    index = as_items(given.get(1, types.Tuple([])))
    is_element = len(index) == whole.ndim and all(isinstance(n, types.Integer) for n in index)
    if function is not len and not is_element:
        return None
    result = types.intp if function is len else whole.dtype
    found = ArrayExpression(function, list(given.values()), result, ())
    return ArrayCall(result, found.operands, found, list(given))


@seams.resolve_setitem
def _type_store(
    stock: Callable[..., Any], context: Any, whole: types.Type, index: types.Type, value: types.Type
) -> Any:
    if not isinstance(value, ArrayExpression):
        return stock(context, whole, index, _as_elements_of(context, unless_none(whole), value))
    whole = unless_none(whole)
    view = context.resolve_function_type(operator.getitem, (whole, index), {})
    if view is None or any(isinstance(each, types.Array) for each in as_items(index)):
        return None
    try:
        _stored_in(view.return_type, value, in_place=False)
    except UnfitError as error:
        return unit.refuse(error.misuse) if error.misuse else None
    return types.none(whole, index, value)


def _as_elements_of(context: Any, array: types.Type, value: types.Type) -> types.Type:
    """Stock stores only a tuple whose items have one type, and so not `x, y, 0`."""
    is_mixed = isinstance(value, types.Tuple | types.NamedTuple) and unit.current().typed
    if not (is_mixed and isinstance(array, types.Array) and len(value)):
        return value
    fits = all(context.can_convert(item, array.dtype) for item in value)
    return types.UniTuple(array.dtype, len(value)) if fits else value


@functools.cache
def _method(name: str) -> type:
    """Return a template that accepts no call, so that a kernel can name the method."""
    members = {"key": f"array.{name}", "generic": lambda self, args, kws: None}
    return type(f"Array_{name}", (AbstractTemplate,), members)


@seams.resolve_getattr
def _array_attribute(stock: Callable[..., Any], context: Any, owner: types.Type, name: str) -> Any:
    if not (is_array_like(owner) and unit.current().typed):
        return stock(context, owner, name)
    if isinstance(owner, ArrayExpression):
        shape = types.UniTuple(types.intp, owner.ndim)
        found = {"shape": shape, "size": types.intp, "ndim": types.intp}.get(name)
    else:
        found = stock(context, owner, name)
    if found is None:
        return types.BoundFunction(_method(name), owner) if name in _METHODS else None
    return shaped_view(found, known_shape(owner)[::-1]) if name == "T" else found


@seams.rewrite_untyped
def _rewrite_numpy(stock: Callable[..., bool], rewrites: Any, state: Any) -> bool:
    """A list that is spelled out for NumPy, as in `np.array([x, y])`, becomes a tuple."""
    is_users = unit.current().typed and location_of(state.func_ir)
    if is_users and not cuda_target.target_context.enable_nrt:
        for display in list(_lists_for_numpy(state.func_ir)):
            display.op = "build_tuple"
    return stock(rewrites, state)


def _lists_for_numpy(func_ir: Any) -> Iterator[Any]:
    definition = functools.partial(sole_definition, func_ir)

    def displays(variable: Variable) -> Iterator[Any]:
        if variable.is_temp and (
            node := expression(definition(variable), "build_list", "build_tuple")
        ):
            yield from [node] * (node.op == "build_list")
            for item in node.items:
                yield from displays(item)

    for block in func_ir.blocks.values():
        for call in block.find_exprs("call"):
            function = evaluate(call.func, definition)
            is_numpys = (
                isinstance(function, Hashable) and function is not sum and function in _FUNCTIONS
            )
            if is_numpys or is_elementwise(function):
                for each in call.list_vars():
                    yield from displays(each)
