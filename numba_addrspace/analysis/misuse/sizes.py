"""The shapes of allocations, and the limits on static memory."""

import itertools
import math
import numbers
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import numba_ir, parse_dtype
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.analysis.statements import Statement, argument, expression
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.lowering.copy import bulk
from numba_addrspace.lowering.ptx.primitives import WINDOWS
from numba_addrspace.types import AddressSpace, CUDAArray, Location, Misuse
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.hardware import limit
from numba_addrspace.types.structure import as_items

SHARED, CONSTANT, LOCAL = AddressSpace.SHARED, AddressSpace.CONSTANT, AddressSpace.LOCAL
_OWNERS = {SHARED: "a block on sm_{}{}", CONSTANT: "a kernel", LOCAL: "a thread"}
_FIXES = {
    SHARED: "use smaller or fewer shared arrays",
    CONSTANT: "pass the table to the kernel as an argument",
    LOCAL: "use smaller local arrays, or a slice of a global one for each thread",
}
_DECLARATION = re.compile(
    r"\.(?P<space>shared|const|local) +\.align \d+ \.[bfsu](?P<bits>\d+)\s+"
    r"(?P<symbol>[\w$]+)(?:\[(?P<count>\d+)\])?\s*[;=]"
)
_MOST_NAMED = 4
# A callee's array may be dead in the kernel. Up to this many times the limit, we wait and see.
# More would make a refusal slow, since Numba spells a table out at about 6 s a megabyte.
_CALLEE_SLACK = 8


class _Static(NamedTuple):
    name: str
    nbytes: int
    place: Location | None


def faults(
    body: Body, cc: tuple[int, int], *, is_kernel: bool
) -> Iterator[tuple[Statement, Misuse]]:
    """Yield each array that is wrong in itself, while types are being inferred."""
    return _faults(body, cc, slack=1 if is_kernel else _CALLEE_SLACK)


def oversized(program: Program, cc: tuple[int, int]) -> Iterator[tuple[Site, Misuse]]:
    """Yield each array that `faults` has left until its callers are known."""
    for function in program.functions:
        held = itertools.product(function.memory_types, _OWNERS)
        if any(_is_in(m, space) and _nbytes(m) > limit(space, cc) for m, space in held):
            for statement, found in _faults(function, cc, slack=1):
                yield program.site_of(function, statement), found


def _faults(body: Body, cc: tuple[int, int], slack: int) -> Iterator[tuple[Statement, Misuse]]:
    for statement, function in body.calls:
        is_typed = isinstance(body.type(statement.target), CUDAArray)
        space = space_allocated_by(function, typed_only=not is_typed)
        shape = argument(statement.value, 0, "shape")
        if (
            space is not None
            and shape is not None
            and (found := _shape(body, statement, space, cc, slack))
        ):
            yield statement, found.named(body.result_name(statement))
    yield from _large_tables(body, cc, slack)


def _shape(
    body: Body, statement: Statement, space: AddressSpace, cc: tuple[int, int], slack: int
) -> Misuse | None:
    variable = argument(statement.value, 0, "shape")
    array = f"{Misuse.ARRAY}, a {space.name} array,"
    held, value = body.type(variable), body.value(variable)
    items = as_items(held)
    if held is not None and all(isinstance(item, types.IntegerLiteral) for item in items):
        extents = tuple(item.literal_value for item in items)
    elif held is not None and all(isinstance(item, types.Integer) for item in items):
        fix = "build it from literals, globals, static shapes or parameters marked `nas.constexpr`"
        dynamic = ", or use nas.shared.dynamic" if space is SHARED else ""
        return Misuse(f"the shape of {array} is not a constant", fix + dynamic)
    elif held is not None:
        return Misuse(f"the shape of {array} is {held}", "give it an integer or a tuple of them")
    else:  # inference stopped short, as it does at an integer of more than 64 bits
        extents = value if isinstance(value, tuple) else (value,)
        if value is UNKNOWN or not all(isinstance(n, numbers.Integral) for n in extents):
            return None

    if min(extents, default=1) < 0:
        return Misuse(f"{array} has the negative shape {extents}", "make each extent positive")
    if 0 in extents and (space is LOCAL or len(extents) > 1):
        fix = "make each extent positive; only a shape of 0 means dynamic shared memory"
        return Misuse(f"{array} has the empty shape {extents}", fix)
    dtype = (
        parse_dtype(body.type(given)) if (given := argument(statement.value, 1, "dtype")) else None
    )
    nbytes = math.prod(extents) * (1 if dtype is None else itemsize(dtype))
    if nbytes > slack * limit(space, cc) and branches.counts(body, statement):
        return _too_large(
            f"{array} {'needs at least' if dtype is None else 'needs'}", nbytes, space, cc
        )
    return None


def _large_tables(
    body: Body, cc: tuple[int, int], slack: int
) -> Iterator[tuple[Statement, Misuse]]:
    """Yield each use of a table that cannot fit, before Numba spells it out byte by byte."""
    for name, (assignment, *_) in list(body.assignments.items()):
        nbytes = max(
            (_nbytes(m) for m in body.memory(assignment.target) if _is_in(m, CONSTANT)), default=0
        )
        if nbytes <= slack * limit(CONSTANT, cc):
            continue
        for statement in body.readers[name]:
            if not _folds(body, statement) and branches.counts(body, statement):
                found = _too_large(f"{Misuse.ARRAY}, a CONSTANT array, needs", nbytes, CONSTANT, cc)
                yield statement, found.named(body.spell(assignment.target))


def _folds(body: Body, statement: Statement) -> bool:
    """Tell whether `statement` may leave its table unneeded, as `TABLE.size` and `TABLE[0]` do."""
    if not isinstance(statement, numba_ir.assign_types):
        return False
    is_copy = isinstance(statement.value, numba_ir.var_types)
    value = body.value(statement.target)
    return is_copy or not (value is UNKNOWN or isinstance(value, np.ndarray))


def excess(modules: list[ir.Module], ptx: str, cc: tuple[int, int]) -> Iterator[Misuse]:
    """Yield each space whose arrays do not fit together. Those that NVVM dropped take no room."""
    declarations = list(_DECLARATION.finditer(ptx))
    for space in (SHARED, CONSTANT, LOCAL):
        own = [match for match in declarations if match["space"] == WINDOWS[space]]
        if sum(map(_declared_bytes, own)) <= limit(space, cc):
            continue
        if space is not LOCAL:  # each module of a debug build declares them again, used or not
            mentioned = set(re.findall(r"[\w$]+", _DECLARATION.sub("", ptx)))
            own = [
                *{match["symbol"]: match for match in own if match["symbol"] in mentioned}.values()
            ]
        nbytes = sum(map(_declared_bytes, own))
        if nbytes > limit(space, cc):
            program = Program(modules, is_kernel=True)
            arrays = sorted(dict.fromkeys(_statics(program, space)), key=lambda a: -a.nbytes)
            named = [f"`{a.name}` ({a.nbytes} bytes{_line(a.place)})" for a in arrays[:_MOST_NAMED]]
            listed = ", ".join(named + ["and more"] * (len(arrays) > _MOST_NAMED))
            found = _too_large(f"the {space.name} arrays {listed} together need", nbytes, space, cc)
            for ring in (match for match in own if match["symbol"] == bulk.RING):
                saving = f"method='async', since bulk copies take {_declared_bytes(ring)} bytes"
                found = Misuse(found.problem, f"{found.fix}, or {saving}")
            yield found.at(*(a.place for a in arrays[:1] if a.place))


def _declared_bytes(declaration: re.Match[str]) -> int:
    return int(declaration["count"] or 1) * int(declaration["bits"]) // 8


def _statics(program: Program, space: AddressSpace) -> Iterator[_Static]:
    tables: dict[int, _Static] = {}  # each is named once, at its first use
    for site in program.sites():
        function, statement = site.function, site.statement
        if not isinstance(statement, numba_ir.assign_types):
            continue
        if not _is_in(array := function.type(statement.target), space):
            continue
        if space is not CONSTANT:
            call = expression(statement, "call")
            if call and space_allocated_by(function.function(call), typed_only=False):
                yield _Static(function.result_name(statement), _nbytes(array), site.location)
        elif isinstance(table := function.value(statement.target), np.ndarray):
            static = _Static(function.spell(statement.target), table.nbytes, site.location)
            yield tables.setdefault(table.ctypes.data, static)


def _line(place: Location | None) -> str:
    return f", line {place.line}" if place else ""


def _too_large(subject: str, nbytes: int, space: AddressSpace, cc: tuple[int, int]) -> Misuse:
    owner = _OWNERS[space].format(*cc)
    problem = f"{subject} {nbytes} bytes, and the limit for {owner} is {limit(space, cc)}"
    return Misuse(problem, _FIXES[space])


def _is_in(array: types.Type | None, space: AddressSpace) -> bool:
    return isinstance(array, CUDAArray) and array.addrspace is space and array.shape is not None


def _nbytes(array: CUDAArray) -> int:
    return math.prod(array.shape or ()) * itemsize(array.dtype)
