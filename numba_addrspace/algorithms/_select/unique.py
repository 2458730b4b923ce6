"""`unique_by_key`: the first key and value of each run of equal keys."""

from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    line,
    maker,
    names_of_outputs,
    remembered,
    unpacked,
)
from numba_addrspace.algorithms._select.compaction import (
    COUNTS,
    compact,
    placing,
    rank_in_row,
    trimmed,
    write_out,
)
from numba_addrspace.algorithms._tile.look_back import STATES
from numba_addrspace.algorithms._tile.warps import prefetching, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE


@recipe
def _kernel(
    key_dtype: np.dtype, value_dtype: np.dtype, tile: Tile, pauses: tuple[int, int]
) -> Source:
    key, value = dtypes.scalar(key_dtype), dtypes.scalar(value_dtype)
    comparable = dtypes.scalar(dtypes.for_arithmetic(key_dtype))
    place, warps, rows, per_warp = placing(1, tile, pauses), tile.warps, tile.rows, tile.per_warp
    prefetch_keys = prefetching(key_dtype, per_warp)
    prefetch_values = prefetching(value_dtype, per_warp)

    def unique_by_key(
        keys: Any, values: Any, keys_out: Any, values_out: Any, count: Any, states: Any, ahead: int
    ) -> None:
        starts, warp, lane = nas.shared.array((1, warps), int64), warp_index(), cuda.laneid
        own_keys, own_values = nas.local.array(rows, key), nas.local.array(rows, value)
        packed_keys = nas.shared.array((warps, per_warp), key)[warp]
        packed_values = nas.shared.array((warps, per_warp), value)[warp]
        first = (int64(cuda.blockIdx.x) * warps + warp) * per_warp

        above = keys[first - 1] if 0 < first < len(keys) else key(0)
        nas.warp.load(own_keys, keys[first:], order="striped")
        nas.warp.load(own_values, values[first:], order="striped")
        prefetch_keys(keys, first + ahead)
        prefetch_values(values, first + ahead)

        # Keep each key that differs from the one before, which lane 0 finds in the row above.
        present, kept = int32(len(keys[first:][:per_warp])) - lane, 0
        for row in nas.unroll(range(rows)):
            before = nas.warp.shuffle(above if lane == WARP_SIZE - 1 else own_keys[row], lane - 1)
            above = own_keys[row]
            differs = (comparable(before) != comparable(above)) | (row == 0 and first + lane == 0)
            keeps = differs & (row * WARP_SIZE < present)
            rank, in_row = rank_in_row(keeps)
            if keeps:
                packed_keys[kept + rank], packed_values[kept + rank] = above, own_values[row]
            kept += in_row

        place((kept,), starts, states, count)
        write_out(keys_out, starts[0, warp], packed_keys, 0, kept)
        write_out(values_out, starts[0, warp], packed_values, 0, kept)

    pair = dtypes.array(key_dtype), dtypes.array(value_dtype)
    parameters = *pair, *pair, COUNTS, STATES, int64
    return Source(unique_by_key, parameters, tile.threads, tile.resident)


@storable("unique_by_key")
class UniqueByKey(Plan):
    """`plan(keys, values, *, out=None, stream=None)`, which returns both whole and then a count."""

    key_dtype: np.dtype
    value_dtype: np.dtype
    _per_block: int
    _kernel: Kernel

    _names = "keys", "values", *names_of_outputs(3)

    def __call__(
        self, keys: Any, values: Any, *, out: Any = None, stream: Any = None
    ) -> tuple[Any, ...]:
        return tuple(self._run(stream, (keys, values, *unpacked(out, 3)))[2:])

    def _queue(self, call: Call, keys: Any, values: Any, *out: Any) -> None:
        pair = self.key_dtype, self.value_dtype
        left, right = call.reads("keys", keys, pair[0]), call.reads("values", values, pair[1])
        if left.shape != right.shape:
            raise ValueError(f"`keys` has the shape {left.shape}, and `values` {right.shape}")
        inputs = line("keys", left), line("values", right)
        compact(call, self._kernel, self._per_block, inputs, out, pair, 1)


@maker
def make_unique_by_key(
    key_dtype: Any, value_dtype: Any, *, cc: Architectures = None
) -> UniqueByKey:
    """Compile `unique_by_key` for arrays of these dtypes."""
    key, value, cc = dtypes.checked(key_dtype), dtypes.checked(value_dtype), architecture(cc)
    tile, compared = tuning.compaction(key, value), key if key.kind == "f" else dtypes.bits_of(key)
    kernel = _kernel(cc, compared, dtypes.bits_of(value), tile, tuning.PAUSES)
    return UniqueByKey(key, value, tile.per_block, kernel)


def unique_by_key(
    keys: Any, values: Any, *, out: Any = None, stream: Any = None
) -> tuple[Any, Any]:
    """Return the first key and value of each run of equal keys. It waits to learn how many."""
    keys, key_dtype, cc = flattenable("keys", keys, stream)
    values, value_dtype, _ = flattenable("values", values, stream)
    ready = remembered(make_unique_by_key, key_dtype, value_dtype, cc=cc)
    out = *unpacked(out, 2), np.zeros((), np.int64)
    keys, values, count = ready(keys, values, out=out, stream=stream)
    return trimmed(keys, count), trimmed(values, count)
