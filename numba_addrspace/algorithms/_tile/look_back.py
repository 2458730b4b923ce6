"""Decoupled look-back: how a block learns the reduction of all earlier tiles, in one kernel.

After Merrill and Garland, "Single-pass Parallel Prefix Scan with Decoupled Look-back" (2016). There
the grouping depends on which blocks finish first. Here it is fixed, so floats repeat their bits.
Tiles form groups of 32. A tile's prefix is that of its group, and then a tree over the totals of
the group's earlier tiles. A group's prefix is that of the one before and then that one's total,
which a block works out in turn, from the nearest prefix that has been published.

A block waits only for blocks of a lower index, which a GPU has started before it. One slow load
holds up all later ones, so each also prefetches a tile for a block to come.

A slot has a word of 64 bits for each 32 bits of its value, with the launch's stamp in the other
half. So a relaxed load that sees the stamp has seen the value, nothing needs a fence, and what
earlier launches left there needs no clearing.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Function
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

_GROUP_BITS = 5
_COLLECTED_AT_ONCE = 4


class Board(NamedTuple):
    """The slots in which the blocks of one launch publish values, each once."""

    words: Array  # a column for each slot, so that a warp reads neighbouring slots in few sectors
    stamp: int
    first_pause: int = 0  # nanoseconds before a first look, and after one that came too soon
    later_pause: int = 0


BOARD = dtypes.named(Board, dtypes.array(dtypes.UINT64, 2, "C"), int32, int32, int32)


def new_board(call: Call, dtype: Dtype, slots: int) -> Board:
    """Return that many slots, all empty."""
    words, stamp = call.stamped(slots * (rows := dtypes.words(dtype)))
    return Board(View(words.pointer, (rows, slots), None, words.dtype), stamp)


def board_for_chains(call: Call, dtype: Dtype, tiles: int, chains: int = 1) -> Board:
    """Return one for the look-backs of a launch. To pause pays only if blocks come in waves."""
    board = new_board(call, dtype, chains * _slots_for(tiles) if tiles > 1 else 0)
    is_long = chains * tiles > tuning.PAUSE_FROM * call.device.multiprocessors
    return Board(*board[:2], *(tuning.PAUSES if is_long else tuning.SHORT_PAUSES))


def _slots_for(tiles: int) -> int:
    """Return the slots of a chain: the tiles' totals, and the groups' totals and prefixes."""
    return tiles + 2 * (tiles >> _GROUP_BITS)


_slots_in_chain = device(_slots_for)


@device
def _tag(board: Board) -> int:
    return uint32(board.stamp) << uint32(4) | uint32(1)


@device
def publish(board: Board, slot: int, value: Element) -> None:
    """Fill a slot."""
    halves, upper = nas.to_words(value), uint64(_tag(board)) << uint64(32)
    for n in nas.unroll(range(len(halves))):
        nas.store(board.words, (n, slot), upper | uint64(halves[n]), order="relaxed")


@device
def _peek(board: Board, slot: int, like: Element) -> tuple[bool, Element]:
    """Return whether a slot has been filled, and its value or junk."""
    halves, is_filled = nas.local.array(len(nas.to_words(like)), uint32), True
    for n in nas.unroll(range(len(halves))):
        word = nas.load(board.words, (n, slot), order="relaxed")
        halves[n] = word
        is_filled &= uint32(word >> uint64(32)) == _tag(board)
    return is_filled, nas.from_words(nas.map(uint32, halves), like)


@device
def collect(board: Board, op: Function, first: int, count: int, step: int, junk: Any) -> Element:
    """Return the reduction of `count` slots, `step` apart, as they are filled."""
    total, done = junk, 0
    while done < count:
        start, is_next = done, True
        for n in nas.unroll(range(_COLLECTED_AT_ONCE)):
            is_filled, value = _peek(board, first + min(start + n, count - 1) * step, junk)
            is_next &= is_filled & (start + n < count)
            if is_next:
                total, done = op(total, value) if done else value, done + 1
    return total


@device
def _look_back(
    board: Board, op: Function, where: tuple[int, int, int], own: Element, init: tuple[Any, bool]
) -> Element:
    """Return the reduction of all before this tile. The last of a group publishes for it.

    A lane reads a slot again only if it must, since all waiting blocks ask for the same few.
    """
    (chain, tile, tiles), (start, has_start), lane = where, init, cuda.laneid
    group, member = tile >> _GROUP_BITS, tile & WARP_SIZE - 1
    closes_group, far = member == WARP_SIZE - 1, max(group - 1 - lane, 0)
    near_slot = chain + (tile - member + min(lane, member - 1))
    totals, prefixes = chain + tiles, chain + tiles + (tiles >> _GROUP_BITS)

    # Ask for everything at once, so that the loads overlap. A group's last is in a hurry.
    cuda.nanosleep(0 if closes_group else board.first_pause)
    has_near, near = _peek(board, near_slot, own)
    has_total, total, has_prefix, prefix = False, own, False, start
    if group:
        has_total, total = _peek(board, totals + far, own)
        has_prefix, prefix = _peek(board, prefixes + far, start)

    # The earlier tiles of this group.
    within = group_total = own
    if member:
        while not cuda.all_sync(FULL_MASK, has_near):
            cuda.nanosleep(0 if closes_group else board.later_pause)
            if not has_near:
                has_near, near = _peek(board, near_slot, own)
        within = nas.warp.reduce(near, op, count=member)
    if closes_group:
        group_total = op(within, own)
        if lane == 0 and group:
            publish(board, totals + group, group_total)
        elif lane == 0:
            publish(board, prefixes, op(start, group_total) if has_start else group_total)
    if not group:
        return op(start, within) if has_start else within

    # The earlier groups: the nearest prefix, and the totals since.
    pause = 0 if member else board.later_pause
    while True:
        since = int32(cuda.ffs(cuda.ballot_sync(FULL_MASK, has_prefix))) - 1
        is_lacking = since < 0 or (lane < since and not has_total)
        if not cuda.any_sync(FULL_MASK, is_lacking):
            break
        cuda.nanosleep(pause)
        pause = board.later_pause
        if is_lacking:
            has_total, total = _peek(board, totals + far, own)
            has_prefix, prefix = _peek(board, prefixes + far, start)

    # One call of `op` makes every prefix, since another might contract its arithmetic otherwise.
    before = running = nas.warp.shuffle(prefix, since)
    for step in nas.unroll(range(since + closes_group), 1):
        following = nas.warp.shuffle(total, since - 1 - step)
        running = op(running, following if step < since else group_total)
        before = running if step < since else before
    if closes_group and lane == 0:
        publish(board, prefixes + group, running)
    return op(before, within) if member else before


@device
def link(
    totals: Array,
    prefixes: Array,
    op: Function,
    board: Board,
    where: tuple[int, int, int],
    init: tuple[Element, bool],
) -> Element:
    """Have one warp join its block to a chain. `where` is that chain, the tile, and their number.

    From the total of each warp, it finds the reduction of all before that warp, and returns the
    reduction to the end of the tile. `init` is a value, and whether it comes first. If it does not,
    the chain's first warp gets junk. Totals may be of a narrower type than that and the prefixes,
    if it holds a group's.
    """
    (chain, tile, tiles), (start, has_start) = where, init
    lane, warps = cuda.laneid, cuda.blockDim.x // WARP_SIZE
    first_slot = int64(chain) * _slots_in_chain(int64(tiles))
    up_to = nas.warp.inclusive_scan(totals[min(lane, warps - 1)], op)
    before, total = nas.warp.shuffle(up_to, lane - 1), nas.warp.shuffle(up_to, warps - 1)
    if lane == 0 and tile < tiles - 1:
        publish(board, first_slot + tile, total)
    if tile:
        start = _look_back(board, op, (first_slot, int32(tile), int32(tiles)), total, init)

    has_start |= tile > 0
    cuda.syncwarp(FULL_MASK)
    if lane < warps:
        prefixes[lane] = (op(start, before) if has_start else before) if lane else start
    return op(start, total) if has_start else total
