"""A few counts that a kernel writes straight to the host's memory, which saves a memcpy."""

from numba_addrspace.runtime.backend.devices import Device
from numba_addrspace.runtime.backend.readback_slots import ReadbackSlot, ReadbackSlots


class Readback:
    """`size` words of int64 at `pointer`, for the work of one call to write.

    If it is dropped unread once that work `is_queued`, nothing tells when the kernels are done with
    its slot, so that is never used again.
    """

    __slots__ = "_device", "_size", "_slot", "_slots", "_stream", "_words", "is_queued", "pointer"

    def __init__(self, slots: ReadbackSlots, device: Device, stream: int, size: int) -> None:
        self._slot: ReadbackSlot | None = None  # for `__del__`, if there is none to take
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
