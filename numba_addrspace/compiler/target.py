"""Compiling for a GPU that is not there."""

import contextlib
import numbers
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from numba import cuda

from numba_addrspace._numba import driver, seams, supported_ccs
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import OLDEST

ComputeCapability = tuple[int, int]
Architectures = ComputeCapability | Sequence[ComputeCapability] | None

HOPPER = (9, 0)

_target: ContextVar[ComputeCapability | None] = ContextVar("target", default=None)


def has_gpu() -> bool:
    """Tell whether there is a real GPU.

    `cuda.is_available` counts the emulated one too, and wants libNVVM, which a blob runs without.
    """
    try:
        driver.driver.ensure_initialized()
        # numba-cuda returns while another thread is still starting the driver. This waits for it.
        return not (driver.driver.initialization_error or driver.binding.cuInit(0)[0])
    except (cuda.CudaSupportError, RuntimeError):
        return False


def architectures() -> list[ComputeCapability]:
    """Return those that both we and the toolkit support."""
    return [cc for cc in supported_ccs() if cc >= OLDEST]


def choose(cc: ComputeCapability | None) -> ComputeCapability:
    """Return `cc` if it can be compiled for. The default is `current()`."""
    if cc is None:
        return current()
    is_pair = isinstance(cc, tuple | list) and len(cc) == 2
    if is_pair and all(isinstance(n, numbers.Integral) for n in cc) and tuple(cc) < OLDEST:
        raise ValueError(_too_old("cc is", cc))
    if not is_pair or tuple(cc) not in architectures():
        raise ValueError(f"cc must be one of {architectures()}, not {cc!r}")
    return int(cc[0]), int(cc[1])


def choose_all(cc: Architectures) -> list[ComputeCapability]:
    """As `choose`, for one compute capability or a sequence of them."""
    is_several = isinstance(cc, tuple | list) and all(isinstance(x, tuple | list) for x in cc)
    given: Any = cc if is_several and cc else [cc]
    return sorted(set(map(choose, given)))


def current() -> ComputeCapability:
    """Return what this thread compiles for: its target, or else the GPU, or else Hopper."""
    cc = _target.get() or _of_gpu() or HOPPER
    if cc < OLDEST:
        raise RuntimeError(_too_old("this GPU has", cc))
    return cc


def usable() -> ComputeCapability:
    """Return what to emulate: the GPU if there is one that can be compiled for, or else Hopper."""
    cc = _of_gpu()
    return cc if cc and _can_compile_for(cc) else HOPPER


def has_usable_gpu() -> bool:
    """Tell whether there is a GPU, and a toolkit that can compile for it."""
    return cuda.is_available() and _of_gpu() == usable()


def _of_gpu() -> ComputeCapability | None:
    if not has_gpu():
        return None
    major, minor = cuda.get_current_device().compute_capability
    return int(major), int(minor)


def _can_compile_for(cc: ComputeCapability) -> bool:
    try:
        return cc in architectures()
    except RuntimeError:  # there is no toolkit, and what has been loaded needs none
        return cc >= OLDEST


def _too_old(whose: str, cc: Sequence[int]) -> str:
    oldest, given = ("{}.{}".format(*each) for each in (OLDEST, cc))
    return f"numba_addrspace needs compute capability {oldest} or newer, and {whose} {given}"


def targeting(cc: ComputeCapability) -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread compiles for `cc` and does not ask the driver."""
    return unit.setting(_target, cc)


def target_everywhere(cc: ComputeCapability) -> None:
    """As `targeting`, for every thread and for good."""
    global _target
    _target = ContextVar("target", default=cc)


@seams.current_device
def _current_device(stock: Callable[[], Any]) -> Any:
    cc = _target.get()
    return stock() if cc is None else SimpleNamespace(compute_capability=cc)


@seams.library_target
def _library_target(stock: Callable[..., Any], library: Any, cc: Any) -> Any:
    target = _target.get()
    if cc is not None or target is None:
        return stock(library, cc)
    return (*target, "a" if target >= HOPPER else "")  # as a launch does


@seams.cache_target
def _cache_target(stock: Callable[[Any], Any], codegen: Any) -> Any:
    cc = _target.get()
    return stock(codegen) if cc is None else (cuda.runtime.get_version(), cc)


@seams.load_kernel
def _load_kernel(stock: Callable[[Any], None], kernel: Any) -> None:
    """Put off linking and loading until a GPU is asked to run the kernel."""
    if _target.get() is None:
        return stock(kernel)

    def load_and_launch(launch: Callable[..., None], kernel: Any, *args: Any) -> None:
        load_if_put_off(kernel)
        launch(kernel, *args)

    return seams.launch.attach(kernel, load_and_launch)


def load_if_put_off(kernel: Any) -> None:
    """Load a kernel that was compiled for a target, and not for the GPU."""
    if "launch" in vars(kernel):
        if isinstance(kernel, TypedKernel):
            current()  # refuses a GPU that is too old
        vars(kernel).pop("launch", None)
        kernel.bind()


@seams.nvrtc_program
def _nvrtc_program(stock: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """cuda.core asks the driver whether it could load any PTX that it makes. Make a cubin."""
    program = stock(*args, **options)
    if _target.get() is None or has_gpu():
        return program

    def compile(kind: str, **options: Any) -> Any:
        return program.compile("cubin" if kind == "ptx" else kind, **options)

    return SimpleNamespace(compile=compile)
