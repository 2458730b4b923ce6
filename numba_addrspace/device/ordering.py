"""The definitions of `nas.atomic`'s operations, and the fence."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import cgutils
from numba_addrspace.device import operands
from numba_addrspace.device.builtins import Does, Emitter, defines, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.overrides import atomics
from numba_addrspace.lowering.overrides.indexing import item_pointer
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.lowering.ptx.space_tests import allows
from numba_addrspace.types import Misuse, Operation, space_of
from numba_addrspace.types.half_types import listed

Function = TypeVar("Function", bound=Callable[..., Any])


def fence(order: str = "seq_cst", scope: str = "device") -> None:
    """Order this thread's accesses before the fence and after it, as seen within `scope`."""
    kernel_only("fence")


@defines(fence, "fence", constants="order scope")
def _fence(order: Any, scope: Any) -> tuple[types.Type, Emitter]:
    ordering = operands.ordering("fence", order, scope, operands.ORDERS[1:])
    return types.none, lambda context, builder: qualified.fence(builder, ordering)


def atomic(function: Function) -> Function:
    """Declare `function` to be its namesake in `cuda.atomic`, with an order and a scope."""
    name, stock = f"atomic.{function.__name__}", getattr(cuda.atomic, function.__name__)

    @defines(function, name, "order scope", [Does(Operation.ATOMIC, "ary")])
    def define(
        ary: Any, order: Any, scope: Any, idx: Any = None, **values: types.Type
    ) -> tuple[types.Type, Emitter]:
        operands.check_element(name, ary, idx or types.intp)
        _check_dtype(name, stock, ary)
        for value in values.values():
            operands.check_value(name, ary, value)
        ordering = operands.ordering(name, order, scope, a=ary)

        def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, *rest: ir.Value) -> ir.Value:
            if not allows(builder, Operation.ATOMIC, ary):
                return context.get_constant_null(ary.dtype)
            index, *given = rest if idx else (cgutils.intp_t(0), *rest)
            item = item_pointer(context, builder, ary, array, idx or types.intp, index)
            cell = atomics.Cell(builder, ary.dtype, in_space(builder, ary, item), ordering)
            pairs = zip(given, values.values(), strict=True)
            elements = (operands.as_element(context, builder, value, t, ary) for value, t in pairs)
            return atomics.OPERATIONS[stock](cell, *elements)

        return ary.dtype, emit

    return function


def _check_dtype(name: str, stock: Any, array: types.Array) -> None:
    if array.dtype not in (dtypes := atomics.DTYPES[stock]):
        memory = f"{Misuse.ARRAY}, a {space_of(array).name} array of {array.dtype}"
        refuse(f"cannot use nas.{name} on {memory}", f"use one of {listed(dtypes)}", array)
