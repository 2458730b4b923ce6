"""`lower_bound` and `upper_bound`.

A binary search of a large array misses the caches at its last ten steps or so. Given enough values,
it pays to build a tree over the array first. Each node is one sector of memory, and all but the
lowest stay in the cache. They lead to a leaf, a few neighbouring elements, for the binary search.

The tree is a heap: the children of node `n` start at `fan * n + 1`. A node holds the last element
under each child, or the last of all under a child past the end.
"""

from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    blocks_for,
    line,
    maker,
    output,
    plain_function,
    remembered,
)
from numba_addrspace.algorithms._sort.sorting import ascends
from numba_addrspace.algorithms._tuning import Tree
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import VECTOR_BYTES

_ascends = device(ascends)


@recipe
def _planting(dtype: np.dtype, shape: Tree) -> Source:
    threads, fan, leaf = shape

    def plant(items: Any, tree: Any, depth: int) -> None:
        """Find which `child` of its level a slot stands for, and the `span` of one there."""
        slot = int64(cuda.blockIdx.x) * threads + cuda.threadIdx.x
        child, on_level, span = slot, int64(fan), int64(leaf)
        if slot < len(tree):
            for _ in range(depth - 1):
                if child >= on_level:
                    child, on_level = child - on_level, on_level * fan
                else:
                    span *= fan
            tree[slot] = items[min((child + 1) * span, len(items)) - 1]

    return Source(plant, (dtypes.array(dtype), dtypes.array(dtype, layout="C"), int32), threads)


@recipe
def _searching(dtype: np.dtype, value_dtype: np.dtype, is_upper: bool, shape: Tree) -> Source:
    threads, fan, leaf = shape
    common = dtypes.scalar(dtypes.for_arithmetic(np.result_type(dtype, value_dtype)))
    width = min(fan, VECTOR_BYTES // dtype.itemsize)

    @device
    def is_before(item: Any, value: Any) -> bool:
        return not _ascends(value, common(item)) if is_upper else _ascends(common(item), value)

    @device
    def find_leaf(tree: Any, depth: int, value: Any) -> int:
        node, found = int64(0), int64(0)
        for _ in nas.unroll(range(depth), 1):
            child = 0
            for part in nas.unroll(range(0, fan, width)):
                lasts = nas.load(tree, node * fan + part, width, cache="readonly")
                for i in nas.unroll(range(width)):
                    child += (part + i < fan - 1) & is_before(lasts[i], value)
            node, found = fan * node + 1 + child, fan * found + child
        return found

    def search(items: Any, values: Any, out: Any, tree: Any, depth: int) -> None:
        i = int64(cuda.blockIdx.x) * threads + cuda.threadIdx.x
        if i >= len(values):
            return
        value, low, high = common(nas.load(values, i, cache="streaming")), int64(0), len(items)
        if high and is_before(items[high - 1], value):
            low = high
        elif depth:
            low = leaf * find_leaf(nas.aligned(tree, VECTOR_BYTES, False), depth, value)
            high = min(low + leaf - 1, high)
        while low < high:
            middle = low + high >> 1
            low, high = (middle + 1, high) if is_before(items[middle], value) else (low, middle)
        nas.store(out, i, low, cache="streaming")

    arrays = *map(dtypes.array, (dtype, value_dtype, dtypes.INT64)), dtypes.array(dtype, layout="C")
    return Source(search, (*arrays, int32), threads)


@storable("search")
class Search(Plan):
    """`plan(sorted, values, *, out=None, stream=None)`"""

    dtype: np.dtype
    value_dtype: np.dtype
    result_dtype: np.dtype
    _shape: Tree
    _plant: Kernel
    _search: Kernel

    _names = "sorted", "values", "out"

    def __call__(self, sorted: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (sorted, values, out))[-1]

    def _queue(self, call: Call, sorted: Any, values: Any, out: Any) -> None:
        items = call.reads("sorted", sorted, self.dtype)
        if len(items.shape) != 1:
            raise ValueError(f"`sorted` must be 1-D, and has the shape {items.shape}")
        given = call.reads("values", values, self.value_dtype)
        wanted, target = (
            line("values", given),
            output(call, "out", out, self.result_dtype, given.shape, most=items.size),
        )
        if not wanted.size:
            return

        threads, fan, leaf = self._shape
        depth, slots, leaves = 0, 0, blocks_for(items.size, leaf)
        if wanted.size >= max(items.size // tuning.TREE_PAYS_PER, tuning.TREE_PAYS_FROM):
            while fan**depth < leaves:
                depth += 1
                slots += min(fan**depth, blocks_for(leaves, fan) * fan)
        tree = call.scratch(self.dtype, (slots,))
        if depth:
            call.launch(self._plant, blocks_for(slots, threads), items, tree, depth)
        call.launch(
            self._search, blocks_for(wanted.size, threads), items, wanted, target, tree, depth
        )


def _make_search(dtype: Any, value_dtype: Any, is_upper: bool, cc: Any) -> Search:
    dtype, cc = dtypes.checked(dtype), architecture(cc)
    value_dtype = dtype if value_dtype is None else dtypes.checked(value_dtype)
    shape = tuning.tree(dtype)
    kernels = (
        _planting(cc, dtypes.bits_of(dtype), shape),
        _searching(cc, dtype, value_dtype, is_upper, shape),
    )
    return Search(dtype, value_dtype, dtypes.INT64, shape, *kernels)


@maker
def make_lower_bound(dtype: Any, value_dtype: Any = None, *, cc: Architectures = None) -> Search:
    """Compile `lower_bound` for a sorted array of `dtype`, and by default for values of it too."""
    return _make_search(dtype, value_dtype, False, cc)


@maker
def make_upper_bound(dtype: Any, value_dtype: Any = None, *, cc: Architectures = None) -> Search:
    """Compile `upper_bound` for a sorted array of `dtype`, and by default for values of it too."""
    return _make_search(dtype, value_dtype, True, cc)


def _search(make: Any, sorted: Any, values: Any, out: Any, stream: Any) -> Any:
    cc, (items, _) = survey(stream, sorted=sorted, values=values)
    dtype = dtypes.checked(items.dtype, "the dtype of `sorted`")
    values, value_dtype, _ = flattenable("values", values, stream)
    return remembered(make, dtype, value_dtype, cc=cc)(sorted, values, out=out, stream=stream)


@plain_function
def lower_bound(sorted: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return, for each value, how many elements of the ascending array `sorted` are less."""
    return _search(make_lower_bound, sorted, values, out, stream)


@plain_function
def upper_bound(sorted: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return, for each value, how many elements of the ascending array `sorted` are no greater."""
    return _search(make_upper_bound, sorted, values, out, stream)
