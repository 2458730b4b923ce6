"""A cache in memory, for what `functools.lru_cache` cannot key."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from numba_addrspace.compiler import concurrency

T = TypeVar("T")


class Recent(Generic[T]):
    """The `most` values that were kept last. Threads may share it."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, concurrency.Lock()
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        """Return a value, if it is still here."""
        return self._values.get(key)

    def keep(self, key: Hashable, value: T) -> None:
        """Add a value, or make it the newest."""
        with self._lock():
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._most:
                self._values.popitem(last=False)
