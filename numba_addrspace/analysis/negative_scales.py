"""Which indices may hold a variable times a negative constant, once LLVM has simplified them.

`lowering/index_masks.py` says why that matters. LLVM inlines, unrolls and folds, so the answer
errs towards yes, and follows values through calls, tuples, views and the elements of arrays.

A value is *lowered* if it may be a negative constant, or have had one added: `-3`, `k - 3`. That
alone is harmless. It is *falling* if some variable may have a negative factor in it: `21 - 3 * t`,
`(k - 3) * t`, or `i` after a loop of `i -= 3`.

The fault needs an index that comes down to a constant less a multiple of one variable. In a user's
kernel any variable may turn into a constant. Our algorithms subtract only from values that do not,
such as a tile's start, and masks would cost their radix sort a tenth of its speed. So in their
kernels only a user's operator gets any. tests/algorithms/test_indices.py holds them to that.
"""

import contextlib
import graphlib
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import PACKAGE_FOLDER, numba_ir
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.types import Operation

# A variable of a function, or the elements of all arrays of one dtype.
Node: TypeAlias = tuple[Procedure, str] | types.Type

_SET_ITEM = numba_ir.setitem_types + numba_ir.staticsetitem_types
_INDEX_NAMES = "i", "j", "idx"  # among the parameters of `nas.*`
_NO_INDEX = types.Float | types.Complex | types.Boolean | types.Function | types.Module


def indexing_statements(program: Program) -> Iterator[Statement]:
    """Yield each statement that may work out a falling index."""
    doubted = {f for f in program.functions if not (_is_ours(program.entry) and _is_ours(f))}
    if not doubted:
        return
    sites = list(program.sites())
    assignments = [site for site in sites if isinstance(site.statement, numba_ir.assign_types)]
    assignments = [site for site in assignments if _may_hold_integers(_target(site))]
    flow = _Flow(program, sites)
    lowered = flow.reach(_target(site) for site in assignments if _lowers(site))
    sources = [_target(site) for site in assignments if _falls(site, lowered)]
    if not (falling := flow.reach([*sources, *flow.past_cycles(lowered)])):
        return
    for site in sites:
        for array, index in _indexings(site) if site.function in doubted else ():
            # A negative index counts from a length, which may be falling.
            if index in falling or (array in falling and index in lowered):
                yield site.statement


def _is_ours(function: Procedure) -> bool:
    return function.func_ir.loc.filename.startswith(PACKAGE_FOLDER)


def _lowers(site: Site) -> bool:
    value = site.function.value(site.statement.target)
    return _operation(site)[0] is operator.sub if value is UNKNOWN else _has_negatives(value)


def _has_negatives(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_negatives, value))
    if isinstance(value, range | slice):
        return _has_negatives((value.start, value.stop, value.step))
    is_signed = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i"
    return (is_signed or isinstance(value, int)) and bool(np.any(value < 0))


def _falls(site: Site, lowered: set[Node]) -> bool:
    function, (called, operands) = site.function, _operation(site)

    def varies(operand: Variable) -> bool:
        return function.value(operand) is UNKNOWN

    if called is operator.sub:
        return varies(operands[1])
    if called is range:  # whose counter is a multiple of its step
        return any((function, step.name) in lowered for step in operands[2:])
    if called is operator.mul or called is operator.xor:
        pairs = operands, operands[::-1]
        return any((function, a.name) in lowered and varies(b) for a, b in pairs)
    if called is operator.getitem:  # the length of a slice falls as its start rises
        is_view = function.memory(operands[0]) and function.memory(site.statement.target)
        index = function.type(operands[1])
        parts = index if isinstance(index, types.BaseTuple) else [index]
        return bool(is_view) and any(isinstance(part, types.SliceType) for part in parts)
    return any(called is f for f in (operator.neg, operator.invert, abs)) and varies(operands[0])


def _is_opaque(site: Site) -> bool:
    """Tell whether LLVM cannot see past `site`: a mask, a remainder, or a shuffle and its kin."""
    function, (called, operands) = site.function, _operation(site)
    if called is operator.and_:
        return any(type(mask := function.value(v)) is int and mask >= 0 for v in operands)
    callees = (getattr(i, "callee", None) for i in function.instructions[id(site.statement)])
    is_hardware = any(
        isinstance(callee, ir.InlineAsm) or getattr(callee, "name", "").startswith("llvm.nvvm.")
        for callee in callees
    )
    return called is operator.mod or (is_hardware and not function.memory(site.statement.target))


def _operation(site: Site) -> tuple[Any, list[Variable]]:
    statement = site.statement
    if node := expression(statement, "binop", "inplace_binop"):
        return node.fn if node.op == "binop" else node.immutable_fn, [node.lhs, node.rhs]
    if node := expression(statement, "unary"):
        return node.fn, [node.value]
    if node := expression(statement, "getitem"):
        return operator.getitem, [node.value, node.index]
    if (node := expression(statement, "call")) and node.args and not node.vararg:
        return site.function.function(node), list(node.args)
    return None, []


def _target(site: Site) -> Node:
    return site.function, site.statement.target.name


def _indexings(site: Site) -> Iterator[tuple[Node, Node]]:
    """Yield each array of a statement with its index, which in a call comes right after it."""
    function, statement = site.function, site.statement
    pairs: Iterable[tuple[Variable, Any]] = ()
    if isinstance(statement, _SET_ITEM):
        pairs = [(statement.target, getattr(statement, "index_var", statement.index))]
    elif node := expression(statement, "getitem", "static_getitem"):
        pairs = [(node.value, node.index if node.op == "getitem" else node.index_var)]
    elif call := expression(statement, "call"):
        pairs = itertools.pairwise([call.func, *call.args])
        if call.kws or call.vararg:
            named = [value for name, value in call.kws if name in _INDEX_NAMES]
            unplaced = [*named, *filter(None, [call.vararg])]
            pairs = [*pairs, *((a, i) for a in function.operands(statement) for i in unplaced)]
    for array, index in pairs:
        if index is not None and function.memory(array):
            yield (function, array.name), (function, index.name)


class _Flow:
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
            if (node := pending.pop()) not in found and _may_hold_integers(node):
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

    def _join(self, function: Procedure, sources: Iterable[Variable], target: Node) -> None:
        for source in sources:
            self._edges[function, source.name].append(target)

    def _add_statement(self, site: Site) -> None:
        function, statement = site.function, site.statement
        is_assignment = isinstance(statement, numba_ir.assign_types)
        if is_assignment and not (
            expression(statement, "call") or _may_hold_integers(_target(site))
        ):
            return
        operands, accesses = function.operands(statement), uses(function, statement)
        for operation, variable, part in accesses:
            elements = _elements(function.memory(variable)[part])
            if operation is not Operation.LOAD:  # LLVM may hand what is stored to a later load
                stored = operands if is_assignment else [statement.value]
                self._join(function, (v for v in stored if not function.memory(v)), elements)
            elif is_assignment:
                self._edges[elements].append(_target(site))
            else:
                self._edges[elements] += map(_elements, function.memory(statement.target))
        is_element = accesses and expression(statement, "getitem", "static_getitem")
        if is_assignment and not is_element and not _is_opaque(site):
            self._join(function, operands, _target(site))

    def _add_call(self, site: Site, callee: Procedure) -> None:
        function, is_direct = site.function, _is_direct(site)
        for parameter in callee.parameters:
            operands = function.operands(site.statement)
            given = site.passed_for(callee, parameter) if is_direct else operands
            self._join(function, given, (callee, parameter.target.name))
        if isinstance(site.statement, numba_ir.assign_types) and not _is_opaque(site):
            self._join(callee, callee.results, _target(site))


def _is_direct(site: Site) -> bool:
    """One of ours, such as a collective, may hand its operands on in any order."""
    call = expression(site.statement, "call")
    return bool(call) and isinstance(site.function.type(call.func), types.Dispatcher)


def _elements(memory: types.Type) -> types.Type:
    item = getattr(memory, "dtype", memory)
    return getattr(item, "plain", item)


def _may_hold_integers(node: Node) -> bool:
    held = node if isinstance(node, types.Type) else node[0].form.descriptor.typemap.get(node[1])
    return not isinstance(held, _NO_INDEX)
