"""`cuda.atomic` on a pointer in the array's space.

Stock's helpers take generic pointers only, so each operation is spelled out again here. Typing is
stock's, but for the operations that only move bits, which take floats too.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace import _numba
from numba_addrspace._numba import atomic_indices, cgutils, lowering_registry
from numba_addrspace.lowering import unit
from numba_addrspace.lowering.model import in_space
from numba_addrspace.lowering.primitives import atomic_load
from numba_addrspace.lowering.spaces import trap_unless
from numba_addrspace.types import CUDAArray, Operation, space_of
from numba_addrspace.types.legality import LEGAL

# Each takes the builder, the dtype, the pointer and the operands, and returns the old value.
Atomic = Callable[..., ir.Value]


def _rmw(
    operation: str, builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, value: ir.Value
) -> ir.Value:
    return builder.atomic_rmw(operation, pointer, value, "monotonic")


def _intrinsic(name: str, builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> ir.Value:
    """libNVVM has no `atomicrmw` for these."""
    pointer_type = f"{pointer.type.addrspace}{value.type.intrinsic_name}"
    return atomic_load(
        builder, value.type, pointer, value, operation=name, pointer_type=pointer_type
    )


def _compare_and_swap(
    builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, old: ir.Value, new: ir.Value
) -> ir.Value:
    return builder.extract_value(builder.cmpxchg(pointer, old, new, "monotonic", "monotonic"), 0)


def _on_bits(atomic: Atomic) -> Atomic:
    """Return an atomic on integers as one on any number, taken for its bits."""

    def on_bits(
        builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, *operands: ir.Value
    ) -> ir.Value:
        bits = ir.IntType(dtype.bitwidth)
        word = builder.bitcast(pointer, bits.as_pointer(pointer.type.addrspace))
        old = atomic(builder, dtype, word, *(builder.bitcast(x, bits) for x in operands))
        return builder.bitcast(old, pointer.type.pointee)

    return on_bits


def _update(
    builder: ir.IRBuilder,
    dtype: types.Number,
    pointer: ir.Value,
    replacement: Callable[[ir.Value], ir.Value],
    needed: Callable[[ir.Value], ir.Value] = lambda old: cgutils.true_bit,
) -> ir.Value:
    """Swap in `replacement(old)` while `needed(old)`, until no other thread gets in between."""
    bits = ir.IntType(dtype.bitwidth)
    word = builder.bitcast(pointer, bits.as_pointer(pointer.type.addrspace))
    first, entry = _VolatileLoad.emit(builder, word), builder.block
    test, attempt, done = map(builder.append_basic_block, ("cas.test", "cas.attempt", "cas.done"))
    builder.branch(test)

    builder.position_at_end(test)
    expected = builder.phi(bits)
    old = builder.bitcast(expected, pointer.type.pointee)
    builder.cbranch(needed(old), attempt, done)

    builder.position_at_end(attempt)
    new = builder.bitcast(replacement(old), bits)
    found = _compare_and_swap(builder, dtype, word, expected, new)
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
        builder._insert(load)
        return load

    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


def _add(
    builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, value: ir.Value
) -> ir.Value:
    if isinstance(dtype, types.Float):
        return _intrinsic(f"add.f{dtype.bitwidth}", builder, pointer, value)
    return _rmw("add", builder, dtype, pointer, value)


def _sub(
    builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, value: ir.Value
) -> ir.Value:
    if dtype == types.float64:
        return _add(builder, dtype, pointer, builder.fsub(value.type(-0.0), value))
    if dtype == types.float32:  # the native add flushes subnormals, which stock's sub keeps
        return _update(builder, dtype, pointer, lambda old: builder.fsub(old, value))
    return _rmw("sub", builder, dtype, pointer, value)


def _inc(
    builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, limit: ir.Value
) -> ir.Value:
    def successor(old: ir.Value) -> ir.Value:
        below = builder.icmp_unsigned("<", old, limit)
        return builder.select(below, builder.add(old, old.type(1)), old.type(0))

    if dtype.bitwidth == 32:
        return _intrinsic("inc.32", builder, pointer, limit)
    return _update(builder, dtype, pointer, successor)


def _dec(
    builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, limit: ir.Value
) -> ir.Value:
    def predecessor(old: ir.Value) -> ir.Value:
        less = builder.sub(old, old.type(1))  # zero wraps to above any limit
        return builder.select(builder.icmp_unsigned("<", less, limit), less, limit)

    if dtype.bitwidth == 32:
        return _intrinsic("dec.32", builder, pointer, limit)
    return _update(builder, dtype, pointer, predecessor)


def _extremum(name: str, *, replaces_nan: bool) -> Atomic:
    """Return max or min. A NaN operand changes nothing; a NaN in memory stays unless replaced."""
    loses = {"max": "<", "min": ">"}[name]

    def atomic(
        builder: ir.IRBuilder, dtype: types.Number, pointer: ir.Value, value: ir.Value
    ) -> ir.Value:
        def needed(old: ir.Value) -> ir.Value:
            if not replaces_nan:
                return builder.fcmp_ordered(loses, old, value)
            is_number = builder.fcmp_ordered("==", value, value)
            return builder.and_(is_number, builder.fcmp_unordered(loses, old, value))

        if isinstance(dtype, types.Float):
            return _update(builder, dtype, pointer, lambda old: value, needed)
        return _rmw(name if dtype.signed else f"u{name}", builder, dtype, pointer, value)

    return atomic


_ATOMICS: dict[Any, Atomic] = {
    cuda.atomic.add: _add,
    cuda.atomic.sub: _sub,
    cuda.atomic.inc: _inc,
    cuda.atomic.dec: _dec,
    cuda.atomic.and_: functools.partial(_rmw, "and"),
    cuda.atomic.or_: functools.partial(_rmw, "or"),
    cuda.atomic.xor: functools.partial(_rmw, "xor"),
    cuda.atomic.exch: _on_bits(functools.partial(_rmw, "xchg")),
    cuda.atomic.max: _extremum("max", replaces_nan=False),
    cuda.atomic.min: _extremum("min", replaces_nan=False),
    cuda.atomic.nanmax: _extremum("max", replaces_nan=True),
    cuda.atomic.nanmin: _extremum("min", replaces_nan=True),
}


_UNSIGNED = (types.uint32, types.uint64)
_INTEGERS = (types.int32, types.int64, *_UNSIGNED)
_FLOATS = (types.float32, types.float64)

DTYPES: dict[Any, tuple[types.Type, ...]] = {
    **dict.fromkeys(
        [*_ATOMICS, cuda.atomic.cas, cuda.atomic.compare_and_swap], _INTEGERS + _FLOATS
    ),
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


for seam in _numba.type_bit_moves:
    seam(_type_floats)


def _lowering(atomic: Atomic) -> Callable[..., ir.Value]:
    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        array_type, index_type = sig.args[:2]
        if space_of(array_type) not in LEGAL[Operation.ATOMIC]:
            trap_unless(builder, cgutils.false_bit)  # under a guard, or else it is refused later
            return context.get_constant_null(sig.return_type)
        _, indices = atomic_indices(context, builder, index_type, args[1], array_type, sig.args[-1])
        array = context.make_array(array_type)(context, builder, args[0])
        item = cgutils.get_item_pointer(
            context, builder, array_type, array, indices, wraparound=True
        )
        return atomic(builder, array_type.dtype, in_space(builder, array_type, item), *args[2:])

    return lower


for index in (types.intp, types.UniTuple, types.Tuple):
    for function, atomic in _ATOMICS.items():
        lowering_registry.lower(function, CUDAArray, index, types.Any)(_lowering(atomic))
    lowering_registry.lower(cuda.atomic.cas, CUDAArray, index, types.Any, types.Any)(
        _lowering(_on_bits(_compare_and_swap))
    )


@lowering_registry.lower(cuda.atomic.compare_and_swap, CUDAArray, types.Any, types.Any)
def _compare_and_swap_first(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    indexed = sig.return_type(sig.args[0], types.intp, *sig.args[1:])
    cas = context.get_function(cuda.atomic.cas, indexed)
    return cas(builder, (args[0], cgutils.intp_t(0), *args[1:]))
