"""What the lanes of a warp do together. All 32 must make the call, with the same options.

They use no shared memory and no barrier, except where a docstring says so.
"""

import operator as _operator
from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = [
    "exclusive_scan",
    "inclusive_scan",
    "load",
    "match",
    "radix_rank",
    "reduce",
    "shuffle",
    "store",
    "to_blocked",
    "to_striped",
]


def shuffle(value: Any, lane: int) -> Any:
    """Return the `value` of `lane`, modulo 32. It may be any number, or a tuple of them."""
    _kernel_only("warp.shuffle")


def match(value: int) -> int:
    """Return a `uint32` with a bit for each lane that has the same integer. Bytes are quickest."""
    _kernel_only("warp.match")


def radix_rank(digit: int, counters: Any) -> int:
    """Return `counters[digit]` plus how many lower lanes have that `uint8`, and count them all.

    `counters` is the warp's own array of `int32`. It ends with a `syncwarp`.
    """
    _kernel_only("warp.radix_rank")


def reduce(value: Any, op: Any = _operator.add, *, count: int | None = None) -> Any:
    """Give every lane the reduction of all values, in order, or of the first `count`."""
    _kernel_only("warp.reduce")


def inclusive_scan(value: Any, op: Any = _operator.add, *, total: bool = False) -> Any:
    """Give each lane its inclusive prefix. A local array is scanned in place."""
    _kernel_only("warp.inclusive_scan")


def exclusive_scan(
    value: Any, op: Any = _operator.add, *, init: Any = None, total: bool = False
) -> Any:
    """Give each lane its exclusive prefix, from `init`. A local array is scanned in place."""
    _kernel_only("warp.exclusive_scan")


def load(items: Any, src: Any, *, order: str = "blocked", cache: str | None = None) -> None:
    """Share out the start of `src` among the lanes' local arrays `items`."""
    _kernel_only("warp.load")


def store(dst: Any, items: Any, *, order: str = "blocked", cache: str | None = None) -> None:
    """Write the lanes' local arrays `items` to the start of `dst`."""
    _kernel_only("warp.store")


def to_blocked(items: Any, scratch: Any) -> None:
    """Reorder striped `items` through the warp's own `scratch`, ending with a `syncwarp`."""
    _kernel_only("warp.to_blocked")


def to_striped(items: Any, scratch: Any) -> None:
    """Reorder blocked `items` through the warp's own `scratch`, ending with a `syncwarp`."""
    _kernel_only("warp.to_striped")
