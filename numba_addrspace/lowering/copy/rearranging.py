"""Assigning one view of some memory to another, however they overlap, with no memory to spare.

Each word of the target has one source, so the moves form chains and cycles. A chain is done from
the end that nothing reads. A cycle is done once, from its lowest address, which is found by walking
both ways at once, in O(n log n) steps in all (Fich, Munro and Poblete, "Permuting in place", 1995).

This is rare, so it is one function that is never inlined. Its registers come on top of those that
its caller has live, so it keeps its state in a table in local memory, and never divides.
"""

import math
from typing import Any

from llvmlite import ir
from numba import cuda, int32, int64, types

from numba_addrspace._numba import cgutils, intrinsic
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.lowering.copy.walks import MemRef, packed
from numba_addrspace.lowering.core.device_calls import Emitter, calling, inlined
from numba_addrspace.lowering.ptx.primitives import keep_together
from numba_addrspace.types import AddressSpace, CUDAArray, space_of
from numba_addrspace.types.alignment import element_alignment, itemsize

# The table's first three pages have the axes as they were given, and sorted for the target and the
# source. A row is an axis, with its extent and its strides in this view and the other. The last row
# has the two starts. All are counted in words.
GIVEN, TARGET, SOURCE, STATE = range(4)
EXTENT, OWN, OTHER = range(3)
# On the last page, a row has the index on that axis. The last row has the word that those indices
# give, the first word that a broadcast gives the same value, and the word that a move has reached.
INDEX, WORD, FIRST, REACHED = 0, 0, 1, 2
NOWHERE = -1

_I64 = cgutils.intp_t
_TABLE = CUDAArray(types.int64, 3, "C", addrspace=AddressSpace.LOCAL)


@intrinsic
def _reload(typing_context: Any) -> Any:
    """Keep the compiler from holding in registers what the table has."""
    return types.void(), lambda context, builder, *_: keep_together(builder)


@inlined
def _sort_axes(axes: Any, given: Any, own: int, other: int) -> bool:
    """Make each axis ascend, the longest stride first. Is each word then in the view only once?"""
    last = len(given) - 1
    axes[last, OWN], axes[last, OTHER] = given[last, own], given[last, other]
    for axis in range(last):
        _reload()
        extent = given[axis, EXTENT] if given[axis, OTHER] else 1  # a broadcast is left for later
        stride, partner = given[axis, own], given[axis, other]
        if stride < 0:
            axes[last, OWN] += (extent - 1) * stride
            axes[last, OTHER] += (extent - 1) * partner
            stride, partner = -stride, -partner
        row = axis
        while row and axes[row - 1, OWN] < stride:
            for column in range(3):
                axes[row, column] = axes[row - 1, column]
            row -= 1
            _reload()
        axes[row, EXTENT], axes[row, OWN], axes[row, OTHER] = extent, stride, partner

    span = int64(0)
    for row in range(last - 1, -1, -1):
        _reload()
        if axes[row, EXTENT] > 1 and axes[row, OWN] <= span:
            return False
        span += (axes[row, EXTENT] - 1) * axes[row, OWN]
    return True


@inlined
def _partner(axes: Any, address: int) -> int:
    """Return the word of the other view that has the same indices, if this view has `address`."""
    last = len(axes) - 1
    rest, partner = address - axes[last, OWN], axes[last, OTHER]
    for row in range(last):
        left = axes[row, EXTENT] - 1
        step = int64(1) << 63 - cuda.clz(left | 1)
        while step:
            _reload()
            if step <= left and step * axes[row, OWN] <= rest:
                left, rest = left - step, rest - step * axes[row, OWN]
                partner += step * axes[row, OTHER]
            step >>= 1
    return NOWHERE if rest else partner


@inlined
def _advance(given: Any, state: Any) -> bool:
    """Go on to the next word of the target. After the last, go back to the first and say no."""
    last = len(given) - 1
    for axis in range(last):
        _reload()
        step = 1 if state[axis, INDEX] + 1 < given[axis, EXTENT] else -state[axis, INDEX]
        state[axis, INDEX] += step
        state[last, WORD] += step * given[axis, OWN]
        state[last, FIRST] += step * given[axis, OWN] if given[axis, OTHER] else 0
        if step > 0:
            return True
    return False


@inlined
def _leads(table: Any, at: Any) -> bool:
    """Tell whether the word is the unread end of a chain, or the lowest of a cycle."""
    end, at[REACHED], side = at[WORD], at[WORD], int32(SOURCE)
    if _partner(table[SOURCE], end) == NOWHERE:
        return True
    while True:
        end = _partner(table[side], end)
        if end <= at[WORD]:
            return end == at[WORD]
        end, at[REACHED], side = at[REACHED], end, int32(SOURCE + TARGET - side)


@inlined
def _move_along(memory: Any, axes: Any, at: Any) -> None:
    held, at[REACHED] = memory[at[WORD]], at[WORD]
    while True:
        source = _partner(axes, at[REACHED])
        if source == at[WORD]:
            memory[at[REACHED]] = held
        if source in (at[WORD], NOWHERE):
            return
        memory[at[REACHED]], at[REACHED] = memory[source], source


@cuda.jit(device=True)
def _rearrange(memory: Any, table: Any) -> bool:
    for side in range(TARGET, SOURCE + 1):
        if not _sort_axes(table[side], table[GIVEN], side, SOURCE + TARGET - side):
            return False
    given, state = table[GIVEN], table[STATE]
    for row in range(len(state)):
        state[row, INDEX] = 0
    at = state[len(state) - 1]
    at[WORD] = at[FIRST] = given[len(given) - 1, OWN]
    while True:
        if at[WORD] == at[FIRST] and _leads(table, at):
            _move_along(memory, table[TARGET], at)
        if not _advance(given, state):
            break
    while _advance(given, state):
        memory[at[WORD]] = memory[at[FIRST]]
    return True


def rearrange(
    context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef, base: ir.Value
) -> ir.Value:
    """Put the bytes of each element of `src` at the start of its counterpart in `dst`.

    The views have the same extents, none of them 0, and lie above the address `base`. Return false,
    with nothing written, if either overlaps itself by more than a broadcast.
    """
    size = itemsize(src.type.dtype)
    word = math.gcd(size, element_alignment(dst.type), element_alignment(src.type), 8)
    starts = (builder.sub(builder.ptrtoint(view.data, _I64), base) for view in (dst, src))
    rows = [*zip(dst.extents, dst.strides, src.strides, strict=True)]
    rows += [(_I64(size // word), _I64(word), _I64(word))] * (size > word) + [(_I64(0), *starts)]

    cells = cgutils.alloca_once(builder, _I64, 4 * len(rows) * 3)
    for row, (extent, *strides) in enumerate(rows):
        in_words = (builder.ashr(stride, _I64(word.bit_length() - 1)) for stride in strides)
        for column, value in enumerate([extent, *in_words]):
            builder.store(value, builder.gep(cells, [_I64(3 * row + column)]))

    def array(array_type: types.Array, data: ir.Value, *shape: ir.Value) -> ir.Value:
        struct, step = (
            context.make_array(array_type)(context, builder),
            _I64(itemsize(array_type.dtype)),
        )
        data = builder.bitcast(data, struct.data.type)
        layout = {"shape": shape, "strides": packed(builder, shape, step), "itemsize": step}
        return value_of(context.populate_array(struct, data=data, meminfo=None, **layout))

    space = space_of(dst.type) or space_of(src.type)
    memory_type = CUDAArray(types.Integer.from_bitwidth(8 * word), 1, "C", addrspace=space)
    lowest = dst.at(builder, builder.sub(base, builder.ptrtoint(dst.data, _I64)))
    memory = array(memory_type, lowest, _I64(2**63 - 1))  # only the views know where it ends
    table = array(_TABLE, cells, _I64(4), _I64(len(rows)), _I64(3))
    return _out_of_line(
        context, builder, calling(_rearrange, memory_type, _TABLE)[1], memory, table
    )


@cuda.jit(device=True)
def _interleave(strides: Any, gap: int, dst_size: int, src_size: int) -> bool:
    period = int64(0)
    for stride in strides:
        rest = abs(stride)
        while rest:
            period, rest = rest, period % rest
    return period > 0 and dst_size <= gap % period <= period - src_size


def interleave(context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    """Return whether each view keeps to its own part of one period, as a record's fields do."""
    strides = [
        builder.select(builder.icmp_signed(">", extent, _I64(1)), stride, _I64(0))
        for view in (dst, src)
        for extent, stride in zip(view.extents, view.strides, strict=True)
    ]
    held = types.UniTuple(int64, len(strides))
    gap = builder.sub(*(builder.ptrtoint(view.data, _I64) for view in (src, dst)))
    sizes = (_I64(itemsize(view.type.dtype)) for view in (dst, src))
    _, call = calling(_interleave, held, int64, int64, int64)
    return _out_of_line(
        context, builder, call, context.make_tuple(builder, held, strides), gap, *sizes
    )


def _out_of_line(context: Any, builder: ir.IRBuilder, call: Emitter, *values: ir.Value) -> ir.Value:
    block = builder.block
    result = call(context, builder, *values)
    *_, made = (each for each in block.instructions if isinstance(each, ir.CallInstr))
    made.attributes.add("noinline")
    return result
