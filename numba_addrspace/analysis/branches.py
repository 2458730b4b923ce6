"""Which statements count.

Numba compiles a function whole for each set of types, and a branch may exist precisely to keep
some of those types away from a statement: `if len(v) > 2: z = v[2]`. That is no misuse.
"""

from collections.abc import Callable, Iterable

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body, Statement, Variable
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.device import is_in


def counts(
    body: Body, statement: Statement, is_guard: Callable[[Variable], bool] = lambda test: False
) -> bool:
    """Tell whether `statement` lies neither in a dead branch nor on just one side of a guard.

    In a function that calls `is_in`, every test that the types leave open is taken for a guard.
    """
    tests_spaces = any(function is is_in for _, function in body.calls)
    successors, guards = {}, []
    for label, block in body.func_ir.blocks.items():
        end = block.terminator
        successors[label] = list(end.get_targets())
        if isinstance(end, numba_ir.branch_types):
            if (outcome := body.value(end.cond)) is not UNKNOWN:
                successors[label] = [end.truebr if outcome else end.falsebr]
            elif tests_spaces or is_guard(end.cond):
                guards.append(label)

    past_guards = dict(successors)
    for guard in guards:
        sides = (_reach([side], successors | {guard: []}) for side in successors[guard])
        past_guards[guard] = list(set.intersection(*sides))
    return body.labels[id(statement)] in _reach([min(successors)], past_guards)


def _reach(starts: Iterable[int], successors: dict[int, list[int]]) -> set[int]:
    pending = list(seen := set(starts))
    while pending:
        fresh = set(successors[pending.pop()]) - seen
        seen |= fresh
        pending += fresh
    return seen
