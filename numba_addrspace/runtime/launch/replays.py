"""Calls that a plan has seen before.

All that a call checks and queues follows from where its arrays are and how they are laid out. A
loop mostly comes back to the same buffers, and then a plan only repeats the driver's part.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.backend.devices import Device, Step

MOST_REPLAYS = 128  # for each plan


class Duties(NamedTuple):
    """What a call owes the library of its arrays, which it names by their positions."""

    to_hold: Sequence[int]  # until its work is done
    written: Sequence[int]
    note_write: Any


class Replay:
    """What one call queued. It holds addresses, and keeps neither arrays nor scratch alive."""

    __slots__ = ("_bound", "_context", "_device", "_duties", "_scratch", "_steps", "_stream")

    def __init__(
        self,
        device: Device,
        stream: int,
        scratch: Sequence[View],
        steps: Sequence[Step],
        duties: Duties | None,
    ) -> None:
        self._device, self._stream, self._steps = device, stream, steps
        self._scratch = [(view.nbytes, view.pointer) for view in scratch]
        self._context, self._duties = device.context(), duties
        self._bound: list[Callable[[], None]] = []

    def run(self, given: Sequence[Any]) -> bool:
        """Queue it again, unless the context has changed or its scratch memory has moved.

        `given` has the caller's arrays, and None for each that has been made for this call.
        """
        if self._device.context() != self._context:
            return False
        if not self._scratch:
            for step in self._bound or self._bind():
                step()
        elif not self._run_with_scratch():
            return False
        if self._duties:
            to_hold, written, note_write = self._duties
            for n in written:
                if given[n] is not None:
                    note_write(given[n])
            if to_hold:
                self._device.hold([given[n] for n in to_hold], self._stream)
        return True

    def _run_with_scratch(self) -> bool:
        device, pointers = self._device, []
        try:
            for nbytes, before in self._scratch:
                pointers.append(device.allocate(nbytes, self._stream))
                if pointers[-1] != before:
                    return False
            for step in self._bound or self._bind():
                step()
            return True
        finally:
            for pointer in pointers:
                device.free(pointer, self._stream)

    def _bind(self) -> list[Callable[[], None]]:
        """This is left until now, since many a call never comes back."""
        bound = []
        for method, steps in itertools.groupby(self._steps, operator.itemgetter(0)):
            calls = [arguments for _, arguments in steps]
            if method == "launch":
                bound.append(self._device.bind(calls, self._stream))
            else:
                bound += [functools.partial(getattr(self._device, method), *c) for c in calls]
        self._bound = bound
        return bound


class Outputs:
    """The arrays that one call made. Once they are made again, what is left may be a `Replay`."""

    __slots__ = ("_allocators", "_context", "_device")

    def __init__(self, device: Device, allocators: Sequence[Callable[[], Any]]) -> None:
        self._device, self._context, self._allocators = device, device.context(), allocators

    def complete(self, arrays: Sequence[Any]) -> list[Any] | None:
        """Return the arrays with a new one for each None, unless the context has changed."""
        if self._device.context() != self._context:
            return None
        allocators = iter(self._allocators)
        return [next(allocators)() if array is None else array for array in arrays]


class Replays(dict[Hashable, Replay | Outputs]):
    """What one plan remembers. Threads that race here at worst make an entry twice."""

    def keep(self, key: Hashable, entry: Replay | Outputs) -> None:
        """Add one. When there are too many, start afresh."""
        if len(self) >= MOST_REPLAYS:
            self.clear()
        self[key] = entry
