"""The definition of `nas.shared.dynamic`."""

from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import cgutils, parse_dtype
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.device import shared
from numba_addrspace.device.builtins import Emitter, defines, is_absent, refuse
from numba_addrspace.lowering.copy.walks import MemRef, packed
from numba_addrspace.lowering.overrides.indexing import as_integers
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import AddressSpace, CUDAArray, Misuse, space_of
from numba_addrspace.types.alignment import itemsize, start_alignment
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.numpy_types.vector_operations import as_dtype_argument
from numba_addrspace.types.structure import as_items

_I64 = cgutils.intp_t
_TOO_MANY = _I64(1 << 24)  # bytes, for any GPU
_BYTES = types.Array(types.uint8, 1, "C")


@defines(shared.dynamic, "shared.dynamic")
def _dynamic(shape: types.Type, dtype: types.Type, after: Any) -> tuple[types.Type, Emitter]:
    result = _array_type(as_items(shape), dtype)
    if not is_absent(after) and not _could_be_dynamic(after):
        problem = f"nas.shared.dynamic cannot place an array after {Misuse.ARRAY}, which is {after}"
        refuse(problem, "give it the whole of an array from nas.shared.dynamic", after)

    def emit(
        context: Any, builder: ir.IRBuilder, given: ir.Value, _: ir.Value, previous: ir.Value
    ) -> ir.Value:
        lengths, size = as_integers(context, builder, shape, given), _I64(itemsize(result.dtype))
        memory, offset = _all_of_it(context, builder), _I64(0)
        if not is_absent(after):
            offset = _offset_after(builder, memory, MemRef.of(context, builder, after, previous))
        end = builder.add(offset, _saturated_product(builder, [size, *lengths]))
        problem = "nas.shared.dynamic: the array does not fit the shared memory of this launch"
        device_assert(builder, builder.icmp_unsigned("<=", end, memory.extents[0]), problem)

        array = context.make_array(result.plain)(context, builder)
        data = builder.bitcast(memory.at(builder, offset), array.data.type)
        strides = packed(builder, lengths, size)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=size, meminfo=None
        )
        return value_of(array)

    return result, emit


def _array_type(extents: list[types.Type], dtype: types.Type) -> CUDAArray:
    if not extents or not all(isinstance(extent, types.Integer) for extent in extents):
        problem = f"nas.shared.dynamic cannot make a shape of ({', '.join(map(str, extents))})"
        refuse(problem, "give it an integer or a tuple of them")
    if (element := parse_dtype(as_dtype_argument(dtype))) is None:
        refuse(f"nas.shared.dynamic takes a dtype, not {dtype}", "give it one such as float32")
    known = [getattr(extent, "literal_value", None) for extent in extents]
    if any(n is not None and n < 0 for n in known):
        refuse("nas.shared.dynamic is given a negative extent", "make each extent positive")

    is_static, row = None not in known, known[-1]
    rows = not is_static and row is not None and row * itemsize(element) % VECTOR_BYTES == 0
    facts: dict[str, Any] = {"shape": known if is_static else None, "aligned_rows": rows}
    return CUDAArray(
        element, len(known), "C", addrspace=AddressSpace.SHARED, alignment=VECTOR_BYTES, **facts
    )


def _could_be_dynamic(array: Any) -> bool:
    is_shared = isinstance(array, types.Array) and space_of(array) is AddressSpace.SHARED
    return is_shared and array.is_c_contig and start_alignment(array) >= VECTOR_BYTES


def _all_of_it(context: Any, builder: ir.IRBuilder) -> MemRef:
    """Return the launch's dynamic shared memory, as bytes."""
    signature = _BYTES(
        types.literal(0), types.NumberClass(types.uint8), types.literal(VECTOR_BYTES)
    )
    allocate = context.get_function(cuda.shared.array, signature)
    return MemRef.of(context, builder, _BYTES, allocate(builder, [None] * 3))


def _offset_after(builder: ir.IRBuilder, memory: MemRef, previous: MemRef) -> ir.Value:
    start = builder.sub(*(builder.ptrtoint(view.data, _I64) for view in (previous, memory)))
    nbytes = builder.mul(previous.size(builder), _I64(itemsize(previous.type.dtype)))
    return builder.add(
        start, builder.and_(builder.add(nbytes, _I64(VECTOR_BYTES - 1)), _I64(-VECTOR_BYTES))
    )


def _saturated_product(builder: ir.IRBuilder, factors: list[ir.Value]) -> ir.Value:
    """Multiply without overflow. A negative factor counts as a huge one."""

    def capped(value: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_unsigned("<", value, _TOO_MANY), value, _TOO_MANY)

    product = _I64(1)
    for factor in factors:
        product = capped(builder.mul(product, capped(factor)))
    return product
