"""Which statements of a function count.

Numba compiles a function whole for each set of types, and a branch may exist precisely to keep
some of those types away from a statement: `if len(v) > 2: z = v[2]`. That is no misuse.
"""

from collections.abc import Callable, Iterable
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.shapes import static_shape
from numba_addrspace.analysis.statements import Statement, Variable, expression

Graph = dict[int, list[int]]  # the blocks that each block can jump to


def counts(
    body: Body, statement: Statement, is_guard: Callable[[Variable], bool] = lambda test: False
) -> bool:
    """Tell whether `statement` lies neither in a dead branch nor on just one side of a guard."""
    graph, guards = _graph(body), set()
    for label, block in body.func_ir.blocks.items():
        if isinstance(end := block.terminator, numba_ir.branch_types):
            if (outcome := _outcome(body, end.cond)) is not UNKNOWN:
                graph[label] = [end.truebr if outcome else end.falsebr]
            elif is_guard(end.cond):
                guards.add(label)
    return min(graph) in _leading_to(body.labels[id(statement)], graph, guards)


def _leading_to(goal: int, graph: Graph, guards: set[int]) -> set[int]:
    """Return the blocks that can lead to `goal` whichever way the guards go, if loops end."""
    leading, backward = {goal}, _reversed(graph)
    exits = [label for label, targets in graph.items() if not targets]
    while others := _reach(backward, leading) - leading:
        bound_to = others - _reach(backward, exits, avoiding=leading)
        free_to = {label for label in others - guards if not leading.isdisjoint(graph[label])}
        if not (bound_to or free_to):
            break
        leading |= bound_to | free_to
    return leading


def decided_by(body: Body, branch: Statement) -> set[int]:
    """Return the blocks that lie on just one side of `branch`."""
    graph, own = _graph(body), {body.labels[id(branch)]}
    return _reach(graph, [branch.truebr], own) ^ _reach(graph, [branch.falsebr], own)


def _graph(body: Body) -> Graph:
    blocks = body.func_ir.blocks
    return {label: list(block.terminator.get_targets()) for label, block in blocks.items()}


def _reversed(graph: Graph) -> Graph:
    backward: Graph = {label: [] for label in graph}
    for label, targets in graph.items():
        for target in targets:
            backward[target].append(label)
    return backward


def _reach(graph: Graph, starts: Iterable[int], avoiding: Iterable[int] = ()) -> set[int]:
    pending, seen = list(starts), set(avoiding)
    while pending:
        if (label := pending.pop()) not in seen:
            seen.add(label)
            pending += graph[label]
    return seen.difference(avoiding)


def _outcome(body: Body, test: Variable) -> Any:
    if not expression(body.definition(test), "pair_second"):
        return body.value(test)
    if not (iterable := body.iterated(test)):
        return UNKNOWN
    steps, shape = body.value(iterable), static_shape(body, iterable)
    is_empty = (isinstance(steps, range) and not steps) or (shape and shape[0] == 0)
    return False if is_empty else UNKNOWN
