"""Removing what is computed twice, what is never used, and what the ranges decide."""

import collections
from collections.abc import Hashable

from numba_addrspace.optimiser.effects import is_pure
from numba_addrspace.optimiser.ir.ssa import WIDTHS, BasicBlock, Node, Routine, constant, slice_of
from numba_addrspace.optimiser.ranges import Ranges


def forward_members(function: Routine) -> None:
    """Read each member of a struct from where it was put in, as an array's extents are."""
    replaced: dict[Node, Node] = {}
    for value in function.instructions():
        if value.opcode != "extractvalue":
            continue
        whole, path = value.operands[0], value.detail
        while path:
            whole = replaced.get(whole, whole)
            if whole.opcode == "extractvalue":
                whole, path = whole.operands[0], whole.detail + path
            elif whole.opcode != "insertvalue" or whole.detail[: len(path)] == path != whole.detail:
                break
            elif path[: len(whole.detail)] == whole.detail:
                whole, path = whole.operands[1], path[len(whole.detail) :]
            else:
                whole = whole.operands[0]
        if not path:
            replaced[value] = replaced.get(whole, whole)
        elif whole.opcode == "constant" and whole.detail.isalpha() and value.type in WIDTHS:
            replaced[value] = constant(value.type, 0)  # it is all zeros, or undefined
        else:
            value.operands, value.detail = [whole], path
    function.replace(replaced)


def eliminate_common_subexpressions(function: Routine) -> None:
    """Only then does `if i + 1 < n` say something of the index in `a[i + 1]`."""
    below = collections.defaultdict(list)
    for block, dominator in function.dominators().items():
        below[dominator].append(block)
    available: dict[Hashable, Node] = {}
    replaced: dict[Node, Node] = {}

    pending: list[BasicBlock | int] = [function.blocks[0]]
    while pending:
        if isinstance(block_or_size := pending.pop(), int):  # which leaves a dominator's subtree
            while len(available) > block_or_size:
                available.popitem()
            continue
        pending += len(available), *below[block_or_size]
        for value in block_or_size.instructions:
            if is_pure(value) and value.opcode != "phi":
                operands = (replaced.get(x, x) for x in value.operands)
                key = value.opcode, value.type, value.detail, value.flags, *operands
                if (first := available.setdefault(key, value)) is not value:
                    replaced[value] = first
    function.replace(replaced)


def eliminate_dead_code(function: Routine) -> None:
    """Keep all that has an effect, and what that is computed from."""
    live = slice_of(value for value in function.instructions() if not is_pure(value))
    for block in function.blocks:
        block.instructions = [value for value in block.instructions if value in live]


def remove_dead_edges(function: Routine, ranges: Ranges) -> None:
    """Drop each arm of a branch that no thread takes."""
    for block in function.blocks:
        branch = block.instructions[-1]
        if branch.opcode == "br":
            taken = [target for target in branch.targets if ranges.is_taken(block, target)]
            if len(taken) < len(branch.targets):
                branch.operands, branch.targets = [], taken
                branch.metadata.pop("prof", None)
            if not taken:
                branch.opcode, branch.metadata = "unreachable", {}
    function.order()


def fold(function: Routine, ranges: Ranges) -> None:
    """Replace each integer that has only one value, and each choice that is always the same."""
    replaced = {}
    for value in function.arguments:
        if value.type in WIDTHS and (known := ranges.of(value)).is_exact:
            replaced[value] = constant(value.type, known.low)
    for block in function.blocks:
        range_of = ranges.at(block)
        for value in filter(is_pure, block.instructions):
            if value.type in WIDTHS and (known := ranges.of(value)).is_exact:
                replaced[value] = constant(value.type, known.low)
            elif value.opcode == "select" and value.operands[0].type == "i1":
                if (test := range_of(value.operands[0])).is_exact:
                    replaced[value] = value.operands[2 - test.low]
            elif value.opcode == "phi" and len(others := {*value.operands} - {value}) == 1:
                replaced[value] = others.pop()
    function.replace(replaced)
