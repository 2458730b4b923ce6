"""What an open `Context` changes for the calls of its thread."""

from __future__ import annotations

import contextlib
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from numba_addrspace.compiler.dispatch.launches import is_intercepted
from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.lowering.core import unit
from numba_addrspace.runtime.backend.devices import EMULATED, Device, stream_handle
from numba_addrspace.runtime.graphs.capture import Capture


@dataclass(eq=False)
class Scope:
    """A device that allocates from the context's pool, its stream, and perhaps a capture."""

    device: Device
    stream: Any
    capture: Capture | None
    is_open: bool = True

    def __post_init__(self) -> None:
        self.thread = threading.get_ident()  # asyncio hands context variables to other threads
        self.handle = stream_handle(self.stream)
        self.queued_on = self.capture.handle if self.capture else self.handle


_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("scopes", default=())
opened = _scopes.get  # quicker than `claiming`, for a call that counts nanoseconds


def entering(scope: Scope) -> contextlib.AbstractContextManager[None]:
    """Within the block, `scope` is the innermost."""
    return unit.setting(_scopes, (scope, *_scopes.get()))


def claiming_launch(stream: Any) -> Scope | None:
    """Between a kernel's brackets, the stream 0 is how numba-cuda says that none is given."""
    return claiming(stream_handle(stream) if handle_of(stream) else None)


def claiming(handle: int | None) -> Scope | None:
    """Return the innermost open scope with this stream. For None, any stream will do."""
    for scope in _scopes.get():
        is_ours = scope.is_open and scope.thread == threading.get_ident()
        is_here = is_ours and (scope.device.ordinal == EMULATED) == is_intercepted()
        if is_here and handle in (None, scope.handle, scope.queued_on):
            return scope
    return None
