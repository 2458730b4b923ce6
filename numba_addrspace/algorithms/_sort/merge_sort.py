"""`merge_sort`, and the host's part of `segmented_sort`. The kernels are in `merge_kernels`."""

import operator
from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    ComputeCapability,
    architecture,
    blocks_for,
    maker,
    plain_function,
)
from numba_addrspace.algorithms._plan.ufuncs import Operator, ufunc_of
from numba_addrspace.algorithms._sort import merge_kernels as merging
from numba_addrspace.algorithms._sort.sorting import (
    Elements,
    Pairs,
    WholeSort,
    ascends,
    descends,
    one_shot,
)
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable

_ORDERS = {np.less: (operator.lt, ascends), np.greater: (operator.gt, descends)}


def _order(less: Operator, key: np.dtype) -> tuple[Map, np.dtype]:
    """Return what `less` means for these keys, and what kernels take them for."""
    if (ufunc := ufunc_of(less)) is None:
        return Map(less, (key, key)), key
    if ufunc not in _ORDERS:
        problem = f"`less` must be a strict order, and `{less.__name__}` is not"
        raise TypeError(f"{problem}: give operator.lt, operator.gt or a Python function")
    of_integers, of_floats = _ORDERS[ufunc]
    if key.kind == "f":
        return Map(of_floats, (dtypes.for_arithmetic(key),) * 2), key
    key = dtypes.bits_of(key) if key.kind == "b" else key
    return Map(of_integers, (key, key)), key


class Merger(NamedTuple):
    """The kernels of a merge sort."""

    shape: tuning.Merging
    sort_runs: Kernel
    plan_level: Kernel
    merge_level: Kernel

    @staticmethod
    def build(
        cc: ComputeCapability, elements: Elements, less: Operator, offset: np.dtype | None = None
    ) -> "Merger":
        """Compile them. With the dtype of some offsets, they sort segments."""
        (order, key), is_built_in = _order(less, elements.key), ufunc_of(less) is not None
        shape = tuning.merging(cc, elements.present, is_built_in, offset is not None)
        whole = merging.Sorting(elements.in_kernels(key), order, shape, is_built_in)
        cut = whole._replace(offset=offset)
        sort_runs, plan_level = merging.sort_runs(cc, cut), merging.plan_level(cc, cut)
        return Merger(shape, sort_runs, plan_level, merging.merge_level(cc, whole))

    @property
    def has_edges(self) -> bool:
        """Whether the kernels take `Sorting.edges`. A stored plan knows only their parameters."""
        return self.merge_level.parameters[-1].ndim == 2

    def levels(self, size: int) -> int:
        """Return how many times runs are merged in pairs."""
        return (blocks_for(size, self.shape.per_run) - 1).bit_length()

    def queue(
        self, call: Call, source: Pairs, target: Pairs, offsets: View, tiles: View, counts: View
    ) -> None:
        """Sort one key or more. The last three arrays are empty unless there are segments."""
        size, shape = source.keys.size, self.shape
        levels, count = self.levels(size), blocks_for(size, shape.per_tile)
        buffers = *target, *(target.spare(call) if levels else target)
        jobs = call.scratch(dtypes.INT64, (count if levels else 0, merging.JOB_COLUMNS))

        runs = blocks_for(size, shape.per_run)
        call.launch(self.sort_runs, runs, *source, *buffers, offsets, tiles, levels)
        planners, mergers = blocks_for(2 * count, self.plan_level.threads), count
        if counts.size:  # there may be few jobs, and then a block for each tile would be a waste
            mergers = min(count, call.device.multiprocessors * shape.tile_resident)
        edges = []
        if self.has_edges:
            edges.append(call.scratch(dtypes.INT64, (levels, count), zeroed=True))
        for level in range(levels):
            call.launch(
                self.plan_level, planners, *buffers, tiles, jobs, counts, level, levels, *edges
            )
            call.launch(self.merge_level, mergers, *buffers, jobs, counts, level, *edges)


@storable("merge_sort")
class MergeSort(WholeSort):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    _merger: Merger

    def _queue(self, call: Call, *arrays: Any) -> None:
        source, target = self._take(call, arrays)
        if source.keys.size:
            empty, no_tiles = (call.scratch(dtypes.INT64, shape) for shape in [(0,), (0, 0)])
            self._merger.queue(call, source, target, empty, no_tiles, empty)


@maker
def make_merge_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    less: Operator = operator.lt,
    cc: Architectures = None,
) -> MergeSort:
    """Compile `merge_sort` for arrays of these dtypes."""
    elements = Elements.of(key_dtype, value_dtype)
    return MergeSort(elements.key, elements.value, Merger.build(architecture(cc), elements, less))


@plain_function
def merge_sort(
    keys: Any,
    values: Any = None,
    *,
    less: Operator = operator.lt,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the keys in the order of `less`, or those and their values. Ties keep their order."""
    ready, keys, values = one_shot(make_merge_sort, keys, values, stream, less=less)
    return ready(keys, values, out=out, stream=stream)
