"""Programmatic dependent launch: an algorithm's kernel is set up while the one before it drains.

Its first instruction waits until that one has ended, and all its writes can be seen. So the order
of a stream is as ever. No kernel lets its successor start early, since another library's might then
read, before its own wait, what it takes to be settled.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive


@primitive("griddepcontrol.wait;", "~{{memory}}")
def _wait(host: HostBuilder) -> None:
    """A launch has ended before the next one starts."""


def is_dependent(cc: tuple[int, int]) -> bool:
    """Tell whether the algorithms' kernels for that architecture begin with the wait."""
    return cc >= (9, 0)


@seams.lower_body
def _wait_first(stock: Callable[[Any], Any], lower: Any) -> Any:
    if (
        (function := unit.current()).is_tuned
        and function.is_kernel
        and is_dependent(architecture())
    ):
        _wait(lower.builder, ir.VoidType())
    return stock(lower)
