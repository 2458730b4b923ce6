"""Arithmetic on `cuda.float32x3` and its kin, hooked into type inference."""

from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import seams
from numba_addrspace.lowering.overrides.vector_arithmetic import operation_of


@seams.resolve_function
def _type_vectors(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    key = getattr(function, "typing_key", function)
    if not kws and (operation := operation_of(context, key, args)):
        return operation.result(*args)
    return stock(context, function, args, kws)
