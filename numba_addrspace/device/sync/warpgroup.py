"""What the four warps of a warpgroup do together. All 128 threads must make the call."""

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = ["index", "registers", "sync", "wait"]


def index() -> int:
    """Return the warpgroup's number in its block. Use it, and not `threadIdx`, to pick a role."""
    _kernel_only("warpgroup.index")


def sync() -> None:
    """Do for the warpgroup what `cuda.syncthreads` does for the block."""
    _kernel_only("warpgroup.sync")


def wait(pending: int = 0) -> None:
    """Wait until all its products, but for the last `pending`, have read their tiles."""
    _kernel_only("warpgroup.wait")


def registers(count: int, groups: int = 1) -> None:
    """Give each of its threads `count` registers. `groups` warpgroups of the block get here."""
    _kernel_only("warpgroup.registers")
