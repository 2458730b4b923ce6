"""Which indices may hold a variable times a negative constant, once LLVM has simplified them.

`lowering/link/index_masks.py` says why that matters. LLVM inlines, unrolls and folds, so the answer
errs towards yes.

A value is *lowered* if it may be a negative constant, or have had one added: `-3`, `k - 3`. That
alone is harmless. It is *falling* if some variable may have a negative factor in it: `21 - 3 * t`,
`(k - 3) * t`, or `i` after a loop of `i -= 3`. So is whatever no rule here can vouch for: what
comes of a float, of a pointer, of an integer that wraps at 8 or 16 bits, or of a call that we
cannot read. A sum or product of positive constants is taken not to overflow 32 bits, unless
`constants.py` can work it out.

The fault needs an index that comes down to a constant less a multiple of one variable. In a user's
kernel any variable may turn into a constant. Our algorithms subtract only from values that do not,
such as a tile's start, and masks would cost their radix sort a tenth of its speed. So in their
kernels only a user's operator gets any. tests/algorithms/test_indices.py holds them to that.
"""

import enum
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import PACKAGE_FOLDER, numba_ir
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.integer_flow import (
    OTHER_NUMBERS,
    IntegerFlow,
    Node,
    elements,
    is_hardware,
    may_hold_integers,
    target,
)
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import SET_ITEM, Statement, Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.types.structure import unless_none

_INDEX_NAMES = "i", "j", "idx"  # among the parameters of `nas.*`
# These bring in no negative factor of their own, or else have a rule in `_falls`.
_READABLE = abs, divmod, enumerate, int, len, max, min, range, slice, zip, cuda.selp


def indexing_statements(program: Program) -> Iterator[Statement]:
    """Yield each statement that may work out a falling index."""
    doubted = {f for f in program.functions if not (_is_ours(program.entry) and _is_ours(f))}
    if not doubted:
        return
    sites = list(program.sites())
    assignments = [site for site in sites if isinstance(site.statement, numba_ir.assign_types)]
    assignments = [site for site in assignments if may_hold_integers(target(site))]
    flow = IntegerFlow(program, sites)
    operations = {site: site.function.operation(site.statement) for site in assignments}
    shifted = flow.reach(target(s) for s in assignments if operations[s][0] is operator.lshift)
    lowered = flow.reach(n for s in assignments for n in _lowered_by(s, *operations[s], shifted))
    sources = (
        target(site)
        for site in assignments
        if _falls(site, *operations[site], lowered) or _is_unreadable(site, program)
    )
    falling = flow.reach([OTHER_NUMBERS, *sources, *flow.past_cycles(lowered)])
    for site in sites:
        for array, index in _indexings(site) if site.function in doubted else ():
            # A negative index counts from a length, which may be falling.
            if index in falling or (array in falling and index in lowered):
                yield site.statement


def _is_ours(function: Procedure) -> bool:
    return function.func_ir.loc.filename.startswith(PACKAGE_FOLDER)


def _lowered_by(
    site: Site, called: Any, operands: list[Variable], shifted: set[Node]
) -> list[Node]:
    function, statement = site.function, site.statement
    if (value := function.value(statement.target)) is UNKNOWN:
        extends_sign = called is operator.rshift and (function, operands[0].name) in shifted
        return [target(site)] if called is operator.sub or extends_sign else []
    if _has_negatives(value):  # if it is a table, LLVM may fold a load from it
        return [target(site), *elements(*function.memory(statement.target))]
    return []


def _has_negatives(value: Any) -> bool:
    """A constant that does not fit an int32 may be negative as one."""
    if isinstance(value, tuple):
        return any(map(_has_negatives, value))
    if isinstance(value, range | slice):
        return _has_negatives((value.start, value.stop, value.step))
    if isinstance(value, enum.Enum):
        return _has_negatives(value.value)
    if isinstance(value, int):
        return not 0 <= value < 2**31
    if not isinstance(value, np.ndarray | np.generic):
        return False
    if value.dtype.names:
        fields: Any = value
        return any(_has_negatives(fields[name]) for name in value.dtype.names)
    is_integer = value.dtype.kind in "iu" and value.size
    return bool(is_integer) and _has_negatives((int(value.min()), int(value.max())))


def _falls(site: Site, called: Any, operands: list[Variable], lowered: set[Node]) -> bool:
    function = site.function

    def varies(operand: Variable) -> bool:
        return function.value(operand) is UNKNOWN

    def scales(operand: Variable, factor: Variable) -> bool:
        return (function, factor.name) in lowered and varies(operand)

    if called is operator.sub:
        return varies(operands[1])
    if called is range:  # whose counter is a multiple of its step
        return any((function, step.name) in lowered for step in operands[2:])
    if called is operator.mul or called is operator.xor:
        return scales(*operands) or scales(*operands[::-1])
    if called is operator.floordiv or called is divmod:
        return scales(*operands)
    if called is operator.getitem:  # the length of a slice falls as its start rises
        is_view = function.memory(operands[0]) and function.memory(site.statement.target)
        index = function.type(operands[1])
        parts = index if isinstance(index, types.BaseTuple) else [index]
        return bool(is_view) and any(isinstance(part, types.SliceType) for part in parts)
    return any(called is f for f in (operator.neg, operator.invert, abs)) and varies(operands[0])


def _is_unreadable(site: Site, program: Program) -> bool:
    function, statement = site.function, site.statement
    if function.value(statement.target) is not UNKNOWN:
        return False
    if function.type(statement.target) in (types.int8, types.int16):
        return True
    if item := expression(statement, "getitem", "static_getitem"):
        return _is_pointer(function, item.value)
    if not (call := expression(statement, "call")) or program.callees.get(site):
        return False
    called = function.function(call)
    return isinstance(called, np.ufunc) or not (
        isinstance(function.type(call.func), types.NumberClass)
        or (not call.vararg and any(called is known for known in _READABLE))
        or function.memory(statement.target)
        or uses(function, statement)
        or is_hardware(site)
    )


def _is_pointer(function: Procedure, variable: Variable) -> bool:
    return isinstance(unless_none(function.type(variable)), types.CPointer)


def _indexings(site: Site) -> Iterator[tuple[Node, Node]]:
    """Yield each array of a statement with its index, which in a call comes right after it."""
    function, statement = site.function, site.statement
    pairs: Iterable[tuple[Variable, Any]] = ()
    if isinstance(statement, SET_ITEM):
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
        if index is not None and (function.memory(array) or _is_pointer(function, array)):
            yield (function, array.name), (function, index.name)
