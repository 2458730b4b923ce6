"""TMA's copies of a box, between a tensor map and shared memory (`cp.async.bulk.tensor`)."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.copy.bulk import shared_window
from numba_addrspace.lowering.core.specialisations import specialisation_of
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive, register_list
from numba_addrspace.lowering.ptx.qualified import fence_proxy
from numba_addrspace.lowering.tensor.tile_addresses import advanced
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.tensor.map_types import MOST_AXES, TensorMapType

_VOID, _I32 = ir.VoidType(), cgutils.int32_t
_STORES = "_addrspace_has_tma_stores"


class BoxCopy(NamedTuple):
    """A box at `corner` in a map, and where it is in shared memory."""

    tensor_map: TensorMapType
    descriptor: ir.Value
    corner: Sequence[ir.Value]
    start: ir.Value
    pitch: int  # of a tile's slabs

    def _pieces(self, builder: ir.IRBuilder) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
        """Yield each instruction's address, and its coordinates from the last axis on."""
        box, piece = self.tensor_map.box, self.tensor_map.instruction_box
        matrix_bytes = math.prod(box[-2:]) * itemsize(self.tensor_map.dtype)
        starts = [range(0, whole, step) for whole, step in zip(box, piece, strict=True)]
        for number, steps in enumerate(itertools.product(*starts)):
            matrix, slab = divmod(number, len(starts[-1]))
            moved = [builder.add(at, _I32(n)) for at, n in zip(self.corner, steps, strict=True)]
            offset = matrix * matrix_bytes + slab * self.pitch
            yield advanced(builder, self.start, offset), moved[::-1]

    def _axes(self, first: int) -> dict[str, object]:
        rank = self.tensor_map.ndim
        return {"rank": rank, "at_list": register_list(first, rank), "at": "r," * rank}

    def load(self, builder: ir.IRBuilder, barrier: ir.Value, mask: ir.Value | None) -> None:
        """Start to copy it in: to this block, or to each of the cluster's that is in `mask`."""
        for target, at in self._pieces(builder):
            operands = target, self.descriptor, barrier
            if mask is None:
                _load(builder, _VOID, *operands, *at, window=shared_window(), **self._axes(3))
            else:
                _multicast(builder, _VOID, *operands, mask, *at, **self._axes(4))

    def store(self, builder: ir.IRBuilder) -> None:
        """Start to copy it out, as one group."""
        setattr(builder.module, _STORES, True)
        for source, at in self._pieces(builder):
            _store(builder, _VOID, source, self.descriptor, *at, **self._axes(2))
        _commit(builder, _VOID)


def fence_global(builder: ir.IRBuilder) -> None:
    """Finish this thread's writes to global memory, its own and by TMA, for either proxy."""
    _wait_until_written(builder, _VOID)
    fence_proxy(builder, ["global"])


@seams.mark_kernel
def _drain_stores(stock: Callable[[ir.Function], None], kernel: ir.Function) -> None:
    """Shared memory goes to another block when this one ends, so no store may still read it."""
    specialisation = specialisation_of(kernel.module)
    if specialisation and any(hasattr(each, _STORES) for each in specialisation.library.modules):
        builder = ir.IRBuilder()
        for block in kernel.blocks:
            if isinstance(block.terminator, ir.Ret):
                builder.position_before(block.terminator)
                wait_for_stores(builder, _VOID, pending=0)
    stock(kernel)


def _padded(at: Sequence[ir.Value]) -> list[ir.Value | int]:
    return [*at, *[0] * (MOST_AXES - len(at))]


_COPY = "cp.async.bulk.tensor.{rank}d"
_ON_MBARRIER = ".global.mbarrier::complete_tx::bytes"


# Copy the map's box, whose coordinates are signed, with zeros past the array's edges. All the box's
# bytes count at the mbarrier. With a mask, do so at the same offsets in each block that it names.
@primitive(
    _COPY + ".shared::{window}" + _ON_MBARRIER + " [$0], [$1, {{{at_list}}}], [$2];",
    "l,l,l,{at}~{{memory}}",
)
def _load(
    host: HostBuilder, target: ir.Value, map: ir.Value, barrier: ir.Value, *at: ir.Value, **_: str
) -> None:
    host.service("load_box", target, map, barrier, 0, *_padded(at))


@primitive(
    _COPY + ".shared::cluster" + _ON_MBARRIER + ".multicast::cluster [$0], [$1, {{{at_list}}}], "
    "[$2], $3;",
    "l,l,l,h,{at}~{{memory}}",
)
def _multicast(host: HostBuilder, *operands: ir.Value, **_: str) -> None:
    host.service("load_box", *operands[:4], *_padded(operands[4:]))


# Copy the part of the box that is within the array. The source is in use until a wait covers it.
@primitive(
    _COPY + ".global.shared::cta.bulk_group [$1, {{{at_list}}}], [$0];", "l,l,{at}~{{memory}}"
)
def _store(host: HostBuilder, source: ir.Value, map: ir.Value, *at: ir.Value, **_: str) -> None:
    host.service("store_box", source, map, *_padded(at))


@primitive("cp.async.bulk.commit_group;", "~{{memory}}")
def _commit(host: HostBuilder) -> None:
    host.service("commit_stores")


# Wait until this thread's groups, but for the latest `pending`, have read shared memory.
@primitive("cp.async.bulk.wait_group.read {pending};", "~{{memory}}")
def wait_for_stores(host: HostBuilder, *, pending: str) -> None:
    host.service("wait_for_stores", int(pending))


@primitive("cp.async.bulk.wait_group 0;", "~{{memory}}")
def _wait_until_written(host: HostBuilder) -> None:
    host.service("wait_for_stores", 0)
