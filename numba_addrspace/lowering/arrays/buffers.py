"""The local memory of a new array, which libNVVM turns into registers."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, array_lowering, cgutils, register_model
from numba_addrspace._numba.pipeline import LOCAL_SYMBOL, value_of
from numba_addrspace.lowering.arrays.evaluator import Evaluator
from numba_addrspace.lowering.arrays.nests import for_each, word
from numba_addrspace.lowering.core.model import packed_strides
from numba_addrspace.types import CUDAArray
from numba_addrspace.types.alignment import itemsize, start_alignment
from numba_addrspace.types.array import ByValue


def _size(held: CUDAArray) -> int:
    return max(math.prod(held.shape or ()), 1)


@register_model(ByValue)
class _ByValueModel(StructModel):
    """The array that a function returned, whether it was its own, and if so its bytes."""

    def __init__(self, models: Any, held: ByValue) -> None:
        element = held.array.dtype
        if isinstance(element, types.Record | types.Boolean):  # whose values are not their bytes
            element = types.UniTuple(types.uint8, itemsize(element))
        contents = types.UniTuple(element, _size(held.array))
        fields = [("array", held.array), ("is_own", types.boolean), ("contents", contents)]
        super().__init__(models, held, fields)


def allocate(context: Any, builder: ir.IRBuilder, held: CUDAArray) -> ir.Value:
    """Return memory for an array of this type, which lasts as long as the function."""
    whole = ir.ArrayType(context.get_data_type(held.dtype), _size(held))
    memory = cgutils.alloca_once(builder, whole, name=LOCAL_SYMBOL)
    memory.align = start_alignment(held)
    return memory


def array_at(context: Any, builder: ir.IRBuilder, held: CUDAArray, memory: ir.Value) -> ir.Value:
    """Return the array of this type that lies at `memory`, in C order."""
    array, size, shape = (
        context.make_array(held)(context, builder),
        itemsize(held.dtype),
        held.shape,
    )
    context.populate_array(
        array,
        data=builder.bitcast(memory, array.data.type),
        shape=list(map(word, shape or ())),
        strides=list(map(word, packed_strides(shape or (), size, "C"))),
        itemsize=word(size),
        meminfo=None,
    )
    return value_of(array)


def copy(
    evaluator: Evaluator, held: CUDAArray, array: ir.Value, to_type: CUDAArray, to: ir.Value
) -> None:
    """Copy between arrays of one dtype and one static shape, which are the same or lie apart."""
    context, builder = evaluator.context, evaluator.builder
    source, target = evaluator.pointer(held, array), evaluator.pointer(to_type, to)

    def move(index: Sequence[ir.Value]) -> None:
        element = array_lowering.load_item(context, builder, held, source(index))
        array_lowering.store_item(context, builder, to_type, element, target(index))

    for_each(builder, held.shape or (), move)


def pointers_in(builder: ir.IRBuilder, value: ir.Value) -> Iterator[ir.Value]:
    """Yield each address that a value holds, at any depth."""
    if isinstance(value.type, ir.PointerType):
        yield value
    elif isinstance(value.type, ir.BaseStructType | ir.ArrayType):
        for n in range(len(value.type.elements)):
            yield from pointers_in(builder, builder.extract_value(value, n))


def is_within(
    context: Any, builder: ir.IRBuilder, pointers: Sequence[ir.Value], memory: ir.Value
) -> ir.Value:
    """Return whether any of `pointers` is into what `allocate` has given."""
    start, *others = (builder.ptrtoint(each, cgutils.intp_t) for each in (memory, *pointers))
    nbytes = word(context.get_abi_sizeof(memory.type.pointee))
    tests = [builder.icmp_unsigned("<", builder.sub(each, start), nbytes) for each in others]
    return functools.reduce(builder.or_, tests, cgutils.false_bit)
