"""Calling the driver: its errors, and its rules while a stream is captured."""

import contextlib
from collections.abc import Iterator
from typing import Any

from cuda.bindings import driver

from numba_addrspace.compiler.dispatch.streams import LEGACY


def checked(outcome: tuple[Any, ...]) -> Any:
    """Return what a call of the driver gave, or raise its error."""
    if status := outcome[0]:
        kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{status.name}: {driver.cuGetErrorString(status)[1].decode()}")
    return outcome[-1]


def is_capturing(stream: int) -> bool:
    """The legacy stream never is, and to ask about it during a capture can be an error."""
    return stream != LEGACY and bool(checked(driver.cuStreamIsCapturing(stream)))


@contextlib.contextmanager
def sparing_captures() -> Iterator[None]:
    """Otherwise, to destroy a graph spoils a capture that is under way on any other stream."""
    exchange = driver.cuThreadExchangeStreamCaptureMode
    mode = checked(exchange(driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        yield
    finally:
        checked(exchange(mode))
