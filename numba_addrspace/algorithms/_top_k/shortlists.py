"""The kernels around the sorts that find more winners than a block has room for.

As in `tournament`, the winners lie in the best k groups of neighbours. One sort finds those groups,
a second puts them in the order of the line, and a third, being stable, ranks their elements.
"""

from typing import NamedTuple

from numba import cuda, int64

from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.tile_io import Array, Reader, Writer
from numba_addrspace.algorithms._top_k.tournament import rank_of
from numba_addrspace.compiler.constants.constexpr import constexpr

GROUPS, BEST_GROUPS, CANDIDATES = range(3)  # what each sort has for its keys


class Shortlist(NamedTuple):
    """What the first two sorts give for each line. If `bits` is 0, the list is the whole line."""

    bits: int  # the logarithm of a group's size
    by_rank: Array
    by_place: Array


@device
def _index_of(listed: Shortlist, n: int, j: int, length: int, K: constexpr) -> int:
    """Without ranks, the greatest come from the end of a stable sort of the reversed line."""
    if not listed.bits:
        return length - 1 - j if K.word is None and K.largest else j
    group = listed.by_rank[n, listed.by_place[n, j >> listed.bits]]
    return group << listed.bits | j & (1 << listed.bits) - 1


def write_keys(
    x: Reader, out: Writer, listed: Shortlist, width: int, keys: Writer, kind: int, K: constexpr
) -> None:
    """A thread writes one of the `width` keys of a line."""
    i, length = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x, x.shape[-1]
    n, j = tile_io.split(i, width)
    if n >= tile_io.lines_in(x):
        return
    line = tile_io.line_of(x, out, n)[0]
    if K.word is None:
        tile_io.write(keys, i, tile_io.read(line, _index_of(listed, n, j, length, K)))
    elif kind == BEST_GROUPS:
        tile_io.write(keys, i, K.word(listed.by_rank[n, j]))
    else:
        first = j << listed.bits if kind == GROUPS else _index_of(listed, n, j, length, K)
        best = ~K.word(0)  # which is the rank of what lies past the end
        for index in range(first, min(first + (1 << listed.bits * (kind == GROUPS)), length)):
            best = min(best, rank_of(tile_io.read(line, index), K))
        tile_io.write(keys, i, best)


def write_winners(
    x: Reader, out: Writer, listed: Shortlist, k: int, order: Array, K: constexpr
) -> None:
    """A thread writes one, given the `order` of the candidates."""
    n, i = tile_io.split(int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x, k)
    if n < tile_io.lines_in(x):
        (line, target), length = tile_io.line_of(x, out, n), x.shape[-1]
        j = order[n, length - 1 - i if K.word is None and K.largest else i]
        index = _index_of(listed, n, j, length, K)
        tile_io.write(target, i, (tile_io.read(line, index), index))
