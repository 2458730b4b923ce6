"""Local arrays that are in memory, and the index that put each there.

Registers cannot be indexed, so an array stays in them only if every index is a constant once loops
are unrolled. The SASS shows which accesses are to blame: their address is not a fixed offset from
the stack pointer.
"""

import enum
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.flow import Value, steps, trace
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import SET_ITEM, Variable, argument, expression, index_of
from numba_addrspace.device import unroll
from numba_addrspace.inspection.advice.findings import Finding, also_on, finding, lines
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.inspection.advice.quoting import name_of, quote_index
from numba_addrspace.inspection.attribution import Attributed
from numba_addrspace.types import AddressSpace, Location

_FIXED_ADDRESS = re.compile(r"\[R1(?:\+-?0x\w+)?\]")
COST = 8  # of an access, in plain instructions
_MOST_SELECTED, _MOST_UNROLLED = 16, 128  # elements
_DEEPEST = 10  # of the operations in an index
_COUNTERS = enumerate, np.ndenumerate
_IN_SHARED = "give each thread a column of a shared array, as in `{}[k, cuda.threadIdx.x]`"


class _Why(enum.IntEnum):
    """Why an address is not a constant. The greatest is the one to tell of."""

    CONSTANT = 0  # but the array is reached through a pointer
    LONG_LOOP = 1
    ITERATOR = 2
    CHOICE = 3
    OPEN_LOOP = 4
    DATA = 5


class _Culprit(NamedTuple):
    why: _Why
    place: Location
    subscript: str | None


def is_local(each: Attributed) -> bool:
    """Tell whether an instruction loads or stores local memory."""
    return each.instruction.family in ("LDL", "STL")


def has_fixed_address(each: Attributed) -> bool:
    """Tell whether it does so at a fixed place in the frame, as a spill does."""
    return bool(_FIXED_ADDRESS.search(each.instruction.operands))


def local_arrays(code: MachineCode) -> Iterator[Finding]:
    """Yield one for each array, or for each set of arrays that a variable chooses from."""
    by_site = defaultdict(list)
    for each in filter(is_local, code.instructions):
        if each.site:
            by_site[each.site].append(each)

    culprits, costs = defaultdict(list), Counter[Site]()
    first_of: dict[Site, Site] = {}  # of the arrays that share a variable with each
    for site, instructions in by_site.items():
        for allocations, culprit in arrays_at(code.program, site):
            first = next((first_of[a] for a in allocations if a in first_of), allocations[0])
            first_of |= dict.fromkeys(allocations, first)
            costs[first] += COST * code.executions(instructions)
            if not all(map(has_fixed_address, instructions)):
                culprits[first].append(culprit)

    for allocation, found in culprits.items():
        worst = min(found, key=lambda culprit: (-culprit.why, culprit.place))
        message, fix = _explain(allocation, worst)
        message += also_on((each.place for each in found if each.why == worst.why), worst.place)
        yield finding("local", worst.place, costs[allocation], message, fix)


def arrays_at(program: Program, site: Site) -> Iterator[tuple[tuple[Site, ...], _Culprit]]:
    """Yield the allocations that each access of a statement may be to, and how it is indexed."""
    if not (place := site.location):
        return
    for (inner, *calls), (use, _) in accesses_through(program, [site]):
        allocations, views = dict[Site, None](), {site: None}
        for value, way in trace(
            program, Value(inner.function, use.variable, use.part, tuple(calls))
        ):
            for step in steps(program, value):
                if step.space is AddressSpace.LOCAL and step.site.location:
                    allocations[step.site] = None
                    views.update(dict.fromkeys(each.site for each in way))
        if allocations:
            culprits = [c for view in views if (c := _culprit(program, view))]
            fallback = _Culprit(_Why.CHOICE if len(allocations) > 1 else _Why.CONSTANT, place, None)
            worst = max([fallback, *culprits], key=lambda culprit: culprit.why)
            yield tuple(sorted(allocations, key=lambda each: each.position)), worst


def _culprit(program: Program, site: Site) -> _Culprit | None:
    body, statement = site.function, site.statement
    if site.location and expression(statement, "iternext"):
        return _Culprit(_Why.ITERATOR, site.location, None)
    access = expression(statement, "getitem", "static_getitem")
    access = statement if isinstance(statement, SET_ITEM) else access
    if not (access and site.location and isinstance(index := index_of(access), numba_ir.var_types)):
        return None
    return _Culprit(_why(program, body, index, ()), site.location, quote_index(body, index))


def _why(program: Program, body: Procedure, variable: Variable, above: tuple[object, ...]) -> _Why:
    """Tell what an integer depends on. `above` are the variables that it goes into."""
    if body.value(variable) is not UNKNOWN:
        return _Why.CONSTANT
    if (body, variable.name) in above or len(above) > _DEEPEST:
        return _Why.DATA

    def of(owner: Procedure, operands: list[Variable]) -> _Why:
        found = (_why(program, owner, each, (*above, (body, variable.name))) for each in operands)
        return max(found, default=_Why.DATA)

    node = body.definition(variable)
    if call := _loop_over(body, variable):
        if body.function(call) is not range:
            return _Why.OPEN_LOOP if body.function(call) is np.ndindex else _Why.DATA
        return _Why.LONG_LOOP if of(body, call.args) <= _Why.LONG_LOOP else _Why.OPEN_LOOP
    if expression(node, "static_getitem") and node.index == 0:  # perhaps the first of a pair
        pair = expression(body.definition(node.value), "exhaust_iter")
        call = _loop_over(body, pair.value) if pair else None
        return _Why.OPEN_LOOP if call and body.function(call) in _COUNTERS else _Why.DATA
    if isinstance(node, numba_ir.arg_types):
        (parameter,) = (each for each in body.parameters if each.value is node)
        given = (
            of(call.function, call.passed_for(body, parameter)) for call in program.callers[body]
        )
        return max(given, default=_Why.DATA)
    if expression(node, "binop", "unary", "build_tuple"):
        return of(body, node.list_vars())
    is_cast = expression(node, "call") and isinstance(body.type(node.func), types.NumberClass)
    return of(body, node.args) if is_cast else _Why.DATA


def _loop_over(body: Procedure, item: Variable) -> Any:
    """Return the call that a `for` takes `item` from, if it does, and past any `nas.unroll`."""
    iterable = body.iterated(item)
    call = expression(body.definition(iterable), "call") if iterable else None
    if call and body.function(call) is unroll:
        return expression(body.definition(argument(call, 0, "steps")), "call")
    return call


def _explain(allocation: Site, culprit: _Culprit) -> tuple[str, str]:
    body, statement = allocation.function, allocation.statement
    name = name_of(body, statement.target) or body.result_name(statement)
    size, index = _size(allocation), f"the index `{culprit.subscript}`"
    count = size or f"len({name})"
    loop = f"`for each in nas.unroll(range({count}))`"
    match culprit.why:
        case _Why.DATA:
            cause = f"{index} is known only at run time"
            fix = (
                f"visit every element in {loop}, and pick one with `cuda.selp(each == index, ...)`"
            )
        case _Why.OPEN_LOOP:
            cause = f"{index} comes from a loop whose length the compiler does not know"
            fix = f"run over the whole array in {loop}, and skip the spare steps with an `if`"
        case _Why.LONG_LOOP:
            cause = f"{index} comes from a loop that is not unrolled"
            fix = "put nas.unroll around the range of each loop over it"
        case _Why.ITERATOR:
            cause, fix = "a `for` steps through it with a pointer", f"index it in {loop}"
        case _Why.CHOICE:
            cause = "a variable chooses between it and another array at run time"
            fix = "copy the elements, in place of swapping or choosing the arrays"
        case _Why.CONSTANT:
            cause = "it is reached by a loop of Numba's own, or by a function that is not inlined"
            fix = f"index it yourself in {loop}, in a function that has forceinline=True"
    if size and size > (_MOST_SELECTED if culprit.why is _Why.DATA else _MOST_UNROLLED):
        fix = f"for {size} elements, {_IN_SHARED.format(name)}, if that fits"
    assert allocation.location
    where = lines([allocation.location], culprit.place.file)
    return f"the local array `{name}` of {where} is in memory, not registers, because {cause}", fix


def _size(allocation: Site) -> int | None:
    body, statement = allocation.function, allocation.statement
    shape = getattr(body.type(statement.target), "shape", None)
    if shape is None and (call := expression(statement, "call")):  # in a plain kernel
        shape = body.value(given) if (given := argument(call, 0, "shape")) else None
    extents = shape if isinstance(shape, tuple) else (shape,)
    return math.prod(extents) if all(isinstance(extent, int) for extent in extents) else None
