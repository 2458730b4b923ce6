"""Launching on any object with `__cuda_stream__`, such as a stream of CuPy's or PyTorch's."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from cuda.core import Stream as CoreStream

from numba_addrspace import _numba
from numba_addrspace._numba import CUDADispatcher, Stream
from numba_addrspace.compiler.mode import OPTION, STOCK

_STOCKS_OWN = (int, Stream, CoreStream)


@_numba.new_dispatcher
def _new(stock: Callable[..., None], dispatcher: Any, *args: Any, **kwargs: Any) -> None:
    stock(dispatcher, *args, **kwargs)
    if dispatcher.targetoptions.get(OPTION, STOCK).typed:  # plain kernels pay nothing
        dispatcher.configure = functools.partial(_configure, dispatcher)


def _configure(
    dispatcher: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Any:
    if isinstance(stream, _STOCKS_OWN) or not hasattr(stream, "__cuda_stream__"):
        return CUDADispatcher.configure(dispatcher, griddim, blockdim, stream, sharedmem)
    cached = CUDADispatcher.configure(
        dispatcher, griddim, blockdim, _borrow(handle_of(stream)), sharedmem
    )
    # A copy holds on to the stream, which may be a temporary. Stock's cache would for too long.
    configuration = object.__new__(type(cached))
    vars(configuration).update(vars(cached), _addrspace_owner=stream)
    return configuration


def handle_of(stream: Any) -> int:
    """Return the driver's handle of a stream, which may be given as one."""
    if (protocol := getattr(stream, "__cuda_stream__", None)) is None:
        if type(stream) is int and 0 <= stream < 1 << 64:
            return stream
        raise TypeError(f"a stream must have __cuda_stream__ or be a handle, and is {stream!r}")
    answer = protocol() if callable(protocol) else protocol  # it began as an attribute
    match answer:
        case (0, handle) if hasattr(handle, "__index__") and 0 <= operator.index(handle) < 1 << 64:
            return operator.index(handle)
    name = type(stream).__name__
    raise TypeError(f"{name}.__cuda_stream__ must give version 0 and a handle, not {answer!r}")


@functools.lru_cache(maxsize=128)
def _borrow(handle: int) -> Any:
    return Stream(handle, external=True)
