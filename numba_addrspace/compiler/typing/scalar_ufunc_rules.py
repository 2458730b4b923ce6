"""NumPy's elementwise functions on scalars, hooked into type inference."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import seams, typeof
from numba_addrspace._numba.scalar_types import declare
from numba_addrspace.lowering.overrides.scalar_ufuncs import in_numpy, own_loop
from numba_addrspace.types.numpy_types.ufunc_loops import is_elementwise, parameters_of

for _name in vars(np).keys() & {"bitwise_count", "fix", "frexp", "heaviside", "modf"}:
    declare(getattr(np, _name))


@seams.resolve_function
def _type_ufuncs(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    key = in_numpy(getattr(function, "typing_key", function), args)
    signature = _signature(key, tuple(args), dict(kws)) if is_elementwise(key) else None
    return signature or stock(context, function, args, kws)


def _signature(function: Any, args: tuple[types.Type, ...], kws: dict[str, types.Type]) -> Any:
    if parameters := parameters_of(function, kws):
        try:
            given = parameters.bind(*args, **kws).arguments
        except TypeError:
            return None
        named = parameters.parameters.items()
        args = tuple(given[name] if name in given else _type_of(p.default) for name, p in named)
    elif kws:
        return None
    loop = own_loop(function, args)
    return loop and loop.result(*args).replace(pysig=parameters)


def _type_of(value: Any) -> types.Type:
    return types.literal(value) if type(value) is int else typeof(value)
