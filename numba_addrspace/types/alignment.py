"""What an array's type proves about its addresses, and about those of its rows and elements."""

import functools
import math
from collections.abc import Sequence

from numba import types

from numba_addrspace import _numba
from numba_addrspace.types.array import CUDAArray, Extents, Facts, extents_of, known_extents, refine

WHOLE_AXIS = types.SliceLiteral(slice(None))  # the type of `:` in a typed kernel


@functools.cache
def itemsize(dtype: types.Type) -> int:
    """Return the size of one element in bytes. A number's needs no compiler, as blobs require."""
    if isinstance(dtype, types.Boolean | types.Number):
        return 1 if isinstance(dtype, types.Boolean) else dtype.bitwidth // 8
    context = _numba.cuda_target.target_context  # looked up late, since the simulator has none
    return context.get_abi_sizeof(context.get_data_type(dtype))


@functools.cache
def natural_alignment(dtype: types.Type) -> int:
    """Return the alignment that an element has unless something says otherwise."""
    if isinstance(dtype, types.NestedArray):
        return natural_alignment(dtype.dtype)
    if isinstance(dtype, types.Record):
        fields = dtype.fields.values() if dtype.aligned else ()
        return math.gcd(dtype.size, max((natural_alignment(f.type) for f in fields), default=1))
    if _numba.SIMULATOR:  # where a signature may still name a record's space
        return 1
    context = _numba.cuda_target.target_context
    return context.get_abi_alignment(context.get_data_type(dtype))


def start_alignment(array: types.Array) -> int:
    """Return the alignment of the first element."""
    return Facts.of(array).alignment or least_alignment(array)


def has_packed_rows(array: types.Array) -> bool:
    """Tell whether neighbours along the last axis are neighbours in memory."""
    return array.is_c_contig or Facts.of(array).aligned_rows


def row_alignment(array: types.Array) -> int:
    """Return the alignment of each element whose last index is 0."""
    return _after_steps(array, range(array.ndim - 1))


def element_alignment(array: types.Array) -> int:
    """Return the alignment of every element."""
    return _after_steps(array, range(array.ndim))


def least_alignment(array: types.Array) -> int:
    """Return the alignment that stock's type alone gives each element."""
    return natural_alignment(array.dtype) if array.aligned else 1


def _after_steps(array: types.Array, axes: Sequence[int]) -> int:
    """Return the alignment that is left after any number of steps along `axes`."""
    return math.gcd(start_alignment(array), *(_stride_factor(array, axis) for axis in axes))


def _stride_factor(array: types.Array, axis: int) -> int:
    """Return a number that divides the stride of `axis`; 0 if no step along it is ever taken."""
    facts, size, extents = Facts.of(array), itemsize(array.dtype), extents_of(array)
    if extents[axis] in (0, 1):
        return 0
    if facts.aligned_rows:
        return size if axis == array.ndim - 1 else start_alignment(array)
    if not array.is_contig:
        return least_alignment(array)
    inner = extents[axis + 1 :] if array.layout == "C" else extents[:axis]
    return size * math.prod(extent for extent in inner if extent is not None)


def shaped_view(view: types.Array, extents: Extents) -> types.Array:
    """Return the type of a view, with what is known of its shape."""
    is_plain = type(view) in (types.Array, CUDAArray) and known_extents(extents)
    return CUDAArray.of(view, shape=extents) if is_plain else view


def reshaped(array: types.Array, view: types.Array, wanted: Sequence[int | None]) -> types.Array:
    """Return the type of a reshape of an array whose shape is static, if `wanted` is constant."""
    if (shape := Facts.of(array).shape) is None or None in wanted:
        return view
    size, rest = math.prod(shape), math.prod(n for n in wanted if n is not None and n >= 0)
    extents = [size // max(rest, 1) if n is None or n < 0 else n for n in wanted]
    return shaped_view(view, tuple(extents)) if math.prod(extents) == size else view


def slice_type(bounds: Sequence[types.Type]) -> types.SliceLiteral | None:
    """Return the type of a slice whose bounds are constants, or else None."""
    if all(each == types.none for each in bounds):
        return WHOLE_AXIS
    values = [getattr(each, "literal_value", None) for each in bounds]
    is_constant = all(isinstance(each, types.IntegerLiteral | types.NoneType) for each in bounds)
    return types.SliceLiteral(slice(*values)) if is_constant and all(values[2:]) else None


def view_type(array: types.Array, index: types.Type, view: types.Array) -> types.Array:
    """Return `view`, stock's type for `array[index]`, with the facts that are still certain.

    They all are if the index holds only integers, `:` and `...`. Other slices keep only extents.
    """
    items = list(index) if isinstance(index, types.BaseTuple) else [index]
    at = items.index(types.ellipsis) if types.ellipsis in items else len(items)
    before, after = items[:at], items[at + 1 :]
    items = before + [WHOLE_AXIS] * (array.ndim - len(before + after)) + after
    fixed = [axis for axis, item in enumerate(items) if isinstance(item, types.Integer)]
    slices = [item for item in items if isinstance(item, types.SliceType)]
    if len(fixed) + len(slices) != len(items) or view.ndim != array.ndim - len(fixed):
        return view

    facts = Facts.of(array)
    kept = (n for axis, n in enumerate(extents_of(array)) if axis not in fixed)
    extents = tuple(map(_sliced, kept, slices))
    if any(item != WHOLE_AXIS for item in slices):
        return shaped_view(view, extents)
    shape = facts.extents and known_extents(extents)
    alignment = _after_steps(array, fixed) if facts.alignment else None
    if fixed and alignment == least_alignment(array):
        alignment = None  # it says nothing, and would only multiply specialisations
    rows = facts.aligned_rows and alignment is not None and array.ndim - 1 not in fixed
    return refine(view, Facts(facts.addrspace, shape, alignment, rows))


def _sliced(extent: int | None, item: types.SliceType) -> int | None:
    is_known = extent is not None and isinstance(item, types.SliceLiteral)
    return len(range(extent or 0)[item.literal_value]) if is_known else None
