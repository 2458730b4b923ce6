"""One shared buffer for each call site, however many spaces a device function is compiled for.

Stock compiles a device function once for a signature, so all its callers share the arrays that it
allocates. We compile it again for each space and static shape. Unless those specialisations name
the same symbol, they take more shared memory than stock and stop seeing each other's writes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import is_typed_module
from numba_addrspace.types import AddressSpace


@dataclass
class _SharedSymbol:
    name: str
    # A stock specialisation keeps its strong linkage, and a link can have only one strong
    # definition.
    has_strong_definition: bool = False


@seams.allocate
def _share_symbol(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    shape: Sequence[int],
    dtype: types.Type,
    symbol_name: str,
    addrspace: int,
    **options: Any,
) -> ir.Value:
    def allocate(name: str) -> ir.Value:
        return stock(context, builder, shape, dtype, name, addrspace, **options)

    function = unit.current()
    if function.symbols is None or addrspace != AddressSpace.SHARED or math.prod(shape) <= 0:
        return allocate(symbol_name)

    kind = (tuple(shape), dtype, options.get("alignment"))
    function.allocations[kind] += 1
    symbol = function.symbols.setdefault(
        (kind, function.allocations[kind]), _SharedSymbol(symbol_name)
    )

    if is_typed_module(builder.module):
        array = allocate(symbol.name)
        builder.module.globals[symbol.name].linkage = "linkonce_odr"
        return array
    if symbol.has_strong_definition:
        return allocate(symbol_name)
    symbol.has_strong_definition = True
    return allocate(symbol.name)
