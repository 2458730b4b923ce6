"""Calls that a plan has seen before.

All that a call checks and queues follows from where its arrays are and how they are laid out. A
loop mostly comes back to the same buffers, and then a plan only repeats the driver's part.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numba_addrspace.runtime.devices import Device
from numba_addrspace.runtime.views import View

MOST_REPLAYS = 128  # for each plan

# The name of a method of `Device`, and its arguments.
Step = tuple[str, tuple[Any, ...]]


class Replay:
    """What one call queued. It holds addresses, and keeps neither arrays nor scratch alive."""

    __slots__ = ("_bound", "_context", "_device", "_scratch", "_steps", "_stream")

    def __init__(
        self, device: Device, stream: int, scratch: Sequence[View], steps: Sequence[Step]
    ) -> None:
        self._device, self._stream, self._scratch, self._steps = device, stream, scratch, steps
        self._context = device.context()
        self._bound: list[Callable[[], None]] = []

    def run(self) -> bool:
        """Queue it again, unless the context has changed or its scratch memory has moved."""
        if self._device.context() != self._context:
            return False
        if self._scratch:
            return self._run_with_scratch()
        for step in self._bound or self._bind():
            step()
        return True

    def _run_with_scratch(self) -> bool:
        device, pointers = self._device, []
        try:
            for view in self._scratch:
                pointers.append(device.allocate(view.nbytes, self._stream))
                if pointers[-1] != view.pointer:
                    return False
            for step in self._bound or self._bind():
                step()
            return True
        finally:
            for pointer in pointers:
                device.free(pointer, self._stream)

    def _bind(self) -> list[Callable[[], None]]:
        """This is left until now, since many a call never comes back."""
        self._bound = [self._device.bind(name, *arguments) for name, arguments in self._steps]
        return self._bound


class Replays(dict[Hashable, Replay]):
    """The replays of one plan. Threads that race here at worst make one twice."""

    def keep(self, key: Hashable, replay: Replay) -> None:
        """Add one. When there are too many, start afresh."""
        if len(self) >= MOST_REPLAYS:
            self.clear()
        self[key] = replay
