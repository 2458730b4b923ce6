"""Loops whose step is known only at run time, as a grid-stride loop's is.

libNVVM would divide to count their trips, so as to unroll them. To have four loads in flight needs
no count: run four copies of the body while there is room for four steps, and then the loop itself.
"""

import re
from typing import Any

from numba_addrspace.optimiser.effects import Effect, effect_of, is_pure
from numba_addrspace.optimiser.intervals import ANY, Interval, exact_result
from numba_addrspace.optimiser.ir.ssa import BasicBlock, Module, Node, Routine, constant
from numba_addrspace.optimiser.range_loops import RangeLoop
from numba_addrspace.optimiser.ranges import Ranges

_COPIES = 4
_MOST_INSTRUCTIONS = 80  # in a body that is worth copying
_LONG = re.compile(r"__nv_\w+(?<!_rn)")  # libdevice's functions, but for rounded arithmetic

Copy = dict[Any, Any]  # of each block and instruction of a loop


def unroll_without_dividing(
    module: Module, function: Routine, loops: list[RangeLoop], ranges: Ranges
) -> None:
    """Do so for each of these, unless the user has said how to unroll it."""
    bodies = function.loops() if loops else {}
    for loop in loops:
        body = bodies.get(loop.header, [])
        latches = [block.instructions[-1] for block in body if loop.header in block.successors]
        if any("llvm.loop" in latch.metadata for latch in latches):
            continue
        hint = module.new_loop_hint("llvm.loop.unroll.runtime.disable")
        for latch in latches:
            latch.metadata["llvm.loop"] = hint
        if body and bodies.keys().isdisjoint(body[1:]) and _is_worth_copying(loop, body, ranges):
            _unroll(function, loop, body, ranges, module.new_loop_hint("llvm.loop.unroll.disable"))
    function.order()


def _is_worth_copying(loop: RangeLoop, body: list[BasicBlock], ranges: Ranges) -> bool:
    """It must rise, end only by its own test, and be short but for its accesses."""
    *before, branch = loop.header.instructions
    values = [value for block in body[1:] for value in block.instructions]
    exits = [(block, target) for block in body for target in block.successors if target not in body]
    edges = zip(loop.variable.operands, loop.variable.targets, strict=False)
    return (
        ranges.at(loop.header)(loop.step).low >= 0
        and (branch.opcode, branch.operands) == ("br", [loop.test])
        and exits == [(loop.header, branch.targets[1])]
        and all(is_pure(value) or value.operation == "nas.line" for value in before)
        and loop.variable in loop.header.phis()
        and all(x.operands == [loop.variable, loop.step] for x, block in edges if block in body)
        and {loop.stop, loop.step}.isdisjoint([*before, *values])
        and any(value.opcode == "load" for value in values)
        and len(values) <= _MOST_INSTRUCTIONS
        and all(effect_of(value) in (Effect.NONE, Effect.ATOMIC) for value in values)
        and not any(_LONG.fullmatch(value.operation) for value in values)
    )


def _unroll(
    function: Routine, loop: RangeLoop, body: list[BasicBlock], ranges: Ranges, hint: str
) -> None:
    header, inside = loop.header, loop.header.successors[0]
    copies = [_copy(body, ranges) for _ in range(_COPIES)]
    first = copies[0]
    for block in function.blocks:
        if block not in body:
            _redirect(block, header, first[header])

    for n, copy in enumerate(copies):
        previous, following = copies[n - 1], copies[(n + 1) % _COPIES]
        for phi in header.phis():
            edges = list(zip(phi.operands, phi.targets, strict=True))
            entering = [edge for edge in edges if edge[1] not in body and copy is first]
            back = [(previous.get(x, x), previous[block]) for x, block in edges if block in body]
            copy[phi].set_incoming(entering + back)
        for block in body[1:]:
            _redirect(copy[block], copy[header], following[header])
            if copy[block].instructions[-1].metadata.pop("llvm.loop", None) and following is first:
                copy[block].instructions[-1].metadata["llvm.loop"] = hint
        branch = copy[header].instructions[-1]
        branch.operands, branch.targets = [], [copy[inside]]
        branch.metadata.pop("prof", None)

    *tests, branch = first[header].instructions
    tests += _room_for_all(loop, first, ranges)
    branch.operands, branch.targets = [tests[-1]], [first[inside], header]
    first[header].instructions = [*tests, branch]
    for phi in header.phis():
        edges = list(zip(phi.operands, phi.targets, strict=True))
        phi.set_incoming([(first[phi], first[header]), *(e for e in edges if e[1] in body)])
    function.blocks += (copy[block] for copy in copies for block in body)


def _room_for_all(loop: RangeLoop, first: Copy, ranges: Ranges) -> list[Node]:
    """Return instructions, of which the last tells whether each copy would pass the loop's test."""
    test, type, range_of = first[loop.test], loop.variable.type, ranges.at(loop.header)
    most = ANY[type].high // (_COPIES - 1)

    def computed(opcode: str, a: Node, b: Node, x: Interval, y: Interval) -> Node:
        node, exact = test.beside(opcode, type, a, b), exact_result(opcode, type, x, y)
        ranges.define(node, exact if exact and exact.within(ANY[type]) else ANY[type])
        return node

    stop, step, factor = loop.stop, loop.step, constant(type, _COPIES - 1)
    left = computed("sub", stop, first[loop.variable], range_of(stop), range_of(loop.variable))
    needed = computed("mul", step, factor, range_of(step), ranges.of(factor))
    checks = [test.beside("icmp", "i1", left, needed, detail="sgt")]
    if range_of(step).high > most:
        checks.append(test.beside("icmp", "i1", step, constant(type, most), detail="sle"))
    all_hold = [test]
    for check in checks:
        all_hold.append(test.beside("and", "i1", all_hold[-1], check))
    return [left, needed, *checks, *all_hold[1:]]


def _copy(body: list[BasicBlock], ranges: Ranges) -> Copy:
    copy: Copy = {block: BasicBlock() for block in body}
    copy |= {value: Node("", value.type) for block in body for value in block.instructions}
    for block in body:
        for value in block.instructions:
            copy[value].become(value)
            copy[value].operands = [copy.get(operand, operand) for operand in value.operands]
            copy[value].targets = [copy.get(target, target) for target in value.targets]
            copy[value].metadata = dict(value.metadata)
            copy[block].instructions.append(copy[value])
    ranges.define_copies(copy)
    return copy


def _redirect(block: BasicBlock, old: BasicBlock, new: BasicBlock) -> None:
    branch = block.instructions[-1]
    branch.targets = [new if target is old else target for target in branch.targets]
