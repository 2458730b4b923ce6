"""`for` loops over a `range`.

Numba divides to find their length, and counts that down, which says nothing of the loop's variable.
So lowering notes the variable, the stop and the step beside each test of the count. The note
arrives here as a call, which gives the analysis its bounds and then becomes a plain comparison.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from numba_addrspace.optimiser.inlining import RANGE_TEST
from numba_addrspace.optimiser.intervals import ANY, Case, Interval
from numba_addrspace.optimiser.ssa import BasicBlock, Node, Routine, constant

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
        for position, added in enumerate(variable.operands if variable.opcode == "phi" else ()):
            if added.opcode == "add" and added.operands[0] is variable:
                latch = variable.targets[position]
                if (first := variable.targets.index(latch)) == position and added.operands[
                    1
                ] is step:
                    added = added.beside("add", added.type, variable, step, flags=["nsw", _STEP])
                    latch.instructions.insert(-1, added)
                variable.operands[position] = (
                    added if first == position else variable.operands[first]
                )


def bounds(test: Node, range_of: Callable[[Node], Interval]) -> Case:
    """Return what holds of a loop's variable while the test passes."""
    _, variable, stop, step = test.operands
    whole, (low, high) = ANY[variable.type], range_of(stop)
    if range_of(step).low >= 0:  # a step of 0 has raised
        return [(variable, Interval(whole.low, high - 1))]
    return [(variable, Interval(low + 1, whole.high))] if range_of(step).high <= 0 else []


def lower_tests(
    function: Routine, at: Callable[[BasicBlock], Callable[[Node], Interval]]
) -> list[RangeLoop]:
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
        value.flags = value.flags[:-1]
    return strided


def _lowered(test: Node, range_of: Callable[[Node], Interval]) -> Iterator[Node]:
    counted, variable, stop, step = test.operands
    steps = list(filter(is_step, variable.operands)) if variable.opcode == "phi" else []
    ends, by, type = range_of(stop), range_of(step), variable.type
    last = Interval(ends.low + min(by.low + 1, 0), ends.high + max(by.high - 1, 0))
    a, b = variable, stop
    if not steps or (by.is_exact and not last.within(ANY[type])):  # to count needs no division
        test.become(test.beside("or", "i1", counted, constant("i1", 0)))
        yield test
        return
    if not last.within(ANY[type]):  # the last step may wrap around, and so does this difference
        a, b = constant(type, 0), test.beside("sub", type, stop, variable)
        yield b
        for each in steps:
            each.flags = (_STEP,)

    below, above = (test.beside("icmp", "i1", a, b, detail=sign) for sign in ("slt", "sgt"))
    if by.low < 0 < by.high:
        rises = test.beside("icmp", "i1", step, constant(type, 0), detail="sgt")
        yield from (below, above, rises)
        test.become(test.beside("select", "i1", rises, below, above))
    else:
        test.become(below if by.low >= 0 else above)
    yield test
