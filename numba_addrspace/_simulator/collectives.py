"""Collectives. Each thread gathers what all the others have, and works out its own share."""

import functools
import itertools
import math
import operator
import threading
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numba_addrspace._simulator import operations
from numba_addrspace._simulator.allocators import running
from numba_addrspace.types.hardware import WARP_SIZE
from numba_addrspace.types.identities import identity

_meetings: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


class _SimulatedGroup:
    """The collectives of a warp, or of a block."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _place(self) -> tuple[int, int, int]:
        """Return the group's index in its block, the thread's rank in it, and its size."""
        launch = running(self._name)
        shape = tuple(launch.blockDim)
        rank = int(np.ravel_multi_index(tuple(launch.threadIdx), shape, order="F"))
        size = WARP_SIZE if self._name == "warp" else math.prod(shape)
        return *divmod(rank, size), size

    def _gather(self, value: Any) -> tuple[int, list[Any]]:
        """Return the thread's rank, and every thread's value."""
        index, rank, size = self._place()
        meetings = _meetings.setdefault(running(self._name), {})
        fresh = threading.Barrier(size), [None] * size
        barrier, values = meetings.setdefault((self._name, index), fresh)
        values[rank] = value
        barrier.wait()
        gathered = list(values)
        barrier.wait()
        return rank, gathered

    def _sequence(self, value: Any) -> tuple[int, list[Any]]:
        """Return where the thread's items begin among all items, and those."""
        own = list(value) if isinstance(value, np.ndarray) else [value]
        rank, parts = self._gather(own)
        return rank * len(own), list(itertools.chain(*parts))

    def shuffle(self, value: Any, lane: int) -> Any:
        return self._gather(value)[1][lane % WARP_SIZE]

    def match(self, value: Any) -> Any:
        others = self._gather(value)[1]
        return np.uint32(sum(1 << lane for lane, other in enumerate(others) if other == value))

    def reduce(self, value: Any, op: Any = operator.add, *, count: Any = None, **_: Any) -> Any:
        items = self._sequence(value)[1]
        if count is None or count > 0:
            return functools.reduce(op, items[:count])
        if (empty := _identity(op, items[0])) is None:
            raise ValueError("`count` is less than 1, and `op` has no known identity")
        return empty

    def inclusive_scan(
        self, value: Any, op: Any = operator.add, *, total: bool = False, **_: Any
    ) -> Any:
        first, items = self._sequence(value)
        return _scanned(value, list(itertools.accumulate(items, op))[first:], total)

    def exclusive_scan(
        self, value: Any, op: Any = operator.add, *, init: Any = None, total: bool = False, **_: Any
    ) -> Any:
        first, items = self._sequence(value)
        if init is None and (init := _identity(op, items[0])) is None:
            init = (0,) * len(value) if isinstance(value, tuple) else 0
        return _scanned(value, list(itertools.accumulate(items, op, initial=init))[first:], total)

    def _positions(self, items: np.ndarray, order: str) -> np.ndarray:
        _, rank, size = self._place()
        runs = len(items) if order == "striped" else 1
        return np.arange(size * items.size).reshape(runs, size, -1)[:, rank].reshape(items.shape)

    def load(self, items: Any, src: Any, *, order: str = "blocked", **_: Any) -> None:
        for index, position in np.ndenumerate(self._positions(items, order)):
            if position < len(src):
                items[index] = src[position]

    def store(self, dst: Any, items: Any, *, order: str = "blocked", **_: Any) -> None:
        for index, position in np.ndenumerate(self._positions(items, order)):
            if position < len(dst):
                dst[position] = items[index]

    def to_blocked(self, items: Any, scratch: Any, **_: Any) -> None:
        rank, parts = self._gather(items.copy())
        items[:] = np.transpose(parts).reshape(len(parts), -1)[rank]

    def to_striped(self, items: Any, scratch: Any, **_: Any) -> None:
        rank, parts = self._gather(items.copy())
        items[:] = np.ravel(parts)[rank :: len(parts)]

    def radix_rank(self, *arguments: Any, **options: Any) -> Any:
        rank = self._rank_in_warp if self._name == "warp" else self._rank_in_block
        return rank(*arguments, **options)

    def _rank_in_warp(self, digit: Any, counters: Any) -> Any:
        lane, digits = self._gather(digit)
        rank = np.int32(counters[digit] + digits[:lane].count(digit))
        self._gather(None)
        if digit not in digits[lane + 1 :]:
            counters[digit] = rank + 1
        self._gather(None)
        return rank

    def _rank_in_block(self, digits: Any, ranks: Any, starts: Any = None, **_: Any) -> None:
        thread, parts = self._gather(digits.copy())
        by_warps = np.reshape(parts, (-1, WARP_SIZE, len(digits))).transpose(0, 2, 1)
        places = np.argsort(np.argsort(by_warps, axis=None, kind="stable")).reshape(by_warps.shape)
        ranks[:] = places[thread // WARP_SIZE, :, thread % WARP_SIZE]
        if starts is not None and thread == 0:
            for digit in range(min(len(starts), 257)):
                starts[digit] = np.count_nonzero(by_warps.astype(int) < digit)
        self._gather(None)

    def sort(
        self, keys: Any, values: Any = None, *, less: Any = operator.lt, heads: Any = None, **_: Any
    ) -> None:
        if self._place()[1] == 0:
            starts = [i for i in range(len(keys)) if i == 0 or (heads is not None and heads[i])]
            rank = functools.cmp_to_key(lambda i, j: -_comes_before(less, keys[i], keys[j]))
            segments = itertools.starmap(range, itertools.pairwise([*starts, len(keys)]))
            order = [i for segment in segments for i in sorted(segment, key=rank)]
            for array in [keys] if values is None else [keys, values]:
                for i, element in enumerate([array[j] for j in order]):
                    array[i] = element
        self._gather(None)

    def merge(self, keys: Any, middle: int, values: Any = None, **options: Any) -> None:
        self.sort(keys, values, **options)


def _comes_before(less: Any, a: Any, b: Any) -> bool:
    is_before_nan = less in (operator.lt, operator.gt, np.less, np.greater) and a == a and b != b
    return bool(is_before_nan or less(a, b))


def _identity(op: Any, item: Any) -> Any:
    return None if isinstance(item, tuple) else identity(op, np.asarray(item).dtype)


def _scanned(value: Any, prefixes: Sequence[Any], wants_total: bool) -> Any:
    if isinstance(value, np.ndarray):
        value[:] = prefixes[: len(value)]
        return prefixes[-1] if wants_total else None
    return (prefixes[0], prefixes[-1]) if wants_total else prefixes[0]


def _namespace(name: str, *extra: str, **others: Any) -> SimpleNamespace:
    common = "reduce inclusive_scan exclusive_scan load store to_blocked to_striped radix_rank"
    return SimpleNamespace(
        **{n: getattr(_SimulatedGroup(name), n) for n in (*common.split(), *extra)}, **others
    )


warp = _namespace("warp", "shuffle", "match")
block = _namespace("block", "sort", "merge", **operations.BLOCK_COPIES)
