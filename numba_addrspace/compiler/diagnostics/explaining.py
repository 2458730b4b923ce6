"""Where a failure is put into a few lines: once, as it leaves the outermost typed compile.

Below that, errors stay Numba's, since type inference reads them and tries other overloads.
"""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NoReturn

from numba import cuda

from numba_addrspace._numba import CoreForceLiteralArg, ForceLiteralArg, seams
from numba_addrspace._numba.failure_sites import NvvmError, failure_sites, frames_of
from numba_addrspace._numba.library import has_linked_files
from numba_addrspace.compiler.diagnostics import (
    call_diagnoses,
    function_diagnoses,
    item_diagnoses,
    name_diagnoses,
)
from numba_addrspace.compiler.diagnostics.evidence import Evidence, is_an_extensions_own
from numba_addrspace.compiler.diagnostics.link_diagnoses import HOST_SYMBOL, diagnose_link
from numba_addrspace.compiler.diagnostics.wording import complaint, full_text
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import specialisation_of
from numba_addrspace.types import AddressSpaceError, Misuse
from numba_addrspace.types.errors import CompileError, ShortTraceback

# The first that recognises a failure explains it.
_DIAGNOSES: list[Callable[[Evidence], Misuse | None]] = [
    function_diagnoses.recursion,
    function_diagnoses.parameters,
    function_diagnoses.raising,
    function_diagnoses.unassigned,
    item_diagnoses.expression_of_arrays,
    function_diagnoses.two_types,
    call_diagnoses.printing,
    function_diagnoses.syntax,
    name_diagnoses.global_value,
    item_diagnoses.container,
    call_diagnoses.string,
    name_diagnoses.attribute,
    name_diagnoses.launch,
    item_diagnoses.iteration,
    item_diagnoses.item,
    call_diagnoses.operation,
    call_diagnoses.call,
    call_diagnoses.condition,
]
_NOT_THE_KERNELS = MemoryError, OSError, Warning  # a filter has made the last an error
_CALLS_THE_HOST = re.compile(rf"^\.extern \.func\b[^;]*?\b{HOST_SYMBOL}", re.MULTILINE)


def diagnose(error: Exception, *, is_kernel: bool) -> Misuse:
    """Return what to say of a failure within a pipeline."""
    failure = Evidence(error, is_kernel=is_kernel)
    found = next(filter(None, (diagnosis(failure) for diagnosis in _DIAGNOSES)), None)
    found = found or Misuse(
        f"cannot compile this{': ' * bool(failure.reason)}{failure.reason}",
        "write it with numbers, tuples, arrays and device functions; "
        "the error's `details` has all that Numba said",
    )
    return dataclasses.replace(found, places=tuple(dict.fromkeys(found.places or failure.places)))


def _raise(found: Misuse, error: Exception) -> NoReturn:
    short = CompileError.in_place_of(error, str(found), full_text(error))
    raise short from (error if cuda.config.FULL_TRACEBACKS else None)


@seams.run_pipeline
def _explain_failure(stock: Callable[..., Any], pipeline: Any, function: Any) -> Any:
    requested = unit.requested()
    if unit.compiling() or not requested.typed:
        return stock(pipeline, function)
    try:
        return stock(pipeline, function)
    except _NOT_THE_KERNELS:
        raise
    except AddressSpaceError as error:
        refusal = requested.refusal
        if refusal is None or refusal.cause is None or refusal.headline not in str(error):
            raise
        raise _with_cause(refusal, refusal.cause).error() from None
    except Exception as error:
        is_request = isinstance(error, ForceLiteralArg | CoreForceLiteralArg)
        if is_an_extensions_own(error) or (is_request and not requested.is_kernel):
            raise
        _raise(diagnose(error, is_kernel=requested.is_kernel), error)


def _with_cause(refusal: Misuse, cause: Exception) -> Misuse:
    """Add why a function that a `nas.*` call was given did not compile."""
    if not failure_sites(cause):
        return dataclasses.replace(refusal, problem=f"{refusal.problem}: {complaint(cause)}")
    inner = diagnose(cause, is_kernel=False)
    return dataclasses.replace(inner, problem=f"{refusal.headline}: {inner.headline}").at(
        *refusal.places
    )


def _is_typed(library: Any) -> bool:
    first = next(iter(getattr(library, "modules", ())), None)
    return getattr(specialisation_of(first), "typed", False)


@seams.compile_to_ptx
def _explain_nvvm(stock: Callable[..., Any], library: Any, *args: Any, **options: Any) -> Any:
    try:
        return stock(library, *args, **options)
    except NvvmError as error:
        if isinstance(error, CompileError) or not _is_typed(library):
            raise
        _raise(diagnose_link(library, error), error)


@seams.link_cubin
def _explain_link(stock: Callable[..., Any], library: Any, cc: Any = None) -> Any:
    try:
        return stock(library, cc)
    except Exception as error:  # each linker that cuda.core may choose has a class of its own
        is_linkers = any(f.f_code.co_name == "complete" for f in frames_of(error))
        if not (is_linkers and _is_typed(library)):
            raise
        _raise(diagnose_link(library, error), error)


@seams.build_kernel
def _link_early(stock: Callable[..., None], kernel: Any, *args: Any, **options: Any) -> None:
    """The emulator never links, and would take a missing function for a limit of its own."""
    with ShortTraceback():
        stock(kernel, *args, **options)
        is_alone = _is_typed(library := kernel.library) and not has_linked_files(library)
        if is_alone and _CALLS_THE_HOST.search(library.get_asm_str()):
            library.get_cubin()


@seams.compile_kernel
def _shorten_traceback(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    with ShortTraceback():
        return stock(dispatcher, sig)
