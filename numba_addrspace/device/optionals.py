"""An argument of a `nas.*` call that may be None at run time, and then is.

Numba would raise a `TypeError`, which outside a debug build ends the thread and tells nobody.
"""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.device.builtins import builtin_of
from numba_addrspace.device.narrowing import cast, is_in
from numba_addrspace.lowering.ptx.traps import assert_or_raise


@seams.lower_expression
def _refuse_none(stock: Callable[..., Any], lower: Any, result: Any, node: Any) -> Any:
    callee = (
        getattr(lower.typeof(node.func.name), "typing_key", None) if node.op == "call" else None
    )
    if (builtin := builtin_of(callee)) or callee is cast or callee is is_in:
        assert callable(callee)
        name = builtin.name if builtin else f"nas.{callee.__name__}"
        given = [*zip(inspect.signature(callee).parameters, node.args, strict=False), *node.kws]
        for parameter, variable in given + [("an argument", node.vararg)] * bool(node.vararg):
            if _may_be_none(held := lower.typeof(variable.name)):
                problem = f"{name} was given None for {parameter} at run time"
                _check(lower, held, lower.loadvar(variable.name), problem)
    return stock(lower, result, node)


def _may_be_none(held: types.Type) -> bool:
    if isinstance(held, types.BaseTuple):
        return any(map(_may_be_none, held))
    return isinstance(held, types.Optional)


def _check(lower: Any, held: types.Type, value: ir.Value, problem: str) -> None:
    context, builder = lower.context, lower.builder
    if isinstance(held, types.Optional):
        is_there = cgutils.as_bool_bit(builder, context.make_helper(builder, held, value).valid)
        assert_or_raise(context, builder, is_there, problem, TypeError)
    elif isinstance(held, types.BaseTuple):
        for item in zip(held, cgutils.unpack_tuple(builder, value, len(held)), strict=True):
            _check(lower, *item, problem)
