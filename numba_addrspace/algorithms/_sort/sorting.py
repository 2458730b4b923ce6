"""`radix_sort`, `merge_sort`, `argsort` and `segmented_sort`."""

import operator
from typing import Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.plans import Architectures
from numba_addrspace.algorithms._plan.sources import Source, source_of
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._sort import sort_plans
from numba_addrspace.algorithms._sort.sort_plans import design_sort
from numba_addrspace.algorithms._tile.intake import checked_axis
from numba_addrspace.algorithms._tile.offsets import check_offsets, offsets_source
from numba_addrspace.runtime.dynamo import opaque


def _direction(descending: Any) -> Operator:
    if not isinstance(descending, bool | np.bool_):
        raise TypeError(f"`descending` must be True or False, not {descending!r}")
    return operator.gt if descending else operator.lt


def _moved(key: Any, value: Any = None) -> tuple[Source, ...]:
    return source_of("keys", key), *(() if value is None else (source_of("values", value),))


def _sort(
    kind: Any, less: Operator, axis: Any, out: Any, stream: Any, bits: Any = None, **given: Any
) -> Any:
    given = {name: x for name, x in given.items() if x is not None or name != "values"}
    found = Survey(stream, out=out, **given)
    moved = tuple(found.source(name) for name in given if name != "offsets")
    offsets = found.source("offsets") if "offsets" in given else None
    index = None
    if kind is sort_plans.Argsort:
        index = dtypes.integer(found.out_dtype(dtypes.INT64), "the dtype of `out`")
    if (axis := found.axis("keys", axis)) is None:
        given |= {name: found.flattenable(name) for name in given if name != "offsets"}
    plan = plans.remembered(design_sort, found.cc, kind, moved, less, axis, index, offsets, bits)
    return plan(**given, out=out, stream=stream)


def make_radix_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    descending: bool = False,
    axis: int | None = None,
    cc: Architectures = None,
) -> sort_plans.RadixSort:
    """Compile `radix_sort` for arrays of these dtypes."""
    arguments = _moved(key_dtype, value_dtype), _direction(descending), checked_axis(axis)
    return plans.compiled(design_sort, cc, sort_plans.RadixSort, *arguments)


@plans.plain_function
def radix_sort(
    keys: Any,
    values: Any = None,
    *,
    descending: bool = False,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the keys in order, or those and their values. Equal keys keep their order."""
    less = _direction(descending)
    return _sort(sort_plans.RadixSort, less, axis, out, stream, keys=keys, values=values)


def make_merge_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    less: Operator = operator.lt,
    axis: int | None = None,
    cc: Architectures = None,
) -> sort_plans.MergeSort:
    """Compile `merge_sort` for arrays of these dtypes."""
    arguments = _moved(key_dtype, value_dtype), less, checked_axis(axis)
    return plans.compiled(design_sort, cc, sort_plans.MergeSort, *arguments)


@plans.plain_function
def merge_sort(
    keys: Any,
    values: Any = None,
    *,
    less: Operator = operator.lt,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the keys in the order of `less`, or those and their values. Ties keep their order."""
    return _sort(sort_plans.MergeSort, less, axis, out, stream, keys=keys, values=values)


def make_argsort(
    dtype: Any,
    *,
    descending: bool = False,
    axis: int | None = None,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> sort_plans.Argsort:
    """Compile `argsort` for arrays of `dtype`."""
    index = dtypes.integer(np.int64 if result_dtype is None else result_dtype, "the result's dtype")
    arguments = _moved(dtype), _direction(descending), checked_axis(axis), index
    return plans.compiled(design_sort, cc, sort_plans.Argsort, *arguments)


@plans.plain_function
def argsort(
    keys: Any,
    *,
    descending: bool = False,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the indices that would sort the keys. Those of equal keys ascend."""
    return _sort(sort_plans.Argsort, _direction(descending), axis, out, stream, keys=keys)


def make_segmented_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    descending: bool = False,
    offset_dtype: Any = np.int64,
    cc: Architectures = None,
) -> sort_plans.SegmentedSort:
    """Compile `segmented_sort` for arrays of these dtypes."""
    arguments = _moved(key_dtype, value_dtype), _direction(descending), None, None
    offsets = offsets_source(offset_dtype)
    return plans.compiled(design_sort, cc, sort_plans.SegmentedSort, *arguments, offsets)


@plans.plain_function
def _sort_checked(
    keys: Any, offsets: Any, values: Any, less: Operator, out: Any, stream: Any, bits: Any
) -> Any:
    given = {"keys": keys, "values": values, "offsets": offsets}
    return _sort(sort_plans.SegmentedSort, less, None, out, stream, bits, **given)


@opaque
def segmented_sort(
    keys: Any,
    offsets: Any,
    values: Any = None,
    *,
    descending: bool = False,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Sort each `keys[offsets[i] : offsets[i + 1]]` stably. It waits to check the offsets."""
    less = _direction(descending)
    bits = check_offsets("keys", keys, offsets, stream, allow_empty=True)
    bound = next((each for each in tuning.SORTED_LENGTH_BITS if bits <= each), None)
    return _sort_checked(keys, offsets, values, less, out, stream, bound)
