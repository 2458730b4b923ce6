"""`for` loops over a `range`.

Numba divides to find their length, and counts that down, which says nothing of the loop's variable.
So lowering notes the variable, the stop and the step beside each test of the count. The note
arrives here as a call, which gives the analysis its bounds and then becomes a plain comparison.
"""

from collections.abc import Callable
from typing import NamedTuple

from numba_addrspace.optimiser.intervals import ANY, Case, Interval, Lookup, difference
from numba_addrspace.optimiser.ir.sealing import RANGE_TEST
from numba_addrspace.optimiser.ir.ssa import BasicBlock, Node, Routine, constant

_STEP = "step"  # a flag of ours on the addition: if it overflows, the loop is over


class RangeLoop(NamedTuple):
    """A loop that goes on while `test` holds."""

    header: BasicBlock
    test: Node
    variable: Node
    stop: Node
    step: Node


def is_test(value: Node) -> bool:
    """Tell whether it says that a range has one more element."""
    return value.operation.startswith(RANGE_TEST)


def is_step(value: Node) -> bool:
    """Tell whether it advances a range."""
    return _STEP in value.flags


def sink_steps(function: Routine) -> None:
    """Move each step from a loop's header to its latches, where its variable is in range."""
    for test in list(filter(is_test, function.instructions())):
        _, variable, _, step = test.operands
        if variable.opcode != "phi":
            continue
        incoming = dict(zip(variable.targets, variable.operands, strict=True))
        for latch, added in incoming.items():
            if (added.opcode, added.operands) == ("add", [variable, step]):
                incoming[latch] = added.beside(
                    "add", added.type, variable, step, flags=["nsw", _STEP]
                )
                latch.instructions.insert(-1, incoming[latch])
        variable.operands = [incoming[block] for block in variable.targets]


def literal_trips(header: BasicBlock) -> int | None:
    """Return the length of a loop over a range of constants."""
    for test in filter(is_test, header.instructions):
        numbers = [
            x.detail for x in (_start(test), *test.operands[2:]) if x and x.opcode == "constant"
        ]
        if len(numbers) == 3 and numbers[2]:
            start, stop, step = numbers
            return max(-((start - stop) // step), 0)
    return None


def _start(test: Node) -> Node | None:
    """Return the first value of a loop's variable, unless more than its own steps changes that."""
    variable = test.operands[1]
    others = {x for x in variable.operands if not is_step(x)}
    is_plain = (
        variable.opcode == "phi" and len(others) == 1 and any(map(is_step, variable.operands))
    )
    return others.pop() if is_plain else None


def bounds(test: Node, range_of: Lookup) -> Case:
    """Return what holds of a loop's variable while the test passes."""
    _, variable, stop, step = test.operands
    whole, (low, high) = ANY[variable.type], range_of(stop)
    if range_of(step).low >= 0:  # a step of 0 has raised
        return [(variable, Interval(whole.low, high - 1))]
    return [(variable, Interval(low + 1, whole.high))] if range_of(step).high <= 0 else []


def lower_tests(function: Routine, at: Callable[[BasicBlock], Lookup]) -> list[RangeLoop]:
    """Replace each test by the cheapest that is right. Return the loops with no constant step."""
    strided = []
    for block in function.blocks:
        instructions: list[Node] = []
        for value in block.instructions:
            if is_test(value) and not at(block)(value.operands[-1]).is_exact:
                strided.append(RangeLoop(block, value, *value.operands[1:]))
            instructions += _lowered(value, at(block)) if is_test(value) else [value]
        block.instructions = instructions
    for value in filter(is_step, function.instructions()):
        value.flags = tuple(flag for flag in value.flags if flag != _STEP)
    return strided


def _lowered(test: Node, range_of: Lookup) -> list[Node]:
    """Return instructions, of which the last is the test itself.

    Stock takes a range whose `stop - start` overflows for an empty one, and so must every variant.
    """
    counted, variable, stop, step = test.operands
    start, by, type, new = _start(test), range_of(step), variable.type, list[Node]()

    def computed(opcode: str, type: str, *operands: Node, detail: str | None = None) -> Node:
        new.append(test.beside(opcode, type, *operands, detail=detail))
        return new[-1]

    def is_before(a: Node, b: Node) -> Node:
        below, above = (computed("icmp", "i1", a, b, detail=sign) for sign in ("slt", "sgt"))
        if by.low >= 0 or by.high <= 0:
            return below if by.low >= 0 else above
        rises = computed("icmp", "i1", step, constant(type, 0), detail="sgt")
        return computed("select", "i1", rises, below, above)

    ends, starts = range_of(stop), range_of(start or variable)
    last = Interval(ends.low + min(by.low + 1, 0), ends.high + max(by.high - 1, 0))
    span = difference(ends, starts)
    is_unit = by.is_exact and abs(by.low) == 1
    parts = []
    if not start:
        parts.append(counted)
    elif is_unit or (last | span).within(ANY[type]):
        parts.append(is_before(variable, stop))
    else:
        if not span.within(ANY[type]):
            parts.append(is_before(start, stop))
        if by.is_exact:  # to count takes no division then
            parts.append(counted)
        else:  # the last step may wrap around, and so does this difference
            parts.append(is_before(constant(type, 0), computed("sub", type, stop, variable)))
            for each in filter(is_step, variable.operands):
                each.flags = (_STEP,)
    test.become(test.beside("and", "i1", parts[0], parts[-1]))
    return [*new, test]
