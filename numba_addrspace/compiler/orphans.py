"""Dropping what was compiled for a function that is gone.

A collective takes its operator as an argument, so it is compiled once for each operator. Numba
would keep that code, and all the IR that it links, for as long as the collective lives: for ever.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from weakref import WeakSet

from numba import types

from numba_addrspace._numba import DispatcherType, compiler_lock, seams
from numba_addrspace._numba.dispatcher import forget_device_function
from numba_addrspace.compiler.callees import family_of, twins_of
from numba_addrspace.types.partial import Partial
from numba_addrspace.types.structure import parts

_higher_order: WeakSet[Any] = WeakSet()  # the dispatchers that have been passed a function


@seams.call_template
def _note_higher_order(stock: Callable[..., Any], dispatcher: Any, args: Any, kws: Any) -> Any:
    if any(_functions_in([*args, *dict(kws).values()])):
        _higher_order.add(dispatcher)
    return stock(dispatcher, args, kws)


@seams.build_kernel
def _sweep_orphans(stock: Callable[..., None], *args: Any, **options: Any) -> None:
    """A finalizer would be sooner, but could run while Numba goes through one of these tables."""
    with compiler_lock:
        for dispatcher in list(_higher_order):
            _drop_orphans(dispatcher)
    stock(*args, **options)


def _drop_orphans(dispatcher: Any) -> None:
    for signature in list(filter(_is_orphan, family := family_of(dispatcher))):
        del family[signature]
    for signature in list(filter(_is_orphan, dispatcher.overloads)):
        forget_device_function(dispatcher.overloads.pop(signature))
    for twin in twins_of(dispatcher).values():
        _drop_orphans(twin)


def _is_orphan(signature: Iterable[types.Type]) -> bool:
    try:
        for function in _functions_in(signature):
            _ = function.dispatcher
    except ReferenceError:
        return True
    return False


def _functions_in(held: Iterable[types.Type]) -> Iterator[Any]:
    for numba_type in held:
        if isinstance(numba_type, DispatcherType):
            yield numba_type
        elif isinstance(numba_type, Partial):
            yield from _functions_in([numba_type.function])
        yield from _functions_in(parts(numba_type))
