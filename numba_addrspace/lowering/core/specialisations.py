"""What each LLVM module and instruction was lowered from.

`lineinfo=True` would not do. It changes the build, and a device function may have been compiled
without it long before a kernel is reported on or emulated. These notes never reach the IR's text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numba
from llvmlite import ir
from numba import cuda

from numba_addrspace._numba import numba_ir, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import Location, Misuse, is_typed
from numba_addrspace.types.copies import CopyPlan

_SPECIALISATION, _STATEMENT = "_addrspace_specialisation", "_addrspace_statement"
_NUMBA = tuple(f"{Path(package.__file__).parent}/" for package in (numba, cuda))


@dataclass(frozen=True, eq=False)
class Specialisation:
    """One Python function, compiled for one set of argument types."""

    func_ir: Any
    descriptor: Any  # Numba's: the symbol, and the type of each variable
    library: Any
    typed: bool
    strict: bool
    architecture: tuple[int, int] | None  # the only one that it is good for
    is_tuned: bool
    is_ours: bool  # stock would not have compiled it so
    copies: list[tuple[Any, CopyPlan]] = field(default_factory=list)  # each with its statement
    # Each statement that makes a static array, with the shape and the size of an item.
    allocations: list[tuple[Any, tuple[int, ...], int]] = field(default_factory=list)


def specialisation_of(module: ir.Module | None) -> Specialisation | None:
    """Return what `module` was lowered from, unless it was made by hand or is not there."""
    return getattr(module, _SPECIALISATION, None)


def is_typed_module(module: ir.Module | None) -> bool:
    """Tell whether `module` holds a specialisation that stock would not have compiled."""
    specialisation = specialisation_of(module)
    return specialisation is not None and specialisation.is_ours


def links_typed_code(library: Any) -> bool:
    """Tell whether any module that `library` links is typed."""
    return any(map(is_typed_module, library.modules))


def statement_of(instruction: ir.Instruction) -> Any:
    """Return the Numba IR statement behind `instruction`, or None if it is glue."""
    return vars(instruction).get(_STATEMENT)


def note_statement(instruction: ir.Instruction, statement: Any) -> None:
    """Record which statement is behind `instruction`."""
    setattr(instruction, _STATEMENT, statement)


def statement_being_lowered(builder: ir.IRBuilder) -> Any:
    """Return the statement that `builder` is at."""
    return vars(builder).get(_STATEMENT)


def note_copy(builder: ir.IRBuilder, plan: CopyPlan) -> None:
    """Record how the statement that `builder` is at makes a copy."""
    if specialisation := specialisation_of(builder.module):
        specialisation.copies.append((statement_being_lowered(builder), plan))


def note_allocation(builder: ir.IRBuilder, shape: Sequence[int], itemsize: int) -> None:
    """Record the array that the statement which `builder` is at makes."""
    if specialisation := specialisation_of(builder.module):
        specialisation.allocations.append((statement_being_lowered(builder), (*shape,), itemsize))


def is_numbas(file: str) -> bool:
    """Tell whether `file` is part of Numba's own Python."""
    return file.startswith(_NUMBA)


def location_of(statement: Any) -> Location | None:
    """Return the line of a statement, unless it lies in Numba's own Python, as in `a.sum()`."""
    loc = getattr(statement, "loc", None)
    if not isinstance(loc, numba_ir.loc_types) or is_numbas(loc.filename):
        return None
    return Location(loc.filename, loc.line)


def refuse_at(statement: Any, misuse: Misuse) -> NoReturn:
    """Refuse a statement, with its line if the user wrote it."""
    unit.refuse(misuse.at(*filter(None, [location_of(statement)])))


@seams.begin_lowering
def _take_notes(stock: Callable[..., None], lower: Any) -> None:
    function = unit.current()
    is_ours = function.typed or is_typed(*set(lower.fndesc.typemap.values()))
    options = function.typed, function.strict, function.architecture
    origin = lower.func_ir, lower.fndesc, lower.library
    specialisation = Specialisation(*origin, *options, function.is_tuned, is_ours)
    setattr(lower.module, _SPECIALISATION, specialisation)
    seams.lower_statement.attach(lower, _note_and_lower)
    seams.insert_instruction.attach(lower.builder, _note_and_insert)
    stock(lower)


@seams.lower_body
def _note_architecture(stock: Callable[..., Any], lower: Any) -> Any:
    """A cast can come to depend on it, though typing did not."""
    result, noted = stock(lower), getattr(lower.module, _SPECIALISATION)
    setattr(lower.module, _SPECIALISATION, replace(noted, architecture=unit.current().architecture))
    return result


def _note_and_lower(stock: Callable[..., Any], lower: Any, statement: Any) -> Any:
    setattr(lower.builder, _STATEMENT, statement)
    return stock(lower, statement)


def _note_and_insert(stock: Callable[..., None], builder: Any, instruction: Any) -> None:
    note_statement(instruction, statement_being_lowered(builder))
    stock(builder, instruction)
