"""Which modules go into a kernel that has typed functions, and in what order."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import seams
from numba_addrspace._numba.library import has_ir, is_debug_build, set_ir
from numba_addrspace.lowering.core.specialisations import is_typed_module, links_typed_code
from numba_addrspace.lowering.link.aliases import merged_ir
from numba_addrspace.lowering.link.block_order import definitions_first
from numba_addrspace.lowering.link.grid_constants import with_maps_by_value
from numba_addrspace.lowering.link.index_masks import masked
from numba_addrspace.lowering.link.optimising import optimise
from numba_addrspace.lowering.link.relocation import relocation_of
from numba_addrspace.lowering.link.remainders import with_exact_remainders

# Stock's, and NVRTC's. LTO refuses to link the two, as `float16` with `lineinfo=True` needs.
_DEBUG_VERSION_FLAGS = 'i32 2, !"Debug Info Version"', 'i32 1, !"Debug Info Version"'


@seams.linked_ir
def _linked_ir(stock: Callable[..., list[str]], library: Any) -> list[str]:
    if not has_ir(library) and links_typed_code(library):
        set_ir(library, optimise(library, texts(library)))
    return stock(library)


def texts(library: Any, text_of: Callable[[ir.Module], str] = str) -> list[str]:
    """Return the modules of `library` as they are to be linked, each printed by `text_of`."""
    if not any(map(is_typed_module, modules := library.modules)):
        return list(map(text_of, modules))
    own, *linked = each_once(modules)

    def for_link(module: ir.Module) -> str:
        text = with_maps_by_value(library, module, masked(library, module, text_of(module)))
        return with_exact_remainders(text).replace(*_DEBUG_VERSION_FLAGS)

    if not is_debug_build(library):
        return merged_ir([own, *linked], for_link, relocation_of(library))
    # A debug build keeps every function, but also the bytes of a weak shared buffer that a later,
    # strong one replaces. Typed specialisations have the weak ones.
    linked.sort(key=is_typed_module)
    with definitions_first([own, *linked]):
        return merged_ir([own, *linked], for_link, relocation_of(library))


def each_once(modules: list[ir.Module]) -> list[ir.Module]:
    """Keep the last copy of each module, since libNVVM drops a function that precedes its callers.

    Stock lists a function once for each chain of calls to it, and its shared arrays then clash.
    Several specialisations of one caller make several chains where stock had one.
    """
    return list(reversed(dict.fromkeys(reversed(modules))))
