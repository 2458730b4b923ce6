"""A tensor map as a value, and as a kernel's parameter."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import PrimitiveModel, StructModel, cgutils, register_model
from numba_addrspace.types.tensor.map_types import MAP_BYTES, TensorMapType

# No other parameter has this type, so `link/grid_constants.py` knows a map by it.
DESCRIPTOR = ir.LiteralStructType([ir.ArrayType(ir.IntType(64), MAP_BYTES // 8)]).as_pointer()


class _Descriptor(types.Type):
    """The address of a map's bytes."""


@register_model(_Descriptor)
class _DescriptorModel(PrimitiveModel):
    def __init__(self, manager: Any, descriptor: _Descriptor) -> None:
        super().__init__(manager, descriptor, DESCRIPTOR)


@register_model(TensorMapType)
class _TensorMapModel(StructModel):
    def __init__(self, manager: Any, tensor_map: TensorMapType) -> None:
        shape = types.UniTuple(types.int32, tensor_map.ndim)
        members = ("map", _Descriptor("CUtensorMap*")), ("shape", shape)
        super().__init__(manager, tensor_map, members)


def descriptor_of(builder: ir.IRBuilder, tensor_map: ir.Value) -> ir.Value:
    """Return the generic address that TMA's instructions take."""
    return builder.bitcast(builder.extract_value(tensor_map, 0), cgutils.voidptr_t)


def shape_of(builder: ir.IRBuilder, tensor_map: ir.Value) -> ir.Value:
    """Return the tuple of its array's extents."""
    return builder.extract_value(tensor_map, 1)
