"""Locks and one-time set-up that hold under threads and forks.

A forked child has only the thread that forked, so a lock that another held would stay held.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakSet

from numba_addrspace._numba import compiler_lock, llvm_lock

T = TypeVar("T")


class Lock:
    """A lock that a child finds free. What it guards must bear being left at any point."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _locks.add(self)

    def __call__(self) -> "threading.Lock":
        """Return this process's lock, for a `with`."""
        return self._lock


_locks: WeakSet[Lock] = WeakSet()


def _wait_for_compilers() -> None:
    """Numba and LLVM cannot be left half way."""
    compiler_lock.acquire()
    llvm_lock.__enter__()


def _release_compilers() -> None:
    llvm_lock.__exit__(None, None, None)
    compiler_lock.release()


def _free_locks() -> None:
    _release_compilers()
    for lock in _locks:
        lock._lock = threading.Lock()
    if sys.version_info < (3, 12):
        _free_cached_properties()


def _free_cached_properties() -> None:
    """Each has one lock for all instances. Delete this with support for Python 3.11."""
    modules = (module for name, module in sys.modules.items() if name.startswith("numba"))
    values = (value for module in modules for value in getattr(module, "__dict__", {}).values())
    classes = {id(value): value for value in values if issubclass(type(value), type)}.values()
    for member in (member for owner in classes for member in vars(owner).values()):
        if type(member) is functools.cached_property:
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_compilers, after_in_parent=_release_compilers, after_in_child=_free_locks
    )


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
