"""Arrays that a kernel captures."""

from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, lowering_registry
from numba_addrspace.types import CUDAArray
from numba_addrspace.types.alignment import itemsize


@lowering_registry.lower_constant(CUDAArray)
def _captured_array(
    context: Any, builder: ir.IRBuilder, array_type: CUDAArray, captured: Any
) -> ir.Value:
    """Stock leaves a table's itemsize at zero, which makes `.view` raise."""
    value = context.get_constant_generic(builder, array_type.plain, captured)
    array = context.make_array(array_type)(context, builder, value)
    array.itemsize = cgutils.intp_t(itemsize(array_type.dtype))
    return array._getvalue()
