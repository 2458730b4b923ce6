"""The operations of `cuda.atomic`, on a pointer in the array's space.

Stock's helpers take generic pointers only, so each operation is spelled out again here. Typing is
stock's, extended to the dtypes in `DTYPES`.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import (
    atomic_indices,
    bfloat16,
    cgutils,
    float16,
    lowering_registry,
    seams,
)
from numba_addrspace._numba.pipeline import insert
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.words import pointing_at
from numba_addrspace.lowering.ptx import half_precision, qualified
from numba_addrspace.lowering.ptx.primitives import atomic_load
from numba_addrspace.lowering.ptx.qualified import Ordering
from numba_addrspace.lowering.ptx.space_tests import allows
from numba_addrspace.types import CUDAArray, Operation

_HALVES = {float16: "noftz.f16", bfloat16: "noftz.bf16"}
_PLAIN = Ordering()


@dataclasses.dataclass(frozen=True)
class Cell:
    """The element that an atomic works on. Each method returns its old value."""

    builder: ir.IRBuilder
    dtype: types.Number
    pointer: ir.Value
    ordering: Ordering = _PLAIN

    def native(self, operation: str, *operands: ir.Value) -> ir.Value:
        """Do one of PTX's operations, which are `add`, `and`, `cas`, `exch`, `inc` and so on."""
        builder, held = self.builder, self.pointer.type.pointee
        if operation in ("and", "or", "xor", "exch", "cas"):
            bits = ir.IntType(self.dtype.bitwidth)
            given = (builder.bitcast(x, bits) for x in operands)
            return builder.bitcast(self._emit(operation, f"b{bits.width}", *given), held)
        kind = "f" if isinstance(self.dtype, types.Float) else "u"
        if operation in ("max", "min") and self.dtype.signed:
            kind = "s"
        return self._emit(
            operation, _HALVES.get(self.dtype, f"{kind}{self.dtype.bitwidth}"), *operands
        )

    def _emit(self, operation: str, ptx_type: str, *operands: ir.Value) -> ir.Value:
        """Prefer LLVM's form, which NVVM can combine across a warp, wherever there is one."""
        builder, held = self.builder, operands[0].type
        pointer = pointing_at(builder, self.pointer, held)
        if self.ordering != _PLAIN or self.dtype in _HALVES:
            qualifiers = (
                f"{self.ordering.begin(builder, pointer, reads=True)}.{operation}.{ptx_type}"
            )
            return qualified.atom(builder, pointer, qualifiers, *operands)
        if operation == "cas":
            return builder.extract_value(
                builder.cmpxchg(pointer, *operands, "monotonic", "monotonic"), 0
            )
        if operation in ("inc", "dec") or ptx_type.startswith("f"):  # libNVVM has no `atomicrmw`
            name = f"{operation}.{ptx_type.removeprefix('u')}"
            pointer_type = f"{pointer.type.addrspace}{held.intrinsic_name}"
            return atomic_load(
                builder, held, pointer, *operands, operation=name, pointer_type=pointer_type
            )
        unsigned = "u" * (operation in ("max", "min") and ptx_type.startswith("u"))
        name = "xchg" if operation == "exch" else unsigned + operation
        return builder.atomic_rmw(name, pointer, *operands, "monotonic")

    def update(
        self,
        replacement: Callable[[ir.Value], ir.Value],
        needed: Callable[[ir.Value], ir.Value] = lambda old: cgutils.true_bit,
    ) -> ir.Value:
        """Swap in `replacement(old)` while `needed(old)`, until no other thread gets in between."""
        builder, bits = self.builder, ir.IntType(self.dtype.bitwidth)
        first = _VolatileLoad.emit(builder, pointing_at(builder, self.pointer, bits))
        entry = builder.block
        test, attempt, done = map(
            builder.append_basic_block, ("cas.test", "cas.attempt", "cas.done")
        )
        builder.branch(test)

        builder.position_at_end(test)
        expected = builder.phi(bits)
        old = builder.bitcast(expected, self.pointer.type.pointee)
        changes = needed(old)
        # It takes the swap to order other accesses, even if it puts back what was there.
        builder.cbranch(
            changes if self.ordering.order == "relaxed" else cgutils.true_bit, attempt, done
        )

        builder.position_at_end(attempt)
        new = builder.bitcast(builder.select(changes, replacement(old), old), bits)
        found = self._emit("cas", f"b{bits.width}", expected, new)
        builder.cbranch(builder.icmp_unsigned("==", found, expected), done, test)
        expected.add_incoming(first, entry)
        expected.add_incoming(found, attempt)

        builder.position_at_end(done)
        return old


class _VolatileLoad(ir.LoadInstr):
    """A load that sees other threads' writes. Delete this when llvmlite can emit one."""

    @classmethod
    def emit(cls, builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
        load = cls(builder.block, pointer)
        insert(builder, load)
        return load

    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


# Each takes the cell and the operands, and returns the old value.
Atomic = Callable[..., ir.Value]


def _native(operation: str) -> Atomic:
    return lambda cell, *operands: cell.native(operation, *operands)


def _on_each_part(atomic: Atomic, cell: Cell, value: ir.Value) -> ir.Value:
    """Do it to the real part of a complex number, and then to the imaginary part."""
    builder, old = cell.builder, []
    for n in range(2):
        pointer = cgutils.gep_inbounds(builder, cell.pointer, 0, n)
        part = dataclasses.replace(cell, dtype=cell.dtype.underlying_float, pointer=pointer)
        old.append(atomic(part, builder.extract_value(value, n)))
    return cgutils.pack_struct(builder, old)


def _add(cell: Cell, value: ir.Value) -> ir.Value:
    if isinstance(cell.dtype, types.Complex):
        return _on_each_part(_add, cell, value)
    if cell.dtype == bfloat16 and architecture() < (9, 0):
        add = functools.partial(half_precision.arithmetic, cell.builder, bfloat16, "add")
        return cell.update(lambda old: add(old, value))
    return cell.native("add", value)


def _exch(cell: Cell, value: ir.Value) -> ir.Value:
    return cell.update(lambda old: value) if cell.dtype in _HALVES else cell.native("exch", value)


def _sub(cell: Cell, value: ir.Value) -> ir.Value:
    builder = cell.builder
    if isinstance(cell.dtype, types.Complex):
        return _on_each_part(_sub, cell, value)
    if cell.dtype in _HALVES:
        return _add(cell, builder.xor(value, half_precision.SIGN))
    if cell.dtype == types.float32:  # the native add flushes subnormals, which stock's sub keeps
        return cell.update(lambda old: builder.fsub(old, value))
    is_float = cell.dtype == types.float64
    return cell.native(
        "add", builder.fsub(value.type(-0.0), value) if is_float else builder.neg(value)
    )


def _inc(cell: Cell, limit: ir.Value) -> ir.Value:
    def successor(old: ir.Value) -> ir.Value:
        below = cell.builder.icmp_unsigned("<", old, limit)
        return cell.builder.select(below, cell.builder.add(old, old.type(1)), old.type(0))

    return cell.native("inc", limit) if cell.dtype.bitwidth == 32 else cell.update(successor)


def _dec(cell: Cell, limit: ir.Value) -> ir.Value:
    def predecessor(old: ir.Value) -> ir.Value:
        less = cell.builder.sub(old, old.type(1))  # zero wraps to above any limit
        return cell.builder.select(cell.builder.icmp_unsigned("<", less, limit), less, limit)

    return cell.native("dec", limit) if cell.dtype.bitwidth == 32 else cell.update(predecessor)


def _extremum(name: str, replaces_nan: bool, cell: Cell, value: ir.Value) -> ir.Value:
    """Do max or min. A NaN operand changes nothing; a NaN in memory stays unless replaced."""
    builder, loses = cell.builder, {"max": "<", "min": ">"}[name]

    def needed(old: ir.Value) -> ir.Value:
        new = value
        if cell.dtype in _HALVES:
            old, new = (half_precision.widen(builder, cell.dtype, bits) for bits in (old, new))
        if not replaces_nan:
            return builder.fcmp_ordered(loses, old, new)
        is_number = builder.fcmp_ordered("==", new, new)
        return builder.and_(is_number, builder.fcmp_unordered(loses, old, new))

    if isinstance(cell.dtype, types.Integer):
        return cell.native(name, value)
    return cell.update(lambda old: value, needed)


OPERATIONS: dict[Any, Atomic] = {
    cuda.atomic.add: _add,
    cuda.atomic.sub: _sub,
    cuda.atomic.inc: _inc,
    cuda.atomic.dec: _dec,
    cuda.atomic.and_: _native("and"),
    cuda.atomic.or_: _native("or"),
    cuda.atomic.xor: _native("xor"),
    cuda.atomic.exch: _exch,
    cuda.atomic.max: functools.partial(_extremum, "max", False),
    cuda.atomic.min: functools.partial(_extremum, "min", False),
    cuda.atomic.nanmax: functools.partial(_extremum, "max", True),
    cuda.atomic.nanmin: functools.partial(_extremum, "min", True),
    cuda.atomic.cas: _native("cas"),
    cuda.atomic.compare_and_swap: _native("cas"),
}


_UNSIGNED = (types.uint32, types.uint64)
_INTEGERS = (types.int32, types.int64, *_UNSIGNED)
_REALS = (*_INTEGERS, *_HALVES, types.float32, types.float64)

DTYPES: dict[Any, tuple[types.Type, ...]] = {
    **dict.fromkeys(OPERATIONS, _REALS),
    **dict.fromkeys(
        [cuda.atomic.add, cuda.atomic.sub], (*_REALS, types.complex64, types.complex128)
    ),
    **dict.fromkeys([cuda.atomic.and_, cuda.atomic.or_, cuda.atomic.xor], _INTEGERS),
    **dict.fromkeys([cuda.atomic.inc, cuda.atomic.dec], _UNSIGNED),
}


def _type_other_dtypes(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    """Type an atomic on a dtype that stock lacks as stock types it for an integer."""
    (array, *rest), function = args, type(template).key
    is_ours = isinstance(array, CUDAArray) or (type(array) is types.Array and unit.current().typed)
    if (signature := stock(template, args, kws)) or not is_ours:
        return signature
    if array.dtype not in DTYPES[function]:
        return None
    like = stock(template, (array.copy(dtype=types.int64), *rest), kws)
    count = 2 if function in (cuda.atomic.cas, cuda.atomic.compare_and_swap) else 1
    return like and array.dtype(CUDAArray.of(array), *like.args[1:-count], *[array.dtype] * count)


for seam in seams.type_atomics:
    seam(_type_other_dtypes)


def _lowering(atomic: Atomic) -> Callable[..., ir.Value]:
    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        array_type, index_type = sig.args[:2]
        if not allows(builder, Operation.ATOMIC, array_type):
            return context.get_constant_null(sig.return_type)
        _, indices = atomic_indices(context, builder, index_type, args[1], array_type, sig.args[-1])
        array = context.make_array(array_type)(context, builder, args[0])
        item = cgutils.get_item_pointer(
            context, builder, array_type, array, indices, wraparound=True
        )
        return atomic(
            Cell(builder, array_type.dtype, in_space(builder, array_type, item)), *args[2:]
        )

    return lower


for index in (types.intp, types.UniTuple, types.Tuple):
    for function, atomic in OPERATIONS.items():
        if function is not cuda.atomic.compare_and_swap:
            values = [types.Any] * (2 if function is cuda.atomic.cas else 1)
            lowering_registry.lower(function, CUDAArray, index, *values)(_lowering(atomic))


@lowering_registry.lower(cuda.atomic.compare_and_swap, CUDAArray, types.Any, types.Any)
def _compare_and_swap_first(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    indexed = sig.return_type(sig.args[0], types.intp, *sig.args[1:])
    cas = context.get_function(cuda.atomic.cas, indexed)
    return cas(builder, (args[0], cgutils.intp_t(0), *args[1:]))
