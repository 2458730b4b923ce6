"""The kernel that finds the best k elements of a line, and reads most of the line only once.

That pass builds a tree whose nodes hold the best rank among their 32 children. The best k children
all lie under the best k nodes, as in Gaihre et al., "Dr. Top-k: Delegate-Centric Top-k on GPUs"
(2021). So one block descends the tree, and keeps about k nodes of each level.

The least rank is the best. Entries compare as `(rank, index)`, so no two are equal, and the order
in which threads come upon them changes nothing.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Reader, Writer
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.types.hardware import WARP_SIZE

FAN_BITS, _FAN, _DIGIT_BITS = 5, WARP_SIZE, 8
_RADIX, _LAST = 1 << _DIGIT_BITS, (1 << 63) - 1
_AT_ONCE = 4  # the loads that a thread has in flight as it descends
Entry = tuple[int, int]


class Round(NamedTuple):
    """What one launch does: it builds the tree, or descends it, or both."""

    stretch: int  # the elements from which a block builds, if it does
    depth: int  # the levels above the elements, up to 3
    k: int = 0  # if it descends
    enough: int = 0  # entries at which a selection stops
    room: int = 0  # for entries in shared memory


class Contest(NamedTuple):
    """What the kernels are built for."""

    item: Any
    word: Any  # the type of a rank, or None for complex numbers and tuples
    bits: int
    is_float: bool
    largest: bool
    ascending: Any  # from an element's bits to its rank, if the least is the best
    tile: Any


@device
def rank_of(item: Element, K: constexpr) -> int:
    """The sorts' descending order will not do, since it has NaN last."""
    ones = ~K.word(0) >> K.word(-K.bits & 31)
    rank = K.ascending(nas.from_words(nas.to_words(item), ones) & ones)
    return rank ^ ones if K.largest else rank


@device
def _may_beat(a: Element, b: Element, K: constexpr) -> bool:
    """Floats compare in fewer instructions than it takes to rank them."""
    if K.is_float:
        return (a > b) | (a != a) if K.largest else (a < b) | (b != b)
    return rank_of(a, K) < rank_of(b, K)


def nodes_in(length: int, level: int) -> int:
    """Return the size of a level. The elements are level 0."""
    return (length - 1 >> FAN_BITS * level) + 1


_nodes_in = device(nodes_in)


@device
def _level(tree: Array, length: int, level: int) -> Array:
    return tree[(level > 1) * _nodes_in(length, 1) + (level > 2) * _nodes_in(length, 2) :]


@device
def _build_leaves(x: Reader, nodes: Array, start: int, stop: int, K: constexpr) -> None:
    """A thread finds the best of some neighbours, and then the lanes that share a node meet."""
    items, width = nas.local.array((K.tile.rows, K.tile.width), K.item), K.tile.width
    start += tile_io.warp_index() * WARP_SIZE * items.size
    while start < stop:
        first = start + cuda.laneid * items.size
        tile_io.load(items, x, first, stop, width)
        winner = items[0, 0]
        for i in nas.unroll(range(1, items.size)):
            item = items[i // width, i % width]
            winner = item if _may_beat(item, winner, K) else winner
        best = rank_of(winner, K)
        for n in nas.unroll(range(FAN_BITS)):
            if items.size << n < _FAN:
                best = min(best, nas.warp.shuffle(best, cuda.laneid ^ 1 << n))
        if (cuda.laneid * items.size % _FAN == 0) & (first < stop):
            nodes[first >> FAN_BITS] = best
        start += cuda.blockDim.x * items.size


@device
def _build(x: Reader, tree: Array, start: int, job: Round, K: constexpr) -> None:
    """Fill in all the nodes above a block's stretch."""
    length, stop = x.shape[0], min(start + job.stretch, x.shape[0])
    _build_leaves(x, tree, start, stop, K)
    for level in nas.unroll(range(2, job.depth + 1), 1):
        cuda.syncthreads()
        children, last = _level(tree, length, level - 1), _nodes_in(length, level - 1) - 1
        node = (start >> FAN_BITS * level) + tile_io.warp_index()
        while node < _nodes_in(stop, level):
            best = nas.warp.reduce(children[min(node * _FAN + cuda.laneid, last)], min)
            if cuda.laneid == 0:
                _level(tree, length, level)[node] = best
            node += cuda.blockDim.x // WARP_SIZE


@device
def _sift(among: Any, bound: Entry, digits: Any, kept: Any, counts: Array, K: constexpr) -> None:
    """Keep the candidates up to `bound` while there is room, and count them by their next digit."""
    (x, nodes, level, parents, size, count), (is_of_index, low, shift) = among, digits
    ranks, indices = nas.local.array(_AT_ONCE, K.word), nas.local.array(_AT_ONCE, int64)
    items, first = nas.local.array(_AT_ONCE, K.item), cuda.threadIdx.x
    while first < count:
        for n in nas.unroll(range(_AT_ONCE)):
            j = first + n * cuda.blockDim.x
            indices[n] = j if j < count else size
            if j < count < size:  # or else the whole level is in the running
                indices[n] = parents[j >> FAN_BITS] << FAN_BITS | j & _FAN - 1
        if level:
            for n in nas.unroll(range(_AT_ONCE)):
                ranks[n] = nodes[min(indices[n], size - 1)]
        else:
            for n in nas.unroll(range(_AT_ONCE)):
                items[n] = tile_io.read(x, min(indices[n], size - 1))
            for n in nas.unroll(range(_AT_ONCE)):
                ranks[n] = rank_of(items[n], K)
        for n in nas.unroll(range(_AT_ONCE)):
            rank, index = ranks[n], indices[n]
            if (index < size) & ((rank < bound[0]) | (rank == bound[0]) & (index <= bound[1])):
                value = uint64(index * (rank == bound[0])) if is_of_index else uint64(rank)
                nas.atomic.add(counts, int32(max(value, low) - low >> uint64(shift)), 1)
                slot = nas.atomic.add(counts, _RADIX, 1)
                if slot < len(kept[0]):
                    kept[0][slot], kept[1][slot] = rank, index
        first += _AT_ONCE * cuda.blockDim.x


@device
def _digit_at(counts: Array, k: int) -> int:
    """Return the digit of the k-th entry. Each warp finds it for itself."""
    own = nas.local.array(_RADIX // WARP_SIZE, int32)
    for n in nas.unroll(range(len(own))):
        own[n] = counts[cuda.laneid * len(own) + n]
    nas.warp.inclusive_scan(own)
    lesser = 0
    for n in nas.unroll(range(len(own))):
        lesser += int32(own[n] < k)
    return nas.warp.reduce(lesser)


@device
def _keep_best(among: Any, bound: Entry, kept: Any, job: Round, K: constexpr) -> tuple[Entry, int]:
    """Lower `bound` until what it admits fits in `kept`. Also return how many entries that is.

    This is the radix select of Alabi et al., "Fast k-selection Algorithms for Graphics Processing
    Units" (2012), on the rank and then the index. The parents' bound mostly needs no lowering.
    """
    counts = nas.shared.array(_RADIX + WARP_SIZE, int32, alignment=16)  # and then their sum
    is_of_index, low, shift, most = False, uint64(0), int32(K.bits - _DIGIT_BITS), job.room
    while True:
        cuda.syncthreads()
        if cuda.threadIdx.x < WARP_SIZE:
            for n in nas.unroll(range(0, len(counts), WARP_SIZE)):
                counts[n + cuda.threadIdx.x] = 0
        cuda.syncthreads()
        _sift(among, bound, (is_of_index, low, shift), kept, counts, K)
        cuda.syncthreads()
        if counts[_RADIX] <= most:
            return bound, counts[_RADIX]
        low += uint64(_digit_at(counts, job.k)) << uint64(shift)
        high = low + (uint64(1) << uint64(shift)) - uint64(1)
        lower = (bound[0], int64(high)) if is_of_index else (K.word(high), int64(_LAST))
        bound, shift, most = lower if lower < bound else bound, shift - _DIGIT_BITS, job.enough
        if shift < 0:
            is_of_index, low, shift = True, uint64(0), 63 - int32(cuda.clz(among[4])) & -_DIGIT_BITS


@device
def _sort(ranks: Array, indices: Array, count: int) -> None:
    """Batcher's bitonic sort, in the form whose comparisons all ascend, which needs no padding."""
    run = 1
    while run < count:
        step, mask = run, 2 * run - 1
        while step:
            i = cuda.threadIdx.x
            while i < count:
                j = i ^ mask
                if i < j < count:
                    a, b = (ranks[i], indices[i]), (ranks[j], indices[j])
                    if b < a:
                        (ranks[i], indices[i]), (ranks[j], indices[j]) = b, a
                i += cuda.blockDim.x
            cuda.syncthreads()
            step = mask = step >> 1
        run *= 2


def play_tournament(x: Reader, out: Writer, trees: Array, job: Round, K: constexpr) -> None:
    """A block takes a stretch of a line. If it descends too, that is the whole line."""
    chunk, n = tile_io.split(cuda.blockIdx.x, tile_io.lines_in(x))
    (line, target), tree, length = tile_io.line_of(x, out, n), trees[n], x.shape[-1]
    if job.stretch:
        _build(line, tree, chunk * job.stretch, job, K)
    if not job.k:
        return

    # Descend. What is kept of one level gives the candidates of the next.
    ranks = nas.shared.dynamic(job.room, K.word)
    indices = nas.shared.dynamic(job.room, int64, after=ranks)
    parents = nas.shared.dynamic(job.room, int64, after=indices)
    bound, level = (~K.word(0), int64(_LAST)), job.depth
    count = int32(_nodes_in(length, level))
    while True:
        size = _nodes_in(length, level)
        among = line, _level(tree, length, level), level, parents, size, count
        bound, count = _keep_best(among, bound, (ranks, indices), job, K)
        if not level:
            break
        for i in nas.unroll(range(cuda.threadIdx.x, count, cuda.blockDim.x), 1):
            parents[i] = indices[i]
        bound = bound[0], min(bound[1], size) << FAN_BITS | _FAN - 1
        level, count = level - 1, count << FAN_BITS

    _sort(ranks, indices, count)
    for i in nas.unroll(range(cuda.threadIdx.x, job.k, cuda.blockDim.x), 1):
        tile_io.write(target, i, (tile_io.read(line, indices[i]), indices[i]))
