"""The definitions of `nas.tma`, and a tensor map's attributes."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.device.builtins import Does, Emitter, defines, is_absent, refuse
from numba_addrspace.device.sync.members import attribute, constant_attribute
from numba_addrspace.device.sync.requirements import (
    HOPPER,
    integer,
    require_architecture,
    require_count,
)
from numba_addrspace.device.tensor import tma
from numba_addrspace.device.tensor.fragment_io import define_store, require_ready
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import assume_among
from numba_addrspace.lowering.core.words import pointing_at
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.lowering.tensor.fragment_values import columns_of
from numba_addrspace.lowering.tensor.map_parameters import descriptor_of, shape_of
from numba_addrspace.lowering.tensor.tensor_copies import BoxCopy, fence_global, wait_for_stores
from numba_addrspace.lowering.tensor.tile_addresses import I32, advanced, in_shared, tile_at
from numba_addrspace.lowering.tensor.warpgroups import rank_in, synchronise_group
from numba_addrspace.types import AddressSpace, CUDAArray, Misuse, Operation
from numba_addrspace.types.alignment import itemsize, start_alignment
from numba_addrspace.types.half_types import listed
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, VECTOR_BYTES
from numba_addrspace.types.structure import as_items
from numba_addrspace.types.tensor.barrier_types import Mbarrier
from numba_addrspace.types.tensor.fragments import Fragment
from numba_addrspace.types.tensor.map_types import TensorMapType
from numba_addrspace.types.tensor.shared_tiles import SharedTile

_INT32, _MASKS = range(-(2**31), 2**31), range(1, 2**16)
_ON_OLDER_GPUS = "there, use `nas.block.load_async` and `nas.fragment.store`"

constant_attribute(TensorMapType, "box", lambda tensor_map: tensor_map.box)
constant_attribute(TensorMapType, "dtype", lambda tensor_map: tensor_map.dtype)
constant_attribute(TensorMapType, "nbytes", lambda x: math.prod(x.box) * itemsize(x.dtype))


@attribute(TensorMapType, "shape")
def _shape(tensor_map: TensorMapType) -> tuple[types.Type, Emitter]:
    extents = types.UniTuple(types.int32, tensor_map.ndim)
    return extents, lambda context, builder, value: shape_of(builder, value)


def _squeezed(shape: Any) -> list[int]:
    return [*filter(lambda extent: extent != 1, shape[:-2]), *shape[-2:]]


def _check_tile(name: str, tensor_map: TensorMapType, tile: SharedTile) -> None:
    if tile.layout.is_transposed:
        fix = "copy the tile as it lies, and take `.T` where you read it"
        refuse(f"{name} cannot transpose, and is given {tile}", fix)
    if not tensor_map.is_swizzled:
        fix = "make the map with swizzle=True, or use a plain shared array"
        refuse(f"{name} has {tile}, and {tensor_map} has no swizzle", fix)
    if tensor_map.swizzle != tile.layout.swizzle:
        slab = tile.layout.swizzle // tile.layout.itemsize
        fix = f"copy a band that is a multiple of {slab} columns wide, or make the tile that narrow"
        refuse(f"{name} has {tile} and {tensor_map}, which differ in swizzle", fix)


def _check_array(name: str, tensor_map: TensorMapType, a: CUDAArray) -> None:
    if tensor_map.is_swizzled:
        problem = f"{name} has {tensor_map}, and {Misuse.ARRAY} is a plain array, with no swizzle"
        refuse(problem, "use `nas.shared.tile`, or make the map with swizzle=False", a)
    if a.layout != "C":
        refuse(f"{name} needs {Misuse.ARRAY} to be contiguous", "give a whole shared array", a)
    if (known := start_alignment(a)) < CACHE_LINE_BYTES:
        problem = f"{name} needs {Misuse.ARRAY} aligned to {CACHE_LINE_BYTES} bytes"
        fix = f"allocate it with alignment={CACHE_LINE_BYTES}, in stages of a multiple of that"
        refuse(f"{problem}, and its type proves only {known}", fix, a)


def _check_corner(name: str, tensor_map: TensorMapType, corner: list[int]) -> None:
    """Refuse the constants that would be an illegal instruction. The emulator finds the rest."""
    if corner[-1] % (step := VECTOR_BYTES // itemsize(tensor_map.dtype)):
        problem = f"{name} cannot start at column {corner[-1]} of {tensor_map}"
        refuse(problem, f"start at a multiple of {step}, which is {VECTOR_BYTES} bytes")
    if name.endswith("store") and min(corner) < 0:
        refuse(f"{name} cannot start at {min(corner)}", "only a load may start before the array")


def _copying(name: str, tensor_map: types.Type, at: types.Type, side: Any) -> Any:
    """Check a copy, and return a function from the three values to its `BoxCopy`."""
    require_architecture(name, HOPPER, _ON_OLDER_GPUS)
    if not isinstance(tensor_map, TensorMapType):
        fix = "pass the kernel a `nas.TensorMap(array, box)`"
        refuse(f"{name} takes a tensor map, not {tensor_map}", fix)
    is_tile = isinstance(side, SharedTile)
    is_shared = isinstance(side, CUDAArray) and side.addrspace is AddressSpace.SHARED
    if not (is_tile or (is_shared and side.shape)):
        refuse(f"{name} cannot take {side}", "give a tile, or a shared array of constant shape")
    if side.dtype != tensor_map.dtype:
        problem = f"{name} cannot convert, and has {tensor_map} and {side}"
        refuse(problem, f"make both {listed([tensor_map.dtype])}")
    stored = side.layout.shape if is_tile else side.shape
    if _squeezed((1, *stored)) != _squeezed((1, *tensor_map.box)):
        problem = f"{name} has a box of {tensor_map.box}, and shared memory of the shape {stored}"
        refuse(problem, "give the map that shape for its box, or take a band of the tile")
    (_check_tile if is_tile else _check_array)(name, tensor_map, side)
    if len(as_items(at)) != tensor_map.ndim:
        problem = f"{name} is given {len(as_items(at))} coordinates for {tensor_map}"
        refuse(problem, f"give a tuple of {tensor_map.ndim} integers")
    as_words = [integer(name, "a coordinate", each) for each in as_items(at)]
    _check_corner(name, tensor_map, [getattr(each, "literal_value", 0) for each in as_items(at)])

    rivals = [proxy_fences.WRITES] + [proxy_fences.READS] * name.endswith("load")

    def describe(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> BoxCopy:
        map_value, corner, memory = held
        items = (
            cgutils.unpack_tuple(builder, corner) if isinstance(at, types.BaseTuple) else [corner]
        )
        for kind, x in zip(as_items(at), items, strict=True):
            assume_among(builder, "coordinate", context.cast(builder, x, kind, types.int64), _INT32)
        words = [each(context, builder, x) for each, x in zip(as_words, items, strict=True)]
        if is_tile:
            start, pitch = builder.extract_value(memory, 0), side.layout.pitch
            proxy_fences.fence_after(builder, *rivals)
        else:
            data = context.make_array(side)(context, builder, memory).data
            start, pitch = pointing_at(builder, data, cgutils.int8_t), 0
            proxy_fences.fence(builder)
        descriptor = descriptor_of(builder, map_value)
        return BoxCopy(tensor_map, descriptor, words, in_shared(builder, start), pitch)

    return describe


@defines(tma.load, "tma.load", "", [Does(Operation.STORE, "dst")])
def _load(
    dst: types.Type, src: types.Type, at: types.Type, barrier: types.Type, multicast: types.Type
) -> tuple[types.Type, Emitter]:
    describe = _copying(name := "nas.tma.load", src, at, dst)
    if not isinstance(barrier, Mbarrier):
        fix = "give it one of `nas.shared.barriers`, or the one that a ring's `acquire` returns"
        refuse(f"{name} takes an mbarrier, not {barrier}", fix)
    as_mask = None if is_absent(multicast) else integer(name, "multicast", multicast)
    function, mask = unit.current(), getattr(multicast, "literal_value", 1)
    if function.is_kernel and not 0 < mask < 1 << function.cluster:
        problem = f"{name} has multicast={mask:#b}, and the kernel has cluster={function.cluster}"
        refuse(problem, "set a bit for each rank that gets the box, in a cluster of that size")

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        memory, tensor_map, corner, landed, ranks = held
        if mask := as_mask and as_mask(context, builder, ranks):
            assume_among(builder, "multicast", mask, _MASKS)
            mask = builder.trunc(mask, ir.IntType(16))
        copy = describe(context, builder, tensor_map, corner, memory)
        copy.load(builder, in_shared(builder, landed), mask)

    return types.none, emit


@defines(tma.store, "tma.store", "", [Does(Operation.LOAD, "src")])
def _store(
    dst: types.Type, at: types.Type, src: types.Type, via: types.Type
) -> tuple[types.Type, Emitter]:
    if isinstance(src, Fragment):
        return _store_fragment(dst, at, require_ready(src), via)
    if not is_absent(via):
        refuse(f"nas.tma.store has no use for `via` with {src}", "leave it out")
    describe = _copying("nas.tma.store", dst, at, src)
    return types.none, lambda context, builder, *x: describe(context, builder, *x[:3]).store(
        builder
    )


def _store_fragment(
    dst: types.Type, at: types.Type, fragment: Fragment, via: types.Type
) -> tuple[types.Type, Emitter]:
    """With several buffers, one box is written while the last is on its way out."""
    if not (isinstance(via, SharedTile) and len(via.shape) <= 3):
        fix = "give `via` a tile of the map's box, or a stack of such tiles"
        refuse("nas.tma.store needs a tile by which the fragment can leave", fix)
    buffer, buffers = via.but(shape=via.layout.shape[-2:]), math.prod(via.shape[:-2])
    describe, (rows, width) = _copying("nas.tma.store", dst, at, buffer), buffer.shape
    if rows != fragment.shape[0] or fragment.shape[1] % (width * buffers):
        fix = "give `via` the fragment's rows, and in all a number of columns that divides its own"
        refuse(f"nas.tma.store cannot pass {fragment} through {via}", fix)
    _, write = define_store(buffer, fragment.but(shape=buffer.shape))

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        tensor_map, corner, value, tiles = held
        is_leader = cgutils.is_null(builder, rank_in(builder, fragment.group))
        for n, first in enumerate(range(0, fragment.shape[1], width)):
            offset = n % buffers * buffer.layout.nbytes
            tile = tile_at(builder, advanced(builder, builder.extract_value(tiles, 0), offset))
            if n == 0 or n >= buffers:  # an earlier call may have used the buffers in any order
                with builder.if_then(is_leader):
                    wait_for_stores(builder, ir.VoidType(), pending=buffers - 1 if n else 0)
                synchronise_group(builder, fragment.group)
            part = cgutils.pack_array(builder, columns_of(builder, fragment, value, first, width))
            write(context, builder, tile, part)
            synchronise_group(builder, fragment.group)
            with builder.if_then(is_leader):
                copy = describe(context, builder, tensor_map, corner, tile)
                *outer, left = copy.corner
                copy._replace(corner=[*outer, builder.add(left, I32(first))]).store(builder)

    return types.none, emit


@defines(tma.wait, "tma.wait", "pending")
def _wait(pending: Any) -> tuple[types.Type, Emitter]:
    require_architecture("nas.tma.wait", HOPPER, _ON_OLDER_GPUS)
    require_count("nas.tma.wait", "pending", pending, range(64))

    def emit(context: Any, builder: ir.IRBuilder) -> None:
        wait_for_stores(builder, ir.VoidType(), pending=pending)

    return types.none, emit


@defines(tma.fence, "tma.fence")
def _fence() -> tuple[types.Type, Emitter]:
    require_architecture("nas.tma.fence", HOPPER, _ON_OLDER_GPUS)
    return types.none, lambda context, builder: fence_global(builder)
