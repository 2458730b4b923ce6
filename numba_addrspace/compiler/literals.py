"""The type of a Python number that a function spells out, captures or has as a default."""

from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace import _numba
from numba_addrspace.compiler import integers
from numba_addrspace.lowering import unit
from numba_addrspace.types.integers import narrowed
from numba_addrspace.types.promotion import weakened


def _in_this_mode(stock_type: types.Type, value: Any, narrows: bool) -> types.Type:
    found = narrowed(stock_type, value) if narrows else stock_type
    return weakened(found, value) if unit.current().as_numpy else found


def _retype(inferer: Any, target: Any, value: Any) -> None:
    variable = inferer.typevars[target.name]
    variable.type = _in_this_mode(variable.type, value, integers.applies_to(inferer))


@_numba.infer_constant
def _constant(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, value: Any) -> None:
    stock(inferer, inst, target, value)
    _retype(inferer, target, value)


@_numba.infer_global
def _global(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, name: Any) -> None:
    stock(inferer, inst, target, name)
    _retype(inferer, target, name.value)


@_numba.resolve_module_constant
def _module_attribute(
    stock: Callable[..., Any], context: Any, module: types.Module, name: str
) -> types.Type | None:
    found = stock(context, module, name)
    if found is None:
        return None
    return _in_this_mode(found, getattr(module.pymod, name), unit.current().int32)


@_numba.resolve_default
def _default_argument(stock: Callable[..., types.Type], context: Any, value: Any) -> types.Type:
    return _in_this_mode(stock(context, value), value, unit.current().int32)
