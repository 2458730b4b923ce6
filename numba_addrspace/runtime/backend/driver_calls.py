"""Calling the driver: its errors, and its rules while a stream is captured."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from cuda.bindings import driver

from numba_addrspace.compiler.dispatch.streams import LEGACY

ORDINAL = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_ASK_ORDINAL = ctypes.byref(ctypes.c_int(ORDINAL))


def checked(outcome: tuple[Any, ...]) -> Any:
    """Return what a call of the driver gave, or raise its error."""
    if status := outcome[0]:
        fail(status)
    return outcome[-1]


def fail(number: int) -> NoReturn:
    """Raise the error that the driver has answered with."""
    status = driver.CUresult(number)
    kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
    raise kind(f"{status.name}: {driver.cuGetErrorString(status)[1].decode()}")


@functools.cache
def entry_point(name: str) -> int:
    """Return the address of a function as CUDA 12 has it, for which 0 is the legacy stream."""
    legacy = driver.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
    checked(found := driver.cuGetProcAddress(name.encode(), 12_000, legacy))
    return int(found[1])


@functools.cache
def with_four_words(name: str) -> Callable[..., int]:
    """Return a function that takes four integers or pointers, and gives its status."""
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(entry_point(name))


def driver_version() -> tuple[int, int]:
    """Return the newest CUDA that the driver supports."""
    major, rest = divmod(checked(driver.cuDriverGetVersion()), 1000)
    return major, rest // 10


def device_attribute(ordinal: int, name: str) -> int:
    """Return one of a GPU's numbers."""
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return checked(driver.cuDeviceGetAttribute(attribute, checked(driver.cuDeviceGet(ordinal))))


def ordinal_at(pointer: int) -> int | None:
    """Return the GPU that an address belongs to, if the driver knows it."""
    ordinal = ctypes.c_int(-1)  # cuda.bindings would give 0 for an address that is unknown
    answers = ctypes.c_void_p(ctypes.addressof(ordinal))
    with_four_words("cuPointerGetAttributes")(1, _ASK_ORDINAL, ctypes.byref(answers), pointer)
    return ordinal.value if ordinal.value >= 0 else None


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
