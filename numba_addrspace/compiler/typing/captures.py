"""The types of the arrays and numbers that a function captures, spells out or has as defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import seams
from numba_addrspace.compiler import mlir
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import location_of
from numba_addrspace.types import AddressSpace, CUDAArray
from numba_addrspace.types.int32 import narrowed
from numba_addrspace.types.promotion import weakened
from numba_addrspace.types.structure import rebuild
from numba_addrspace.types.weak import weak_if_pythons


class Constant(np.ndarray):
    """A captured array that is typed even in a plain kernel, as `const.array_like` asked."""


def _locate(numba_type: types.Type, value: Any) -> types.Type:
    if isinstance(numba_type, types.BaseTuple):
        return rebuild(numba_type, list(map(_locate, numba_type, value)))
    if type(numba_type) is not types.Array:
        return numba_type
    # The same test as stock's lowering, which `cuda.const.array_like` has no say in.
    if getattr(value, "__cuda_array_interface__", None) is not None:
        return CUDAArray.of(numba_type, addrspace=AddressSpace.GLOBAL)
    if isinstance(value, np.ndarray):
        return CUDAArray.of(numba_type, addrspace=AddressSpace.CONSTANT, shape=value.shape)
    return numba_type


def _in_this_mode(stock_type: types.Type, value: Any, is_users: bool = True) -> types.Type:
    """Numba's inlined overloads are inferred in a user's unit, and need stock's types."""
    function = unit.current()
    found = narrowed(stock_type, value) if function.int32 and is_users else stock_type
    if function.as_numpy:
        return weakened(found, value)
    return weak_if_pythons(found, value) if function.float32 and is_users else found


def _type_of_stub(context: Any, value: Any) -> types.Type | None:
    """Stock knows a function such as `cuda.atomic.add` only as an attribute of `cuda`."""
    if not isinstance(value, type):
        return None
    owner, held = cuda, types.Module(cuda)
    for name in value.__qualname__.split("."):
        owner = getattr(owner, name, None)
        held = owner and held and context.resolve_getattr(held, name)
    return held if owner is value and isinstance(held, types.Function) else None


@seams.infer_constant
def _constant(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, value: Any) -> None:
    stock(inferer, inst, target, value)
    variable = inferer.typevars[target.name]
    variable.type = _in_this_mode(variable.type, value, bool(location_of(inferer.func_ir)))


@seams.infer_global
def _global(stock: Callable[..., None], inferer: Any, inst: Any, target: Any, name: Any) -> None:
    variable = inferer.typevars[target.name]
    undecided = not variable.locked
    if unit.current().typed and (stub := _type_of_stub(inferer.context, name.value)):
        inferer.lock_type(target.name, stub, loc=inst.loc)
        return
    stock(inferer, inst, target, name)
    if undecided and (unit.current().typed or isinstance(name.value, Constant)):
        variable.type = _locate(variable.type, name.value)
    variable.type = _in_this_mode(variable.type, name.value, bool(location_of(inferer.func_ir)))


@seams.resolve_module_constant
def _module_attribute(
    stock: Callable[..., Any], context: Any, module: types.Module, name: str
) -> types.Type | None:
    if (found := stock(context, module, name)) is None:
        return None
    value, function = getattr(module.pymod, name), unit.current()
    return _in_this_mode(_locate(found, value) if function.typed else found, value)


@seams.resolve_default
def _default_argument(stock: Callable[..., types.Type], context: Any, value: Any) -> types.Type:
    value = mlir.translated(value) if unit.current().typed else value
    return _in_this_mode(stock(context, value), value)
