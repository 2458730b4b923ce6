"""Two savings in the time of a compile, which pay for our analyses. Neither changes any code."""

import inspect
from collections.abc import Callable
from typing import Any

from numba_addrspace import _numba
from numba_addrspace.lowering import unit


@_numba.resolve_function
def _operator(stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any) -> Any:
    """Stock searches every template for each `+` of a function, in each round of inference."""
    key = getattr(function, "typing_key", function)
    if kws or not inspect.isbuiltin(key) or not (caller := unit.current()).typed:
        return stock(context, function, args, kws)
    if (call := (function, *args)) not in caller.operators:
        caller.operators[call] = stock(context, function, args, kws)
    return caller.operators[call]


@_numba.build_kernel
def _in_one_chunk(stock: Callable[..., None], *args: Any, **options: Any) -> None:
    """CPython keeps frames in chunks of 16 KiB, and unmaps a chunk as soon as it is empty.

    A hot call that falls on a boundary then costs two system calls, and a compile takes up to twice
    as long, by the luck of its caller's depth (python/cpython#142183). A frame of just over 128 KiB
    gets a chunk of 256 KiB, whose other half holds the compiler's. Delete this when every Python
    that we support keeps a spare chunk.
    """
    stock(*args, **options)


_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=2**14)
