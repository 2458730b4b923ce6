"""Keeping negative factors in addresses away from libNVVM's alias analysis.

Before sm_100, libNVVM is built on LLVM 7. Its `BasicAA` takes `sext(x * -3)` apart into a variable
and a scale, and zero-extends that scale. If `x` is known not to be negative, it then believes that
`a[21 - 3 * x]` lies above `a[21]`, and lets loads of `a[0]` miss a store there. 64-bit arithmetic
is no safer, since LLVM narrows a product that cannot overflow.

So it must never see such a factor. A stride that may be negative is hidden as it is made. An index
is masked, which ends the decomposition, and still folds if the index is constant. That also costs
other optimisations, so each index only gets a slot for a mask. `analysis/negative_scales.py` says
which a kernel needs, and they are filled in the text that its link is given.

Delete both modules when no toolkit that we support uses LLVM 7.
tests/lowering/link/test_index_masks.py has the fault in a few lines of IR.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import specialisation_of, statement_of
from numba_addrspace.lowering.ptx import primitives

_SLOT = re.compile(r'(%"index_mask_(\d+)[.\d]*") = (and i64 [^,]+), -1')
_NOTE = "_addrspace_masked"


def maskable(builder: ir.IRBuilder, index: ir.Value, is_scaled: bool) -> ir.Value:
    """Return an index that is not negative, through a slot that by default changes nothing.

    The slot's name has the bits that a mask would keep. 32 cost nothing, as a zero extension, and
    nor do 63, since the top one is shifted out. But a product with a stride could lose that one
    early on, and the mask with it.
    """
    if isinstance(index, ir.Constant):
        return index
    bits = 32 if getattr(index, "opname", None) == "sext" else 48 if is_scaled else 63
    name = builder.module.get_unique_name(f"index_mask_{bits}")
    return builder.and_(index, index.type(-1), name=name)


def maskable_offset(builder: ir.IRBuilder, offset: ir.Value) -> ir.Value:
    """Return an index into a pointer, which may be negative, through a slot."""
    bias = offset.type(1 << 47)
    return builder.sub(maskable(builder, builder.add(offset, bias), is_scaled=True), bias)


def mask(library: Any, statements: Iterable[Any]) -> None:
    """When `library` is linked, mask the indices of these statements."""
    vars(library)[_NOTE] = set(map(id, statements))


def masked(library: Any, module: ir.Module, text: str) -> str:
    """Return the `text` of one of the modules of `library`, with the masks that it needs."""
    if not (chosen := vars(library).get(_NOTE)) or not specialisation_of(module):
        return text
    slots = {
        instruction.get_reference()
        for function in module.functions
        for block in function.blocks
        for instruction in block.instructions
        if id(statement_of(instruction)) in chosen
    }

    def fill(slot: re.Match[str]) -> str:
        name, bits, operation = slot.groups()
        return f"{name} = {operation}, {(1 << int(bits)) - 1}" if name in slots else slot[0]

    return _SLOT.sub(fill, text)


@seams.slice_stride
def _slice_stride(
    stock: Callable[..., ir.Value], builder: ir.IRBuilder, bounds: Any, stride: ir.Value
) -> ir.Value:
    """A stride that is not a negative constant is left as it is, by LLVM or else by ptxas."""
    stride = stock(builder, bounds, stride)
    if not unit.current().typed:
        return stride
    hidden = primitives.move(builder, stride.type, stride)
    return builder.select(builder.icmp_signed("<", bounds.step, stride.type(0)), hidden, stride)
