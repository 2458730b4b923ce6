"""`nas.mma`, and the wait for its result."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device.builtins import Emitter, defines, is_absent, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.device.sync.members import method
from numba_addrspace.device.sync.requirements import HOPPER, require_count
from numba_addrspace.device.sync.roles import PENDING_PRODUCTS
from numba_addrspace.device.tensor.fragment_io import new_fragment, require_ready
from numba_addrspace.device.tensor.tile_views import require_matrix
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.tensor import mma_sync, wgmma
from numba_addrspace.lowering.tensor.fragment_values import registers_of
from numba_addrspace.lowering.tensor.tile_addresses import TileRef
from numba_addrspace.types.half_types import HALVES, listed
from numba_addrspace.types.tensor.fragments import DEPTH, Fragment

_SUMS = dict.fromkeys(HALVES, types.float32) | {types.float64: types.float64}


def mma(a: Any, b: Any, acc: Any = None) -> Any:
    """Return `acc + a @ b`, by the tensor cores. `b` is a tile, and `a` a tile or a fragment.

    A warpgroup's result is pending: it can go into another product, and `wait` makes it readable.
    """
    kernel_only("mma")


def _is_by_wgmma(result: Fragment) -> bool:
    """Only sm_90 has it. Elsewhere, and for float64, each warp of a warpgroup does its own rows."""
    return (
        result.group == "warpgroup" and result.dtype == types.float32 and architecture() == HOPPER
    )


def _result_of(a: Any, b: Any, acc: Any) -> Fragment:
    require_matrix("nas.mma", b)
    (require_ready if isinstance(a, Fragment) else lambda x: require_matrix("nas.mma", x))(a)
    if a.dtype != b.dtype or b.dtype not in _SUMS:
        problem = f"nas.mma cannot multiply {listed([a.dtype])} by {listed([b.dtype])}"
        refuse(problem, f"give both operands one dtype, out of {listed(_SUMS)}")
    (rows, depth), (right_depth, columns) = a.shape, b.shape
    if depth != right_depth:
        fix = "transpose one with `.T`, or take a band with `rows` or `columns`"
        refuse(f"nas.mma cannot multiply the shapes {a.shape} and {b.shape}", fix)
    step = 16 if b.dtype in HALVES else 8
    if depth % DEPTH or columns % step or columns > wgmma.MOST_COLUMNS:
        fix = (
            f"give it a multiple of {DEPTH} rows, and of {step} columns up to {wgmma.MOST_COLUMNS}"
        )
        refuse(f"nas.mma cannot take {b} on the right", fix)

    if not (is_absent(acc) or isinstance(acc, Fragment)):
        refuse(f"nas.mma cannot add to {acc}", "make the sums with `nas.fragment.zeros`")
    group = next((x.group for x in (a, acc) if isinstance(x, Fragment)), "warpgroup")
    result = new_fragment("nas.mma", _SUMS[b.dtype], (rows, columns), group)
    if not is_absent(acc) and acc.but(is_pending=False) != result:
        refuse(f"nas.mma cannot add this product to {acc}", f"give it a {result}")
    return result.but(is_pending=group == "warpgroup")


@defines(mma, "mma")
def _mma(a: Any, b: Any, acc: Any) -> tuple[types.Type, Emitter]:
    result, cc = _result_of(a, b, acc), architecture()
    is_by_wgmma = _is_by_wgmma(result)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        left, right, sums = held
        left = registers_of(builder, left) if isinstance(a, Fragment) else TileRef(builder, a, left)
        operands = left, TileRef(builder, b, right), result
        if is_by_wgmma:
            return wgmma.start_product(
                *operands, None if is_absent(acc) else registers_of(builder, sums)
            )
        sums = context.get_constant_null(result) if is_absent(acc) else sums
        return mma_sync.multiply(*operands, registers_of(builder, sums), cc)

    return result, emit


@method(Fragment, "wait", "pending")
def _wait(fragment: Fragment, pending: Any = 0) -> tuple[types.Type, Emitter]:
    require_count("`wait`", "pending", pending, PENDING_PRODUCTS)
    has_to_wait = fragment.is_pending and _is_by_wgmma(fragment)

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return wgmma.finished(builder, value, pending) if has_to_wait else value

    return fragment.but(is_pending=False), emit
