"""The definitions of `nas.fragment`."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device import operands
from numba_addrspace.device.builtins import Does, Emitter, choice, defines, is_absent, refuse
from numba_addrspace.device.sync.requirements import AMPERE, HOPPER, require_architecture
from numba_addrspace.device.tensor import fragment as public
from numba_addrspace.device.tensor.tile_views import constant_shape, named_dtype, require_matrix
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.tensor import fragment_moves, proxy_fences
from numba_addrspace.lowering.tensor.fragment_values import converted, elements_of, from_elements
from numba_addrspace.lowering.tensor.tile_addresses import TileRef
from numba_addrspace.types import Operation
from numba_addrspace.types.half_types import NUMBERS, listed
from numba_addrspace.types.hardware import THREAD_REGISTERS
from numba_addrspace.types.tensor.fragments import FRAGMENT_DTYPES, GROUPS, Fragment
from numba_addrspace.types.tensor.shared_tiles import SharedTile


def new_fragment(name: str, dtype: types.Type, shape: tuple[int, ...], group: Any) -> Fragment:
    """Return that type, or refuse it."""
    require_architecture(name, AMPERE, "there, multiply elements in a loop")
    choice(name.removeprefix("nas."), "group", group, list(GROUPS))
    if dtype not in FRAGMENT_DTYPES:
        refuse(f"a fragment cannot hold {dtype}", f"choose from {listed(FRAGMENT_DTYPES)}")
    if len(shape) != 2 or min(shape) < 1:
        refuse(f"a fragment cannot have the shape {shape}", "give its rows and its columns")
    made = Fragment(dtype, (shape[0], shape[1]), group)
    if shape[0] % made.band_rows or (shape[1] % 8 and shape[1] != 1):
        fix = f"give it a multiple of {made.band_rows} rows, and of 8 columns or just one"
        refuse(f"a {group} cannot hold a fragment of the shape {shape}", fix)
    if made.registers >= THREAD_REGISTERS:
        problem = f"{made} would take {made.registers} registers of each thread's"
        refuse(f"{problem} {THREAD_REGISTERS - 1}", f"share the matrix among more {group}s")
    return made


def require_ready(given: types.Type) -> Fragment:
    """Refuse anything but a fragment that can be read."""
    if not isinstance(given, Fragment):
        refuse(f"{given} is no fragment", "make one with `nas.fragment.zeros` or `nas.mma`")
    if given.is_pending:
        problem = f"cannot read {given}, since the tensor cores may still be writing it"
        refuse(problem, "wait for its product first: `acc = acc.wait()`")
    return given


def as_element(given: types.Type, fragment: Fragment) -> Emitter:
    """Return an emitter that converts a number to a fragment's dtype, as a store would."""
    if not isinstance(types.unliteral(given), NUMBERS) or isinstance(given, types.Complex):
        refuse(f"{fragment} cannot take in {given}", "give a real number, or another fragment")
    return lambda context, builder, held: operands.as_element(
        context, builder, held, given, fragment
    )


def _shaped(name: str, shape: types.Type, dtype: types.Type, group: Any) -> Fragment:
    return new_fragment(name, named_dtype(name, dtype), constant_shape(name, shape), group)


@defines(public.zeros, "fragment.zeros", "group")
def _zeros(shape: types.Type, dtype: types.Type, group: Any) -> tuple[types.Type, Emitter]:
    made = _shaped("nas.fragment.zeros", shape, dtype, group)
    return made, lambda context, *_: context.get_constant_null(made)


@defines(public.full, "fragment.full", "group")
def _full(
    shape: types.Type, value: types.Type, dtype: types.Type, group: Any
) -> tuple[types.Type, Emitter]:
    convert = as_element(value, made := _shaped("nas.fragment.full", shape, dtype, group))

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        return from_elements(builder, made, [convert(context, builder, held[1])] * len(made.places))

    return made, emit


def _check_side(name: str, side: Any, fragment: Fragment) -> None:
    if isinstance(side, SharedTile):
        if require_matrix(name, side).shape != fragment.shape:
            fix = "take a band of the larger, with `rows` or `columns`"
            refuse(f"{name} has {side} and {fragment}, which differ in shape", fix)
    elif not (isinstance(side, types.Array) and side.ndim == 2):
        refuse(f"{name} cannot take {side}", "give it a tile, or a 2-D array")
    if side.dtype not in FRAGMENT_DTYPES:
        refuse(f"{name} cannot move {side.dtype}", f"use one of {listed(FRAGMENT_DTYPES)}")


@defines(public.load, "fragment.load", "group", [Does(Operation.LOAD, "src")])
def _load(src: Any, shape: types.Type, group: Any) -> tuple[types.Type, Emitter]:
    name, is_tile = "nas.fragment.load", isinstance(src, SharedTile)
    if not (is_tile or isinstance(src, types.Array)):
        refuse(f"{name} cannot take {src}", "give it a tile, or a 2-D array")
    if is_absent(shape) and not is_tile:
        refuse(f"{name} cannot tell how much of an array to load", "give the fragment's shape")
    extents = require_matrix(name, src).shape if is_absent(shape) else constant_shape(name, shape)
    _check_side(name, src, made := new_fragment(name, src.dtype, extents, group))

    def emit(context: Any, builder: ir.IRBuilder, source: ir.Value, _: ir.Value) -> ir.Value:
        if is_tile:
            proxy_fences.note_unfenced(builder, proxy_fences.READS)
            return fragment_moves.load_from_tile(context, TileRef(builder, src, source), made)
        return fragment_moves.ArrayCorner(context, builder, src, source, made).load()

    return made, emit


@defines(public.store, "fragment.store", "", [Does(Operation.STORE, "dst")])
def define_store(dst: Any, fragment: Any) -> tuple[types.Type, Emitter]:
    """Define `nas.fragment.store`."""
    _check_side("nas.fragment.store", dst, require_ready(fragment))
    if isinstance(dst, types.Array):
        operands.check_writable(dst)
    stored, cc = fragment.but(dtype=dst.dtype), architecture()

    def emit(context: Any, builder: ir.IRBuilder, target: ir.Value, value: ir.Value) -> None:
        value = converted(context, builder, fragment, value, dst.dtype)
        if isinstance(dst, types.Array):
            corner = fragment_moves.ArrayCorner(context, builder, dst, target, stored)
            return corner.store(elements_of(builder, stored, value))
        fragment_moves.store_to_tile(context, TileRef(builder, dst, target), stored, value, cc)
        return proxy_fences.fence(builder) if cc >= HOPPER else None

    return types.none, emit
