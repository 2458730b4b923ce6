"""Where an array came from: back through views, tuples, iterators, arguments and results.

A variable may hold several arrays, so a `Value` names one by its place among them. Most
expressions pass their operands' arrays on in order, and `_picks` has the rest.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.device import aligned, cast, cluster, const, shared
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.structure import memory_in, parts, unless_none

_IN_ORDER = (
    "build_tuple",
    "cast",
    "exhaust_iter",
    "getiter",
    "pair_first",
    "binop",
    "inplace_binop",
)
_PASSERS: tuple[Any, ...] = (cast, const.array_like, cuda.const.array_like, zip, enumerate, iter)
_PASSERS += (aligned, cluster.peer, np.nditer, np.ndenumerate)
_MAX_CALLS = 4  # that a value remembers. Beyond them, an argument may come from any caller.
_VIEW_METHODS = ("array.ravel", "array.reshape", "array.transpose", "array.view")


class Value(NamedTuple):
    """The `part`th array or record in a variable."""

    function: Procedure
    variable: Variable
    part: int = 0
    calls: tuple[Site, ...] = ()  # those known to be in progress, innermost first

    @property
    def type(self) -> types.Type:
        return self.function.memory(self.variable)[self.part]

    @property
    def space(self) -> AddressSpace:
        return space_of(self.type)


class Step(NamedTuple):
    """One way in which a value arises at `site`: from a `source`, or anew in a known `space`."""

    site: Site
    source: Value | None = None
    space: AddressSpace | None = None


def steps(program: Program, value: Value) -> Iterator[Step]:
    """Yield each way in which `value` arises."""
    for assignment in value.function.assignments.get(value.variable.name, []):
        yield from steps_at(program, value, program.site_of(value.function, assignment))


def steps_at(program: Program, value: Value, site: Site) -> Iterator[Step]:
    """Yield each way in which `value` arises by the assignment at `site`."""
    function, node = value.function, site.statement.value
    if isinstance(node, numba_ir.arg_types):
        yield from _arguments(program, value, site)
    elif value.part in function.new_parts(site.statement):
        yield Step(site, space=AddressSpace.LOCAL)
    elif space := _fresh_space(function, node):
        yield Step(site, space=space)
    elif not expression(node, "null") and not _is_none(function, node):
        yield from [Step(site, source) for source in _sources(program, value, site)] or [Step(site)]


def sources(program: Program, value: Value) -> list[Value]:
    """Return the values that `value` arises from."""
    return [step.source for step in steps(program, value) if step.source]


def trace(
    program: Program, start: Value, follow: Callable[[Value], bool] = lambda value: True
) -> Iterator[tuple[Value, tuple[Step, ...]]]:
    """Yield, nearest first, each value behind `start` and the way there, while `follow` agrees."""
    pending: deque[tuple[Value, tuple[Step, ...]]] = deque([(start, ())])
    seen = {start}
    while pending:
        value, way = pending.popleft()
        yield value, way
        for step in steps(program, value) if follow(value) else ():
            if step.source is not None and step.source not in seen:
                seen.add(step.source)
                pending.append((step.source, (*way, step)))


def _fresh_space(function: Procedure, node: Any) -> AddressSpace | None:
    """Return the space of an allocation or of a captured array, typed or not."""
    if expression(node, "call"):
        if (called := function.function(node)) is shared.dynamic:
            return AddressSpace.SHARED
        return space_allocated_by(called, typed_only=False)
    if expression(node, "getattr") and isinstance(function.type(node.value), types.Module):
        captured = getattr(function.type(node.value).pymod, node.attr)
    elif isinstance(node, numba_ir.global_types + numba_ir.freevar_types):
        captured = node.value
    else:
        return None
    is_on_device = hasattr(captured, "__cuda_array_interface__")
    return AddressSpace.GLOBAL if is_on_device else AddressSpace.CONSTANT


def _is_none(function: Procedure, node: Any) -> bool:
    """Tell whether this is the None side of an optional array."""
    operand = cast_.value if (cast_ := expression(node, "cast")) else node
    if isinstance(operand, numba_ir.var_types):
        return not function.memory(operand)
    return isinstance(node, numba_ir.const_types)


def _held(
    function: Procedure, variables: Sequence[Variable], calls: tuple[Site, ...]
) -> list[Value]:
    return [
        Value(function, variable, part, calls)
        for variable in variables
        for part in range(len(function.memory(variable)))
    ]


def _arguments(program: Program, value: Value, site: Site) -> Iterator[Step]:
    callee = value.function
    if callee is program.entry and not value.calls:
        yield Step(site, space=AddressSpace.GLOBAL if program.is_kernel else None)
    for call in value.calls[:1] or program.callers[callee]:
        given = passed_as(call, site, value.part)
        yield Step(call, given and given._replace(calls=value.calls[1:]))


def passed_as(call: Site, parameter: Site, part: int) -> Value | None:
    """Return what `call` passes as one array of the parameter that a callee takes in, if known."""
    callee = parameter.function
    wanted = [list(memory_in(argument)) for argument in callee.specialisation.descriptor.argtypes]
    position = sum(map(len, wanted[: parameter.statement.value.index])) + part
    dtypes = [getattr(memory, "dtype", None) for argument in wanted for memory in argument]
    given = _held(call.function, _passed(call, callee.func_ir.arg_names), ())
    fits = len(given) == len(dtypes) and (
        getattr(given[position].type, "dtype", None) == dtypes[position]
    )
    return given[position] if fits else None


def _passed(site: Site, parameters: Sequence[str]) -> list[Variable]:
    """Return the operands of a statement in the order of the parameters that they go to."""
    if not (call := expression(site.statement, "call")):
        return site.function.operands(site.statement)
    keywords = dict(call.kws)
    spread = [call.vararg] if call.vararg else []
    return [call.func, *call.args, *spread, *(keywords[p] for p in parameters if p in keywords)]


def _sources(program: Program, value: Value, site: Site) -> list[Value]:
    function, node = value.function, site.statement.value
    count = len(function.memory(value.variable))

    if original := expression(node, "inplace_binop") and function.original(site.statement, 0):
        return [Value(function, node.lhs, original.part, value.calls)]
    if isinstance(node, numba_ir.var_types) or expression(node, *_IN_ORDER):
        held = _held(function, function.operands(site.statement), value.calls)
        return [held[value.part]] if len(held) == count else []
    if expression(node, "getitem", "static_getitem", "getattr", "iternext"):
        picks = _picks(function.type(node.value), node, count)
        return [Value(function, node.value, part, value.calls) for part in picks[value.part]]
    if not expression(node, "call"):
        return []

    called, function_type = function.function(node), function.type(node.func)
    is_view = isinstance(called, str) and called in _VIEW_METHODS
    if (
        is_view
        or any(called is f for f in _PASSERS)
        or isinstance(function_type, types.NamedTupleClass)
    ):
        fields = getattr(
            getattr(function_type, "instance_class", None), "_fields", ("a", "ndarray")
        )
        held = _held(function, _passed(site, fields), value.calls)
        return [held[value.part]] if len(held) == count else []
    if site in value.calls:
        return []  # recursion adds nothing to what the outer call returns
    return [
        Value(callee, result, value.part, (site, *value.calls)[:_MAX_CALLS])
        for callee in program.callees.get(site, [])
        for result in callee.results
        if len(callee.memory(result)) == count
    ]


def _picks(owner: types.Type, node: Any, count: int) -> list[list[int]]:
    """Return, for each array in the result of `node`, the parts of `owner` that it may be."""
    owner = unless_none(owner)
    if node.op == "iternext":
        picks = _yielded(owner, 0)
    elif not isinstance(owner, types.BaseTuple):
        is_zeros = (
            node.op == "getattr" and node.attr == "imag" and owner.dtype not in types.complex_domain
        )
        picks = [[] if is_zeros else [0]] if any(True for _ in memory_in(owner)) else []
    elif node.op == "getitem":
        picks = _any_item(owner, 0)
    else:
        index = owner.fields.index(node.attr) if node.op == "getattr" else node.index
        chosen = _items(owner, 0)[index] if isinstance(index, slice) else [_items(owner, 0)[index]]
        picks = [[part] for item in chosen for part in item]
    return picks if len(picks) == count else [[]] * count


def _items(holder: types.Type, first: int) -> list[range]:
    """Return the parts that each item of `holder` takes up."""
    items = []
    for item in parts(holder):
        items.append(range(first, first := first + len(list(memory_in(item)))))
    return items


def _any_item(holder: types.Type, first: int) -> list[list[int]]:
    return [list(same_place) for same_place in zip(*_items(holder, first), strict=False)]


def _yielded(iterator: types.Type, first: int) -> list[list[int]]:
    if isinstance(iterator, types.UniTupleIter):
        return _any_item(iterator.container, first)
    if isinstance(iterator, types.ZipType | types.EnumerateType):
        sources = zip(parts(iterator), _items(iterator, first), strict=True)
        return [pick for source, item in sources for pick in _yielded(source, item.start)]
    yielded = memory_in(getattr(iterator, "yield_type", None))
    return [[first + offset] for offset, _ in enumerate(yielded)]
