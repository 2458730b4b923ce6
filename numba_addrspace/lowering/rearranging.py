"""Assigning one view of some memory to another, however they overlap, with no memory to spare.

Each word of the target has one source, so the moves form chains and cycles. A chain is done from
the end that nothing reads. A cycle is done once, from its lowest address, which is found by walking
both ways at once, in O(n log n) steps in all (Fich, Munro and Poblete, "Permuting in place", 1995).

This is rare, so it is one function that is never inlined, and its state is a table in local memory.
The kernel around it then needs no more registers.
"""

import math
from typing import Any

from llvmlite import ir
from numba import cuda, int64, types, uint64

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.calls import calling, inlined
from numba_addrspace.lowering.walks import View, packed
from numba_addrspace.types import AddressSpace, CUDAArray, space_of
from numba_addrspace.types.alignment import element_alignment, itemsize

# The table has three pages: the axes as they were given, and sorted for the target and the source.
# A row is an axis, with its extent and its strides in this view and the other. The last row has the
# two starts. All are counted in words.
GIVEN, TARGET, SOURCE = range(3)
EXTENT, OWN, OTHER = range(3)
NOWHERE = -1

_I64 = cgutils.intp_t
_TABLE = CUDAArray(types.int64, 3, "C", addrspace=AddressSpace.LOCAL)


@inlined
def _sort_axes(axes: Any, given: Any, own: int, other: int) -> bool:
    """Make each axis ascend, the longest stride first. Is each word then in the view only once?"""
    last = len(given) - 1
    axes[last, OWN], axes[last, OTHER] = given[last, own], given[last, other]
    for axis in range(last):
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
        axes[row, EXTENT], axes[row, OWN], axes[row, OTHER] = extent, stride, partner

    span = int64(0)
    for row in range(last - 1, -1, -1):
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
        if rest > 0 and axes[row, EXTENT] > 1:
            index = min(int64(uint64(rest) // uint64(axes[row, OWN])), axes[row, EXTENT] - 1)
            rest -= index * axes[row, OWN]
            partner += index * axes[row, OTHER]
    return NOWHERE if rest else partner


@inlined
def _word(given: Any, number: int) -> tuple[int, int]:
    """Return a word of the target, and the first that a broadcast gives the same value."""
    last = len(given) - 1
    address = first = given[last, OWN]
    for axis in range(last):
        extent = given[axis, EXTENT]
        rest = int64(uint64(number) // uint64(extent))
        step, number = (number - rest * extent) * given[axis, OWN], rest
        address, first = address + step, first + step if given[axis, OTHER] else first
    return address, first


@inlined
def _leads(table: Any, address: int) -> bool:
    """Tell whether `address` is the unread end of a chain, or the lowest of a cycle."""
    ends, side = (address, address), SOURCE
    while True:
        reached = _partner(table[side], ends[0])
        if reached <= address:
            return reached == address or (side == SOURCE and ends[0] == address and reached < 0)
        ends, side = (ends[1], reached), SOURCE + TARGET - side


@cuda.jit(device=True)
def _rearrange(memory: Any, table: Any, count: int) -> bool:
    for side in range(TARGET, SOURCE + 1):
        if not _sort_axes(table[side], table[GIVEN], side, SOURCE + TARGET - side):
            return False
    for number in range(2 * count):
        address, first = _word(table[GIVEN], number)
        if number >= count:
            memory[address] = memory[first]
        elif address == first and _leads(table, first):
            held, source = memory[first], _partner(table[TARGET], first)
            while source != NOWHERE:
                memory[address] = held if source == first else memory[source]
                address = source
                source = NOWHERE if source == first else _partner(table[TARGET], source)
    return True


def rearrange(
    context: Any, builder: ir.IRBuilder, dst: View, src: View, base: ir.Value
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

    cells = cgutils.alloca_once(builder, _I64, 3 * len(rows) * 3)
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
        return context.populate_array(struct, data=data, meminfo=None, **layout)._getvalue()

    space = space_of(dst.type) or space_of(src.type)
    memory_type = CUDAArray(types.Integer.from_bitwidth(8 * word), 1, "C", addrspace=space)
    lowest = dst.at(builder, builder.sub(base, builder.ptrtoint(dst.data, _I64)))
    memory = array(memory_type, lowest, _I64(0))
    table = array(_TABLE, cells, _I64(3), _I64(len(rows)), _I64(3))
    count = builder.mul(dst.size(builder), _I64(size // word))
    _, call = calling(_rearrange, memory_type, _TABLE, types.int64)
    block = builder.block
    is_done = call(context, builder, memory, table, count)
    *_, made = (each for each in block.instructions if isinstance(each, ir.CallInstr))
    made.attributes.add("noinline")
    return is_done
