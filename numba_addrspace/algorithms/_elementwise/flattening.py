"""What a one-shot function learns of its arrays before it makes a plan."""

from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._elementwise.copy import make_copy, queue_copy
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.plans import ComputeCapability, remembered
from numba_addrspace.runtime.launch.calls import Call, survey


class Input(NamedTuple):
    """An array that a plan can flatten, and what to make that plan for."""

    array: Any
    dtype: np.dtype
    cc: ComputeCapability


def flattenable(name: str, array: Any, stream: Any, in_order: bool = True) -> Input:
    """Return the argument `name`, or a contiguous copy if no one stride walks its elements."""
    cc, (view,) = survey(stream, **{name: array})
    dtype = dtypes.checked(view.dtype, f"the dtype of `{name}`")
    if view.flat(in_order) is None:
        packing = remembered(make_copy, dtype, cc=cc)
        with Call(stream, **{name: array}) as call:
            source = call.reads(name, array, dtype)
            queue_copy(packing, call, call.writes("out", None, dtype, view.shape), source)
        (array,) = call.results([None])
    return Input(array, dtype, cc)
