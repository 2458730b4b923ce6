"""What the threads of a block do together. All of them must make the call, with the same options.

None of these starts with a barrier: if the block may still be using an array, synchronise first.
"""

import operator as _operator
from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = [
    "arrive",
    "commit",
    "copy",
    "copy_async",
    "exclusive_scan",
    "fill",
    "inclusive_scan",
    "load",
    "load_async",
    "merge",
    "radix_rank",
    "reduce",
    "sort",
    "store",
    "sync",
    "to_blocked",
    "to_striped",
    "wait",
]


def copy(dst: Any, src: Any, *, method: str | None = None, sync: bool = True) -> None:
    """Copy the array `src` to `dst`, which it must not overlap. With `sync`, end with a barrier."""
    _kernel_only("block.copy")


def fill(dst: Any, value: Any, *, sync: bool = True) -> None:
    """Set each element of `dst` to `value`. With `sync`, end with a barrier."""
    _kernel_only("block.fill")


def copy_async(dst: Any, src: Any, *, method: str | None = None) -> None:
    """Start to copy `src` to `dst`, with no barrier. Leave both alone until a `wait` for it."""
    _kernel_only("block.copy_async")


def load_async(tile: Any, src: Any, *, threads: int | None = None) -> None:
    """Start to fill a tile from the top left corner of `src`, with zeros past its edges."""
    _kernel_only("block.load_async")


def commit() -> None:
    """Make a group of the copies that were started since the last commit. It has no barrier."""
    _kernel_only("block.commit")


def wait(pending: int = 0) -> None:
    """Wait for all groups but the last `pending`, and end with a barrier.

    With none pending, it also waits for the copies that are in no group yet.
    """
    _kernel_only("block.wait")


def sync(barrier: int, threads: int) -> None:
    """Wait at a named barrier, from 1 to 7, until so many `threads` have come. Whole warps do."""
    _kernel_only("block.sync")


def arrive(barrier: int, threads: int) -> None:
    """Count among those that have come to a named barrier, and go on."""
    _kernel_only("block.arrive")


def reduce(
    value: Any, op: Any = _operator.add, *, count: int | None = None, threads: int | None = None
) -> Any:
    """Give every thread the reduction of all values, in order, or of the first `count`.

    Like the scans, it has shared memory for 32 values, and two barriers, the second at its end.
    """
    _kernel_only("block.reduce")


def inclusive_scan(
    value: Any, op: Any = _operator.add, *, total: bool = False, threads: int | None = None
) -> Any:
    """Give each thread its inclusive prefix. A local array is scanned in place."""
    _kernel_only("block.inclusive_scan")


def exclusive_scan(
    value: Any,
    op: Any = _operator.add,
    *,
    init: Any = None,
    total: bool = False,
    threads: int | None = None,
) -> Any:
    """Give each thread its exclusive prefix, from `init`. A local array is scanned in place."""
    _kernel_only("block.exclusive_scan")


def load(
    items: Any,
    src: Any,
    *,
    order: str = "blocked",
    cache: str | None = None,
    threads: int | None = None,
) -> None:
    """Share out the start of `src` among the threads' local arrays `items`. It has no barrier."""
    _kernel_only("block.load")


def store(
    dst: Any,
    items: Any,
    *,
    order: str = "blocked",
    cache: str | None = None,
    threads: int | None = None,
) -> None:
    """Write the threads' local arrays `items` to the start of `dst`. It has no barrier."""
    _kernel_only("block.store")


def to_blocked(items: Any, scratch: Any, *, threads: int | None = None) -> None:
    """Reorder striped `items` through `scratch`, with two barriers, the second at the end."""
    _kernel_only("block.to_blocked")


def to_striped(items: Any, scratch: Any, *, threads: int | None = None) -> None:
    """Reorder blocked `items` through `scratch`, with two barriers, the second at the end."""
    _kernel_only("block.to_striped")


def radix_rank(digits: Any, ranks: Any, starts: Any = None, *, threads: int | None = None) -> None:
    """Set the local array `ranks` to where a stable sort of all threads' `digits` would put each.

    The digits are `uint8`, striped over each warp, and `threads` is a multiple of 32. `starts[d]`
    becomes the number of digits less than `d`, for up to 257 of them. It ends with a barrier.
    """
    _kernel_only("block.radix_rank")


def sort(
    keys: Any,
    values: Any = None,
    *,
    less: Any = _operator.lt,
    heads: Any = None,
    items: int | None = None,
    threads: int | None = None,
    check: bool = True,
) -> None:
    """Sort the shared array `keys` stably and in place, and `values` along. It ends with a barrier.

    With `heads`, each true element of that array starts a segment, which is sorted by itself.
    No key is lost whatever `less` does, unless `check=False` promises a strict weak order.
    """
    _kernel_only("block.sort")


def merge(
    keys: Any,
    middle: int,
    values: Any = None,
    *,
    less: Any = _operator.lt,
    items: int | None = None,
    threads: int | None = None,
    check: bool = True,
) -> None:
    """Do as `sort` does, given that `keys[:middle]` and `keys[middle:]` are each sorted.

    `check=False` also promises that, and that a `middle` outside the keys means a single run.
    """
    _kernel_only("block.merge")
