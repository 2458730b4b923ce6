"""A plan's binders queue just what Python would, on arrays of any size, layout and address.

The arrays have no memory and no kernel runs, so they can be as large as a GPU's.
"""

import contextlib
import math
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.lowering.core.model import packed_strides
from numba_addrspace.runtime.arrays.cupy import CuPyAdapter
from numba_addrspace.runtime.backend import emulated
from numba_addrspace.runtime.backend.devices import EMULATED
from numba_addrspace.runtime.launch import launcher
from tests.runtime.stored import FIRST
from tests.tiers import full

APART = 1 << 44  # between the starts of two arrays
WARM = 2  # the calls before there is a binder


class Array:
    """What a call uses of CuPy's."""

    def __init__(self, shape, dtype, pointer=None, strides=None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.strides = tuple(strides or packed_strides(self.shape, self.dtype.itemsize, "C"))
        if pointer is None:  # the same each time, since a binder may allocate and then give up
            pointer = (1 << 60) + (hash((self.shape, self.dtype.num)) % 2**14) * APART
        self.data = SimpleNamespace(ptr=pointer, device_id=EMULATED)

    def __repr__(self):
        return f"Array({self.shape}, '{self.dtype}', {self.data.ptr:#x}, {self.strides})"


@pytest.fixture
def outcome(monkeypatch):
    """What a call queues and returns, or else what it raises."""
    steps = []

    def run(kernel, *rest):
        shape, shared_bytes, words, mapped = rest
        fields = (field for parameter in kernel.parameters for field in parameter.fields)
        bits = [word % 256 ** np.dtype(field).itemsize for word, field in zip(words, fields)]
        for at, view in mapped.items():
            bits[at] = view.pointer, view.shape, view.strides
        steps.append((kernel.binary.symbol, tuple(shape), shared_bytes, bits))

    def outcome(plan, args, keywords):
        steps.clear()
        try:
            return repr(plan(*args, **keywords)), steps[:]
        except (TypeError, ValueError) as refusal:
            return str(refusal), steps[:]

    streams = SimpleNamespace(get_current_stream=lambda *_: SimpleNamespace(ptr=0))
    streams.Stream = SimpleNamespace(from_external=contextlib.nullcontext)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, cuda=streams))
    monkeypatch.setattr(emulated, "_run", run)
    for name in "set", "copy", "order":
        monkeypatch.setattr(emulated.Emulated, name, lambda _, *operands: steps.append(operands))
    with nas.emulate():
        yield outcome


class Draw(random.Random):
    """Most arrays are plain, so that a call often differs from an earlier one in one way alone."""

    def size(self, bits=33):
        near = self.choice([1, 1, 256, 1024, 4096]) * round(2 ** self.uniform(0, bits - 12))
        return self.choice([near, near + 1, near - 1, self.randrange(near + 3), self.randrange(4)])

    def shape(self):
        rank = self.choice([1, 1, 1, 1, 2, 3])
        return [self.size()] if rank == 1 else [self.size(16) % 900 for _ in range(rank)]

    def array(self, shape, dtype, near=None):
        itemsize, shape = np.dtype(dtype).itemsize, list(shape)
        pointer = self.randrange(1, 1000) * APART
        strides = packed_strides(shape, itemsize, "C")
        match self.randrange(30) if shape else None:
            case 0:
                pointer += self.randrange(16)
            case 1:
                pointer += itemsize
            case 2 | 3:
                strides = [stride * self.choice([2, 3, -1]) for stride in strides]
            case 4:
                strides = packed_strides(shape, itemsize, "F")
            case 5:
                strides[0] = 0
            case 6:
                shape[0] += 1
            case 7 | 8 if near:  # the same elements
                pointer, strides = near.data.ptr, near.strides[: len(shape)] + tuple(strides[1:])
                strides = strides[: len(shape)]
            case 9 | 10 if near:  # in the gaps, or just overlapping, or just apart
                ends = math.prod(near.shape) * near.dtype.itemsize, -math.prod(shape) * itemsize
                pointer = near.data.ptr + self.choice([0, *ends]) + self.randint(-1, 1) * itemsize
        return Array(shape, dtype, pointer, strides)

    def out(self, shape, dtype, near):
        return self.array(shape, dtype, near) if self.randrange(3) else None


def unary(dtype, result, shape_of):
    def arguments(draw):
        x = draw.array(draw.shape(), dtype)
        return [x], {"out": draw.out(shape_of(x), result, x)}

    return arguments


def transform(draw):
    x = draw.array(shape := draw.shape(), "i4")
    return [x, draw.array(shape, "i4", x)], {"out": draw.out(shape, "i4", x)}


def copy(draw):
    src = draw.array(shape := draw.shape(), "f8")
    return [draw.array(shape, "f8", src), src], {}


def segmented(result, shape_of):
    def arguments(draw):
        x, offsets = draw.array([draw.size()], "i2"), draw.array([draw.size()], "i8")
        return [x, offsets], {"out": draw.out(shape_of(x, offsets), result, x)}

    return arguments


def compaction(inputs, outputs, counts):
    def arguments(draw):
        size = draw.size()
        given = [draw.array([size], dtype) for dtype in inputs]
        out = [draw.out([size + draw.randrange(2)], dtype, given[0]) for dtype in outputs]
        return given, {"out": (*out, draw.out(counts, "i8", given[0]))}

    return arguments


def radix_sort(draw):
    size = draw.size()
    given = [draw.array([size], dtype) for dtype in ("i2", "u4")]
    return given, {"out": tuple(draw.out([size], x.dtype, x) for x in given)}


def search(draw):
    table, wanted = draw.array([draw.size()], "i4"), draw.array(draw.shape(), "i4")
    return [table, wanted], {"out": draw.out(wanted.shape, "i8", wanted)}


def matmul(draw):
    m, k, n = (draw.size(15) % 3000 for _ in range(3))
    a = draw.array([m, k], "f8")
    return [a, draw.array([k, n], "f8", a)], {"out": draw.out([m, n], "f8", a)}


ARGUMENTS = {
    "reduce": unary("i4", "i8", lambda x: ()),
    "inclusive_scan": unary("i4", "i8", lambda x: x.shape),
    "histogram_even": unary("i4", "i8", lambda x: [7]),
    "merge_sort": unary("i2", "i2", lambda x: x.shape),
    "transform": transform,
    "copy": copy,
    "fill": lambda draw: ([draw.array(draw.shape(), "f8"), draw.choice([0, 1.5])], {}),
    "segmented_reduce": segmented("i8", lambda x, offsets: [max(offsets.shape[0] - 1, 0)]),
    "segmented_sort": segmented("i2", lambda x, offsets: x.shape),
    "select": compaction(["i4"], ["i4"], ()),
    "three_way_partition": compaction(["i2"], ["i2"] * 3, [3]),
    "unique_by_key": compaction(["i4"] * 2, ["i4"] * 2, ()),
    "radix_sort": radix_sort,
    "lower_bound": search,
    "matmul": matmul,
}


def stored(name):
    return nas.deserialize((FIRST / f"{name}.blob").read_bytes())


@pytest.mark.parametrize("name", ARGUMENTS)
def test_binders_agree_with_python(name, outcome, in_python, monkeypatch):
    check_binders(stored(name), ARGUMENTS[name], outcome, in_python, monkeypatch)


@full
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_binders_of_batched_products_agree_with_python(dtype, outcome, in_python, monkeypatch):
    def arguments(draw):
        m, k, n = (draw.choice([1, 3, 256, 256, 1024, 1024]) * draw.choice([8, 9]) for _ in "mkn")
        left, right = draw.choice([[(), ()]] * 6 + [[(5,), ()], [(5,), (5,)], [(5, 1), (7,)]])
        a, b = draw.array([*left, m, k], dtype), draw.array([*right, k, n], dtype)
        return [a, b], {"out": draw.out([*np.broadcast_shapes(left, right), m, n], dtype, a)}

    check_binders(algorithms.make_matmul(dtype), arguments, outcome, in_python, monkeypatch)


@full
def test_a_product_takes_a_few_binders_whatever_its_split(outcome, in_python, monkeypatch):
    monkeypatch.setattr(emulated.Emulated, "multiprocessors", 132)
    plan, paths = algorithms.make_matmul("f4"), set()
    for n in range(256, 5000, 13):
        _, steps = outcome(plan, [Array([n, n], "f4", at * APART) for at in (1, 2)], {})
        paths.add(tuple(kernel for kernel, *_ in steps))
    assert len(in_python) <= WARM + 2 * len(paths)


def check_binders(plan, arguments, outcome, in_python, monkeypatch):
    monkeypatch.setattr(launcher, "MOST_BINDERS", calls := 400)
    draw, bound = Draw(0), 0
    for _ in range(calls):
        args, keywords = arguments(draw)
        keywords["stream"] = draw.choice([None] * 9 + [7])
        with launches.using(calls=[]):  # as during a trace, when no binder runs
            expected = outcome(plan, args, keywords)
        in_python.clear()
        assert outcome(plan, args, keywords) == expected, (args, keywords)
        bound += not in_python
    assert bound > calls // 10


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_thousand_sizes_take_a_few_binders(name, outcome, in_python):
    plan, plain = stored(name), Draw(0)
    plain.array = lambda shape, dtype, near=None: Array(shape, dtype, plain.getrandbits(14) * APART)
    plain.out, plain.choice = lambda *_: None, lambda options: options[0]
    for size in range(100_000, 131_000, 31):
        plain.size = lambda bits=0, size=size: size % 60 + 60 if bits else size
        assert outcome(plan, *ARGUMENTS[name](plain))[1]
    assert len(in_python) <= 2 * WARM


@pytest.mark.parametrize(
    "layouts",
    [
        lambda n: [([n], 0, [24]), ([n], 8, [24])],
        lambda n: [([n, n], 0, [8 * n, 8]), ([n, n], APART // 2, [8 * n, 0])],
        lambda n: [([n, n], 0, [8 * n, 8]), ([n, n], APART // 2, [8, 8 * n])],
        lambda n: [([50, 3], 0, [48, 8]), ([50, 3], 24, [48, 8])],
    ],
    ids=["two columns", "broadcast", "transposed", "blocks of columns, of one shape"],
)
def test_strided_views_take_one_binder_wherever_they_are(layouts, outcome, in_python):
    plan = stored("copy")
    for n in range(100, 120):
        pair = [Array(shape, "f8", n * APART + at, strides) for shape, at, strides in layouts(n)]
        assert outcome(plan, pair, {})[1]
    assert len(in_python) == WARM
    pair[1].data.ptr = pair[0].data.ptr + pair[0].strides[0]
    assert "overlaps" in outcome(plan, pair, {})[0]


def test_a_product_takes_a_binder_for_each_of_its_kernels(outcome, in_python):
    plan, kernels = stored("matmul"), set()
    for n in range(20, 2000, 13):
        _, [(kernel, *_)] = outcome(plan, [Array([n, n], "f8", at * APART) for at in (1, 2)], {})
        kernels.add(kernel)
    assert len(in_python) == WARM - 1 + len(kernels)


def test_a_binder_for_other_sizes_allocates_nothing(outcome, in_python, monkeypatch):
    plan, made = stored("merge_sort"), []
    inputs = [Array([size], "i2", APART) for size in (9, 9, 10**5, 10**6, 10**7, 10)]
    monkeypatch.setattr(Array, "__init__", lambda *a, new=Array.__init__: made.append(new(*a)))
    for keys in inputs:
        made.clear()
        outcome(plan, [keys], {})
    assert (len(made), len(in_python)) == (1, len(inputs) - 1)


def test_a_call_of_very_many_launches_stays_in_python(outcome, in_python):
    plan, strides = stored("fill"), [8 * 3**axis for axis in reversed(range(7))]
    for _ in range(WARM + 1):
        _, steps = outcome(plan, [Array([1000, *[2] * 6], "f8", APART, strides), 1.5], {})
    assert (len(steps) >= 1000, len(in_python)) == (True, WARM + 1)


def test_more_blocks_than_32_bits_hold_do_not_spill_into_the_grids_height(outcome, in_python):
    plan = stored("fill")
    for size in [10**6] * (WARM + 1) + [2**43 + 10**6]:
        _, [(_, (blocks, height, *_), *_)] = outcome(plan, [Array([size], "f8", APART), 1.5], {})
    assert (blocks > 2**32, height, len(in_python)) == (True, 1, WARM + 1)


def test_a_producer_is_waited_for_and_then_waits(outcome, in_python, monkeypatch):
    monkeypatch.setattr(CuPyAdapter, "holds_up_producer", True)
    plan = stored("fill")
    for size in range(5, 9):
        _, steps = outcome(plan, [Array([size], "f8", APART), 0], {"stream": 7})
        assert steps == [(0, 7), (APART, bytes(4), 2 * size, 7), (7, 0)]
    assert len(in_python) == WARM
