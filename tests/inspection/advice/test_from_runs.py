"""Advice on an emulated run: a faulty kernel, and its twin that follows the fix."""

import json
import re

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from tests.inspection.advice.support import check, define, marked
from tests.inspection.test_report import Page
from tests.tiers import covering, full

SQUARE = np.zeros((64, 64), np.float32)
FLAT = SQUARE.ravel()


def report_on(source, config, *args, edits=(), jit=nas.jit):
    with nas.emulate(checks=False) as run:
        jit(define(source, edits))[config](*(np.copy(arg) for arg in args))
    return run.report()


def copying(index):
    return f"def kernel(a, out):\n    i = cuda.grid(1)\n    out[i] = a[{index}]  # here"


@pytest.mark.parametrize(
    ("index", "sectors", "fewest", "stride"),
    [("i", 4, 4, None), ("i + 1", 5, 4, None), ("7", 1, 1, None), ("63 - i", 4, 4, None),
     ("2 * i", 8, 4, 8), ("3 * i", 12, 4, 12), ("32 * i", 32, 4, 128)],
)  # fmt: skip
def test_sectors_and_strides(index, sectors, fewest, stride):
    report = report_on(copying(index), (1, 64), FLAT, FLAT)
    load, store = report.global_lines
    assert load[1:] == (3, "load", "a", 2, 2 * sectors, 2 * fewest)
    assert (load.sectors_per_request, store.sectors_per_request) == (sectors, 4)
    if stride:
        message = f"`a` takes {sectors} sectors where 4 would do, because its lanes ask for"
        check(report.advice, "uncoalesced", copying(index), message, "`a`")
        assert f"are {stride} bytes apart" in report.advice[0].message
    else:
        assert report.advice == ()


@covering
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit], ids=["stock", "typed"])
@pytest.mark.parametrize("block", [(32, 8), (16, 16), (8, 8)], ids=str)
def test_threads_that_run_down_columns(block, jit):
    source = """
    def kernel(a):
        i, j = cuda.grid(2)
        x = a[i, j]  # here
        a[i, j] = x + 1
    """
    launch = ((2, 2), block), SQUARE
    advice = report_on(source, *launch, jit=jit).advice
    check(advice, "uncoalesced", source, "256 bytes apart (also on line 5)", "last axis of `a`")
    assert report_on(source, *launch, edits=[("i, j =", "j, i =")], jit=jit).advice == ()


def test_an_array_of_structures():
    source = """
    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = a[i, 0] * a[i, 1] * a[i, 2]  # here
    """
    points = np.zeros((64, 3), np.float32)
    advice = report_on(source, (1, 64), points, FLAT).advice
    check(advice, "uncoalesced", source, "12 bytes apart", "each field or column in an array")
    assert report_on(source, (1, 64), np.asfortranarray(points), FLAT).advice == ()


def test_a_gather_is_told_of_unless_its_table_is_small():
    source = "def kernel(a, at, out):\n    i = cuda.grid(1)\n    out[i] = a[at[i]]  # here"
    indices = np.random.default_rng(0).permutation(FLAT.size)
    wide, in_order, small = (
        report_on(source, (16, 256), FLAT, each, FLAT).advice
        for each in (indices, np.sort(indices), indices % 256)
    )
    check(wide, "uncoalesced", source, "are scattered", "sort the indices")
    assert in_order == small == ()


TRANSPOSE = """
def kernel(a, out):
    tile = cuda.shared.array((SIDE, SIDE), a.dtype)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    tile[y, x] = a[y, x]
    cuda.syncthreads()
    out[y, x] = tile[x, y]  # here
"""


def test_a_transpose_is_sent_through_shared_memory():
    source = "def kernel(a, out):\n    x, y = cuda.grid(2)\n    out[x, y] = a[y, x]  # here"
    advice = report_on(source, (1, (32, 32)), SQUARE, SQUARE).advice
    check(advice, "uncoalesced", source, "store to `out`", "stage a tile in shared memory")


@covering
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit], ids=["stock", "typed"])
@pytest.mark.parametrize(
    ("side", "dtype", "ways", "padded", "ends"),
    [(32, "f4", 32, 33, True), (32, "f8", 16, 33, True), (32, "u1", 8, 36, True),
     (32, "i2", 16, 34, True), (16, "f4", 8, 18, False)],
)  # fmt: skip
def test_the_padding_of_a_tile(side, dtype, ways, padded, ends, jit):
    launch = (1, (side, side)), SQUARE.astype(dtype), SQUARE.astype(dtype)
    report = report_on(TRANSPOSE, *launch, edits=[("SIDE", str(side))], jit=jit)
    message = (
        f"load from `tile` of line 3 has {'an' if ways == 8 else 'a'} {ways}-way bank conflict"
    )
    check(report.advice, "bank", TRANSPOSE, message, f"declare it ({side}, {padded})")
    assert ("no padding ends it" not in report.advice[0].fix) == ends

    shape = re.search(r"\(.*\)", report.advice[0].fix)[0]
    after = report_on(TRANSPOSE, *launch, edits=[("(SIDE, SIDE)", shape)], jit=jit)
    assert (after.advice, after.conflicts == 0) == ((), ends)


@covering
@pytest.mark.parametrize("stride", [2, 32, 64])
def test_the_skew_of_a_flat_array(stride):
    source = f"""
    def kernel(a):
        cells = cuda.shared.array(2048, float32)
        i = cuda.threadIdx.x * {stride}
        cells[i] = a[cuda.threadIdx.x]  # here
    """
    (advice,) = report_on(source, (1, 32), FLAT).advice
    check([advice], "bank", source, f"lanes are {4 * stride} bytes apart", "neighbouring elements")
    size, index = re.search(
        r"with (\d+) elements and put element `i` at `(.*)`", advice.fix
    ).groups()
    assert eval(index, {"i": 2047}) == int(size) - 1
    after = report_on(source, (1, 32), FLAT, edits=[("2048", size), ("[i]", f"[{index}]")])
    assert (after.advice, after.conflicts) == ((), 0)


def test_where_no_padding_helps():
    source = """
    def kernel(a):
        rows = cuda.shared.array((2, 128), float32)
        rows[1, 4 * cuda.threadIdx.x] = a[0]  # here
    """
    check(report_on(source, (1, 32), FLAT).advice, "bank", source, "4-way", "no padding helps")
    assert report_on(source, (1, 32), FLAT, edits=[("4 * ", "")]).advice == ()


def test_dynamic_shared_memory():
    source = TRANSPOSE.replace("cuda.shared.array((SIDE, SIDE)", "nas.shared.dynamic((32, 32)")
    launch = (1, (32, 32)), SQUARE, SQUARE
    check(report_on(source, *launch).advice, "bank", source, "32-way", "gap of 1 after every 32")
    assert report_on(source, *launch, edits=[("32, 32", "32, 33")]).advice == ()


SOUND = {
    "one_threads_result": "if i % 64 == 0: out[i] = a[i]",
    "a_ragged_tail": "if i < 67: out[i] = a[i]",
    "misaligned_bytes": "out[i] = a.view(np.uint8)[i + 1]",
    "complex_numbers": "out.view(np.complex64)[i] = a.view(np.complex64)[i]",
    "four_for_each_thread": "for k in range(4): out[4 * i + k] = a[4 * i + k]",
    "one_of_four_again": "for k in range(4): out[i] += a[4 * i + k]\n    out[i] *= a[4 * i]",
    "pairs": "x = a[2 * i]\n    out[i] = x * a[2 * i + 1]",
    "rows_of_a_narrow_block": "out[i] = a[i // 8 * 64 + i % 8 + 1]",
    "a_halo": "for k in range(16): out[i] += a[i + k]\n    if i < 32: out[i] += a[i * 64]",
    "a_histogram": "cuda.atomic.add(cuda.shared.array(256, int32), i * i * i % 251, 1)",
}


@covering
@pytest.mark.parametrize("name", SOUND)
def test_what_only_looks_like_a_fault(name):
    source = f"def kernel(a, out):\n    i = cuda.grid(1)\n    {SOUND[name]}"
    assert report_on(source, (2, 128), FLAT, FLAT).advice == ()


@full
@pytest.mark.parametrize("name", ["reduce", "inclusive_scan", "radix_sort", "merge_sort"])
def test_the_algorithms_are_counted_but_get_no_advice(name):
    with nas.emulate() as run:
        getattr(algorithms, name)(cuda.to_device(np.random.default_rng(0).random(20_001, "f4")))
    assert (len(run.report().global_lines) > 1, run.report().advice) == (True, ())


def test_the_worst_comes_first_in_every_view():
    comment = '</td><script>alert("&")</script> [bold red]x[/]'
    source = TRANSPOSE.replace("SIDE", "32").replace("a[y, x]", f"a[y, 2 * x]  # {comment} \x1b[2J")
    report = report_on(source, (1, (32, 32)), SQUARE, SQUARE)
    assert [(each.kind, each.line) for each in report.advice] == [
        ("bank", marked(source)),
        ("uncoalesced", 5),
    ]

    pages = [Page(report.to_html()), Page(report._repr_html_())]
    assert all("table" in page.tags and "script" not in page.tags for page in pages)
    for text in (" ".join(str(report).split()), *(page.text for page in pages)):
        assert comment in text
        assert "\x1b" not in text
        assert 0 < text.index("declare it (32, 33)") < text.index("are 8 bytes apart")

    data = json.loads(report.to_json())
    assert data["advice"] == [vars(each) for each in report.advice]
    assert [tuple(line.values()) for line in data["global_lines"]] == list(report.global_lines)
    assert (data["conflicts"], len(data["lines"])) == (32 * 31, 2)
