"""The rules of `int32=True`, hooked into type inference."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from numba_addrspace import _numba
from numba_addrspace.lowering import unit
from numba_addrspace.lowering.forms import location_of
from numba_addrspace.types.integers import narrowed, operand_type


def applies_to(inferer: Any) -> bool:
    """Tell whether these rules hold. Numba's inlined overloads are inferred in a user's unit."""
    return unit.current().int32 and location_of(inferer.func_ir) is not None


@_numba.infer_constant
def _constant(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, value: Any) -> None:
    stock(inferer, inst, target, value)
    _narrow(inferer, target, value)


@_numba.infer_global
def _global(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, name: Any) -> None:
    stock(inferer, inst, target, name)
    _narrow(inferer, target, name.value)


def _narrow(inferer: Any, target: Any, value: Any) -> None:
    if applies_to(inferer):
        variable = inferer.typevars[target.name]
        variable.type = narrowed(variable.type, value)


@_numba.resolve_module_constant
def _module_attribute(
    stock: Callable[..., Any], context: Any, module: types.Module, name: str
) -> types.Type | None:
    found = stock(context, module, name)
    return narrowed(found, getattr(module.pymod, name)) if unit.current().int32 else found


@_numba.resolve_default
def _default_argument(stock: Callable[..., types.Type], context: Any, value: Any) -> types.Type:
    found = stock(context, value)
    return narrowed(found, value) if unit.current().int32 else found


@_numba.infer_call
def _operation(
    stock: Callable[..., Any], inferer: Any, function: Any, args: Sequence[types.Type], kws: Any
) -> Any:
    signature = stock(inferer, function, args, kws)
    if signature is None or not applies_to(inferer):
        return signature
    key = getattr(function, "typing_key", None)
    if (narrow := operand_type(key, args)) is None:
        return signature
    return (types.UniTuple(narrow, 2) if key is divmod else narrow)(*[narrow] * len(args))
