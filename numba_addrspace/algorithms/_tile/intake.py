"""A call's arguments as its kernels take them: checked, and cut into lines along an axis."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.plans import TilePlan
from numba_addrspace.algorithms._plan.sources import ARRAY, CELL, COUNTER, TABLE, Source, leaves_of
from numba_addrspace.algorithms._tile.tile_io import BATCHED, Reader
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.views import Shape, View, merge_axes, sort_axes
from numba_addrspace.runtime.cache.lifting import Captured
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import CACHE_LINE_BYTES

Axis = Annotated[int, range(-64, 64)]


def take_inputs(call: Call, plan: TilePlan, *given: Any) -> list[Reader]:
    """Take in a plan's first arguments. They keep their shapes."""
    named = zip(plan._inputs.sources, plan._names, given, strict=False)
    return [take(call, source, name, argument) for source, name, argument in named]


def take(call: Call, source: Source, name: str, given: Any) -> Reader:
    """Take in one argument, all of whose arrays and counters must have one shape."""
    arrays, extras, shapes = [], [], {}
    for leaf, held in leaves_of(source, name, given):
        if leaf.kind == ARRAY:
            arrays.append(view := call.reads(held.name, held.value, leaf.element))
            shapes[held.name] = view.shape
        elif leaf.kind == COUNTER:
            if isinstance(held.value, np.integer):  # as a log has it
                held = held._replace(value=int(held.value), place=None)
            shapes[held.name] = tuple(_scalar(call, leaf._replace(dtype=dtypes.INT64), held))
        else:
            extras.append(_extra(call, leaf, held))
    return Reader(arrays, extras, same_shape(shapes.items()))


def take_captured(call: Call, plan: TilePlan) -> list[Any]:
    """Take in what a plan's operators capture, in their order."""
    return [_extra(call, *next(leaves_of(*each))) for each in plan._inputs.captures]


def _extra(call: Call, leaf: Source, held: Captured) -> Any:
    if leaf.kind == TABLE:
        view = call.captures(held.name, held.value)
        view.is_packed("C")  # which the leaf's label goes by, so a binder has to guard it
        return view
    if leaf.kind != CELL:
        return _scalar(call, leaf, held)
    if (view := call.reads(held.name, held.value, leaf.element)).shape:
        raise ValueError(f"`{held.name}` must be 0-D, and has the shape {view.shape}")
    return view


def _scalar(call: Call, leaf: Source, held: Captured) -> Sequence[Any]:
    name, value, place = held
    if not dtypes.is_number(value) or dtypes.of_number(value) != leaf.dtype:
        value, place = dtypes.converted(name, value, leaf.element), None
    words = call.passes(value, leaf.element, place)
    if leaf.bounds:
        (low, high), number = leaf.bounds, words[0] if leaf.dtype == dtypes.INT64 else int(value)
        if not low <= number <= min(high, np.iinfo(leaf.element).max):
            raise ValueError(f"`{name}` must be from {low} to {high} here, and is {value}")
    return words


def same_shape(shapes: Iterable[tuple[str, Shape]]) -> Shape:
    """Return the shape that all these arguments must have."""
    (first, shape), *others = shapes
    for name, other in others:
        if other != shape:
            raise ValueError(f"`{first}` has the shape {shape}, and `{name}` {other}")
    return shape


def zipped_line(names: Sequence[str], readers: Sequence[Reader]) -> Reader:
    """Return the reader of `zipped` sources, as one line."""
    same_shape((name, x.shape) for name, x in zip(names, readers, strict=False))
    lines = list(map(flattened, names, readers))
    arrays, extras = ([each for x in lines for each in x[field]] for field in range(2))
    return Reader(arrays, extras, lines[0].shape)


def line(name: str, view: View) -> View:
    """Return the elements of an array in one dimension, in C order."""
    if (flat := view.flat()) is None:
        raise ValueError(
            f"`{name}` has the shape {view.shape} and the strides {view.strides}, which cannot be "
            "flattened without a copy: make it contiguous"
        )
    return flat


def in_any_order(views: Sequence[View]) -> list[View] | None:
    """Return views of one shape in one dimension, if some order of their axes allows that."""
    merged = merge_axes(sort_axes(views)) if views and views[0].size > 1 else []
    return merged if merged and len(merged[0].shape) == 1 else None


def flattened(name: str, x: Reader, in_order: bool = True) -> Reader:
    """Return an input as one line."""
    if len(x.shape) == 1:
        return x
    arrays = (None if in_order else in_any_order(x.arrays)) or [line(name, a) for a in x.arrays]
    return Reader(arrays, x.element, (math.prod(x.shape),))


def outputs(
    call: Call, name: str, out: Any, dtype: Dtype, shape: Shape, **options: Any
) -> list[View]:
    """Take in an output of this very shape for each column, or make one."""
    views = []
    for (label, array), column in zip(leaves(name, out), dtypes.columns(dtype), strict=True):
        views.append(view := call.writes(label, array, column, shape, **options))
        if view.shape != shape:
            raise ValueError(f"`{label}` must have the shape {shape}, and has {view.shape}")
    return views


def flat_outputs(
    call: Call, name: str, out: Any, dtype: Dtype, shape: Shape, **options: Any
) -> list[View]:
    """As `outputs`, but any shape with as many elements will do. They come back flattened."""
    views, size = [], math.prod(shape)
    for (label, array), column in zip(leaves(name, out), dtypes.columns(dtype), strict=True):
        if (view := call.writes(label, array, column, shape, **options)).size != size:
            problem = f"`{label}` must have {size} element{'s' * (size != 1)}"
            raise ValueError(f"{problem}, and has {view.size}")
        views.append(line(label, view))
    return views


def check_counts(name: str, dtype: np.dtype, most: int) -> None:
    """Refuse an output of indices or counts that might overflow."""
    if most > min(np.iinfo(dtype).max, (1 << 63) - 1):
        raise ValueError(f"`{name}` has the dtype {dtype}, and may have to hold {int(most)}")


def checked_axis(axis: Any) -> int | None:
    """Return the argument `axis`, which must be an integer or None."""
    if axis is None:
        return None
    if isinstance(axis, bool | np.bool_) or not hasattr(axis, "__index__"):
        raise TypeError(f"`axis` must be an integer or None, not {axis!r}")
    if not -64 <= (number := operator.index(axis)) < 64:
        raise np.exceptions.AxisError(number, 64)
    return number


def axis_in(axis: int, rank: int) -> int:
    """Return an axis, counted from the first."""
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return axis % rank


def with_extent(view: View, axis: int) -> View:
    """Return the output of a reduction, with an axis of one element for the one that is gone."""
    shape, strides = (
        (*part[:axis], new, *part[axis:]) for part, new in ((view.shape, 1), (view.strides, 0))
    )
    return View(view.pointer, shape, strides, view.dtype)


def batches(x: Reader, out: Sequence[View], axis: int) -> Iterator[tuple[Reader, list[View]]]:
    """Yield an input and its outputs as batches of lines along `axis`, in which alone they differ.

    The nearest lines come last. It takes several batches only if over two other axes cannot be
    merged, and then the shortest of those are walked here.
    """
    views, others = [*x.arrays, *out], [n for n in range(len(x.shape)) if n != axis]
    if not math.prod(x.shape[n] for n in others):
        return
    merged = merge_axes(sort_axes([view.with_axes(others) for view in views]))
    extents = merged[0].shape
    by_length = sorted(range(len(extents)), key=lambda n: (extents[n], n)) if extents[2:] else []
    walked, kept = by_length[:-2], sorted(by_length[-2:]) or range(len(extents))
    for index in itertools.product(*(range(extents[n]) for n in walked)):
        batch = []
        for view, lines in zip(views, merged, strict=True):
            start = lines.pointer + sum(
                i * lines.strides[n] for i, n in zip(index, walked, strict=True)
            )
            shape = 1, *(extents[n] for n in kept), view.shape[axis]
            strides = 0, *(lines.strides[n] for n in kept), view.strides[axis]
            batch.append(View(start, shape[-BATCHED:], strides[-BATCHED:], view.dtype))
        count = len(x.arrays)
        yield Reader(batch[:count], x.element, (*batch[0].shape[:2], x.shape[axis])), batch[count:]


def lies_across(x: Reader) -> bool:
    """Tell whether the neighbours of an element in memory are in other lines of the batch."""
    if not x.arrays or len(x.shape) < BATCHED or x.shape[1] == 1:
        return False
    _, across, along = x.arrays[0].strides
    return abs(across) < abs(along)


def distance_ahead(call: Call, x: Reader, is_near: bool = False) -> int:
    """Return how many elements ahead of its own a warp prefetches. They must last in the cache."""
    each = sum(max(abs(view.strides[-1]), 1) for view in x.arrays) * math.prod(x.shape[:-1])
    share = tuning.NEAR_PREFETCH_SHARE if is_near else tuning.PREFETCH_SHARE
    return call.device.l2_bytes // share // (each or 1) & -CACHE_LINE_BYTES
