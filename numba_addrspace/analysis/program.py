"""A kernel and all that it calls, once they are lowered."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from llvmlite import ir
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.places import Dataflow
from numba_addrspace.analysis.statements import Statement, Variable, argument, expression
from numba_addrspace.lowering.core.specialisations import (
    Specialisation,
    location_of,
    specialisation_of,
    statement_of,
)
from numba_addrspace.types import Location, Operation, misuse
from numba_addrspace.types.structure import memory_in


class Procedure(Dataflow):
    """A specialisation, with each statement's LLVM instructions that reach memory or call."""

    def __init__(self, specialisation: Specialisation, module: ir.Module) -> None:
        descriptor = specialisation.descriptor
        super().__init__(specialisation.func_ir, descriptor.typemap, descriptor.calltypes)
        self.specialisation, self.module = specialisation, module
        self.is_numbas = location_of(specialisation.func_ir) is None  # as `a.sum()`'s body is
        held = set(specialisation.descriptor.typemap.values())
        self.memory_types = {memory for numba_type in held for memory in memory_in(numba_type)}
        self.instructions: dict[int, list[ir.Instruction]] = defaultdict(list)
        reaching = (ir.CallInstr, ir.LoadInstr, ir.StoreInstr, ir.AtomicRMW, ir.CmpXchg)
        for function in module.functions:
            for block in function.blocks:
                for instruction in block.instructions:
                    if isinstance(instruction, reaching):
                        self.instructions[id(statement_of(instruction))].append(instruction)

    @functools.cached_property
    def parameters(self) -> list[Statement]:
        """The assignments that take in the arguments."""
        assignments = (a for own in self.assignments.values() for a in own)
        return [a for a in assignments if isinstance(a.value, numba_ir.arg_types)]

    @functools.cached_property
    def results(self) -> list[Variable]:
        """The variables that are returned."""
        return [s.value for s in self.statements if isinstance(s, numba_ir.return_types)]


class Site(NamedTuple):
    """A statement of a function. Numba's statements compare by content, and sites by identity."""

    function: Procedure
    position: int

    @property
    def statement(self) -> Statement:
        return self.function.statements[self.position]

    @property
    def location(self) -> Location | None:
        return location_of(self.statement)

    def passed_for(self, callee: Procedure, parameter: Statement) -> list[Variable]:
        """Return the operands of this call that one of the parameters of `callee` may get."""
        call, wanted = expression(self.statement, "call"), parameter.value
        if not call or isinstance(self.function.type(call.func), types.BoundFunction):
            return self.function.operands(self.statement)
        spread, code = [call.vararg] if call.vararg else [], callee.func_ir.func_id.code
        if code.co_flags & inspect.CO_VARARGS and wanted.index == code.co_argcount:
            return [*call.args[wanted.index :], *spread]
        return [given] if (given := argument(call, wanted.index, wanted.name)) else spread


class Program:
    """The call graph of `modules`, whose first is the entry."""

    def __init__(self, modules: Iterable[ir.Module], *, is_kernel: bool) -> None:
        pairs = ((specialisation_of(module), module) for module in dict.fromkeys(modules))
        self.functions = [Procedure(found, module) for found, module in pairs if found]
        self.entry, self.is_kernel = self.functions[0], is_kernel

        self.forbidding = functools.cache(self._forbidding)

        by_symbol = {f.specialisation.descriptor.llvm_func_name: f for f in self.functions}
        self.callees: dict[Site, list[Procedure]] = defaultdict(list)
        self.callers: dict[Procedure, list[Site]] = defaultdict(list)
        for site in self.sites():
            for instruction in site.function.instructions.get(id(site.statement), []):
                symbol = getattr(getattr(instruction, "callee", None), "name", None)
                if (callee := by_symbol.get(symbol)) and callee not in self.callees[site]:
                    self.callees[site].append(callee)
                    self.callers[callee].append(site)

    def _forbidding(self, operation: Operation) -> set[types.Type]:
        """Return the array and record types of the program that do not allow `operation`."""
        return {t for f in self.functions for t in f.memory_types if misuse(operation, t)}

    def sites(self) -> Iterator[Site]:
        """Yield every statement of every function."""
        for function in self.functions:
            yield from (Site(function, position) for position in range(len(function.statements)))

    def site_of(self, function: Procedure, statement: Statement) -> Site:
        """Return the site of one of the statements of `function`."""
        return self._sites[function, id(statement)]

    @functools.cached_property
    def _sites(self) -> dict[tuple[Procedure, int], Site]:
        return {(site.function, id(site.statement)): site for site in self.sites()}


def places(route: Iterable[Site]) -> tuple[Location, ...]:
    """Return the lines of `route` that a user wrote."""
    return tuple(location for site in route if (location := site.location))
