"""The arrays between which a sort moves its elements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import ALLOCATION_ALIGNMENT

TABLE, COUNTS = dtypes.array(dtypes.INT64, 2, "C"), dtypes.array(dtypes.INT64, layout="C")


class Pairs(NamedTuple):
    """Keys and their values, in 1-D. Where a sort has only one of the two, it is given twice."""

    keys: View
    values: View

    @staticmethod
    def of(views: Sequence[View]) -> "Pairs":
        """Return those of one array, or of two."""
        return Pairs(views[0], views[-1])


def pairs_type(present: Sequence[np.dtype], count: int) -> types.Type:
    """Return the type of a parameter that is `count` of `Pairs`."""
    pair = dtypes.tuple_of(dtypes.array(present[0]), dtypes.array(present[-1]))
    return types.UniTuple(pair, count)


def carved(call: Call, *parts: tuple[np.dtype, Shape]) -> list[View]:
    """Return scratch arrays out of one allocation, since each costs as much as a launch."""
    views, total = [], 0
    for dtype, shape in parts:
        views.append(View(total, shape, None, dtype))
        total += views[-1].nbytes + ALLOCATION_ALIGNMENT - 1 & -ALLOCATION_ALIGNMENT
    start = call.scratch(np.dtype(np.uint8), (total,)).pointer
    return [View(start + view.pointer, view.shape, None, view.dtype) for view in views]
