"""`argmin` and `argmax`: reductions of each element with its index. As in NumPy, a NaN wins."""

from typing import Any

import numpy as np

from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.operators import Closure, Map
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Reduction
from numba_addrspace.algorithms._plan.sort_order import first_extreme
from numba_addrspace.algorithms._plan.sources import INDICES, Source, source_of, zipped
from numba_addrspace.algorithms._reduce.reduce import Reduce, reduction_plan
from numba_addrspace.algorithms._tile.intake import checked_axis


def _design(
    cc: ComputeCapability, source: Source, is_greatest: bool, axis: int | None, index: np.dtype
) -> Reduce:
    if isinstance(source.element, tuple):
        raise TypeError("`x` must be one column: `mapped` can make one of several")
    function = first_extreme((source.element,), is_greatest)  # to commute would halve its speed
    pair = dtypes.for_arithmetic(source.element), dtypes.INT64
    op = Closure(Map(function, (dtypes.scalar(pair),) * 2, pair))
    reduction = Reduction(op, dtypes.integer(index, "the result's dtype"), None, False)
    axes = None if axis is None else (axis,)
    return reduction_plan(cc, source, reduction, None, axes, zipped(source, INDICES))


def make_argmin(
    dtype: Any, *, axis: int | None = None, result_dtype: Any = np.int64, cc: Architectures = None
) -> Reduce:
    """Compile `argmin` for arrays of `dtype`."""
    return plans.compiled(
        _design, cc, source_of("x", dtype), False, checked_axis(axis), result_dtype
    )


def make_argmax(
    dtype: Any, *, axis: int | None = None, result_dtype: Any = np.int64, cc: Architectures = None
) -> Reduce:
    """Compile `argmax` for arrays of `dtype`."""
    return plans.compiled(
        _design, cc, source_of("x", dtype), True, checked_axis(axis), result_dtype
    )


def _find(is_greatest: bool, x: Any, axis: Any, out: Any, stream: Any) -> Any:
    found = Survey(stream, x=x, out=out)
    source, axis, index = found.source("x"), found.axis("x", axis), found.out_dtype(dtypes.INT64)
    plan = plans.remembered(_design, found.cc, source, is_greatest, axis, index)
    return plan(found.flattenable("x") if axis is None else x, out=out, stream=stream)


@plans.plain_function
def argmin(x: Any, *, axis: int | None = None, out: Any = None, stream: Any = None) -> Any:
    """Return the index of the first NaN, or else of the first of the least elements."""
    return _find(False, x, axis, out, stream)


@plans.plain_function
def argmax(x: Any, *, axis: int | None = None, out: Any = None, stream: Any = None) -> Any:
    """Return the index of the first NaN, or else of the first of the greatest elements."""
    return _find(True, x, axis, out, stream)
