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
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans, sort_order, sources
from numba_addrspace.algorithms._plan.loaded_inputs import Passed, for_reader
from numba_addrspace.algorithms._plan.operators import device, partial_type
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Function, Reader, Writer
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import VECTOR_BYTES

_streamed = device(lambda i, array: nas.load(array, i, cache="streaming"))


def build_tree(items: Reader, tree: Writer, depth: int, SHAPE: constexpr) -> None:
    """Find which `child` of its level a slot stands for, and the `span` of one there."""
    slot = int64(cuda.blockIdx.x) * SHAPE.threads + cuda.threadIdx.x
    child, on_level, span = slot, int64(SHAPE.fan), int64(SHAPE.leaf)
    if slot < len(tree.arrays[0]):
        for _ in range(depth - 1):
            if child >= on_level:
                child, on_level = child - on_level, on_level * SHAPE.fan
            else:
                span *= SHAPE.fan
        tile_io.write(tree, slot, tile_io.read(items, min((child + 1) * span, items.shape[0]) - 1))


@device
def _find_leaf(like: Array, tree: Reader, depth: int, is_before: Function, value: Element) -> int:
    """A node is read in runs, as a tile of the shape of `like` would be."""
    (_, width), fan, node, found = like.shape, like.size, int64(0), int64(0)
    arrays = nas.map(nas.partial(tile_io.runs_from, (like, int64(0))), tree.arrays)
    for _ in nas.unroll(range(depth), 1):
        child = 0
        for part in nas.unroll(range(0, fan, width)):
            runs = nas.map(nas.partial(tile_io.load_run, (like, node * fan + part)), arrays)
            for i in nas.unroll(range(width)):
                last = tree.element(nas.map(nas.partial(tile_io.item_at, i), runs), node)
                child += (part + i < fan - 1) & is_before(last, value)
        node, found = fan * node + 1 + child, fan * found + child
    return found


def search(
    items: Reader, values: Reader, out: Array, tree: Reader, depth: int, is_before: Function,
    HOW: constexpr,
) -> None:  # fmt: skip
    """A thread has one value, which passes through the caches without displacing the tree."""
    item, node, shape, streams = HOW
    i = int64(cuda.blockIdx.x) * shape.threads + cuda.threadIdx.x
    if i >= len(out):
        return
    fetch = nas.partial(_streamed if streams else tile_io.item_at, i)
    value = values.element(nas.map(fetch, values.arrays), i)
    low, high = int64(0), items.shape[0]
    if high and is_before(tile_io.read(items, high - 1), value):
        low = high
    elif depth:
        low = shape.leaf * _find_leaf(nas.local.array(node, item), tree, depth, is_before, value)
        high = min(low + shape.leaf - 1, high)
    while low < high:
        middle = low + high >> 1
        is_past = is_before(tile_io.read(items, middle), value)
        low, high = (middle + 1, high) if is_past else (low, middle)
    nas.store(out, i, low, cache="streaming")


@recipe
def _tree_kernel(items: Source, shape: tuning.Tree) -> KernelSource:
    arrays = tile_io.reader_type(items), tile_io.writer_type(items.element, layout="C")
    return KernelSource(build_tree, (*arrays, int32, shape), shape.threads)


@recipe
def _search_kernel(
    items: Source, values: Source, index: np.dtype, is_upper: bool, shape: tuning.Tree
) -> KernelSource:
    item, value = sort_order.compared(items.element, values.element)
    less = sort_order.on_device(item)
    is_before = (lambda _, a, b: not less(b, a)) if is_upper else lambda _, a, b: less(a, b)
    width = min(shape.fan, VECTOR_BYTES // _widest(items).itemsize)
    inputs = tile_io.reader_type(items, 1, item), tile_io.reader_type(values, 1, value, sized=False)
    tree = tile_io.reader_type(sources.array_of(items.element), 1, item, "C", sized=False)
    parameters = *inputs, dtypes.array(index), tree, int32, partial_type(device(is_before))
    streams = all(each.kind != "c" for each in values.arrays)  # too little aligned for one load
    constants = dtypes.scalar(item), (shape.fan // width, width), shape, streams
    return KernelSource(search, (*parameters, constants), shape.threads)


def _widest(items: Source) -> np.dtype:
    return max(dtypes.columns(items.element), key=dtypes.itemsize)


@storable("search", 3)
class Search(plans.TilePlan):
    """`plan(sorted, values, *, out=None, stream=None)`"""

    dtype: dtypes.Dtype
    value_dtype: dtypes.Dtype
    result_dtype: np.dtype
    _shape: tuning.Tree
    _plant: Kernel
    _search: Kernel

    _names = "sorted", "values", "out"

    def __call__(self, sorted: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (sorted, values, out))

    def _has_its_kernels(self) -> bool:
        return self._shape.threads == self._search.threads

    def _readers(self) -> Passed:
        items, values = self._inputs.sources
        return {**for_reader("items", items), **for_reader("values", values)}

    def _queue(self, call: Call, sorted: Any, values: Any, out: Any) -> None:
        items, given = intake.take_inputs(call, self, sorted, values)
        if len(items.shape) != 1:
            raise ValueError(f"`sorted` must be 1-D, and has the shape {items.shape}")
        (size,), wanted, index = items.shape, intake.flattened("values", given), self.result_dtype
        intake.check_counts("out", index, size)
        (target,) = intake.flat_outputs(call, "out", out, index, given.shape, most=size)
        if not target.size:
            return

        threads, fan, leaf = self._shape
        depth, nodes, leaves = 0, 0, plans.blocks_for(size, leaf)
        if items.arrays and target.size >= max(size // tuning.TREE_PAYS_PER, tuning.TREE_PAYS_FROM):
            while fan**depth < leaves:
                depth += 1
                nodes += min(fan ** (depth - 1), plans.blocks_for(leaves, fan))
        tree = [call.scratch(column, (nodes * fan,)) for column in dtypes.columns(self.dtype)]
        if depth:
            call.launch(self._plant, plans.blocks_for(nodes * fan, threads), items, tree, depth)
        arguments = items, wanted.arrays, wanted.element, target, tree, depth
        call.launch(self._search, plans.blocks_for(target.size, threads), arguments)


def _design(
    cc: plans.ComputeCapability, is_upper: bool, items: Source, values: Source, index: np.dtype
) -> Search:
    sort_order.compared(items.element, values.element)
    shape, inputs = tuning.tree(_widest(items)), plans.Inputs.of([items, values])
    kernel = _search_kernel(cc, items, values, dtypes.bits_of(index), is_upper, shape)
    fields = inputs, items.element, values.element, index, shape
    return Search(*fields, _tree_kernel(cc, items, shape), kernel)


def _make(is_upper: bool, dtype: Any, value_dtype: Any, result: Any, cc: Any) -> Search:
    items = sources.source_of("sorted", dtype)
    values = sources.source_of("values", items.element if value_dtype is None else value_dtype)
    index = dtypes.integer(np.int64 if result is None else result, "`result_dtype`")
    return plans.compiled(_design, cc, is_upper, items, values, index)


def make_lower_bound(
    dtype: Any, value_dtype: Any = None, *, result_dtype: Any = None, cc: plans.Architectures = None
) -> Search:
    """Compile `lower_bound` for a sorted array of `dtype`, and by default for values of it too."""
    return _make(False, dtype, value_dtype, result_dtype, cc)


def make_upper_bound(
    dtype: Any, value_dtype: Any = None, *, result_dtype: Any = None, cc: plans.Architectures = None
) -> Search:
    """Compile `upper_bound` for a sorted array of `dtype`, and by default for values of it too."""
    return _make(True, dtype, value_dtype, result_dtype, cc)


def _search(is_upper: bool, sorted: Any, values: Any, dtype: Any, out: Any, stream: Any) -> Any:
    values = np.asarray(values) if dtypes.is_number(values) else values
    found = Survey(stream, sorted=sorted, values=values, out=plans.slots("out", out, None))
    wanted = found.out_dtype(dtypes.INT64) if dtype is None else dtype
    index = dtypes.integer(wanted, "the dtype of the indices")
    inputs = found.source("sorted"), found.source("values")
    plan = plans.remembered(_design, found.cc, is_upper, *inputs, index)
    return plan(sorted, found.flattenable("values"), out=out, stream=stream)


@plans.plain_function
def lower_bound(
    sorted: Any, values: Any, *, dtype: Any = None, out: Any = None, stream: Any = None
) -> Any:
    """Return, for each value, how many elements of the ascending array `sorted` are less."""
    return _search(False, sorted, values, dtype, out, stream)


@plans.plain_function
def upper_bound(
    sorted: Any, values: Any, *, dtype: Any = None, out: Any = None, stream: Any = None
) -> Any:
    """Return, for each value, how many elements of the ascending array `sorted` are no greater."""
    return _search(True, sorted, values, dtype, out, stream)
