"""Which statements count.

Numba compiles a function whole for each set of types, and a branch may exist precisely to keep
some of those types away from a statement: `if len(v) > 2: z = v[2]`. That is no misuse.
"""

from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.device import is_in


def counts(
    body: Body, statement: Statement, is_guard: Callable[[Variable], bool] = lambda test: False
) -> bool:
    """Tell whether `statement` lies neither in a dead branch nor on just one side of a guard.

    A test that depends on `is_in` is always a guard.
    """
    successors, guards = {}, []
    for label, block in body.func_ir.blocks.items():
        end = block.terminator
        successors[label] = list(end.get_targets())
        if isinstance(end, numba_ir.branch_types):
            if (outcome := _outcome(body, end.cond)) is not UNKNOWN:
                successors[label] = [end.truebr if outcome else end.falsebr]
            elif _asks_for_a_space(body, end.cond) or is_guard(end.cond):
                guards.append(label)

    # Work back from the statement to the blocks that can lead there, whichever way the guards go.
    leading = {body.labels[id(statement)]}
    while more := {
        label
        for label, targets in successors.items()
        if label not in leading and (all if label in guards else any)(t in leading for t in targets)
    }:
        leading |= more
    return min(successors) in leading


def _outcome(body: Body, test: Variable) -> Any:
    if not expression(body.definition(test), "pair_second"):
        return body.value(test)
    loops = filter(None, (expression(assignment, "getiter") for assignment in body.inputs(test)))
    steps = next((body.value(loop.value) for loop in loops), UNKNOWN)
    return False if isinstance(steps, range) and not steps else UNKNOWN


def _asks_for_a_space(body: Body, test: Variable) -> bool:
    calls = filter(None, (expression(assignment, "call") for assignment in body.inputs(test)))
    return any(body.function(call) is is_in for call in calls)
