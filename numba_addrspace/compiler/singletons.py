"""What a process must make or do only once, however many threads ask at the same time."""

import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")


def once(function: Callable[..., T]) -> Callable[..., T]:
    """Like `functools.cache`, which alone would let threads that miss together each run it.

    A hit takes no lock.
    """
    cached = functools.cache(function)
    locks: dict[int, threading.Lock] = {}  # by process, since a fork may inherit one that is held

    @functools.wraps(function)
    def in_turn(*args: Hashable) -> T:
        with locks.setdefault(os.getpid(), threading.Lock()):
            return cached(*args)

    return functools.cache(in_turn)
