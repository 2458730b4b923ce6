"""Copies and fills. Both cut memory into the widest words that the types allow, and a tail."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils
from numba_addrspace.lowering.copy import bulk, cp_async
from numba_addrspace.lowering.copy.walks import BATCH, MemRef, packed, walk
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.lowering.core.specialisations import note_copy
from numba_addrspace.lowering.core.words import join, pointing_at, split, word
from numba_addrspace.lowering.ptx import vectors
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.array import Facts
from numba_addrspace.types.copies import (
    NARROWEST_ASYNC,
    Contiguity,
    CopyPlan,
    contiguity_of,
    is_flat,
    run_alignment,
    widest,
)

_I64 = cgutils.intp_t


def conform(builder: ir.IRBuilder, name: str, dst: MemRef, src: MemRef) -> tuple[MemRef, MemRef]:
    """Return the two views with the same extents. The kernel traps if they cannot have them."""
    if len(dst.extents) == len(src.extents):
        problem = f"nas.{name}: the shapes of the arrays differ"
        device_assert(builder, same_extents(builder, dst, src), problem)
        extents = (dst if Facts.of(dst.type).shape else src).extents  # constants, if there are any
        return dst._replace(extents=extents), src._replace(extents=extents)

    is_equal = builder.icmp_signed("==", dst.size(builder), src.size(builder))
    device_assert(builder, is_equal, f"nas.{name}: the sizes of the arrays differ")
    if is_flat(dst.type) and (Facts.of(src.type).shape or not is_flat(src.type)):
        return _reshaped(builder, dst, src.extents), src
    return dst, _reshaped(builder, src, dst.extents)


def same_extents(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    """Return whether two views of one rank have one shape."""
    tests = (
        builder.icmp_signed("==", *pair) for pair in zip(dst.extents, src.extents, strict=True)
    )
    return functools.reduce(builder.and_, tests, cgutils.true_bit)


def _reshaped(builder: ir.IRBuilder, flat: MemRef, extents: Sequence[ir.Value]) -> MemRef:
    step = flat.strides[-1] if flat.strides else _I64(0)
    return flat._replace(extents=extents, strides=packed(builder, extents, step))


def copy(
    builder: ir.IRBuilder, dst: MemRef, src: MemRef, plan: CopyPlan, team: Team | None
) -> None:
    """Copy between views that have the same extents, and do not overlap."""
    note_copy(builder, plan)
    run = contiguity_of(dst.type, src.type)
    if run is Contiguity.WHOLE:
        nbytes = builder.mul(dst.size(builder), _I64(itemsize(dst.type.dtype)))
        assume(builder, "apart", dst.data, src.data, nbytes)

    for width, (to, of) in _pieces(builder, [dst, src], run, plan.width):
        if plan.method == "bulk" and width == plan.width:
            bulk.copy(builder, to, of)
        elif plan.method in ("async", "bulk") and width >= NARROWEST_ASYNC:
            cp_async.copy(builder, to, of, width, team)
        else:
            _move(builder, to, of, run, width, team, batch=BATCH if width == plan.width else 1)


def _move(
    builder: ir.IRBuilder,
    dst: MemRef,
    src: MemRef,
    run: Contiguity,
    width: int,
    team: Team | None,
    batch: int,
) -> None:
    def load(_: ir.Value, source: ir.Value) -> ir.Value:
        parts = [builder.load(p, align=n) for p, n in _lanes(builder, src, source, run, width)]
        is_boxed = isinstance(parts[0].type, ir.ArrayType)
        return builder.extract_value(parts[0], 0) if is_boxed else join(builder, parts)

    def store(target: ir.Value, _: ir.Value, value: ir.Value) -> None:
        lanes = _lanes(builder, dst, target, run, width)
        held = lanes[0][0].type.pointee
        parts = split(builder, value, held.element if isinstance(held, ir.ArrayType) else held)
        for (pointer, alignment), part in zip(lanes, parts, strict=True):
            builder.store(part, pointing_at(builder, pointer, part.type), align=alignment)

    walk(builder, [dst, src], store, fetch=load, batch=batch, team=team)


def _lanes(
    builder: ir.IRBuilder, view: MemRef, address: ir.Value, run: Contiguity, width: int
) -> list[tuple[ir.Value, int]]:
    """Return a pointer to each access that makes up a word, and its alignment."""
    dtype, alignment = view.type.dtype, min(width, run_alignment(view.type, run))
    if space_of(view.type) is AddressSpace.LOCAL:
        # NVVM keeps it in registers only if no access is a vector that spans several elements.
        size = math.gcd(width, itemsize(dtype), 8)
        starts = range(0, width, size)
        pointers = (builder.gep(address, [_I64(start)]) for start in starts)
        placed = (view.placed(builder, pointer, ir.IntType(8 * size)) for pointer in pointers)
        return [(p, math.gcd(alignment, start)) for p, start in zip(placed, starts, strict=True)]
    # An array of one word tells the emulator that part of it may be a record's padding.
    moved = ir.ArrayType(word(width), 1) if isinstance(dtype, types.Record) else word(width)
    return [(view.placed(builder, address, moved), alignment)]


def fill(
    context: Any, builder: ir.IRBuilder, dst: MemRef, value: ir.Value, team: Team | None
) -> None:
    """Store `value`, which has the type of an element, in each."""
    dtype, run = dst.type.dtype, contiguity_of(dst.type)
    size, most = itemsize(dtype), widest(run, dst.type)
    element = context.get_data_type(dtype).as_pointer()

    def store_element(target: ir.Value) -> None:
        array_lowering.store_item(
            context, builder, dst.type, value, builder.bitcast(target, element)
        )

    def store_word(target: ir.Value) -> None:
        pattern = vectors.pack(context, builder, dtype, [value] * (most // size))
        builder.store(pattern, dst.placed(builder, target, pattern.type), align=most)

    if most <= size or not vectors.has_lanes(dtype) or space_of(dst.type) is AddressSpace.LOCAL:
        most = size
    for width, views in _pieces(builder, [dst], run, most):
        walk(builder, views, store_element if width == size else store_word, team=team)


def _pieces(
    builder: ir.IRBuilder, views: Sequence[MemRef], run: Contiguity, width: int
) -> Iterator[tuple[int, list[MemRef]]]:
    """Yield a width, and `views` as grids of such words: the runs' bodies, then their tails."""
    extents, size = views[0].extents, itemsize(views[0].type.dtype)
    outer = {
        Contiguity.WHOLE: 0,
        Contiguity.ROW: len(extents) - 1,
        Contiguity.ELEMENT: len(extents),
    }[run]
    nbytes = functools.reduce(builder.mul, extents[outer:], _I64(size))

    def cut(start: ir.Value, stop: ir.Value, step: int) -> tuple[int, list[MemRef]]:
        if run is Contiguity.ELEMENT and step == size:
            return step, list(views)
        grid = [*extents[:outer], builder.udiv(builder.sub(stop, start), _I64(step))]
        return step, [
            MemRef(v.type, v.at(builder, start), grid, [*v.strides[:outer], _I64(step)])
            for v in views
        ]

    body = builder.sub(nbytes, builder.urem(nbytes, _I64(width)))
    yield cut(_I64(0), body, width)
    shapes = filter(None, (Facts.of(view.type).shape for view in views))
    if size % width and not any(size * math.prod(shape[outer:]) % width == 0 for shape in shapes):
        yield cut(body, nbytes, math.gcd(size, width))
