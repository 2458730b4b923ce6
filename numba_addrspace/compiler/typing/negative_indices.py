"""`a[-1]` under `wraparound=False`. A constant needs no test, so it still counts from the end."""

from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import seams
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.misuse.constant_indices import counts_from_the_end
from numba_addrspace.lowering.core import unit


@seams.begin_lowering
def _find_negative_indices(stock: Callable[..., None], lower: Any) -> None:
    if not (function := unit.current()).wraparound:
        body = Body(lower.func_ir, lower.fndesc.typemap.get)
        function.wrapping = {id(s) for s in body.statements if counts_from_the_end(body, s)}
    stock(lower)
