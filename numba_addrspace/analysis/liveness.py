"""Which variables hold arrays that are still to be read, and forward analyses over them."""

from collections.abc import Callable
from typing import TypeVar

from numba_addrspace._numba import control_flow, numba_ir
from numba_addrspace.analysis.places import Dataflow
from numba_addrspace.analysis.statements import Statement, expression

T = TypeVar("T")
Facts = frozenset[T]


class Liveness:
    """Every operand of a phi counts as read, from whichever side its block is entered."""

    def __init__(self, body: Dataflow) -> None:
        self.body, self._blocks = body, body.func_ir.blocks
        self._graph = control_flow(self._blocks)
        self._after: dict[int, frozenset[str]] = {}
        pending, at_start = set(self._blocks), dict.fromkeys(self._blocks, frozenset[str]())
        while pending:
            pending.remove(label := max(pending))
            live = frozenset().union(*(at_start[n] for n, _ in self._graph.successors(label)))
            for statement in reversed(self._statements(label)):
                self._after[id(statement)] = live
                if isinstance(statement, numba_ir.assign_types):
                    live -= {statement.target.name}
                live |= {each.name for each in body.operands(statement) if body.places(each)}
            if live != at_start[label]:
                at_start[label] = live
                pending.update(n for n, _ in self._graph.predecessors(label))

    def _statements(self, label: int) -> list[Statement]:
        return [s for s in self._blocks[label].body if not isinstance(s, numba_ir.del_types)]

    def live_after(self, statement: Statement) -> frozenset[str]:
        """Return the variables with places that may be read after a statement."""
        return self._after[id(statement)]

    def solve(
        self,
        step: Callable[[Statement, Facts[T]], Facts[T]],
        join: Callable[[int, list[Statement], Facts[T]], Facts[T]] = lambda _, phis, facts: facts,
    ) -> None:
        """Run a forward analysis of facts that may hold, until `step` has seen them all.

        Phis go to `join` instead: those of a block all at once, with the label that leads there.
        """
        at_start = {min(self._blocks): frozenset[T]()}
        pending = set(at_start)
        while pending:
            pending.remove(label := min(pending))
            facts = at_start[label]
            for statement in self._statements(label):
                facts = facts if expression(statement, "phi") else step(statement, facts)
            for following, _ in self._graph.successors(label):
                phis = [s for s in self._statements(following) if expression(s, "phi")]
                entering = join(label, phis, facts)
                if following not in at_start or not entering <= at_start[following]:
                    at_start[following] = entering | at_start.get(following, frozenset())
                    pending.add(following)
