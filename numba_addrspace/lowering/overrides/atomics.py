"""The operations of `cuda.atomic`, on a pointer in the array's space.

Stock's helpers take generic pointers only, so each operation is spelled out again here. Typing is
stock's, but for the operations that only move bits, which take floats too.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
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
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.words import pointing_at
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.lowering.ptx.primitives import atomic_load
from numba_addrspace.lowering.ptx.qualified import Ordering
from numba_addrspace.lowering.ptx.space_tests import allows
from numba_addrspace.types import CUDAArray, Operation

_HALVES = {float16: "noftz.f16", bfloat16: "noftz.bf16"}
_PLAIN = Ordering()


@dataclass(frozen=True)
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


def _sub(cell: Cell, value: ir.Value) -> ir.Value:
    builder = cell.builder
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
        if not replaces_nan:
            return builder.fcmp_ordered(loses, old, value)
        is_number = builder.fcmp_ordered("==", value, value)
        return builder.and_(is_number, builder.fcmp_unordered(loses, old, value))

    if isinstance(cell.dtype, types.Float):
        return cell.update(lambda old: value, needed)
    return cell.native(name, value)


OPERATIONS: dict[Any, Atomic] = {
    cuda.atomic.add: _native("add"),
    cuda.atomic.sub: _sub,
    cuda.atomic.inc: _inc,
    cuda.atomic.dec: _dec,
    cuda.atomic.and_: _native("and"),
    cuda.atomic.or_: _native("or"),
    cuda.atomic.xor: _native("xor"),
    cuda.atomic.exch: _native("exch"),
    cuda.atomic.max: functools.partial(_extremum, "max", False),
    cuda.atomic.min: functools.partial(_extremum, "min", False),
    cuda.atomic.nanmax: functools.partial(_extremum, "max", True),
    cuda.atomic.nanmin: functools.partial(_extremum, "min", True),
    cuda.atomic.cas: _native("cas"),
    cuda.atomic.compare_and_swap: _native("cas"),
}


_UNSIGNED = (types.uint32, types.uint64)
_INTEGERS = (types.int32, types.int64, *_UNSIGNED)
_FLOATS = (types.float32, types.float64)

DTYPES: dict[Any, tuple[types.Type, ...]] = {
    **dict.fromkeys(OPERATIONS, _INTEGERS + _FLOATS),
    **dict.fromkeys([cuda.atomic.and_, cuda.atomic.or_, cuda.atomic.xor], _INTEGERS),
    **dict.fromkeys([cuda.atomic.inc, cuda.atomic.dec], _UNSIGNED),
}


def _type_floats(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    """Type an atomic that moves a float's bits as stock types it for an integer."""
    array, *rest = args
    is_ours = isinstance(array, CUDAArray) or (type(array) is types.Array and unit.current().typed)
    if not is_ours or array.dtype not in _FLOATS:
        return stock(template, args, kws)
    like = stock(template, (array.copy(dtype=types.int64), *rest), kws)
    count = 1 if type(template).key is cuda.atomic.exch else 2
    return like and array.dtype(CUDAArray.of(array), *like.args[1:-count], *[array.dtype] * count)


for seam in seams.type_atomics:
    seam(_type_floats)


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
