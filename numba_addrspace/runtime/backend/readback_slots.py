"""The host's memory that kernels write a `Readback` to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_WORDS = 256
_SLOT_BYTES = 8 * MOST_WORDS
_SLOTS_PER_MAPPING = 32


class ReadbackSlot(NamedTuple):
    words: np.ndarray
    pointer: int  # as a kernel sees them


class ReadbackSlots:
    """A free list. `map_memory(nbytes)` gives new bytes of the host's, and a kernel's pointer."""

    def __init__(self, map_memory: Callable[[int], tuple[np.ndarray, int]]) -> None:
        self._map_memory = map_memory
        self._free: list[ReadbackSlot] = []
        self.give_back = self._free.append

    def take(self) -> ReadbackSlot:
        """Return a slot that nobody else has. To pop one is atomic, so threads need no lock."""
        try:
            return self._free.pop()
        except IndexError:
            memory, pointer = self._map_memory(_SLOTS_PER_MAPPING * _SLOT_BYTES)
        rows = memory.view(np.int64).reshape(-1, MOST_WORDS)
        first, *rest = (ReadbackSlot(row, pointer + n * _SLOT_BYTES) for n, row in enumerate(rows))
        self._free += rest
        return first
