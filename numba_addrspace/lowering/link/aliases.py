"""One symbol for one piece of memory, throughout a kernel.

Stock makes a symbol each time that it lowers a captured table or a dynamic shared array. Copies of
a table would multiply with the specialisations of a function, and overflow constant memory. Dynamic
arrays all start at one address, yet NVVM takes two symbols not to overlap, and reorders their
accesses.

Stock specialisations are linked into plain kernels too, so their modules must stay as they are. The
symbols are therefore merged in the text that one link is given.
"""

import hashlib
from collections.abc import Callable, Sequence

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace._numba.pipeline import CONSTANT_SYMBOL, SHARED_SYMBOL
from numba_addrspace.lowering.copy import bulk
from numba_addrspace.lowering.link.relocation import Relocation
from numba_addrspace.lowering.ptx import traps
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.types import AddressSpace

_DYNAMIC = f"{SHARED_SYMBOL}_dynamic"
_SIZE = "mov.u32 $0, %dynamic_smem_size;"
_NOTHING = Relocation()


def merged_ir(
    modules: Sequence[ir.Module],
    text_of: Callable[[ir.Module], str] = str,
    moved: Relocation = _NOTHING,
) -> list[str]:
    """Return the text of each module, with the same name for the same memory in all."""
    dynamic = [v for module in modules for v in _variables(module) if _is_dynamic(v)]
    alignment = max([moved.alignment, *(variable.align or 1 for variable in dynamic)])

    def settled(module: ir.Module) -> str:
        text = text_of(module)
        for settle in bulk.settled, traps.settled, proxy_fences.settled:
            text = settle(modules, module, text)
        return text

    texts = (_merge(module, settled(module), alignment, moved) for module in modules)
    less_moved = f"{_SIZE} sub.u32 $0, $0, {moved.nbytes};"
    return [text.replace(_SIZE, less_moved) if moved.nbytes else text for text in texts]


def _merge(module: ir.Module, text: str, dynamic_alignment: int, moved: Relocation) -> str:
    symbols, offsets = ir.Module(), dict(moved.offsets)
    for variable in _variables(module):
        if _is_dynamic(variable) or variable.name in offsets:
            symbol = _dynamic_memory(symbols, dynamic_alignment)
            if offset := offsets.get(variable.name, moved.nbytes):
                symbol = _past(symbol, offset)
        elif variable.name.startswith(CONSTANT_SYMBOL):
            symbol = _table(symbols, variable)
        else:
            continue
        stand_in = symbol.bitcast(variable.type).get_reference()
        text = text.replace(str(variable), "").replace(variable.get_reference(), stand_in)
    return "\n".join([text, *map(str, symbols.global_values)])


def _past(symbol: ir.GlobalVariable, offset: int) -> ir.Constant:
    """llvmlite's own `gep` of a constant forgets the address space."""
    address = symbol.gep([cgutils.int32_t(0), cgutils.int32_t(offset)])
    address.type = cgutils.int8_t.as_pointer(symbol.addrspace)
    return address


def _variables(module: ir.Module) -> list[ir.GlobalVariable]:
    return [value for value in module.global_values if isinstance(value, ir.GlobalVariable)]


def _is_dynamic(variable: ir.GlobalVariable) -> bool:
    is_unsized = isinstance(variable.value_type, ir.ArrayType) and variable.value_type.count == 0
    return is_unsized and variable.addrspace == AddressSpace.SHARED


def _dynamic_memory(symbols: ir.Module, alignment: int) -> ir.GlobalVariable:
    if _DYNAMIC not in symbols.globals:
        unsized = ir.ArrayType(ir.IntType(8), 0)
        ir.GlobalVariable(symbols, unsized, _DYNAMIC, AddressSpace.SHARED.value).align = alignment
    return symbols.globals[_DYNAMIC]


def _table(symbols: ir.Module, copy: ir.GlobalVariable) -> ir.GlobalVariable:
    """Return a weak symbol that is named after the contents of `copy`."""
    digest = hashlib.sha256(str(copy.initializer).encode()).hexdigest()
    name = f"{CONSTANT_SYMBOL}_{digest[:32]}_{copy.align}"
    if name not in symbols.globals:
        table = ir.GlobalVariable(symbols, copy.value_type, name, copy.addrspace)
        table.linkage, table.global_constant = "linkonce_odr", True
        table.initializer, table.align = copy.initializer, copy.align
    return symbols.globals[name]
