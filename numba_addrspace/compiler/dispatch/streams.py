"""The driver's handle for any stream, and the names of the default one."""

import operator
import os
from typing import Any

from cuda.core import Stream as CoreStream

from numba_addrspace._numba import Stream

STOCKS_OWN = (int, Stream, CoreStream)

# To us and to Numba, the handle 0 is the stream that cuda.bindings has been told to make it. To
# other libraries it is the legacy stream. The handles 1 and 2 mean the same to everyone.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_IS_PER_THREAD = int(os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM") or 0)
DEFAULT_STREAM = PER_THREAD_STREAM if _IS_PER_THREAD else LEGACY_STREAM


def canonical(handle: int) -> int:
    """Return the one name that we give a stream, which is 0 for our default one."""
    return 0 if handle == DEFAULT_STREAM else handle


def imported(handle: int) -> int:
    """Return our name for a stream of another library's."""
    return canonical(handle or LEGACY_STREAM)


def exported(handle: int) -> int:
    """Return a name for a stream of ours that any library takes for the same."""
    return handle or DEFAULT_STREAM


LEGACY = canonical(LEGACY_STREAM)


def handle_of(stream: Any) -> int:
    """Return the driver's handle of a stream, which may be given as one."""
    if (protocol := getattr(stream, "__cuda_stream__", None)) is None:
        if type(stream) is int and 0 <= stream < 1 << 64:
            return stream
        raise TypeError(f"a stream must have __cuda_stream__ or be a handle, and is {stream!r}")
    answer = protocol() if callable(protocol) else protocol  # it began as an attribute
    match answer:
        case (0, handle) if hasattr(handle, "__index__") and 0 <= operator.index(handle) < 1 << 64:
            return operator.index(handle) or (0 if isinstance(stream, STOCKS_OWN) else LEGACY)
    name = type(stream).__name__
    raise TypeError(f"{name}.__cuda_stream__ must give version 0 and a handle, not {answer!r}")
