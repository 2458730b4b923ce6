"""`nas.block.radix_rank`, and `nas.warp.radix_rank`, which it is made of."""

import numpy as np
import pytest
from numba import cuda, int32, uint8

import numba_addrspace as nas
from tests.support import accesses, build, launches
from tests.tiers import covering

ITEMS = 3


def ranking(threads):
    def kernel(digits, ranks, starts):
        own, found = nas.local.array(ITEMS, uint8), nas.local.array(ITEMS, int32)
        first = cuda.threadIdx.x // 32 * 32 * ITEMS
        nas.warp.load(own, digits[first:], order="striped")
        nas.block.radix_rank(own, found, threads=threads)
        nas.warp.store(ranks[0, first:], found, order="striped")
        nas.block.radix_rank(own, found, starts, threads=threads)
        nas.warp.store(ranks[1, first:], found, order="striped")

    return kernel


@covering(most=1)
@launches
@pytest.mark.parametrize(("threads", "jit"), [(96, nas.jit), (256, cuda.jit), (320, nas.jit)])
def test_ranks_are_stable_and_starts_count_the_lesser_digits(threads, jit):
    kernel, size = jit(ranking(threads)), threads * ITEMS
    for values, room in (range(256), 257), ([0, 7, 255], 300), ([5], 16):
        digits = np.random.default_rng(0).choice(values, size).astype(np.uint8)
        ranks, starts = np.zeros((2, size), np.int32), np.full(room, -1, np.int32)
        kernel[1, threads](digits, ranks, starts)
        assert ranks.tolist() == [np.argsort(np.argsort(digits, kind="stable")).tolist()] * 2
        assert starts.tolist() == [(digits < d).sum() if d <= 256 else -1 for d in range(room)]


def test_it_stays_in_registers_and_shared_memory():
    arrays = np.zeros(1, np.uint8), np.zeros((2, 1), np.int32), np.zeros(1, np.int32)
    code = build(ranking(128), arrays, int32=True, wraparound=False)
    assert {access.partition(".")[0] for access in accesses(code)} == {"LDG", "STG", "LDS", "STS"}


def wide_digit(a):
    nas.warp.radix_rank(a[0], a)


def float_counters(a):
    nas.warp.radix_rank(uint8(a[0]), nas.shared.array(256, np.float32))


def too_few_ranks(a):
    nas.block.radix_rank(nas.local.array(2, uint8), nas.local.array(1, int32), threads=32)


def part_of_a_warp(a):
    nas.block.radix_rank(nas.local.array(2, uint8), nas.local.array(2, int32), threads=48)


REFUSALS = {
    "cannot take int32 for a digit": wide_digit,
    "counts in int32": float_counters,
    "2 digits and 1 ranks": too_few_ranks,
    "cannot run on threads=48": part_of_a_warp,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(nas.AddressSpaceError, match=message):
        build(REFUSALS[message], (np.zeros(1, np.int32),))
