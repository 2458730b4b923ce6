"""Loads, stores, atomics and copies. Options that choose an instruction change nothing."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_addrspace._simulator.allocators import running

_ATOMICS = "add and_ cas compare_and_swap dec exch inc max min nanmax nanmin or_ sub xor"


def aligned(a: Any, nbytes: int, checked: bool = True, *, rows: bool = False) -> Any:
    """Return `a`. The simulator's addresses say nothing about a GPU's."""
    running("aligned")
    return a


def partial(function: Any, value: Any) -> Any:
    """Return `function` with `value` for its first argument."""
    running("partial")
    return functools.partial(function, value)


def map(function: Any, items: Any, second: Any = None, third: Any = None) -> tuple[Any, ...]:
    """Return the tuple of `function(items[i], ...)`."""
    running("map")
    given = (each for each in (items, second, third) if each is not None)
    return tuple(function(*row) for row in zip(*given, strict=True))


def load(
    a: Any, i: Any, width: int = 1, *, cache: Any = None, order: Any = None, scope: Any = None
) -> Any:
    """Return `a[i]`, or a tuple of the `width` elements from there on."""
    running("load")
    return a[i] if width == 1 else tuple(a[index] for index in _neighbours(i, width))


def store(
    a: Any,
    i: Any,
    value: Any,
    width: int | None = None,
    *,
    cache: Any = None,
    order: Any = None,
    scope: Any = None,
) -> None:
    """Write `value` to `a[i]`, or a tuple to the elements from there on."""
    running("store")
    items = value if isinstance(value, tuple) else (value,)
    for index, item in zip(_neighbours(i, width or len(items)), items, strict=True):
        a[index] = item


def load_async(dst: Any, i: Any, src: Any, j: Any, width: int = 1) -> None:
    """Copy `width` elements at once."""
    running("load_async")
    store(dst, i, load(src, j, width))


def prefetch(a: Any, i: Any) -> None:
    """There is no cache."""
    running("prefetch")


def _neighbours(i: Any, width: int) -> list[tuple[int, ...]]:
    *outer, last = i if isinstance(i, tuple) else (i,)
    return [(*outer, last + step) for step in range(width)]


def fence(order: str = "seq_cst", scope: str = "device") -> None:
    """Python's threads see one another's accesses in order."""
    running("fence")


def unroll(steps: range, factor: int | None = None) -> range:
    """Return `steps`."""
    running("unroll")
    return steps


def _atomic(name: str, *args: Any, order: Any = None, scope: Any = None, **named: Any) -> Any:
    rest = (named.pop(key) for key in ("ary", "idx", "old", "val") if key in named)
    return getattr(running(f"atomic.{name}").atomic, name)(*args, *rest, **named)


atomic = SimpleNamespace(**{name: functools.partial(_atomic, name) for name in _ATOMICS.split()})


def copy(dst: Any, src: Any, *, method: str | None = None) -> None:
    """Copy the array `src` to `dst`."""
    running("copy")
    if dst.size != src.size or (dst.ndim == src.ndim and dst.shape != src.shape):
        raise ValueError(f"cannot copy an array of shape {src.shape} into one of shape {dst.shape}")
    for to, of in zip(np.ndindex(*dst.shape), np.ndindex(*src.shape), strict=True):
        dst[to] = src[of]


def fill(dst: Any, value: Any) -> None:
    """Set each element of `dst` to `value`."""
    running("fill")
    for index in np.ndindex(*dst.shape):
        dst[index] = value


def _by_first_thread(function: Any, *args: Any, sync: bool) -> None:
    launch = running(f"block.{function.__name__}")
    if not any(launch.threadIdx):
        function(*args)
    if sync:
        launch.syncthreads()


BLOCK_COPIES: dict[str, Any] = {
    "copy": lambda dst, src, *, method=None, sync=True: _by_first_thread(copy, dst, src, sync=sync),
    "fill": lambda dst, value, *, sync=True: _by_first_thread(fill, dst, value, sync=sync),
    "copy_async": lambda dst, src, *, method=None: _by_first_thread(copy, dst, src, sync=False),
    "commit": lambda: None,
    "wait": lambda pending=0: running("block.wait").syncthreads(),
}
