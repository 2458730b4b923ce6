"""Device functions called from typed code.

Types alone cannot tell the two specialisations of a function apart: one without array arguments may
still allocate and swap shared buffers. So typed callers get a twin of its dispatcher, and what
plain kernels get from the original never depends on which was compiled first. Callers with
`wraparound=False`, `int32=True` or `float32=True` get further twins, and so does each architecture
after the first if the function's code depends on it.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from numba import types

from numba_addrspace._numba import CUDADispatcher, current_flags, seams
from numba_addrspace._numba.dispatcher import can_compile, with_options
from numba_addrspace.analysis.constants import evaluate, sole_definition
from numba_addrspace.compiler.constants.constexpr import constant_parameters
from numba_addrspace.compiler.mode import OPTION, STOCK, TYPED, Mode, compile_in_mode
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import is_numbas, specialisation_of
from numba_addrspace.types import erase, is_typed

_TWINS = "_addrspace_twins"
_FAMILY = "_addrspace_family"
_ARCHITECTURE = "_addrspace_architecture"

# A family is all that stock would compile as one dispatcher. It maps each stock signature to the
# shared-memory symbols of the specialisations that have it.
Family = dict[tuple[types.Type, ...], dict[Hashable, Any]]


class _Overload(NamedTuple):
    """An `@overload` that is choosing its implementation."""

    caller: unit.Unit
    families: dict[Hashable, Family]
    made: Counter[Hashable]


_overload: ContextVar[_Overload | None] = ContextVar("overload", default=None)
_overload_families: WeakKeyDictionary[type, dict[Hashable, Any]] = WeakKeyDictionary()


def callee(dispatcher: Any) -> Any:
    """Return the dispatcher that serves calls to `dispatcher` from the current unit.

    One with explicit signatures was compiled when it was decorated, with the globals of that
    moment, so it is linked as it is.
    """
    caller, own = unit.current(), dispatcher.targetoptions.get(OPTION, STOCK)
    if not can_compile(dispatcher):
        return dispatcher
    if caller.typed:
        # Numba's own Python is written for 64-bit integers and for indices that wrap around.
        mode = TYPED if is_numbas(dispatcher.__code__.co_filename) else own.called_from(caller)
        dispatcher = dispatcher if mode == own else _twin(dispatcher, mode, {OPTION: mode})
    cc = getattr(current_flags(), "compute_capability", None)
    is_for_another = cc and vars(dispatcher).get(_ARCHITECTURE, cc[:2]) != cc[:2]
    return _twin(dispatcher, cc, {}) if is_for_another else dispatcher


def library_called(function: types.Type, signature: Any) -> Any:
    """Return the code that a call links, if it is of a device function."""
    if not isinstance(function, types.Dispatcher):
        return None
    return getattr(callee(function.dispatcher).overloads.get(signature.args), "library", None)


def _twin(dispatcher: Any, key: Hashable, options: dict[str, Any]) -> Any:
    if key not in (twins := twins_of(dispatcher)):
        twins[key] = with_options(dispatcher, options)
        vars(twins[key])[_FAMILY] = family_of(dispatcher)
    return twins[key]


def twins_of(dispatcher: Any) -> dict[Hashable, Any]:
    """Return the dispatchers that stand in for `dispatcher`, by mode or architecture."""
    return vars(dispatcher).setdefault(_TWINS, {})


def family_of(dispatcher: Any) -> Family:
    """Return the shared-memory symbols that `dispatcher` has in common with its twins."""
    return vars(dispatcher).setdefault(_FAMILY, {})


@seams.call_template
def _call_twin(stock: Callable[..., Any], dispatcher: Any, args: Any, kws: Any) -> Any:
    serving = callee(dispatcher)
    template, pysig, args, kws = stock(serving, args, kws)
    if serving is twins_of(dispatcher).get(TYPED, False):
        # Lend the result to the original, where users look for it, until stock needs the place.
        dispatcher.overloads.setdefault(tuple(args), serving.overloads[tuple(args)])
    if not any(is_typed(*case.args) for case in template.cases):
        args = tuple(map(erase, args))  # so that signatures rank exactly as in stock
    return template, pysig, args, kws


@seams.inline_call
def _inline(
    stock: Callable[..., bool],
    inliner: Any,
    state: Any,
    work: Any,
    block: Any,
    i: int,
    call: Any,
    *args: Any,
) -> bool:
    """Inlined source takes its caller's options, and has no constants. Any other is called."""

    def lookup(variable: Any) -> Any:
        node = sole_definition(state.func_ir, variable)
        return node if getattr(node, "op", "getattr") == "getattr" else None

    if isinstance(called := evaluate(call.func, lookup), CUDADispatcher):
        caller, mode = unit.current(), called.targetoptions.get(OPTION, STOCK)
        own = (mode.called_from(caller) if can_compile(called) else mode).unit()
        if own.arithmetic != caller.arithmetic or constant_parameters(called.py_func):
            return False
    return stock(inliner, state, work, block, i, call, *args)


@seams.get_overload
def _get_overload(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    return stock(callee(dispatcher), sig)


@seams.compile_device_function
def _compile(
    stock: Callable[..., Any],
    dispatcher: Any,
    args: tuple[types.Type, ...],
    return_type: types.Type | None = None,
) -> Any:
    def attempt(mode: Mode) -> Any:
        symbols = family_of(dispatcher).setdefault(tuple(map(erase, args)), {})
        with unit.request(mode.unit(symbols=symbols)):
            result = stock(dispatcher, args, return_type)
        for specialisation in filter(None, map(specialisation_of, result.library.modules)):
            if specialisation.architecture:
                vars(dispatcher).setdefault(_ARCHITECTURE, specialisation.architecture)
        return result

    twin = twins_of(dispatcher).get(TYPED)
    if twin and args in twin.overloads and dispatcher.overloads.get(args) is twin.overloads[args]:
        del dispatcher.overloads[args]
    if unit.compiling():  # `callee` has chosen, and any fallback is the kernel's
        return attempt(dispatcher.targetoptions.get(OPTION, STOCK))
    return compile_in_mode(dispatcher, attempt)


@contextlib.contextmanager
def one_family(template: type, plain_call: Hashable) -> Iterator[None]:
    """Relate the dispatchers that an `@overload` makes anew for each space and static shape.

    Stock makes them once for `plain_call`: the implementation, and any helper that it defines.
    """
    calls = _overload_families.setdefault(template, {})
    families = calls.setdefault((plain_call, current_flags()), {})
    with unit.setting(_overload, _Overload(unit.current(), families, Counter())):
        yield


@seams.new_dispatcher
def _join_family(
    stock: Callable[..., None], dispatcher: Any, py_func: Any, *args: Any, **kws: Any
) -> None:
    stock(dispatcher, py_func, *args, **kws)
    overload = _overload.get()
    if overload is not None and overload.caller is unit.current():
        code = dispatcher.__code__
        overload.made[code] += 1
        vars(dispatcher)[_FAMILY] = overload.families.setdefault((code, overload.made[code]), {})
