"""Arithmetic on `cuda.float32x3` and its kin in typed functions, a component at a time."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import CoreTypingError, TypingError, cgutils, lowering_registry, seams
from numba_addrspace._numba.number_types import VectorType
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.overrides.int32_arithmetic import (
    function_of,
    operands_of,
    signature_of,
)
from numba_addrspace.types import Misuse
from numba_addrspace.types.numpy_types.vector_operations import (
    OPERATIONS,
    VectorOperation,
    plan_operation,
)


def operation_of(
    typing_context: Any, function: Any, operands: Sequence[types.Type]
) -> VectorOperation | None:
    """Return the operation on vectors, if this is one that no extension has defined."""
    if not any(isinstance(given, VectorType) for given in operands):
        return None
    caller = unit.current()
    if not (caller.typed and isinstance(function, Hashable) and function in OPERATIONS):
        return None
    if (call := (VectorOperation, function, *operands)) not in caller.operators:
        caller.operators[call] = _is_defined(typing_context, function, operands)
    if caller.operators[call]:
        return None
    found = plan_operation(function, operands, types.float32 if caller.float32 else types.float64)
    return unit.refuse(found) if isinstance(found, Misuse) else found


def _is_defined(typing_context: Any, function: Any, operands: Sequence[types.Type]) -> bool:
    rules = typing_context.resolve_value_type(function)
    try:
        return rules.get_call_type(typing_context, tuple(operands), {}) is not None
    except (CoreTypingError, TypingError, ImportError):  # stock's `np.linalg` wants SciPy
        return False


@seams.lower_expression
def _lower_vectors(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    if (signature := signature_of(lower, expression)) is None:
        return stock(lower, result_type, expression)
    context, builder, function = lower.context, lower.builder, function_of(lower, expression)
    spelled = expression.fn if expression.op == "inplace_binop" else function
    if not (operation := operation_of(context.typing_context, spelled, signature.args)):
        return stock(lower, result_type, expression)

    pairs = zip(operands_of(lower, expression, signature.args), signature.args, strict=True)
    operands = [_components(context, builder, *pair, operation) for pair in pairs]
    apply = functools.partial(_apply, context, builder, operation.component)
    parts, result = _compute(apply, function, *operands), operation.result
    if not isinstance(result, VectorType):
        return context.cast(builder, parts[0], result, result_type)
    parts = [context.cast(builder, part, operation.component, result.base_type) for part in parts]
    return context.cast(builder, cgutils.pack_struct(builder, parts), result, result_type)


def _components(
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    given: types.Type,
    operation: VectorOperation,
) -> list[ir.Value]:
    if not isinstance(given, VectorType):
        return [context.cast(builder, value, given, operation.component)] * operation.length
    parts = cgutils.unpack_tuple(builder, value, operation.length)
    return [context.cast(builder, part, given.base_type, operation.component) for part in parts]


def _apply(
    context: Any, builder: ir.IRBuilder, component: types.Type, function: Any, *values: ir.Value
) -> ir.Value:
    """Apply a function of scalars, and keep their type. Numba would widen integers."""
    rules = context.typing_context.resolve_value_type(function)
    signature = rules.get_call_type(context.typing_context, (component,) * len(values), {})
    pairs = zip(values, signature.args, strict=True)
    operands = [context.cast(builder, value, component, wanted) for value, wanted in pairs]
    result = context.get_function(rules, signature)(builder, operands)
    return context.cast(builder, result, signature.return_type, component)


def _compute(
    apply: Callable[..., ir.Value], function: Any, *operands: list[ir.Value]
) -> list[ir.Value]:
    """Return the components of the result. A scalar has one."""
    add, sub, mul = (
        functools.partial(apply, f) for f in (operator.add, operator.sub, operator.mul)
    )
    u, v = operands[0], operands[-1]
    if function is np.cross:
        return [sub(mul(u[n - 2], v[n - 1]), mul(u[n - 1], v[n - 2])) for n in range(3)]
    if function in (np.dot, operator.matmul, np.linalg.norm):
        total = functools.reduce(add, map(mul, u, v))
        return [apply(math.sqrt, total) if function is np.linalg.norm else total]
    return [apply(function, *values) for values in zip(*operands, strict=True)]


@lowering_registry.lower_cast(types.Function, types.DType)
def _constructor_as_dtype(context: Any, *_: Any) -> ir.Value:
    """An allocator's signature has the dtype where it was given a vector's constructor."""
    return context.get_dummy_value()
