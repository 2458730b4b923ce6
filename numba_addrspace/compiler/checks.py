"""When each check for misuse runs. The checks themselves are in `analysis`."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numba import types

from numba_addrspace._numba import (
    CoreForceLiteralArg,
    ForceLiteralArg,
    NumbaError,
    current_flags,
    seams,
)
from numba_addrspace._numba.failure_sites import note_cause
from numba_addrspace._numba.library import target_of
from numba_addrspace.analysis import branches, negative_scales
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.misuse import atomic_operands, sizes, typing_faults
from numba_addrspace.analysis.misuse.whole_program import Found, misuses
from numba_addrspace.analysis.program import Program
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import links_typed_code, location_of
from numba_addrspace.lowering.link.index_masks import mask
from numba_addrspace.lowering.ptx.traps import trap_at
from numba_addrspace.types import AddressSpaceWarning, Misuse, space_of

Finding = tuple[Statement, Misuse]


def _refuse_first(body: Body, find: Callable[[Body], Iterable[Finding]]) -> None:
    for statement, found in find(body):
        if not branches.counts(body, statement, lambda test: True, past_loops=True):
            found = dataclasses.replace(found, may_be_skipped=True)
        unit.refuse(found.at(place) if (place := location_of(statement)) else found)


def _body(inferer: Any) -> Body:
    def type_of(name: str) -> types.Type | None:
        return inferer.typevars[name].type if name in inferer.typevars else None

    return Body(inferer.func_ir, type_of)


def _plain_faults(body: Body) -> Iterator[Finding]:
    """Yield the faults that are certain whether or not inference succeeds."""
    cc = getattr(current_flags(), "compute_capability", None)
    if cc is not None:
        yield from sizes.faults(body, cc, is_kernel=unit.current().is_kernel)
    yield from atomic_operands.bad_types(body, unit.current().typed)


class _Watched:
    """One of inference's constraints, and how it last failed. Numba's errors keep neither."""

    def __init__(self, constraint: Any) -> None:
        self._constraint, self.loc = constraint, constraint.loc
        self.error: Exception | None = None
        self.refusal: Misuse | None = None

    def __call__(self, inferer: Any) -> None:
        self.error = None
        try:
            self._constraint(inferer)
        except Exception as error:
            self.error, self.refusal = error, unit.current().refusal
            raise


def _causes(inferer: Any, failure: _Watched, body: Body) -> Iterator[Finding]:
    """Yield the misuse behind a failure of inference, if there is one."""
    typed = unit.current().typed
    failing = [statement for statement in body.statements if statement.loc == failure.loc]
    if failure.refusal is not None and failure.refusal.headline in str(failure.error):
        calls = [s for s in failing if expression(s, "call")] or failing
        yield from ((s, _from_caller(body, calls, failure.refusal)) for s in calls[:1])
    yield from _plain_faults(body)
    for statement in failing:
        found = typing_faults.explanations(body, statement, inferer.context, typed)
        yield from zip(itertools.repeat(statement), found)


def _from_caller(body: Body, calls: list[Statement], refusal: Misuse) -> Misuse:
    """Add what a caller knows: where the array is from, and its name if Numba's Python met it."""
    if refusal.memory is None:
        return refusal
    for operand in (operand for call in calls for operand in body.operands(call)):
        if any(space_of(memory) is space_of(refusal.memory) for memory in body.memory(operand)):
            if isinstance(body.type(operand), types.BoundFunction):
                operand = getattr(body.definition(operand), "value", operand)
            found = refusal if refusal.places else refusal.named(body.spell(operand))
            return typing_faults.blame(body, found, operand)
    return refusal


@seams.build_constraints
def _build_constraints(stock: Callable[..., None], inferer: Any) -> None:
    try:
        return stock(inferer)
    except NumbaError:
        _refuse_first(_body(inferer), _plain_faults)
        raise


@seams.propagate_types
def _propagate(stock: Callable[..., Any], inferer: Any, raise_errors: bool = True) -> Any:
    if not raise_errors:  # a first look, as for recursion
        return stock(inferer, raise_errors)
    network = inferer.constraints
    constraints = network.constraints
    watched = network.constraints = list(map(_Watched, constraints))
    try:
        stock(inferer, raise_errors)
    except (CoreForceLiteralArg, ForceLiteralArg):
        raise  # not a failure: Numba starts again with literals
    except Exception as error:  # some of stock's rules crash on a read-only array
        # Numba lets some errors through at once. Of the rest, it raises a copy of the first.
        failures = [w for w in watched if w.error is error] or [w for w in watched if w.error]
        for failure in failures[:1]:
            note_cause(error, failure.error)
            _refuse_first(_body(inferer), functools.partial(_causes, inferer, failure))
        raise
    finally:
        network.constraints = constraints
    return _refuse_first(_body(inferer), _plain_faults)


@seams.run_pipeline
def _check_program(stock: Callable[..., Any], pipeline: Any, function: Any) -> Any:
    requested = unit.requested()
    result = stock(pipeline, function)
    is_whole = requested.is_kernel or not unit.compiling()
    if is_whole and links_typed_code(result.library):
        requested.program = program = Program(result.library.modules, is_kernel=requested.is_kernel)
        cc = getattr(pipeline.state.flags, "compute_capability", None)
        for found in misuses(program, cc, on_every_path=requested.tolerant):
            unit.refuse(found.misuse)
        if requested.tolerant:
            _tolerate(misuses(program, cc))
        mask(result.library, negative_scales.indexing_statements(program))
    return result


def _tolerate(found: Iterable[Found]) -> None:
    """Warn of misuses that a test at run time may skip, and trap in a launch that reaches one."""
    for misuse, site in dict.fromkeys(found):
        if site:
            trap_at(site.function.module, site.statement, misuse.headline)
        message = f"the kernel must never reach this misuse: {misuse.error()}"
        file, line = next(iter(misuse.places), ("", 0))
        warnings.warn_explicit(message, AddressSpaceWarning, file, line)


def check_totals(library: Any) -> None:
    """Refuse a kernel whose static arrays do not fit together."""
    for found in sizes.excess(library.modules, library.get_asm_str(), target_of(library)):
        unit.refuse(found)
