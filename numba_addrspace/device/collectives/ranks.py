"""The definitions of `nas.warp.radix_rank` and `nas.block.radix_rank`."""

import functools
from typing import Any

from llvmlite import ir
from numba import cuda, int32, types

from numba_addrspace.device import block, operands, shared, warp
from numba_addrspace.device.builtins import Does, Emitter, defines, is_absent, refuse
from numba_addrspace.device.collectives.groups import Group, place_in
from numba_addrspace.device.collectives.tiles import check_line, reaching, shape_of_items
from numba_addrspace.device.unrolling import unroll
from numba_addrspace.lowering.core.device_calls import calling, inlined
from numba_addrspace.types import Misuse, Operation
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

_RADIX = 256


@inlined
def _rank_in_warp(digit: int, counters: Any) -> int:
    peers = warp.match(digit)
    rank = int32(counters[digit] + int32(cuda.popc(peers & cuda.lanemask_lt())))
    cuda.syncwarp(FULL_MASK)
    if peers >> cuda.laneid == 1:  # the last of them
        counters[digit] = rank + 1
    cuda.syncwarp(FULL_MASK)
    return rank


@functools.cache
def _ranking(threads: int, length: int, has_starts: bool) -> Any:
    warps = threads // WARP_SIZE

    @inlined
    def rank(digits: Any, ranks: Any, starts: Any) -> None:
        counters = shared.array((warps, _RADIX), int32)
        thread = place_in("block", threads)[0]
        own, before = counters[thread // WARP_SIZE], int32(0)
        for i in unroll(range(0, _RADIX, WARP_SIZE)):
            own[i + cuda.laneid] = 0
        cuda.syncwarp(FULL_MASK)
        for i in unroll(range(length)):
            ranks[i] = _rank_in_warp(digits[i], own)
        cuda.syncthreads()

        # Turn each warp's count of a digit into the rank of its first.
        for first in unroll(range(0, _RADIX + has_starts, threads)):
            digit, count = first + thread, int32(0)
            for other in range(warps if digit < _RADIX else 0):
                count = int32(count + counters[other, digit])
            start, before = block.exclusive_scan(count, init=before, total=True, threads=threads)
            if has_starts:  # noqa: SIM102 (Numba prunes only a plain test)
                if digit < min(len(starts), _RADIX + 1):
                    starts[digit] = start
            for other in range(warps if digit < _RADIX else 0):
                counters[other, digit], start = start, int32(start + counters[other, digit])
        cuda.syncthreads()
        for i in unroll(range(length)):
            ranks[i] += own[digits[i]]
        cuda.syncthreads()

    return rank


def _check_digit(name: str, digit: types.Type) -> None:
    if digit != types.uint8:
        refuse(f"nas.{name} cannot take {digit} for a digit", "give a uint8")


def _check_counts(name: str, array: Any) -> None:
    check_line(name, array)
    operands.check_writable(array)
    if array.dtype != int32:
        refuse(
            f"nas.{name} counts in int32, and {Misuse.ARRAY} has {array.dtype}",
            "change its dtype",
            array,
        )


_COUNTS = [Does(Operation.LOAD, "counters"), *reaching(Operation.STORE, "counters")]


@defines(warp.radix_rank, "warp.radix_rank", does=_COUNTS)
def _define_for_warp(digit: types.Type, counters: Any) -> tuple[types.Type, Emitter]:
    _check_digit("warp.radix_rank", digit)
    _check_counts("warp.radix_rank", counters)
    return calling(_rank_in_warp, digit, counters)


@defines(block.radix_rank, "block.radix_rank", "threads", reaching(Operation.STORE, "starts"))
def _define_for_block(
    digits: Any, ranks: Any, starts: Any, threads: Any
) -> tuple[types.Type, Emitter]:
    name, has_starts = "block.radix_rank", not is_absent(starts)
    (length,), (room,) = (shape_of_items(name, items, 1) for items in (digits, ranks))
    _check_digit(name, digits.dtype)
    for array in (ranks, starts)[: 1 + has_starts]:
        _check_counts(name, array)
    if room != length:
        refuse(f"nas.{name} is given {length} digits and {room} ranks", "give as many of each")
    if not Group.of(name, threads).threads or threads % WARP_SIZE:
        refuse(
            f"nas.{name} cannot run on threads={threads!r}",
            "give the size of the block, a multiple of 32",
        )
    function = _ranking(threads, length, has_starts)
    result, call = calling(function, digits, ranks, starts if has_starts else ranks)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        return call(context, builder, *held[:2], held[1 + has_starts])

    return result, emit
