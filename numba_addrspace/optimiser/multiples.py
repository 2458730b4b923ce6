"""The power of 2 that each address is a multiple of, so that a packed record's fields load whole.

libNVVM takes a parameter's alignment to vectorise, but does not raise an access's own by it.
"""

import collections
import functools
import math
import re
from collections.abc import Mapping

from numba_addrspace.optimiser.effects import pointers_of
from numba_addrspace.optimiser.ssa import Node, Routine
from numba_addrspace.optimiser.syntax import element_type
from numba_addrspace.types.hardware import VECTOR_BYTES

_SIZES = {"half": 2, "float": 4, "double": 8} | {f"i{8 * n}": n for n in (1, 2, 4, 8, 16)}
_ARRAY = re.compile(r"\[(\d+) x (.*)\]")


def raise_alignments(function: Routine, given: Mapping[Node, int]) -> None:
    """Give each load and store all the alignment that follows from that of some arguments."""
    known: dict[Node, int] = collections.defaultdict(lambda: 1, given)
    known.update((value, VECTOR_BYTES) for value in function.instructions())

    def multiple(value: Node) -> int:
        is_number = value.opcode == "constant" and isinstance(value.detail, int)
        is_null = value.opcode == "constant" and value.detail == "null"
        return math.gcd(value.detail if is_number else 0 if is_null else known[value], VECTOR_BYTES)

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


def _of_result(value: Node, operands: list[int]) -> int:
    match value.opcode:
        case "add" | "sub" | "phi" | "sext" | "zext" | "trunc" | "addrspacecast":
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
