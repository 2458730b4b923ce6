"""What ptxas does to `wgmma` and `setmaxnreg`, and tells only in a log that nobody sees.

It serialises products that it cannot prove independent, which keeps the results and costs much of
the speed. It may also ignore a budget of registers, or leave too few for one.
"""

import dataclasses
import math
import re
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba_addrspace._numba import seams
from numba_addrspace._numba.library import entry_of, has_cubin, is_debug_build, link_log_of
from numba_addrspace.compiler.cubin import registers
from numba_addrspace.compiler.diagnostics.evidence import definition_of
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import AddressSpaceWarning, Location, Misuse
from numba_addrspace.types.hardware import REGISTER_GRANULE, most_registers

_NOTE = "_addrspace_watch"
_REMARK = re.compile(r"\((C75\d\d)\)\s*(.*)")
_SERIALISED = "ptxas makes each `nas.mma` wait for the one before it, since"
_IGNORED = "ptxas ignores `nas.warpgroup.registers`, since"
_HAS_A_CALL = "the kernel has a call that is not inlined, such as a `print`"
_NO_CALLS = 'remove any `print`, and give device functions `inline="always"`'
_WAIT = "call `acc.wait()` first: `wait(n)` leaves the latest n products running"

# By ptxas's words, since its numbers are not documented. The first that matches counts.
_EXPLANATIONS = {
    r"serialized.*(Extern calls|function boundary)": (
        f"{_SERIALISED} {_HAS_A_CALL}",
        f"{_NO_CALLS}; keep `lto=True`",
    ),
    r"serialized.*insufficient register": (
        f"{_SERIALISED} there are too few registers for the products in flight",
        "use smaller fragments or fewer threads, or raise the budget by `nas.warpgroup.registers`",
    ),
    r"serialized.*reading accumulator": (
        f"{_SERIALISED} an accumulator is read while its product may be running",
        _WAIT,
    ),
    r"serialized.*defining": (
        f"{_SERIALISED} a fragment is computed or copied while a product that uses it is running",
        "compute each fragment before the first product of a batch, and keep it until the wait",
    ),
    r"serialized.*divergent": (
        f"{_SERIALISED} a product is under a condition that may differ within a warpgroup",
        "branch only on `nas.warpgroup.index()` and on values that the whole block shares",
    ),
    r"serialized": (
        f"{_SERIALISED} it cannot pair the products with their waits",
        "wait for each product on every path, in the branch that starts it",
    ),
    r"(arrive|fence) is injected": (
        "ptxas adds a fence before a `nas.mma`, since its registers change after the last one",
        "compute each fragment before the first product of a batch",
    ),
    r"wait\w* is injected": (
        "ptxas adds a wait for a `nas.mma`, since its result is used while it may be running",
        _WAIT,
    ),
    r"setmaxnreg.*compilation units": (
        f"{_IGNORED} the kernel is linked without LTO",
        "leave out `lto=False`, and link only code that is source or LTO IR",
    ),
    r"setmaxnreg.*extern": (
        f"{_IGNORED} {_HAS_A_CALL}",
        _NO_CALLS,
    ),
    r"setmaxnreg.*count at entry": (
        f"{_IGNORED} it cannot tell how many registers a thread starts with",
        "give the kernel `launch_bounds=(threads, 1)`",
    ),
    r"setmaxnreg.*ignored": (
        f"{_IGNORED} the code after it needs more registers than it leaves",
        "raise the smallest budget",
    ),
}

_needs_log = ContextVar("needs_log", default=False)


class _Watch(NamedTuple):
    """A library shares it with its variants and its twin, so each thing is said once."""

    name: str
    definition: Location
    entry_registers: int  # that its budgets take each thread to start with, or 0 if it has none
    said: set[str]


def explained(remark: str) -> Misuse | None:
    """Return a line of ptxas's log in our words, if it is about products or budgets."""
    if found := _REMARK.search(remark):
        for words, (problem, fix) in _EXPLANATIONS.items():
            if re.search(words, found[2]):
                return Misuse(f"{problem} ({found[1]})", fix)
    return None


def has_budgets(library: Any) -> bool:
    """Tell whether its warpgroups trade registers."""
    return "setmaxnreg." in library.get_asm_str()


def watch(library: Any, function: Any, launch_bounds: Sequence[int]) -> None:
    """Have each link of a kernel read the log, if that can matter. A debug build is slow anyway."""
    is_budgeted = has_budgets(library)
    if (is_budgeted or "wgmma." in library.get_asm_str()) and not is_debug_build(library):
        share = most_registers(math.prod(launch_bounds[:2])) if launch_bounds else 0
        needed = (share - share % REGISTER_GRANULE) * is_budgeted
        definition = definition_of(function.__code__)
        vars(library)[_NOTE] = _Watch(function.__qualname__, definition, needed, set())


@seams.link_cubin
def _read_remarks(stock: Callable[..., Any], library: Any, cc: Any = None) -> Any:
    if not (watched := vars(library).get(_NOTE)):
        return stock(library, cc)
    is_new = not has_cubin(library)
    with unit.setting(_needs_log, True):
        linked = stock(library, cc)
    log = link_log_of(library, cc)
    if watched.entry_registers and "'setmaxnreg' ignored" not in log:
        _check_registers(watched, registers(bytes(linked.code), entry_of(library)))
    for remark in filter(None, map(explained, log.splitlines() if is_new else ())):
        if remark.problem not in watched.said:
            watched.said.add(remark.problem)
            message = f"in {watched.name}, {remark.problem}. Fix: {remark.fix}."
            warnings.warn_explicit(message, AddressSpaceWarning, *watched.definition)
    return linked


def _check_registers(watched: _Watch, given: int) -> None:
    """A warpgroup that raises its budget waits for the registers, however long that takes."""
    if given < watched.entry_registers:
        raise Misuse(
            f"ptxas starts each thread of {watched.name} with {given} registers, and the budgets "
            f"of `nas.warpgroup.registers` count on {watched.entry_registers}, so it could hang",
            "leave out `max_registers`, and give the kernel `launch_bounds=(threads, 1)`",
            places=(watched.definition,),
        ).error()


@seams.linker_options
def _linker_options(stock: Callable[..., Any], *args: Any) -> Any:
    """A cubin from the driver's cache comes with no log."""
    options = stock(*args)
    return dataclasses.replace(options, no_cache=True) if _needs_log.get() else options
