"""`unique_by_key`, `reduce_by_key` and `run_length_encode`: a result for each run of equal keys."""

import operator
from typing import Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Reduction
from numba_addrspace.algorithms._plan.sources import INDICES, MAPPED, Source, source_of, zipped
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._select.compaction import (
    compaction_source,
    pack_heads,
    take_outputs,
    trimmed,
)
from numba_addrspace.algorithms._select.run_kernels import runs_kernel
from numba_addrspace.algorithms._tile import intake
from numba_addrspace.algorithms._tile.look_back import board_for_chains
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from numba_addrspace.runtime.stored import storable


def _differing(key: Dtype) -> Map:
    """A NaN or a NaT differs from itself."""
    return Map(operator.ne, (dtypes.scalar(dtypes.for_arithmetic(key)),) * 2, dtypes.BOOL)


@recipe
def _unique_kernel(source: Source, differ: Map, tile: Tile) -> KernelSource:
    return compaction_source(source, source.element, 1, [differ.parameter()], pack_heads, tile)


@storable()
class RunsPlan(plans.TilePlan):
    """One that returns the first key of each run and a result for it, both whole, and a count."""

    key_dtype: Dtype
    result_dtype: Dtype
    _accumulator: Dtype | None  # or the first value is kept
    _per_block: tuning.PerBlock
    _kernel: Kernel

    @property
    def _results(self) -> tuple[Dtype, ...]:
        return self.key_dtype, self.result_dtype, dtypes.INT64

    def _queue(self, call: Call, *arguments: Any) -> None:
        x = intake.zipped_line(self._names, intake.take_inputs(call, self, *arguments))
        captured = intake.take_captured(call, self)
        (size,), is_counting = x.shape, len(arguments) == 2
        if is_counting:
            intake.check_counts("out[1]", dtypes.columns(self.result_dtype)[0], size)
        most = size if is_counting else None
        out = take_outputs(call, arguments[-1], self._results[:2], size, 1, most)
        reduces = self._accumulator is not None  # then the end of the input is a head too
        tiles = plans.blocks_for(size + reduces, self._per_block) or 1
        carry: Any = (dtypes.INT64, self._accumulator) if reduces else dtypes.INT64
        board = board_for_chains(call, carry, tiles)
        ahead = intake.distance_ahead(call, x, is_near=reduces)
        call.launch(self._kernel, tiles, x, out, captured, ahead, board)


@storable("runs_by_key", 3)
class RunsByKey(RunsPlan):
    """`plan(keys, values, *, out=None, stream=None)`"""

    _names = "keys", "values", "out"

    def __call__(self, keys: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (keys, values, out))


@storable("run_lengths", 3)
class RunLengths(RunsPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))


def _design_unique(cc: ComputeCapability, keys: Source, values: Source) -> RunsByKey:
    source = zipped(keys, values)
    tile = tuning.compaction(cc, source.arrays, source.element)
    kernel = _unique_kernel(cc, source, _differing(keys.element), tile)
    return RunsByKey(
        plans.Inputs.of([keys, values]), keys.element, values.element, None, tile.per_block, kernel
    )


def _reducing(cc: ComputeCapability, keys: Source, values: Source, reduction: Reduction) -> Any:
    source, (closure, result, *_) = zipped(keys, values), reduction
    tile = tuning.runs(cc, source.arrays, keys.element, reduction.accumulator)
    kernel = runs_kernel(cc, source, closure.map, _differing(keys.element), result, tile)
    return keys.element, result, reduction.accumulator, tile.per_block, kernel


def _design_totals(
    cc: ComputeCapability, keys: Source, values: Source, op: Operator, wanted: Dtype | None
) -> RunsByKey:
    reduction = Reduction.of(op, values.element, wanted)
    return RunsByKey(
        plans.Inputs.of([keys, values], reduction.op), *_reducing(cc, keys, values, reduction)
    )


def _one(_: int) -> int:
    return 1


def _design_lengths(cc: ComputeCapability, x: Source, dtype: Any) -> RunLengths:
    dtype = dtypes.integer(dtype, "the dtype of the counts")
    ones = Source(MAPPED, dtype, (INDICES,), map=Map(_one, (dtypes.scalar(dtypes.INT64),), dtype))
    return RunLengths(
        plans.Inputs.of([x]), *_reducing(cc, x, ones, Reduction.of(operator.add, dtype, dtype))
    )


def make_unique_by_key(key_dtype: Any, value_dtype: Any, *, cc: Architectures = None) -> RunsByKey:
    """Compile `unique_by_key` for arrays of these dtypes."""
    sources = source_of("keys", key_dtype), source_of("values", value_dtype)
    return plans.compiled(_design_unique, cc, *sources)


def make_reduce_by_key(
    key_dtype: Any,
    value_dtype: Any,
    op: Operator = operator.add,
    *,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> RunsByKey:
    """Compile `reduce_by_key` for arrays of these dtypes."""
    sources = source_of("keys", key_dtype), source_of("values", value_dtype)
    return plans.compiled(_design_totals, cc, *sources, op, dtypes.optional(result_dtype))


def make_run_length_encode(
    dtype: Any, *, result_dtype: Any = np.int64, cc: Architectures = None
) -> RunLengths:
    """Compile `run_length_encode` for arrays of `dtype`."""
    return plans.compiled(_design_lengths, cc, source_of("x", dtype), result_dtype)


@plans.plain_function
def _by_key(keys: Any, values: Any, reducing: Any, out: tuple[Any, ...], stream: Any) -> Any:
    """`reducing` is an operator and a dtype, or None to keep the first value."""
    found = Survey(stream, keys=keys, values=values, out=out)
    sources = found.source("keys"), found.source("values")
    if reducing is None:
        plan = plans.remembered(_design_unique, found.cc, *sources)
    else:
        op, dtype = reducing
        wanted = Reduction.asked_for(op, sources[1].element, dtype, found.out_dtype(None, 1))
        plan = plans.remembered(_design_totals, found.cc, *sources, op, wanted)
    return plan(*map(found.flattenable, ("keys", "values")), out=(*out, READ_BACK), stream=stream)


@plans.plain_function
def _lengths(x: Any, out: tuple[Any, ...], stream: Any) -> Any:
    found = Survey(stream, x=x, out=out)
    plan = plans.remembered(
        _design_lengths, found.cc, found.source("x"), found.out_dtype(dtypes.INT64, 1)
    )
    return plan(found.flattenable("x"), out=(*out, READ_BACK), stream=stream)


def _trimmed(keys: Any, results: Any, counts: Any) -> tuple[Any, Any]:
    return trimmed((keys, results), *counts.tolist())


@opaque
def unique_by_key(
    keys: Any, values: Any, *, out: Any = None, stream: Any = None
) -> tuple[Any, Any]:
    """Return the first key and value of each run of equal keys. It waits to learn how many."""
    return _trimmed(*_by_key(keys, values, None, plans.unpacked(out, 2), stream))


@opaque
def reduce_by_key(
    keys: Any,
    values: Any,
    op: Operator = operator.add,
    *,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
) -> tuple[Any, Any]:
    """Return the first key of each run of equal keys, and `reduce` of its values. It waits too."""
    return _trimmed(*_by_key(keys, values, (op, dtype), plans.unpacked(out, 2), stream))


@opaque
def run_length_encode(x: Any, *, out: Any = None, stream: Any = None) -> tuple[Any, Any]:
    """Return the first element of each run of equal ones, and its length. It waits too."""
    return _trimmed(*_lengths(x, plans.unpacked(out, 2), stream))
