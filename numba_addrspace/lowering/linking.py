"""Which modules go into a kernel that has typed functions, and in what order."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from llvmlite import ir

from numba_addrspace import _numba
from numba_addrspace.lowering import unit
from numba_addrspace.lowering.aliases import merged_ir
from numba_addrspace.types import is_typed

_typed_modules: WeakSet[ir.Module] = WeakSet()


def is_typed_form(module: ir.Module) -> bool:
    """Tell whether `module` holds a form of a function that stock would not have compiled."""
    return module in _typed_modules


@_numba.begin_lowering
def _note_typed_form(stock: Callable[..., None], lower: Any) -> None:
    if unit.current().typed or is_typed(*set(lower.fndesc.typemap.values())):
        _typed_modules.add(lower.module)
    stock(lower)


@_numba.linked_ir
def _linked_ir(stock: Callable[..., list[str]], library: Any) -> list[str]:
    if library._llvm_strs is None and any(map(is_typed_form, modules := library.modules)):
        own, *linked = each_once(modules)
        if "g" in library._nvvm_options:
            # A debug build keeps every function, but also the bytes of a weak shared buffer that
            # a later, strong one replaces. Typed forms have the weak ones.
            linked.sort(key=is_typed_form)
        library._llvm_strs = merged_ir([own, *linked])
    return stock(library)


def each_once(modules: list[ir.Module]) -> list[ir.Module]:
    """Keep the last copy of each module, since libNVVM drops a function that precedes its callers.

    Stock lists a function once for each chain of calls to it, and its shared arrays then clash.
    Several forms of one caller make several chains where stock had one.
    """
    return list(reversed(dict.fromkeys(reversed(modules))))
