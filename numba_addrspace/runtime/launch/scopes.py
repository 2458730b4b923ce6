"""What an open `Context` changes for the calls of its thread, and an open log for all."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import dataclass
from typing import Any

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.streams import handle_of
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


logs: list[Any] = []  # that are open, in any thread. While there is one, no binder runs


def entering(scope: Scope) -> contextlib.AbstractContextManager[None]:
    """Within the block, `scope` is the innermost."""
    return launches.using(scopes=(scope, *launches.current().scopes))


def claiming_launch(stream: Any) -> Scope | None:
    """Between a kernel's brackets, the stream 0 is how numba-cuda says that none is given."""
    return claiming(stream_handle(stream) if handle_of(stream) else None)


def claiming(handle: int | None) -> Scope | None:
    """Return the innermost open scope with this stream. For None, any stream will do."""
    for scope in launches.current().scopes:
        is_ours = scope.is_open and scope.thread == threading.get_ident()
        is_here = is_ours and (scope.device.ordinal == EMULATED) == launches.is_emulating()
        if is_here and handle in (None, scope.handle, scope.queued_on):
            return scope
    return None
