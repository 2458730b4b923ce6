"""`#pragma unroll`."""

from typing import Any

from numba import types

from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core.loops import request_unrolling


def unroll(steps: range, factor: int | None = None) -> range:
    """Unroll the `for` loop over the range `steps`: wholly, or `factor` times. 1 forbids it."""
    kernel_only("unroll")


@defines(unroll, "unroll", constants="factor")
def _unroll(steps: types.Type, factor: Any) -> tuple[types.Type, Emitter]:
    if not isinstance(steps, types.RangeType):
        refuse(f"nas.unroll takes a range, not {steps}", "write `for i in nas.unroll(range(n))`")
    if factor is not None and (type(factor) is not int or not 0 < factor < 2**31):
        refuse(f"nas.unroll cannot unroll {factor!r} times", "give a positive factor, or none")

    def emit(context: Any, builder: Any, value: Any) -> Any:
        request_unrolling(builder, factor)
        return value

    return steps, emit
