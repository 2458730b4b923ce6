"""Values that are known at compile time.

Numba has literal types for integers but does no arithmetic on them, and has none for enum members.
"""

import enum
import inspect
import math
import numbers
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.statements import expression
from numba_addrspace.types.dtype_spellings import comparable

UNKNOWN: Any = object()

_PURE_FUNCTIONS: tuple[Any, ...] = (abs, bool, divmod, int, len, max, min, range, slice, sum)
_PURE_FUNCTIONS += (math.ceil, math.floor, math.gcd, math.log2, math.sqrt, float, pow, tuple)
_PURE_FUNCTIONS += (math.cos, math.exp, math.log, math.log10, math.pow, math.sin, math.tan)
_OF_ONE_OPERAND = (round, np.ceil, np.floor, np.log2, np.prod, np.sqrt)
_FOR_PYTHON_ALONE = (math.comb, math.isqrt, math.lcm, math.prod, np.dtype, np.issubdtype)
_TESTS: tuple[Any, ...] = (
    operator.eq,
    operator.ne,
    operator.is_,
    operator.is_not,
    operator.contains,
    np.issubdtype,
)
_TESTS += (bool, operator.not_)
_INT64 = range(-(2**63), 2**63)
_OPERANDS = (numbers.Real, np.bool_, str, tuple, np.ndarray, enum.Enum, type(None), np.dtype)


class _NotConstantError(Exception):
    """The value is known only at run time."""


def evaluate(
    variable: Any,
    definition: Callable[[Any], Any],
    foresee: Callable[[Any], Any] = lambda node: UNKNOWN,
    type_of: Callable[[Any], types.Type | None] = lambda variable: None,
    known: dict[str, Any] | None = None,
) -> Any:
    """Return the value of a variable that is assigned once, from constants, or else `UNKNOWN`.

    `definition` gives a variable's one right-hand side, and `foresee` the value of a right-hand
    side that types have settled. An integer wraps around as its `type_of` says. Answers are
    kept in `known`, by name.
    """
    values = {} if known is None else known

    def of(operand: Any) -> Any:
        if operand.name not in values:
            value = foresee(node := definition(operand))
            value = _expression(node, of) if value is UNKNOWN else value
            if expression(node, "unary"):  # which Numba does before it widens
                value = _as_held(value, type_of(node.value))
            may_wrap = expression(node, "binop", "inplace_binop", "unary") and not type_of(operand)
            is_lost = may_wrap and type(value) is int and value not in _INT64
            values[operand.name] = UNKNOWN if is_lost else _as_held(value, type_of(operand))
        if values[operand.name] is UNKNOWN or _may_change(values[operand.name]):
            raise _NotConstantError
        return values[operand.name]

    try:
        return of(variable)
    except (_NotConstantError, RecursionError):
        return values.setdefault(variable.name, UNKNOWN)


def is_for_python_alone(function: Any) -> bool:
    """Tell whether `evaluate` can call it, and a kernel cannot."""
    is_method = inspect.isbuiltin(function) and type(function.__self__) in (int, str)
    return is_method or any(function is each for each in _FOR_PYTHON_ALONE)


def sole_definition(func_ir: Any, variable: Any) -> Any:
    """Return a variable's one right-hand side before type inference, or None."""
    try:
        return func_ir.get_definition(variable)
    except KeyError:  # it has none, or several
        return None


def _may_change(value: Any) -> bool:
    """A kernel has only the address of managed memory, and not what is there now."""
    return isinstance(value, np.ndarray) and hasattr(value, "__cuda_array_interface__")


def _as_held(value: Any, held: types.Type | None) -> Any:
    if isinstance(held, types.Number) and not isinstance(value, numbers.Number):
        return UNKNOWN  # Python has only a stub for a special register, such as `threadIdx.x`
    if type(value) is not int or not isinstance(held, types.Integer):
        return value
    return (value - held.minval) % 2**held.bitwidth + held.minval


def _expression(node: Any, of: Callable[[Any], Any]) -> Any:
    if isinstance(node, numba_ir.const_types + numba_ir.global_types + numba_ir.freevar_types):
        return node.value
    if not isinstance(node, numba_ir.expr_types):
        raise _NotConstantError
    match node.op:
        case "getattr":
            return _attribute(of(node.value), node.attr)
        case "build_tuple":
            return tuple(map(of, node.items))
        case "exhaust_iter":
            return _apply(tuple, of(node.value))
        case "static_getitem":
            return _apply(lambda items: items[node.index], of(node.value))
        case "getitem":
            return _apply(lambda items, index: items[index], of(node.value), of(node.index))
        case "unary":
            return _apply(node.fn, of(node.value))
        case "binop":
            return _apply(node.fn, of(node.lhs), of(node.rhs))
        case "inplace_binop":
            return _apply(node.immutable_fn, of(node.lhs), of(node.rhs))
        case "call" if not (node.kws or node.vararg):
            function = of(node.func)
            if is_for_python_alone(function) or any(function is f for f in _PURE_FUNCTIONS):
                return _apply(function, *map(of, node.args))
            if len(node.args) == 1 and any(function is f for f in _OF_ONE_OPERAND):
                return _of_pythons(function, of(node.args[0]))
            if isinstance(function, types.Integer):
                function = np.dtype(function.name).type
            if isinstance(function, type) and issubclass(function, np.integer):
                return _apply(function, *map(of, node.args))
    raise _NotConstantError


def _of_pythons(function: Callable[..., Any], operand: Any) -> Any:
    """A kernel counts what these make of Python's numbers as Python's."""
    is_shape = type(operand) is tuple and all(type(extent) is int for extent in operand)
    if not (is_shape if function is np.prod else type(operand) in (int, float)):
        raise _NotConstantError
    with np.errstate(all="raise"):
        result = _apply(function, operand)
    return result.item() if isinstance(result, np.generic) else result


def _attribute(owner: Any, name: str) -> Any:
    for each in comparable(owner), owner:
        is_frozen = isinstance(each, ModuleType | type | tuple | np.ndarray | enum.Enum)
        is_value = type(each) in (int, str) or isinstance(each, np.dtype | types.Number)
        if (is_frozen or is_value) and hasattr(each, name):
            return getattr(each, name)
    raise _NotConstantError


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    if function in _TESTS or function in _FOR_PYTHON_ALONE:
        operands = comparable(operands)
    if not all(isinstance(x, _OPERANDS) or (function in _TESTS and _is_name(x)) for x in operands):
        raise _NotConstantError
    if _may_differ(function, operands):
        raise _NotConstantError
    try:  # a kernel widens NumPy's small integers, where NumPy would let them wrap
        result = function(*(int(x) if isinstance(x, np.integer) else x for x in operands))
        is_unsigned = [isinstance(x, np.unsignedinteger) for x in operands] == [True, True]
        return (
            np.uint64(result % 2**64)
            if is_unsigned and _is_arithmetic(function, result)
            else result
        )
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise _NotConstantError from None  # type inference reports it, with the line


def _is_arithmetic(function: Any, result: Any) -> bool:
    return type(result) is int and getattr(operator, function.__name__, None) is function


def _may_differ(function: Any, operands: tuple[Any, ...]) -> bool:
    """Tell whether a kernel computes this by other rules than Python's."""
    if len(operands) != 2:
        return False
    are_integers = all(isinstance(x, numbers.Integral) for x in operands)
    if are_integers and function in (pow, operator.pow, operator.lshift):
        return not 0 <= operands[1] < 64
    if are_integers:  # which meet as floats, or with the wrong sign
        return any(int(x) not in _INT64 for x in operands) and len(set(map(type, operands))) > 1
    return any(isinstance(x, np.float16 | np.float32) for x in operands)


def _is_name(value: Any) -> bool:
    """Tell whether it is a function or a kind of number. A class may stand for `cuda.laneid`."""
    if isinstance(value, type):
        return issubclass(value, numbers.Number | np.generic)
    return callable(value)
