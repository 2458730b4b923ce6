"""Which statements of a function count.

Numba compiles a function whole for each set of types, and a branch may exist precisely to keep
some of those types away from a statement: `if len(v) > 2: z = v[2]`. That is no misuse.
"""

from collections.abc import Callable, Iterable
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body, static_shape
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.statements import Statement, Variable, expression

Graph = dict[int, list[int]]  # the blocks that each block can jump to


def counts(
    body: Body,
    statement: Statement,
    is_guard: Callable[[Variable], bool] = lambda test: False,
    *,
    past_loops: bool = False,
) -> bool:
    """Tell whether `statement` lies neither in a dead branch nor on just one side of a guard.

    A loop whose test is a guard excuses what follows it too, unless we are to look `past_loops`.
    """
    graph, own = live_graph(body), body.labels[id(statement)]
    if own not in graph:
        return False
    forks = (label for label, targets in graph.items() if len(targets) > 1)
    guards = {label for label in forks if is_guard(body.func_ir.blocks[label].terminator.cond)}
    if is_dropped(body, statement, [] if own in guards else graph[own]):
        return False

    # Work back from the statement to the blocks that can lead there, whichever way the guards go.
    leading = {own}
    while more := {
        label
        for label, targets in graph.items()
        if label not in leading and (all if label in guards else any)(t in leading for t in targets)
    } or (past_loops and _bound_for(leading, graph)):
        leading |= more
    return min(body.func_ir.blocks) in leading


def live_graph(body: Body) -> Graph:
    """Return the blocks that lie in no dead branch, each with those that it can go on to."""
    graph = _graph(body)
    for label, block in body.func_ir.blocks.items():
        is_branch = isinstance(end := block.terminator, numba_ir.branch_types)
        if is_branch and (outcome := _outcome(body, end.cond)) is not UNKNOWN:
            graph[label] = [end.truebr if outcome else end.falsebr]
    return {label: graph[label] for label in _reach(graph, [min(graph)])}


def is_in_loop(graph: Graph, label: int) -> bool:
    """Tell whether a block can run again."""
    return label in _reach(graph, graph[label])


def is_dropped(body: Body, statement: Statement, sides: Iterable[int]) -> bool:
    """Tell whether `statement` is a copy that each of these sides of the next branch overwrites."""
    dropped = _drops(body, statement)
    return bool(dropped) and dropped.issuperset(sides)


def _drops(body: Body, statement: Statement) -> set[int]:
    """Return the side of the next branch on which a copy is overwritten before it is read.

    Numba gives a variable its value for one side ahead of the branch, and again on the other side.
    """
    is_assignment = isinstance(statement, numba_ir.assign_types)
    if not (is_assignment and isinstance(statement.value, numba_ir.var_types)):
        return set()
    name = statement.target.name
    sides = body.func_ir.blocks[body.labels[id(statement)]].terminator.get_targets()
    writing = {body.labels[id(writer)] for writer in body.assignments[name]}
    if len(sides) < 2 or len(writing) < 2:
        return set()
    graph, reading = _graph(body), {body.labels[id(reader)] for reader in body.readers[name]}
    return {side for side in sides if not _reach(graph, [side], writing - reading) & reading}


def _bound_for(goals: set[int], graph: Graph) -> set[int]:
    """Return the other blocks that have a way out of the function, but only through `goals`."""
    backward, exits = _reversed(graph), [label for label, targets in graph.items() if not targets]
    return _reach(backward, exits) - _reach(backward, exits, avoiding=goals) - goals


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
