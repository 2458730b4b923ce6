"""`look_back.link` on prepared boards, in states that a schedule would reach only by chance."""

import functools
import itertools

import numpy as np
from hypothesis import strategies as st
from numba import cuda, int32, uint64

import numba_addrspace as nas
from numba_addrspace.algorithms._tile.look_back import Board, link
from tests.algorithms.support import assert_same, drawing
from tests.support import launches

GROUP, STAMP, WARPS = 32, 77, 2


def tangle(a, b):
    """This neither commutes nor associates, so its result shows the order and the grouping."""
    return uint64(a * uint64(6364136223846793005) + (b ^ b >> uint64(29)))


def compose(f, g):
    """Compose maps x -> a x + b on 32 bits. This associates, and fills both words of a slot."""
    half, low = uint64(32), uint64(0xFFFFFFFF)
    return uint64((g >> half) * (f >> half) << half | (g >> half) * (f & low) + (g & low) & low)


def folded(op, values):
    with np.errstate(over="ignore"):
        return functools.reduce(op, values)


@nas.jit
def link_one_tile(words, totals, prefixes, where, start, has_start, OP: nas.constexpr):
    if cuda.threadIdx.x < 32:
        board = Board(words, int32(STAMP), int32(0), int32(0))
        last = link(totals, prefixes, OP, board, where, (start, has_start))
        if cuda.threadIdx.x == 0:
            prefixes[WARPS] = last


def slot(value, stamp=STAMP):
    return [stamp << 36 | 1 << 32 | int(value) >> shift & 0xFFFFFFFF for shift in (0, 32)]


class Chain:
    """The second of two, on a board that is full of an earlier launch's words."""

    def __init__(self, tiles, start):
        self.tiles, self.start, groups = tiles, [] if start is None else [start], tiles // GROUP
        self.first = tiles + 2 * groups
        self.totals, self.prefixes = self.first + tiles, self.first + tiles + groups
        self.words = np.tile(np.uint64(slot(12345, STAMP - 1))[:, None], 2 * self.first)

    def link(self, op, tile, totals):
        """Return the prefix of each warp, and then the reduction to the end of the tile."""
        found, start = np.zeros(WARPS + 1, np.uint64), np.uint64(*self.start)
        where = 1, tile, self.tiles
        link_one_tile[1, 32 * WARPS](self.words, totals, found, where, start, bool(self.start), op)
        return found


def draw_chain(data):
    tile = data.draw(st.sampled_from([0, 1, 31, 32, 33, 63, 64, 95, 1055, 1056, 1119, 1200]))
    tiles = tile + data.draw(st.sampled_from([1, 2, 40]))
    values = np.random.default_rng(tile).integers(0, 2**64, (tiles, WARPS), np.uint64)
    start = data.draw(st.sampled_from([None, np.uint64(3 << 32 | 5)]))
    return Chain(tiles, start), tile, values | np.uint64(1 << 32)


def prepare(chain, op, tile, values, known):
    """Publish the prefix of the group `known`, and only the totals of what has come since.

    Each later group has half of its prefix, as if that were on its way.
    """
    totals, group = [folded(op, each) for each in values[:tile]], tile // GROUP
    of_groups = [folded(op, totals[n * GROUP :][:GROUP]) for n in range(group)]
    for n in range(group * GROUP, tile):
        chain.words[:, chain.first + n] = slot(totals[n])
    if group:
        prefix = folded(op, chain.start + of_groups[: known + 1])
        chain.words[:, chain.prefixes + known] = slot(prefix)
    for n in range(known + 1, group):
        chain.words[:, chain.totals + n] = slot(of_groups[n])
        chain.words[n % 2, chain.prefixes + n] = slot(999)[n % 2]


def reachable(tile):
    """Return the groups whose prefixes a tile can see."""
    return range(max(tile // GROUP - 32, 0), max(tile // GROUP, 1))


@launches
@drawing(60)
def test_a_tile_finds_its_prefix_and_publishes_what_later_ones_need(data):
    chain, tile, values = draw_chain(data)
    prepare(chain, compose, tile, values, data.draw(st.sampled_from(reachable(tile))))
    expected, before = chain.words.copy(), chain.start + list(values[:tile].ravel())
    found = chain.link(compose, tile, values[tile])

    for warp in range(not before, WARPS + 1):
        assert found[warp] == folded(compose, before + list(values[tile, :warp]))
    if tile < chain.tiles - 1:
        expected[:, chain.first + tile] = slot(folded(compose, values[tile]))
    if tile % GROUP == GROUP - 1:
        expected[:, chain.prefixes + tile // GROUP] = slot(found[WARPS])
        if tile > GROUP:
            total = folded(compose, values[tile + 1 - GROUP : tile + 1].ravel())
            expected[:, chain.totals + tile // GROUP] = slot(total)
    assert_same(chain.words, expected)


@launches
def test_the_grouping_does_not_depend_on_which_prefix_is_the_nearest():
    values = np.random.default_rng(0).integers(0, 2**64, (1200, WARPS), np.uint64)
    for tile, start in itertools.product([96, 127, 1100], [None, np.uint64(5)]):
        results = set()
        for known in reachable(tile):
            prepare(chain := Chain(len(values), start), tangle, tile, values, known)
            found = chain.link(tangle, tile, values[tile])
            results.add((*found, *chain.words[:, chain.prefixes + tile // GROUP]))
        assert len(results) == 1
