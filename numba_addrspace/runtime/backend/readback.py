"""A few counts that a kernel writes straight to the host's memory, which saves a memcpy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numba_addrspace.runtime.backend.devices import Device

MOST_WORDS = 256
_SLOT_BYTES = 8 * MOST_WORDS
_SLOTS_PER_MAPPING = 32


class _ReadbackSlot(NamedTuple):
    words: np.ndarray
    pointer: int  # as a kernel sees them


class ReadbackSlots:
    """A free list. `map_memory(nbytes)` gives new bytes of the host's, and a kernel's pointer."""

    def __init__(self, map_memory: Callable[[int], tuple[np.ndarray, int]]) -> None:
        self._map_memory = map_memory
        self._free: list[_ReadbackSlot] = []
        self.give_back = self._free.append

    def take(self) -> _ReadbackSlot:
        """Return a slot that nobody else has. To pop one is atomic, so threads need no lock."""
        try:
            return self._free.pop()
        except IndexError:
            memory, pointer = self._map_memory(_SLOTS_PER_MAPPING * _SLOT_BYTES)
        rows = memory.view(np.int64).reshape(-1, MOST_WORDS)
        first, *rest = (_ReadbackSlot(row, pointer + n * _SLOT_BYTES) for n, row in enumerate(rows))
        self._free += rest
        return first


class Readback:
    """`size` words of int64 at `pointer`, for the work of one call to write.

    If it is dropped unread once that work `is_queued`, nothing tells when the kernels are done with
    its slot, so that is never used again.
    """

    __slots__ = "_device", "_size", "_slot", "_slots", "_stream", "_words", "is_queued", "pointer"

    def __init__(self, slots: ReadbackSlots, device: Device, stream: int, size: int) -> None:
        self._slot: _ReadbackSlot | None = None  # for `__del__`, if there is none to take
        self._slot = slot = slots.take()
        self._slots, self._device, self._stream, self._size = slots, device, stream, size
        self.pointer, self.is_queued = slot.pointer, False

    @property
    def is_read(self) -> bool:
        """Whether the host has waited for it."""
        return self._slot is None

    def tolist(self) -> list[int]:
        """Wait for the call's stream, on the call's thread, and return the words in a flat list."""
        if slot := self._slot:
            device = self._device
            has_entered = device.enter()  # or a default stream would be another GPU's
            try:
                device.synchronize(self._stream)
            finally:
                if has_entered:
                    device.leave()
            self._words: list[int] = slot.words[: self._size].tolist()
            self._slot = None
            self._slots.give_back(slot)
            device.raise_posted()  # before anyone relies on those words
        return self._words

    def __del__(self) -> None:
        if self._slot and not self.is_queued:
            self._slots.give_back(self._slot)
