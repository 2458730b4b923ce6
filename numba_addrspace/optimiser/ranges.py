"""Range analysis: an interval for each integer, and a tighter one behind each branch that tests it.

This is abstract interpretation over intervals (Cousot and Cousot, POPL 1977). Sweeps through the
blocks widen the phis at loop headers until nothing escapes them, and further sweeps narrow them.
"""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from numba_addrspace.optimiser import intervals, range_loops
from numba_addrspace.optimiser.effects import origins, special_register
from numba_addrspace.optimiser.intervals import (
    ANY,
    FALSE,
    TRUE,
    Case,
    Interval,
    Lookup,
    exactly,
    hull,
)
from numba_addrspace.optimiser.ir.ssa import (
    INTEGER_OPERATORS,
    WIDTHS,
    BasicBlock,
    Module,
    Node,
    Routine,
)
from numba_addrspace.types.hardware import SPECIAL_REGISTERS

Known = dict[Node, Interval]  # what is tighter at some place than where it is defined

_COMPUTED = {*INTEGER_OPERATORS, "icmp", "sext", "zext", "trunc"}
_BIT_COUNT = re.compile(r"llvm\.ct(pop|lz|tz)\..*|__nv_(popc|clz|ffs)(ll)?")
_THRESHOLDS = 2**30, 2**31 - 1, 2**47, 2**62  # to which a bound that keeps growing jumps
_DEPTH = 8  # of the instructions that a condition is followed back through
_NARROWING_SWEEPS = 2

# To get from `_START` past `_COUNTABLE` by such steps, one thread would have to run for days.
_STEP, _START, _COUNTABLE = (Interval(-(2**bits), 2**bits) for bits in (16, 47, 62))


class Ranges:
    """The intervals in one function. `given` has those of some arguments and special registers."""

    def __init__(self, module: Module, function: Routine, given: Mapping[int | str, Interval]):
        self._module, self._blocks, self._given = module, function.blocks, given
        self._defined: Known = {x: given[n] for n, x in enumerate(function.arguments) if n in given}
        self._known: dict[BasicBlock, Known] = {}  # for the blocks that can be reached
        self._edges: dict[BasicBlock, dict[BasicBlock, Known]] = {}  # by target, then by source
        self._carried: dict[Node, Interval] = {}  # into a phi, by the last sweep's back edges
        self._headers = function.loops().keys()
        self._fixed = functools.cache(self._of_input)

        # An inner loop keeps what it saw while an outer one was wide, so that takes a second round.
        if (limits := self._solve({})) and len(self._headers) > 1:
            self._solve(limits)

    def of(self, value: Node) -> Interval:
        """Return its interval where it is defined."""
        if value.opcode == "constant":
            return exactly(value.detail)
        return self._defined.get(value) or ANY[value.type]

    def define(self, value: Node, interval: Interval) -> None:
        """Note that of a new instruction."""
        self._defined[value] = interval

    def define_copies(self, copies: Mapping[Any, Any]) -> None:
        """Note that these blocks and instructions do just what their originals do."""
        for original, copy in copies.items():
            if original in self._known:
                known = self._known[original].items()
                self._known[copy] = {copies.get(value, value): each for value, each in known}
            elif original in self._defined:
                self._defined[copy] = self._defined[original]

    def at(self, block: BasicBlock) -> Lookup:
        """Return a function that gives the intervals there."""
        return self._lookup(self._known[block])

    def is_taken(self, source: BasicBlock, target: BasicBlock) -> bool:
        """Tell whether some thread may take this edge."""
        return source in self._edges.get(target, ())

    def _lookup(self, known: Known, otherwise: Lookup | None = None) -> Lookup:
        get, fallback = known.get, otherwise or self.of
        return lambda value: get(value) or fallback(value)

    def _solve(self, limits: Known) -> Known:
        """Return the intervals of the loops' phis, if to narrow them did any good."""
        loops: Known = {}
        self._carried = {}
        while not self._sweep(functools.partial(self._widened, loops, limits)):
            pass
        wide = dict(loops)

        def narrowed(phi: Node, entering: Interval) -> Interval:
            loops[phi] = (entering | self._carried.get(phi)) & loops[phi] or loops[phi]
            return loops[phi]

        for _ in range(_NARROWING_SWEEPS if self._carried else 0):
            self._sweep(narrowed)
        return {} if loops == wide else loops

    def _widened(self, loops: Known, limits: Known, phi: Node, entering: Interval) -> Interval:
        low, high = entering | loops.get(phi)
        carried = self._carried.get(phi) or entering
        if carried.high > high:
            high = next((t for t in _THRESHOLDS if t >= carried.high), carried.high * 2)
        if carried.low < low:
            steps = 0, -1, *(-t for t in _THRESHOLDS)
            low = next((t for t in steps if t <= carried.low), carried.low * 2)
        wide = Interval(low, high) & ANY[phi.type] or entering
        within_limits = wide & limits.get(phi, wide)
        is_enough = within_limits and (entering | carried | loops.get(phi)).within(within_limits)
        loops[phi] = within_limits if within_limits and is_enough else wide
        return loops[phi]

    def _sweep(self, at_header: Callable[[Node, Interval], Interval]) -> bool:
        """Work out every interval, and tell whether those at the headers hold what comes back."""
        headers, carried = self._headers, dict[Node, Interval]()
        self._known, self._edges = {}, {self._blocks[0]: {self._blocks[0]: {}}}
        for block in self._blocks:
            if not (edges := self._edges.get(block)):
                continue
            self._known[block] = known = _common(list(edges.values()))
            range_of = self._lookup(known)
            for value in block.instructions:
                if value.type not in WIDTHS:
                    continue
                if value.opcode != "phi":
                    self._defined[value] = self._evaluate(value, range_of)
                    continue
                entering = hull(self._arriving(value, *edge) for edge in edges.items())
                self._defined[value] = at_header(value, entering) if block in headers else entering

            for target, on_edge in self._leaving(block, known).items():
                self._edges.setdefault(target, {})[block] = on_edge
                for phi in target.phis() if target in self._known else ():
                    if phi.type in WIDTHS:
                        carried[phi] = self._arriving(phi, block, on_edge) | carried.get(phi)
        for phi, back in carried.items():
            if not back.within(_COUNTABLE) and self._is_counter(phi):
                carried[phi] = self._counted(phi)
        self._carried = carried
        return all(back.within(self._defined[phi]) for phi, back in carried.items())

    def _arriving(self, phi: Node, source: BasicBlock, known: Known) -> Interval:
        value = phi.operands[phi.targets.index(source)]
        return known.get(value) or self.of(value)

    def _leaving(self, block: BasicBlock, known: Known) -> dict[BasicBlock, Known]:
        branch = block.instructions[-1]
        if branch.opcode != "br" or len({*branch.targets}) < 2:
            return dict.fromkeys(branch.targets, known)
        range_of, (test,) = self._lookup(known), branch.operands
        arms = zip(branch.targets, (TRUE, FALSE), strict=True)
        found = {target: self._implied([(test, truth)], range_of) for target, truth in arms}
        return {target: known | more for target, more in found.items() if more is not None}

    def _evaluate(self, value: Node, range_of: Lookup) -> Interval:
        if value.opcode == "select":
            test, *arms = value.operands
            found = (self._implied([(test, truth)], range_of) for truth in (TRUE, FALSE))
            taken = [(x, more) for x, more in zip(arms, found, strict=True) if more is not None]
            results = [self._again(x, self._lookup(more, range_of)) for x, more in taken]
            return hull(results or [ANY[value.type]])
        if value.opcode not in _COMPUTED or value.operands[0].type not in WIDTHS:
            return self._fixed(value)
        operands = list(map(range_of, value.operands))
        if range_loops.is_step(value):
            exact = intervals.exact_result("add", value.type, *operands)
            return (exact and exact & ANY[value.type]) or ANY[value.type]
        return intervals.result(value, operands)

    def _again(self, value: Node, range_of: Lookup) -> Interval:
        """An arm of a `select` is computed ahead of its test, as `i + n` is for a negative `i`."""
        before = range_of(value)
        if value.opcode not in INTEGER_OPERATORS:
            return before
        return before & self._evaluate(value, range_of) or before

    def _of_input(self, value: Node) -> Interval:
        """Return the interval of what depends on no other integer."""
        if register := special_register(value):
            values = SPECIAL_REGISTERS[register]
            return self._given.get(register) or Interval(values[0], values[-1])
        if _BIT_COUNT.fullmatch(value.operation):
            return Interval(0, WIDTHS[value.operands[0].type])
        size = WIDTHS[value.type] // 8
        if value.opcode == "load" and size and value.detail[2] >= size:  # so it reads one element
            sources, variables = origins(value), self._module.variables
            known = (variables[x.detail].contents for x in sources if x.opcode == "global")
            tables = [table for table in known if table and len(table) % size == 0]
            if len(tables) == len(sources) > 0:
                elements = np.frombuffer(b"".join(tables), f"<i{size}")
                return Interval(int(elements.min()), int(elements.max()))
        return ANY[value.type]

    def _implied(self, case: Case, range_of: Lookup, depth: int = _DEPTH) -> Known | None:
        """Return what is tighter if each value lies in its interval, or None if that cannot be."""
        found: Known = {}
        range_of = self._lookup(found, range_of)
        for value, wanted in case:
            if not (known := (before := range_of(value)) & wanted):
                return None
            if known == before:
                continue
            if (cases := self._causes(value, known, range_of) if depth else None) is not None:
                each = (self._implied(cause, range_of, depth - 1) for cause in cases)
                if not (possible := [more for more in each if more is not None]):
                    return None
                found.update(_common(possible))
            found[value] = known
        return found

    def _causes(self, value: Node, known: Interval, range_of: Lookup) -> list[Case] | None:
        if range_loops.is_test(value):
            return [range_loops.bounds(value, range_of)] if known == TRUE else None
        is_read = value.opcode in _COMPUTED or value.opcode == "select"
        if not is_read or value.operands[0].type not in WIDTHS:
            return None
        cases = intervals.causes(value, known, list(map(range_of, value.operands)))
        return None if cases is None else list(cases)

    def _steps(self, phi: Node) -> tuple[list[Interval], list[Interval]]:
        """Take a phi apart into the values that it starts from, and the small steps added to it."""
        starts, steps, seen, pending = [], [], {phi}, [phi]
        while pending:
            value, earlier = pending.pop(), []
            if value.opcode in ("phi", "select"):
                earlier = value.choices
            elif value.opcode in ("add", "sub") and self.of(value.operands[1]).within(_STEP):
                low, high = self.of(value.operands[1])
                steps.append(
                    Interval(low, high) if value.opcode == "add" else Interval(-high, -low)
                )
                earlier = value.operands[:1]
            else:
                starts.append(self.of(value))
            pending += (new := [x for x in earlier if x not in seen])
            seen.update(new)
        return starts, steps

    def _is_counter(self, phi: Node) -> bool:
        return all(start.within(_START) for start in self._steps(phi)[0])

    def _counted(self, phi: Node) -> Interval:
        starts, steps = self._steps(phi)
        start, step = hull(starts), hull([exactly(0), *steps])
        low = _COUNTABLE.low if step.low < 0 else start.low
        return Interval(low, _COUNTABLE.high if step.high > 0 else start.high)


def _common(cases: list[Known]) -> Known:
    """Return what holds in every case."""
    known, *others = cases
    for other in others:
        if other is not known:
            known = {
                value: interval if theirs is interval else interval | theirs
                for value, interval in known.items()
                if (theirs := other.get(value))
            }
    return known
