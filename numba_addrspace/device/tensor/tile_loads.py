"""The definition of `nas.block.load_async`, which fills a tile where there is no TMA."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device import block
from numba_addrspace.device.builtins import Does, Emitter, defines, refuse
from numba_addrspace.device.collectives.groups import Group
from numba_addrspace.device.tensor.tile_views import require_matrix
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.lowering.tensor.tile_addresses import TileRef
from numba_addrspace.lowering.tensor.tile_sources import TileSource
from numba_addrspace.types import AddressSpace, Misuse, Operation, space_of
from numba_addrspace.types.copies import SINCE
from numba_addrspace.types.half_types import listed

_NAME = "nas.block.load_async"


@defines(block.load_async, "block.load_async", "threads", [Does(Operation.LOAD, "src")])
def _load_async(tile: types.Type, src: Any, threads: Any) -> tuple[types.Type, Emitter]:
    matrix, group = require_matrix(_NAME, tile), Group.of("block.load_async", threads)
    if not (isinstance(src, types.Array) and src.ndim == 2 and src.dtype == matrix.dtype):
        fix = f"give it a 2-D array of {listed([matrix.dtype])}"
        refuse(f"{_NAME} cannot fill {matrix} from {src}", fix)
    if space_of(src) is not AddressSpace.GLOBAL:
        problem = f"{_NAME} reads GLOBAL memory, and {Misuse.ARRAY} is {space_of(src).name}"
        refuse(problem, "pass an argument of the kernel, or a view of one", src)
    is_async = architecture() >= SINCE["async"]

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, array: ir.Value) -> None:
        proxy_fences.note_unfenced(builder, proxy_fences.WRITES)
        corner = TileSource(context, TileRef(builder, matrix, value), src, array, is_async)
        corner.fill(Team.of_block(builder), group.threads)

    return types.none, emit
