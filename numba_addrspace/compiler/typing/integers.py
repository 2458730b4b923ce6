"""The rules of `int32=True`, hooked into type inference."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import location_of
from numba_addrspace.types.int32 import operand_type


def applies_to(inferer: Any) -> bool:
    """Tell whether these rules hold. Numba's inlined overloads are inferred in a user's unit."""
    return unit.current().int32 and location_of(inferer.func_ir) is not None


@seams.infer_call
def _keep_32_bits(
    stock: Callable[..., Any], inferer: Any, function: Any, args: Sequence[types.Type], kws: Any
) -> Any:
    signature = stock(inferer, function, args, kws)
    if signature is None or not applies_to(inferer):
        return signature
    key = getattr(function, "typing_key", None)
    if (narrow := operand_type(key, args)) is None:
        return signature
    return (types.UniTuple(narrow, 2) if key is divmod else narrow)(*[narrow] * len(args))
