"""Which integers LLVM may find that each is made from, once it has inlined and forwarded stores.

Values are followed through calls, tuples, views and the elements of arrays. Floats and times are
not followed, but all stand as one node, `OTHER_NUMBERS`, which goes into any integer made of one.
"""

import contextlib
import graphlib
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from llvmlite import ir
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.types import Operation

# A variable of a function, or the elements of one type in all arrays and records.
Node: TypeAlias = tuple[Procedure, str] | types.Type

OTHER_NUMBERS = types.Dummy("any float or time")

_OTHER = types.Float | types.Complex | types.NPDatetime | types.NPTimedelta
_NO_INTEGERS = _OTHER | types.Boolean | types.Function | types.Module


class IntegerFlow:
    """Which values each value goes into."""

    def __init__(self, program: Program, sites: Iterable[Site]) -> None:
        self._edges: dict[Node, list[Node]] = defaultdict(list)
        for site in sites:
            callees = program.callees.get(site, [])
            if not (callees and _is_direct(site)):
                self._add_statement(site)
            for callee in callees:
                self._add_call(site, callee)

    def reach(self, sources: Iterable[Node]) -> set[Node]:
        """Return `sources` and all that they go into."""
        pending, found = list(sources), set[Node]()
        while pending:
            if (node := pending.pop()) not in found and may_hold_integers(node):
                found.add(node)
                pending += self._edges[node]
        return found

    def past_cycles(self, nodes: set[Node]) -> set[Node]:
        """Return those of `nodes` that go into themselves, or come from one that does."""
        order, acyclic = graphlib.TopologicalSorter[Node](), set[Node]()
        for node in nodes:
            order.add(node)
            for target in nodes.intersection(self._edges[node]):
                order.add(target, node)
        with contextlib.suppress(graphlib.CycleError):
            order.prepare()
        while ready := order.get_ready():
            acyclic.update(ready)
            order.done(*ready)
        return nodes - acyclic

    def _join(self, function: Procedure, sources: Iterable[Variable], *targets: Node) -> None:
        for source in sources:
            is_other = isinstance(function.type(source), _OTHER)
            self._edges[OTHER_NUMBERS if is_other else (function, source.name)] += targets

    def _add_statement(self, site: Site) -> None:
        function, statement = site.function, site.statement
        is_assignment = isinstance(statement, numba_ir.assign_types)
        if is_assignment and not (expression(statement, "call") or may_hold_integers(target(site))):
            return
        operands, accesses = function.operands(statement), uses(function, statement)
        for operation, variable, part in accesses:
            held = elements(function.memory(variable)[part])
            if operation is not Operation.LOAD:  # LLVM may hand what is stored to a later load
                stored = operands if is_assignment else [statement.value]
                self._join(function, (v for v in stored if not function.memory(v)), *held)
                if is_assignment:  # as in `a *= -3`, whose value is its array
                    self._edges[target(site)] += held
            else:
                into = function.memory(statement.target)
                for node in held:
                    node = OTHER_NUMBERS if isinstance(node, _OTHER) else node
                    self._edges[node] += [target(site)] if is_assignment else elements(*into)
        is_element = accesses and expression(statement, "getitem", "static_getitem")
        if is_assignment and not is_element:
            self._join(function, _seen_through(site, operands), target(site))

    def _add_call(self, site: Site, callee: Procedure) -> None:
        function, is_direct = site.function, _is_direct(site)
        for parameter in callee.parameters:
            operands = function.operands(site.statement)
            given = site.passed_for(callee, parameter) if is_direct else operands
            self._join(function, given, (callee, parameter.target.name))
        if isinstance(site.statement, numba_ir.assign_types) and not is_hardware(site):
            self._join(callee, callee.results, target(site))


def target(site: Site) -> Node:
    """Return the variable that an assignment sets."""
    return site.function, site.statement.target.name


def elements(*memories: types.Type) -> set[types.Type]:
    """Return the types of the scalars in these arrays and records."""
    return {scalar for memory in memories for scalar in _scalars(memory)}


def may_hold_integers(node: Node) -> bool:
    """Tell whether `node` is worth following."""
    held = (
        node
        if isinstance(node, types.Type)
        else node[0].specialisation.descriptor.typemap.get(node[1])
    )
    return not isinstance(held, _NO_INTEGERS)


def is_hardware(site: Site) -> bool:
    """Tell whether an assignment's value comes straight from a register, a shuffle or their kin."""
    function = site.function
    if (call := expression(site.statement, "call")) and _is_a_users(function.function(call)):
        return False  # an intrinsic may go on to compute anything
    callees = (getattr(i, "callee", None) for i in function.instructions[id(site.statement)])
    return any(
        isinstance(callee, ir.InlineAsm) or getattr(callee, "name", "").startswith("llvm.nvvm.")
        for callee in callees
    ) and not function.memory(site.statement.target)


def _seen_through(site: Site, operands: list[Variable]) -> list[Variable]:
    """Return those of an assignment's operands that LLVM can see in its value."""
    called, given = site.function.operation(site.statement)
    if called is operator.mod:  # whose sign is that of its divisor
        return given[1:]
    if called is operator.and_:
        masks = map(site.function.value, given)
        return [] if any(type(mask) is int and 0 <= mask < 2**31 for mask in masks) else given
    return [] if is_hardware(site) else operands


def _scalars(held: types.Type) -> Iterator[types.Type]:
    if isinstance(held, types.Array):
        yield from _scalars(held.dtype)
    elif isinstance(held, types.Record):
        for field in held.fields.values():
            yield from _scalars(field.type)
    else:  # a view may read an integer with the other sign
        yield types.Integer.from_bitwidth(held.bitwidth) if held in types.integer_domain else held


def _is_a_users(called: object) -> bool:
    package = (getattr(called, "__module__", None) or "numba").partition(".")[0]
    return package not in ("builtins", "numba", "numba_addrspace")


def _is_direct(site: Site) -> bool:
    """One of ours, such as a collective, may hand its operands on in any order."""
    call = expression(site.statement, "call")
    return bool(call) and isinstance(site.function.type(call.func), types.Dispatcher)
