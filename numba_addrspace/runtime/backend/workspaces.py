"""A stream's memory for the blocks of a launch to signal in, which no launch has to clear.

Each launch marks its words with a stamp of its own, and so tells them from earlier launches'.
"""

import itertools
import weakref
from collections.abc import Callable

from numba_addrspace.compiler import concurrency
from numba_addrspace.runtime.stub.bytecode import Bytecode, Word

WORKSPACE_BYTES = 1 << 20
STAMPS = 1 << 28


class _Stamps(itertools.count):  # type: ignore[type-arg]
    """The stamps between two memsets. Whoever takes one holds this until its launch is queued."""


class Workspace:
    """Only one stream may use it, since that keeps its launches apart."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer
        self._stamps: _Stamps | None = None
        self._last: Callable[[], _Stamps | None] = lambda: None
        self._lock = concurrency.Lock()

    def take_stamp(self, clear: Callable[[], None]) -> tuple[int, object] | None:
        """Return a stamp, and what must be kept until the launch with it has been queued.

        When they run out, `clear` queues a memset and they start again. That must follow every
        launch with an old stamp, so there is none while another thread has yet to queue its own.
        """
        with self._lock():
            if self._stamps is not None and (stamp := next(self._stamps)) < STAMPS:
                return stamp, self._stamps
            self._stamps = None
            if self._last() is not None:
                return None
            clear()
            self._stamps = stamps = _Stamps(1)
            self._last = weakref.ref(stamps)
            return 0, stamps

    def trace_stamp(self, code: Bytecode) -> Word:
        """Have a binder take a stamp, or give up if they have run out."""
        stamp = code.call(next, code.object(self).attribute("_stamps")).integer()
        (stamp < STAMPS).require(1)
        return stamp
