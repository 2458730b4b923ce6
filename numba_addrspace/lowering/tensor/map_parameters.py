"""A tensor map as a value, and as a kernel's parameter."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, register_model
from numba_addrspace.types.tensor.map_types import TensorMapType


@register_model(TensorMapType)
class _TensorMapModel(StructModel):
    def __init__(self, manager: Any, tensor_map: TensorMapType) -> None:
        members = ("map", types.voidptr), ("shape", types.UniTuple(types.int32, tensor_map.ndim))
        super().__init__(manager, tensor_map, members)


def descriptor_of(builder: ir.IRBuilder, tensor_map: ir.Value) -> ir.Value:
    """Return the generic address that TMA's instructions take."""
    return builder.extract_value(tensor_map, 0)


def shape_of(builder: ir.IRBuilder, tensor_map: ir.Value) -> ir.Value:
    """Return the tuple of its array's extents."""
    return builder.extract_value(tensor_map, 1)
