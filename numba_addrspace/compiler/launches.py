"""The one hook through which the layers above reach a launch."""

import contextlib
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba_addrspace import _numba
from numba_addrspace.lowering import unit

Dimensions = tuple[int, int, int]


class Words(tuple[int, ...]):
    """Arguments that are already flat: an integer for each of the compiled kernel's parameters."""


class Launch(NamedTuple):
    """A compiled kernel, and all that was written between its brackets and parentheses."""

    kernel: Any
    args: tuple[Any, ...]
    grid: Dimensions
    block: Dimensions
    stream: Any = 0
    shared_bytes: int = 0


Handler = Callable[[Launch], None]

_handler: ContextVar[Handler | None] = ContextVar("launch_handler", default=None)


def intercept(handler: Handler) -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread's launches go to `handler` and not to the driver."""
    _hook_launches()
    return unit.setting(_handler, handler)


def is_intercepted() -> bool:
    """Tell whether this thread's launches go elsewhere than to the driver."""
    return _handler.get() is not None


def divert(launch: Launch) -> None:
    """Hand a launch that takes no dispatcher's route to whoever has intercepted this thread's."""
    handler = _handler.get()
    assert handler
    handler(launch)


@functools.cache
def _hook_launches() -> None:
    """Done on first use, so that a program which intercepts nothing pays nothing."""

    @_numba.launch
    def launch(stock: Callable[..., None], *args: Any) -> None:
        handler = _handler.get()
        return stock(*args) if handler is None else handler(Launch(*args))
