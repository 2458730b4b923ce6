"""The powers of 2 that addresses and offsets are multiples of."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Mapping

from numba_addrspace.optimiser.effects import pointers_of
from numba_addrspace.optimiser.intervals import result
from numba_addrspace.optimiser.ir.ssa import BasicBlock, Node, Routine, constant
from numba_addrspace.optimiser.ir.syntax import element_type
from numba_addrspace.optimiser.ranges import Ranges
from numba_addrspace.types.hardware import VECTOR_BYTES

_SIZES = {"half": 2, "float": 4, "double": 8} | {f"i{8 * n}": n for n in (1, 2, 4, 8, 16)}
_ARRAY = re.compile(r"\[(\d+) x (.*)\]")


def scale_offsets(function: Routine, ranges: Ranges) -> None:
    """Count in elements where strides in bytes have become constants, as a contiguous type does."""
    for block in function.blocks:
        instructions: list[Node] = []
        for value in block.instructions:
            if value.opcode == "getelementptr" and value.detail == "i8":
                terms = terms_of(value.operands[1])
                size = math.gcd(VECTOR_BYTES // 2, *(factor for _, factor in terms))
                if size > 1:
                    index = _sum(
                        value, [(x, n // size) for x, n in terms], ranges, block, instructions
                    )
                    value.detail, value.operands[1] = f"i{8 * size}", index
            instructions.append(value)
        block.instructions = instructions


def terms_of(offset: Node, depth: int = 8) -> list[tuple[Node, int]]:
    """Take an offset apart into values and their constant factors."""
    if offset.opcode == "add" and depth:
        return [term for x in offset.operands for term in terms_of(x, depth - 1)]
    if offset.opcode == "constant":
        return [(constant(offset.type, 1), offset.detail)]
    for x, factor in itertools.permutations(offset.operands) if offset.opcode == "mul" else ():
        if factor.opcode == "constant":
            return [(x, factor.detail)]
    return [(offset, 1)]


def _sum(
    user: Node, terms: list[tuple[Node, int]], ranges: Ranges, block: BasicBlock, new: list[Node]
) -> Node:
    def computed(opcode: str, a: Node, b: Node) -> Node:
        new.append(value := user.beside(opcode, a.type, a, b))
        ranges.define(value, result(value, list(map(ranges.at(block), (a, b)))))
        return value

    products = (x if n == 1 else computed("mul", x, constant(x.type, n)) for x, n in terms)
    return functools.reduce(functools.partial(computed, "add"), products)


def raise_alignments(function: Routine, given: Mapping[Node, int]) -> None:
    """Give each load and store all the alignment that follows from that of some arguments.

    So a packed record's fields load whole. libNVVM would use an argument's only to vectorise.
    A test of an address's low bits, as a tile's load makes, is decided too.
    """
    known: dict[Node, int] = collections.defaultdict(lambda: 1, given)
    known.update((value, VECTOR_BYTES) for value in function.instructions())

    def multiple(value: Node) -> int:
        is_null = value.opcode == "constant" and value.detail == "null"
        factor = value.detail if value.is_number else 0 if is_null else known[value]
        return math.gcd(factor, VECTOR_BYTES)

    is_settled = False
    while not is_settled:  # from the best case down, or a loop would know nothing
        is_settled = True
        for value in function.instructions():
            found = math.gcd(_of_result(value, list(map(multiple, value.operands))), known[value])
            is_settled &= found == known[value]
            known[value] = found

    for value in function.instructions():
        if value.opcode in ("load", "store"):
            operation, ordering, align = value.detail
            value.detail = operation, ordering, max(align, multiple(*pointers_of(value)))
        elif value.opcode == "and":
            x, mask = value.operands
            if mask.opcode == "constant" and 0 <= mask.detail < multiple(x):
                value.operands[0] = constant(x.type, 0)


def _of_result(value: Node, operands: list[int]) -> int:
    match value.opcode:
        case "add" | "sub" | "phi" | "sext" | "zext" | "trunc" | "addrspacecast" | "ptrtoint":
            return min(operands)
        case "select":
            return min(operands[1:])
        case "mul":
            return math.prod(operands)
        case "and":
            return max(operands)
        case "shl" if value.operands[1].opcode == "constant":
            return operands[0] << min(value.operands[1].detail % 64, 4)
        case "getelementptr" if not re.search("[{%<]", value.detail):  # it has only arrays
            multiple, type = operands[0], value.detail
            for index in operands[1:]:
                multiple, type = (
                    min(multiple, index * _size_factor(type)),
                    element_type(type, 0, {}),
                )
            return multiple
    return 1


@functools.lru_cache(maxsize=256)
def _size_factor(type: str) -> int:
    """Return a power of 2 that divides a type's size."""
    if array := _ARRAY.fullmatch(type):
        return math.gcd(int(array[1]) * _size_factor(array[2]), VECTOR_BYTES)
    return _SIZES.get(type, 1)
