"""Every number that was chosen by timing. They come from an H100, and serve all GPUs."""

from typing import NamedTuple

import numpy as np

LANES = 32
VECTOR_BYTES = 16


class Tile(NamedTuple):
    """A block's work: each of its `threads` holds `rows` vectors of `width` elements."""

    threads: int
    rows: int
    width: int = 1
    resident: int | None = None  # blocks that must fit a multiprocessor, which limits registers

    @property
    def warps(self) -> int:
        """The warps in a block."""
        return self.threads // LANES

    @property
    def per_warp(self) -> int:
        """The elements that a warp holds."""
        return LANES * self.rows * self.width

    @property
    def per_block(self) -> int:
        """The elements that a block holds."""
        return self.threads * self.rows * self.width


def _width(*dtypes: np.dtype) -> int:
    return VECTOR_BYTES // max(dtype.itemsize for dtype in dtypes)


REDUCE_BLOCKS = 16384  # at most
REDUCE_ALONE = 4  # tiles up to which one block is quicker than two launches


def reduce(dtype: np.dtype) -> Tile:
    return Tile(512, 2 if dtype.itemsize == 1 else 4, _width(dtype))


SEGMENT_BY_THREAD = 64  # elements, at most
SEGMENT_WORK = 1024  # elements that a warp aims to have in all its segments
SEGMENT_PIECE, SEGMENT_PIECES = 4096, 32768  # the least length of a piece, and the most of them


def segmented_reduce(dtype: np.dtype) -> Tile:
    return Tile(512, 2 if dtype.itemsize == 1 else 4, _width(dtype))


PAUSES = (1200, 800)  # nanoseconds before a first look back, and after one that came too soon
PREFETCH_SHARE = 12  # how many times the distance of a prefetch fits into the L2 cache


def scan(dtype: np.dtype, accumulator: np.dtype) -> Tile:
    width = _width(dtype, accumulator)
    return Tile(512, max(16 // width, 2), width)


def compaction(*dtypes: np.dtype) -> Tile:
    """The tile is packed in shared memory, where it takes up to 32 KiB."""
    return Tile(256, min(24, 128 // sum(dtype.itemsize for dtype in dtypes)))


HISTOGRAM_THREADS = 1024  # for each multiprocessor


def histogram(dtype: np.dtype) -> Tile:
    width = _width(dtype)
    return Tile(512, min(4, 16 // width), width, resident=2)


def transform(*dtypes: np.dtype) -> Tile:
    return Tile(1024, 1, _width(*dtypes))


STRIDED = Tile(256, 8)

TRANSPOSE_THREADS, TRANSPOSE_SIDE = 512, 64
TRANSPOSE_LEAST = 12  # the shortest side for which tiles pay
