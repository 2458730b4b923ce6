"""The accesses of a lowered statement: those that it spells out, and those of an intrinsic."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir
from numba import types

from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.analysis.statements import expression
from numba_addrspace.analysis.uses import Use, uses
from numba_addrspace.types import AddressSpace, Operation, space_of

_OPERATIONS = {"load": Operation.LOAD, "store": Operation.STORE}


class ArrayAccess(NamedTuple):
    use: Use
    is_generic: bool


def accesses(site: Site) -> list[ArrayAccess]:
    """Return what the statement at `site` does with arrays and records."""
    function, statement = site.function, site.statement
    if spelled := uses(function, statement):
        is_hinted = spelled[0].operation is Operation.HINT  # so it is global, whatever its type
        spaces = (space_of(function.memory(use.variable)[use.part]) for use in spelled)
        return [
            ArrayAccess(use, space is AddressSpace.GENERIC and not is_hinted)
            for use, space in zip(spelled, spaces, strict=True)
        ]
    return list(dict.fromkeys(_emitted(site))) if expression(statement, "call") else []


def accesses_through(
    program: Program, route: Sequence[Site]
) -> Iterator[tuple[Sequence[Site], ArrayAccess]]:
    """Yield the accesses at the start of `route`, and those that Numba's Python makes for it."""
    yield from ((route, access) for access in accesses(route[0]))
    for callee in program.callees.get(route[0], []):
        if callee.is_numbas and all(site.function is not callee for site in route):
            for position in range(len(callee.statements)):
                yield from accesses_through(program, [Site(callee, position), *route])


def _emitted(site: Site) -> Iterator[ArrayAccess]:
    """Match each access that a call was lowered to with the operands that it may be to."""
    function = site.function
    operands = {}
    for variable in function.operands(site.statement):
        if isinstance(held := function.held(variable), types.Array | types.Record):
            operands[variable] = space_of(held)

    for instruction in function.instructions.get(id(site.statement), []) if operands else []:
        pointer = instruction.operands[1 if isinstance(instruction, ir.StoreInstr) else 0]
        if isinstance(instruction, ir.CallInstr) or _is_own(pointer):
            continue
        space = AddressSpace(pointer.type.addrspace)
        matching = [variable for variable in operands if operands[variable].of_pointers is space]
        # Where the array is in doubt, as a fresh copy is, a load is what accuses none of misuse.
        is_certain = len(matching) == 1 and space is not AddressSpace.GENERIC
        operation = _OPERATIONS.get(instruction.opname if is_certain else "load", Operation.ATOMIC)
        for variable in matching or operands:
            is_peers = operands[variable] is AddressSpace.CLUSTER
            is_generic = space is AddressSpace.GENERIC and not is_peers
            yield ArrayAccess(Use(operation, variable), is_generic)


def _is_own(pointer: ir.Value) -> bool:
    """Tell whether `pointer` is to a temporary or a symbol, and so into no array."""
    while isinstance(pointer, ir.GEPInstr | ir.CastInstr):
        pointer = pointer.operands[0]
    return isinstance(pointer, ir.AllocaInstr | ir.GlobalValue | ir.Constant)
