"""`select` and `three_way_partition`: an element goes to the first output whose test it passes."""

from typing import Annotated, Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map, device, partial_type, predicate
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.sources import Source, source_of, zipped
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._select.compaction import (
    compaction_source,
    pack_passing,
    pack_three_ways,
    take_outputs,
    trimmed,
)
from numba_addrspace.algorithms._tile import intake
from numba_addrspace.algorithms._tile.look_back import board_for_chains
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.arrays import is_array
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from numba_addrspace.runtime.stored import storable

_MASKS = "mask", "second_mask"


def _test_type(test: Map | int) -> Any:
    """Return a function of an element and its masks: a predicate, or the mask in that column."""
    if isinstance(test, int):
        return partial_type(device(lambda _, item: item[test]))
    apply = test.device_function()
    return partial_type(device(lambda captured, item: apply(captured, item[:1])), *test.passed)


@recipe
def _kernel(source: Source, tests: tuple[Map | int, ...], tile: Tile) -> KernelSource:
    parts, pack = (3, pack_three_ways) if tests[1:] else (1, pack_passing)
    kept, functions = source.parts[0].element, list(map(_test_type, tests))
    return compaction_source(source, kept, parts, functions, pack, tile)


@storable("partition", 3)
class Partition(plans.TilePlan):
    """`plan(x, mask=None, second_mask=None, *, out=None, stream=None)`

    It returns each output whole, and then the counts.
    """

    dtype: Dtype
    _parts: Annotated[int, (1, 3)]
    _per_block: tuning.PerBlock
    _kernel: Kernel

    _operators = "tests"

    @property
    def _names(self) -> tuple[str, ...]:
        return "x", *_MASKS[: len(self._inputs.sources) - 1], "out"

    @property
    def _results(self) -> tuple[Dtype, ...]:
        return *[self.dtype] * self._parts, dtypes.INT64

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        second_mask: Any = None,
        *,
        out: Any = None,
        stream: Any = None,
    ) -> tuple[Any, ...]:
        given = (x, mask, second_mask)[: 3 if second_mask is not None else 1 + (mask is not None)]
        if len(given) != (count := len(self._inputs.sources)):
            raise TypeError(f"this plan takes {count - 1} masks, and is given {len(given) - 1}")
        return self._run(stream, (*given, out))

    def _queue(self, call: Call, *arguments: Any) -> None:
        x = intake.zipped_line(self._names, intake.take_inputs(call, self, *arguments))
        (size,), captured = x.shape, intake.take_captured(call, self)
        out = take_outputs(call, arguments[-1], self._results[:-1], size, self._parts)
        tiles = plans.blocks_for(size, self._per_block) or 1  # the counts have to be written
        board = board_for_chains(call, dtypes.INT64, tiles, min(self._parts, 2))
        call.launch(self._kernel, tiles, x, out, captured, intake.distance_ahead(call, x), board)


def _design(cc: ComputeCapability, x: Source, *given: Operator | Source) -> Partition:
    sources, closures, tests = [x], [], list[Map | int]()
    for each in given:
        if not isinstance(each, Source):
            closures.append(closure := predicate(each, x.element))
            tests.append(closure.map)
        elif isinstance(each.element, tuple) or each.element != dtypes.BOOL:
            raise TypeError(f"a mask must have the dtype bool, not {dtypes.spelled(each.element)}")
        else:
            tests.append(len(sources))
            sources.append(each)
    source, parts = zipped(*sources), 3 if tests[1:] else 1
    tile = tuning.compaction(cc, source.arrays, x.element, parts)
    kernel = _kernel(cc, source, tuple(tests), tile)
    return Partition(plans.Inputs.of(sources, *closures), x.element, parts, tile.per_block, kernel)


def _test_for_plan(test: Any) -> Operator | Source:
    """A plan takes a mask if it is made with an example of one, or with nothing."""
    if test is None:
        return source_of("mask", dtypes.BOOL)
    return source_of("mask", test) if _is_mask(test) or isinstance(test, np.dtype) else test


def _is_mask(test: Any) -> bool:
    return not callable(test) and (isinstance(test, tuple) or is_array(test))


def make_select(dtype: Any, predicate: Any = None, *, cc: Architectures = None) -> Partition:
    """Compile `select` for arrays of `dtype`. With no predicate, the plan takes a mask."""
    return plans.compiled(_design, cc, source_of("x", dtype), _test_for_plan(predicate))


def make_three_way_partition(
    dtype: Any, first: Any = None, second: Any = None, *, cc: Architectures = None
) -> Partition:
    """Compile `three_way_partition` for arrays of `dtype`. The plan takes a mask for each None."""
    return plans.compiled(_design, cc, source_of("x", dtype), *map(_test_for_plan, (first, second)))


@plans.plain_function
def _partition(x: Any, tests: tuple[Any, ...], out: tuple[Any, ...], stream: Any) -> Any:
    masks = dict(zip(_MASKS, filter(_is_mask, tests), strict=False))
    found, names = Survey(stream, x=x, **masks), iter(masks)
    described = [found.source(next(names)) if _is_mask(test) else test for test in tests]
    plan = plans.remembered(_design, found.cc, found.source("x"), *described)
    return plan(*map(found.flattenable, ("x", *masks)), out=(*out, READ_BACK), stream=stream)


@opaque
def select(x: Any, predicate: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return the elements that pass `predicate`, a function or a mask, in order.

    It waits to learn how many there are.
    """
    kept, counts = _partition(x, (predicate,), (out,), stream)
    return trimmed(kept, *counts.tolist())


@opaque
def three_way_partition(
    x: Any, first: Any, second: Any, *, out: Any = None, stream: Any = None
) -> tuple[Any, ...]:
    """Return the elements that pass `first`, the others that pass `second`, and the rest.

    Each part keeps its order. It waits to learn their lengths.
    """
    *parts, counts = _partition(x, (first, second), plans.unpacked(out, 3), stream)
    return tuple(map(trimmed, parts, counts.tolist()))
