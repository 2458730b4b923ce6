"""A stable sort of 1-D arrays that any plan can hold. It chooses its kernels by the size."""

from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import ComputeCapability
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._sort.merger import Merger, Segments, row_offsets
from numba_addrspace.algorithms._sort.onesweep import Sweeper
from numba_addrspace.algorithms._sort.orders import Order, is_word
from numba_addrspace.algorithms._sort.sort_buffers import Pairs
from numba_addrspace.runtime.launch.calls import Call

_UINT32 = np.dtype(np.uint32)


class Sorter(NamedTuple):
    """A call takes the first of these that is for as many keys as it has."""

    mergers: tuple[Merger, ...]
    sweepers: tuple[Sweeper, ...] = ()

    @staticmethod
    def build(
        cc: ComputeCapability,
        key: Dtype,
        value: np.dtype | None,
        less: Order | Map,
        offsets: Source | None = None,
        has_indices: bool = False,
    ) -> "Sorter":
        """With the source of some `offsets`, such as `row_offsets()`, it sorts segments.

        With `has_indices` it reads no values, and writes only where each key came from. That is all
        that it can do with keys that are not `is_word`.
        """
        value = None if value is None else dtypes.bits_of(value)
        word: Any = key if is_word(key) else dtypes.INT64
        carried = (word,) if value is None else (word, _UINT32 if has_indices else value)
        common: tuple[Any, ...] = has_indices, key, value, less, offsets
        is_built_in = isinstance(less, Order)
        has_rows = offsets is not None and offsets == row_offsets()
        shapes = tuning.mergings(cc, carried, is_built_in, bool(offsets), has_rows, has_indices)
        if not isinstance(less, Order) or offsets or not is_word(key):
            return Sorter(tuple(Merger.build(cc, *each, *common) for each in shapes))

        (_, shape), index = shapes[0], value if has_indices else None
        moved = tuple(map(dtypes.bits_of, carried))
        sweeps = tuning.sweeps(cc, *(moved if has_indices else carried))
        sweepers = [Sweeper.build(cc, less, moved, index, each) for each in sweeps]
        if index is not None and index.itemsize > _UINT32.itemsize:
            wide = moved[0], index
            sweepers[-1] = sweepers[-1]._replace(most=tuning.NARROW_INDICES)
            sweepers.append(Sweeper.build(cc, less, wide, index, tuning.sweeps(cc, *wide)[-1]))
        return Sorter((Merger.build(cc, shape.per_run, shape, *common),), tuple(sweepers))

    def is_whole(self) -> bool:
        """Tell whether it has the kernels for any number of keys."""
        limits = [each.most for each in self.mergers] + [each.most for each in self.sweepers]
        return (
            tuning.ANY_SIZE in limits
            and all(each.is_whole() for each in self.mergers)
            and all(len(each.moved) in (1, 2) for each in self.sweepers)
        )

    def queue(
        self,
        call: Call,
        source: Pairs,
        target: Pairs,
        segments: Segments | None = None,
        less: Any = (),
        width: int | None = None,
    ) -> None:
        """Sort `source` into `target`, whose arrays are apart from its own or the very same.

        `less` is what that captures, after the reader of any keys that are not `is_word`. Indices
        are counted within rows of `width`, or else from the first key.
        """
        size = target.keys.size
        for merger in self.mergers:
            if size <= merger.most:
                return merger.queue(call, source, target, segments, less, width or size)
        return next(each for each in self.sweepers if size <= each.most).queue(call, source, target)
