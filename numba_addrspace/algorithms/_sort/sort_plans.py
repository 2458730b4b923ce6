"""The plans of the sorts: how arguments of any form reach a `Sorter`, which takes 1-D arrays.

An input that is lazy, or that does not lie along the axis, is first copied. For tuples and complex
numbers, it sorts indices and gathers.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numba import cuda, int64

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.copy import StridedCopy, design_copy, queue_copy
from numba_addrspace.algorithms._elementwise.strided import Strided, moving
from numba_addrspace.algorithms._plan import dtypes, plans, sources
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.loaded_inputs import check_passed, for_reader
from numba_addrspace.algorithms._plan.operators import Closure
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._plan.ufuncs import Operator, ufunc_of
from numba_addrspace.algorithms._sort.merger import Segments, row_offsets
from numba_addrspace.algorithms._sort.orders import Order, is_word
from numba_addrspace.algorithms._sort.sort_buffers import Pairs, carved
from numba_addrspace.algorithms._sort.sorter import Sorter
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.offsets import segments_in
from numba_addrspace.algorithms._tile.tile_io import Array, Reader, Writer
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import kernels_in, storable


def gather(out: Writer, x: Reader, order: Array) -> None:
    """Junk offsets may have left a position out of range."""
    i = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    if i < len(order):
        tile_io.write(out, i, tile_io.read(x, min(max(order[i], 0), len(order) - 1)))


@recipe
def _gathering(bits: Dtype) -> KernelSource:
    arrays = tile_io.writer_type(bits), tile_io.reader_type(sources.array_of(bits), sized=False)
    parameters = *arrays, dtypes.array(dtypes.INT64, layout="C")
    return KernelSource(gather, parameters, tuning.GATHER_THREADS, lto=False)


@storable()
class Sort(plans.TilePlan):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    key_dtype: Dtype
    value_dtype: Dtype | None
    axis: intake.Axis | None
    _index_dtype: np.dtype | None  # of an argsort
    _length_bits: Annotated[int, range(64)] | None  # that a function has found enough for a segment
    _sorter: Sorter
    _packers: tuple[Strided | None, ...]  # for the keys and the values, unless they are read as is
    _copies: tuple[StridedCopy, ...]  # for each dtype that may have to cross the axis
    _gather: Kernel | None

    @property
    def _names(self) -> Sequence[str]:
        offsets = ("offsets",) * (len(self._inputs.sources) - len(self._packers))
        return *("keys", "values")[: len(self._packers)], *offsets, "out"

    @property
    def _results(self) -> Any:
        if self.value_dtype is not None:
            return self.key_dtype, self.value_dtype
        return self.key_dtype if self._index_dtype is None else self._index_dtype

    def __call__(
        self, keys: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._run(stream, (keys, *self._values(values), out))

    def _has_its_kernels(self) -> bool:
        moved: Any = (self.key_dtype, self.value_dtype)[: 1 + (self.value_dtype is not None)]
        given, index = self._inputs.sources, self._index_dtype
        crossing = dtypes.columns(moved if index is None else (*moved, index))
        return (
            len(self._packers) == len(moved) == len(given) - (self._kind == "segmented_sort")
            and all(x.dtype == each for x, each in zip(given, moved, strict=False))
            and all(
                p or x.kind == sources.ARRAY for p, x in zip(self._packers, given, strict=False)
            )
            and bool(self._gather) == (index is None and not all(map(is_word, moved)))
            and (self.axis is None or {*crossing} <= {each.dtype for each in self._copies})
            and self._sorter.is_whole()
        )

    def _check_passed(self, captured: Sequence[Source]) -> None:
        passed = {"less" if is_word(self.key_dtype) else "less[1]": captured}
        for source in self._inputs.sources[len(self._packers) :]:
            passed.update(for_reader("offsets", source))
        check_passed(kernels_in(self._sorter), passed)
        for packer, source in zip(self._packers, self._inputs.sources, strict=False):
            if packer:
                check_passed([packer.kernel], for_reader("x", source))

    def _values(self, values: Any) -> tuple[Any, ...]:
        if self.value_dtype is None and values is not None:
            raise TypeError("this plan sorts keys alone: make it with a `value_dtype`")
        if self.value_dtype is not None and values is None:
            wanted = dtypes.spelled(self.value_dtype)
            raise TypeError(f"this plan needs `values` of {wanted}, to go with the keys")
        return () if values is None else (values,)

    def _queue(self, call: Call, *given: Any) -> None:
        inputs, less = intake.take_inputs(call, self, *given), intake.take_captured(call, self)
        inputs, cut = inputs[: len(self._packers)], self._segments(inputs[len(self._packers) :])
        shape = intake.same_shape(zip(self._names, (x.shape for x in inputs), strict=False))
        size, axes, width = math.prod(shape), list(range(len(shape))), None
        if self.axis is None:
            inputs, axes = list(map(intake.flattened, self._names, inputs)), [0]
            take, shape = intake.flat_outputs, (size,)
        else:
            axes.append(axes.pop(intake.axis_in(self.axis, len(shape))))
            take, width = intake.outputs, shape[axes[-1]]
        if self._index_dtype is not None:
            intake.check_counts("out", self._index_dtype, shape[axes[-1]] - 1)
        in_place = self._index_dtype is None
        outputs = take(call, "out", given[-1], self._results, shape, in_place=in_place)
        if cut and any(a.overlaps(b) for a in outputs for b in cut.offsets.arrays):
            raise ValueError("`out` overlaps `offsets`: they must be apart")
        if not (size or cut):
            return

        lines = [self._lines_of(call, x, axes, *each) for x, *each in self._paired(inputs)]
        outputs = [view.with_axes(axes) for view in outputs]
        targets = [view.flat() or call.scratch(view.dtype, (size,)) for view in outputs]
        if width is not None:
            cut = Segments.rows(size // width, width)
        if not is_word(self.key_dtype):
            less = [Reader(lines[0], [], (size,)), less]
        source = Pairs(lines[0][0], lines[-1][0])
        if self._gather:
            order = call.scratch(dtypes.INT64, (size,))
            self._sorter.queue(call, source, Pairs(order, order), cut, less)
            if size:
                blocks = plans.blocks_for(size, self._gather.threads)
                call.launch(self._gather, blocks, targets, lines, order)
        else:
            self._sorter.queue(call, source, Pairs.of(targets), cut, less, width)
        for view, target in zip(outputs, targets, strict=True):
            if not view.flat():
                self._copy(call, view, View(target.pointer, view.shape, None, view.dtype))

    def _paired(self, inputs: Sequence[Reader]) -> Any:
        return zip(inputs, self._packers, (self.key_dtype, self.value_dtype), strict=False)

    def _segments(self, offsets: Sequence[Reader]) -> Segments | None:
        if not offsets:
            return None
        segments_in(offsets[0])
        return Segments(offsets[0], None if self._length_bits is None else 1 << self._length_bits)

    def _lines_of(
        self, call: Call, x: Reader, axes: list[int], packer: Strided | None, dtype: Dtype
    ) -> list[View]:
        """Return each column of an input in 1-D, with its axes in this order."""
        arrays, shape = [a.with_axes(axes) for a in x.arrays], tuple(x.shape[n] for n in axes)
        if not packer and (line := arrays[0].flat()):
            return [line]
        packed = carved(call, *((column, shape) for column in dtypes.columns(dtype)))
        if not packer:
            self._copy(call, packed[0], arrays[0])
        elif packed[0].size:
            packer.queue(call, merge_axes(sort_axes([*packed, *arrays])), x.element)
        return [View(view.pointer, (view.size,), None, view.dtype) for view in packed]

    def _copy(self, call: Call, dst: View, src: View) -> None:
        queue_copy(next(each for each in self._copies if each.dtype == dst.dtype), call, dst, src)


@storable("radix_sort", 3)
class RadixSort(Sort):
    """`plan(keys, values=None, *, out=None, stream=None)`"""


@storable("merge_sort", 3)
class MergeSort(Sort):
    """`plan(keys, values=None, *, out=None, stream=None)`"""


@storable("argsort", 3)
class Argsort(Sort):
    """`plan(keys, *, out=None, stream=None)`"""

    def __call__(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:  # type: ignore[override]
        return self._run(stream, (keys, out))


@storable("segmented_sort", 3)
class SegmentedSort(Sort):
    """`plan(keys, offsets, values=None, *, out=None, stream=None)`"""

    def __call__(  # type: ignore[override]
        self, keys: Any, offsets: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._run(stream, (keys, *self._values(values), offsets, out))


def _order(less: Operator, key: Dtype) -> tuple[Any, list[Closure]]:
    if (ufunc := ufunc_of(less)) in (np.less, np.greater):
        return Order(key, ufunc is np.greater), []
    if ufunc is not None:
        problem = f"`less` must be a strict order, and `{less.__name__}` is not"
        raise TypeError(f"{problem}: give operator.lt, operator.gt or a Python function")
    closure = Closure.of(less, key, key)
    if (returned := closure.map.result) != dtypes.BOOL:
        problem = f"`less` returns {dtypes.spelled(returned)} for two of {dtypes.spelled(key)}"
        raise TypeError(f"{problem}, and must return whether the first comes before the second")
    return closure.map, [closure]


def design_sort(
    cc: plans.ComputeCapability,
    kind: type[Sort],
    moved: tuple[Source, ...],
    less: Operator,
    axis: int | None = None,
    index: np.dtype | None = None,
    offsets: Source | None = None,
    length_bits: int | None = None,
) -> Any:
    """`moved` has the keys, and any values. An argsort has the dtype of an `index`."""
    elements = tuple(source.element for source in moved)
    (key, value, *_), columns = (*elements, None), dtypes.columns(elements)
    order, closures = _order(less, key)
    gathers = index is None and not all(map(is_word, elements))
    carried = dtypes.INT64 if gathers else value if index is None else index
    bounds = offsets if axis is None else row_offsets()
    sorter = Sorter.build(cc, key, carried, order, bounds, gathers or index is not None)
    packers = tuple(
        Strided.build(cc, sources.zipped(source), moving(source.element))
        if gathers or source.kind != sources.ARRAY else None
        for source in moved
    )  # fmt: skip
    crossing = () if axis is None else columns if index is None else (*columns, index)
    copies = tuple(design_copy(cc, dtype) for dtype in dict.fromkeys(crossing))
    gather = _gathering(cc, tuple(map(dtypes.bits_of, columns))) if gathers else None
    inputs = plans.Inputs.of((*moved, offsets) if offsets else moved, *closures)
    return kind(inputs, key, value, axis, index, length_bits, sorter, packers, copies, gather)
