"""The one hook through which the layers above reach a launch."""

import contextlib
import math
import numbers
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba_addrspace._numba import seams
from numba_addrspace.compiler.concurrency import once
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import SPECIAL_REGISTERS

Dimensions = tuple[int, int, int]


class Words(tuple[int, ...]):
    """Arguments that are already flat: an integer for each of the compiled kernel's parameters."""


class KernelLaunch(NamedTuple):
    """A compiled kernel, and all that was written between its brackets and parentheses."""

    kernel: Any
    args: tuple[Any, ...]
    grid: Dimensions
    block: Dimensions
    stream: Any = 0
    shared_bytes: int = 0


def wrong_size(
    grid: Sequence[int], block: Sequence[int], most_threads: int, shared_bytes: int, room: int
) -> str | None:
    """Return what a GPU would refuse in a launch's configuration, if anything."""
    sizes = {
        f"{name}.{axis}": (size, SPECIAL_REGISTERS[f"{register}.{axis}"])
        for name, register, sizes in [("gridDim", "nctaid", grid), ("blockDim", "ntid", block)]
        for axis, size in zip("xyz", sizes, strict=True)
    }
    sizes["the threads in a block"] = math.prod(block), range(1, most_threads + 1)
    sizes["the bytes of dynamic shared memory"] = shared_bytes, range(room + 1)
    for name, (size, allowed) in sizes.items():
        if not isinstance(size, numbers.Integral) or int(size) not in allowed:
            return f"{name} must be from {allowed[0]} to {allowed[-1]}, not {size}"
    return None


Handler = Callable[[KernelLaunch], None]
Router = Callable[[KernelLaunch, Handler], None]

_handler: ContextVar[Handler | None] = ContextVar("launch_handler", default=None)
_router: ContextVar[Router | None] = ContextVar("launch_router", default=None)
_observer: Handler | None = None


def intercept(handler: Handler) -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread's launches go to `handler` and not to the driver."""
    _hook_launches()
    return unit.setting(_handler, handler)


def is_intercepted() -> bool:
    """Tell whether this thread's launches go elsewhere than to the driver."""
    return _handler.get() is not None


def divert(launch: KernelLaunch) -> None:
    """Hand a launch that takes no dispatcher's route to whoever has intercepted this thread's."""
    handler = _handler.get()
    assert handler
    handler(launch)


def observe(observer: Handler) -> None:
    """From now on, show each launch of any thread to `observer` before anything else happens."""
    global _observer
    _hook_launches()
    _observer = observer


def routing(router: Router) -> contextlib.AbstractContextManager[None]:
    """Within the block, `router` gets this thread's launches, and where they would have gone."""
    _hook_launches()
    return unit.setting(_router, router)


@once
def _hook_launches() -> None:
    """Done on first use, so that a program which has no use for it pays nothing."""

    @seams.launch
    def launch(stock: Callable[..., None], *args: Any) -> None:
        handler, router = _handler.get(), _router.get()
        if _observer:
            _observer(KernelLaunch(*args))
        if router:
            return router(KernelLaunch(*args), handler or (lambda routed: stock(*routed)))
        return handler(KernelLaunch(*args)) if handler else stock(*args)
