"""Loops that start at a thread's index, and yet run equally often in every thread.

`for j in range(threadIdx.x, 512, 256)` runs twice. libNVVM sees that, and unrolls it, only if the
test is of `j` less its start.
"""

from numba_addrspace.optimiser.intervals import ANY, Interval
from numba_addrspace.optimiser.ir.ssa import Node, Routine, constant
from numba_addrspace.optimiser.ranges import Ranges

_MOST_TRIPS = 32  # a longer loop would not be unrolled whole, and would only gain a counter


def expose_trip_counts(function: Routine, ranges: Ranges) -> None:
    """Rewrite each `variable < constant` that the variable's start makes no difference to."""
    for block in function.blocks:
        instructions = []
        for test in block.instructions:
            if test.opcode == "icmp" and test.detail == "slt" and test.operands[1].is_number:
                variable, stop = test.operands[0], test.operands[1].detail
                if (found := start_and_step(variable)) and not found[0].is_number:
                    start, step = found
                    low, high = ranges.of(start)
                    trips = -((high - stop) // step)
                    is_safe = ranges.of(variable).within(Interval(low, ANY["i32"].high - step))
                    if is_safe and low >= 0 and 0 < trips == -((low - stop) // step) <= _MOST_TRIPS:
                        done = test.beside("sub", start.type, variable, start, flags=["nsw"])
                        ranges.define(done, Interval(0, ranges.of(variable).high))
                        instructions.append(done)
                        test.operands = [done, constant(start.type, trips * step)]
            instructions.append(test)
        block.instructions = instructions


def start_and_step(variable: Node) -> tuple[Node, int] | None:
    """Recognise a loop's variable, before or after a constant step upwards has been added."""
    phi = variable.operands[0] if variable.opcode == "add" else variable
    if phi.opcode != "phi":
        return None
    added = [x for x in phi.operands if x.opcode == "add" and x.operands[0] is phi]
    starts = {*phi.operands} - {*added}
    steps = {x.operands[1].detail if x.operands[1].is_number else 0 for x in added}
    if len(starts) != 1 or len(steps) != 1 or min(steps) <= 0 or variable not in (phi, *added):
        return None
    return starts.pop(), steps.pop()
