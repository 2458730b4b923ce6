"""Why an access is generic, as the report says it and as `strict=True` does."""

import inspect
import pickle
import re
from unittest import mock

import numpy as np
import pytest
from numba import cuda, float32, from_dtype

import numba_addrspace as nas
from numba_addrspace.lowering.link import optimising
from tests.analysis.refusals import TWO_ARRAYS, Cases, assert_refused
from tests.compiler import foreign
from tests.support import launches
from tests.tiers import covering

POINT = from_dtype(np.dtype([("x", "f4")], align=True))

generic = Cases()


@generic("`buffer` is generic because GLOBAL and SHARED meet in `buffer` at")
def conditional(a, out):
    tile = cuda.shared.array(32, float32)
    buffer = tile if a[0] else a  # cause
    out[0] = buffer[cuda.threadIdx.x] + tile[3]  # here


@generic("`tail` is generic because SHARED and LOCAL meet in `buffer` at")
def branches_then_a_view(a, out):
    if a[0]:  # noqa: SIM108
        buffer = cuda.shared.array(32, float32)  # cause
    else:
        buffer = cuda.local.array(32, float32)  # cause
    tail = buffer[1:]
    tail[int(a[1])] = 1  # here
    out[0] = nas.cast(buffer, nas.SHARED)[int(a[2])]


@generic("`source` is generic because GLOBAL and SHARED meet in `source` at")
def loop(a, out):
    source = a  # cause
    for i in range(len(out)):
        out[i] = source[i]  # here
        if a[i] > 1:
            source = cuda.shared.array(32, float32)  # cause
            source[int(a[i])] = 1


@generic(r"`both\[...\]` is generic because GLOBAL and SHARED meet in `both\[...\]` at")
def tuple_indexed_at_run_time(a, out):
    both = (a, cuda.shared.array(32, float32))
    out[0] = both[int(a[0])][1]  # here, and the cause


@generic("`bins` is generic because GLOBAL and SHARED meet in `bins` at")
def atomic_that_is_a_loop(a, out):
    both = (out, cuda.shared.array(32, float32))
    for _ in range(len(a)):
        bins = both[cuda.threadIdx.x & 1]  # cause
        cuda.atomic.max(bins, 0, a[0])  # here


@generic("`either` is generic because GLOBAL and SHARED meet in `either` at")
def zipped(a, out):
    either = cuda.shared.array(32, float32) if a[0] else a  # cause
    for x, y in zip(a, either):  # here
        out[0] += x * y


@generic("`either` is generic because GLOBAL and SHARED meet in `either` at")
def reduced_by_numba(a, out):
    either = cuda.shared.array(32, float32) if a[0] else a  # cause
    out[0] = either.sum()  # here


@generic(
    "`point` is generic because GLOBAL and SHARED meet in `point` at", (POINT[::1], float32[::1])
)
def record(a, out):
    point = cuda.shared.array(2, POINT)[1] if out[0] else a[0]  # cause
    point.x = 1  # here


@cuda.jit(device=True)
def first(values):
    return values[cuda.laneid]  # here


@generic("`values` is generic because GLOBAL and SHARED meet in `either` at")
def passed_down(a, out):
    either = cuda.shared.array(32, float32) if a[0] else a  # cause
    out[0] = first(either)  # here


@cuda.jit(device=True)
def pick(flag, one, other):
    return (one if flag else other,)  # cause


@generic("`picked` is generic because GLOBAL and SHARED meet in")
def returned(a, out):
    tile = cuda.shared.array(32, float32)
    tile[int(a[1])] = 1
    (picked,) = pick(a[0], tile, a)
    out[0] = picked[int(a[2])]  # here


@nas.jit((float32[::1], float32[::1]), device=True)
def swap_and_read(x, y):
    for _ in range(cuda.threadIdx.x):
        x, y = y, x
    return x[0]  # here


@generic(
    "`x` is generic because the plain signature of `swap_and_read` erases SHARED from its "
    "parameter `[xy]`, in the call at"
)
def plain_parameters(a, out):
    one, two = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
    one[int(a[0])], two[int(a[0])] = 1, 2
    out[0] = swap_and_read(one, two)  # here, and the cause


def marked(mark, *functions):
    sources = (inspect.getsourcelines(getattr(f, "py_func", f)) for f in functions)
    return {
        n
        for lines, start in sources
        for n, text in enumerate(lines, start)
        if mark in text.partition("#")[2]
    }


@covering(most=2)
@pytest.mark.parametrize("name", generic)
def test_the_report_and_strict_agree_on_why(name):
    kernel, pattern, signature = generic[name]
    # Behind our optimiser, NVVM finds a space that only a signature has erased.
    with mock.patch(f"{optimising.__name__}.is_optimised", return_value=name != "plain_parameters"):
        accesses = nas.compile(kernel, signature, cc=(9, 0)).report().generic
    assert accesses
    (why,) = {access.why for access in accesses}
    assert re.match(pattern, why), why
    assert {access.line for access in accesses} <= marked("here", kernel, first, swap_and_read)
    causes = {int(line) for line in re.findall(r"test_generic\.py:(\d+)", why)}
    assert causes == (marked("cause", kernel) or marked("cause", pick))
    assert_refused(kernel, re.escape(why), signature, strict=True)


def test_a_helper_is_explained_by_each_call_that_leaves_it_generic():
    def kernel(a, out):
        one = cuda.shared.array(32, float32) if a[0] else a
        two = cuda.local.array(32, float32) if a[1] else a
        one[int(a[3])], two[int(a[2])] = 1, 1
        out[0] = first(one) + first(two)

    loads = [a for a in nas.compile(kernel, TWO_ARRAYS).report().generic if a.op == "load"]
    assert [sorted(re.findall(r"meet in `(\w+)`", a.why)) for a in loads] == [["one", "two"]] * 2


def test_a_plain_kernel_is_told_to_be_typed():
    def kernel(a, out):
        old, new = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
        for i in range(len(a)):
            new[i] = old[i + 1] + a[i]
            old, new = new, old
        out[0] = old[0]

    accesses = nas.compile(kernel, TWO_ARRAYS, cc=(9, 0), typed=False).report().generic
    assert {(a.op, a.variable) for a in accesses} == {("load", "old"), ("store", "new")}
    assert all("`kernel` is not typed" in a.why and "@nas.jit" in a.fix for a in accesses)


@nas.jit(float32[::1](nas.SHARED(float32[::1])), device=True)
def forgets(tile):
    return tile


def test_strict_goes_by_the_types_even_where_nvvm_finds_the_space():
    def kernel(a, out):
        out[0] = forgets(cuda.shared.array(4, float32))[int(a[0])]  # here

    assert nas.compile(kernel, TWO_ARRAYS).report().generic == ()
    assert_refused(kernel, "signature of `forgets` erases SHARED from its result", strict=True)


def test_strict_explains_a_loop_over_a_tuple():
    def kernel(a, out):
        for scale, bins in zip(a, (out, cuda.shared.array(4, float32))):
            bins[0] = scale  # here

    assert_refused(kernel, "GLOBAL and SHARED meet in `bins`", strict=True)


def test_strict_sees_every_route():
    def contains(a, out):
        either = cuda.shared.array(4, float32) if a[0] else a
        out[0] = float32(1) in either  # here

    def spread(a, out):
        operands = (cuda.shared.array(4, float32) if a[0] else a, 0, 1)
        cuda.atomic.add(*operands)  # here

    for kernel in (contains, spread):
        assert_refused(kernel, "GLOBAL and SHARED meet", strict=True)


def test_strict_sees_an_extension_that_is_given_stock_types():
    def kernel(a, out):
        out[0] = foreign.load_first(a)  # here

    assert_refused(kernel, "`a` is generic because an extension", strict=True)


@launches
@pytest.mark.parametrize("options", [{}, {"debug": True, "opt": False}], ids=["lto", "debug"])
def test_strict_allows_a_generic_array_that_is_narrowed_before_use(options):
    @nas.jit(strict=True, **options)
    def kernel(a, out):
        either = cuda.shared.array(2, float32) if len(a) == 1 else a
        if nas.is_in(either, nas.GLOBAL) and len(either[1:]):
            for value in nas.cast(either, nas.GLOBAL):
                out[0] += value

    kernel[1, 1](np.float32([1, 2]), out := np.zeros(1))
    assert out[0] == 3


def test_a_strict_device_function_binds_only_itself_and_its_callees():
    careful = nas.jit(device=True, strict=True)(lambda values: first(values))  # here

    def fine(a, out):
        out[0] = careful(a) + (cuda.shared.array(2, float32) if a[0] else a)[cuda.grid(1)]

    def faulty(a, out):
        out[0] = careful(cuda.shared.array(2, float32) if a[0] else a)  # here

    assert nas.compile(fine, TWO_ARRAYS).report().generic
    assert_refused(faulty, "strict=True forbids")


def test_strict_travels_with_the_dispatcher(dispatch):
    strict = nas.jit(conditional, strict=True)
    for copy in (nas.jit(strict), pickle.loads(pickle.dumps(strict))):
        with pytest.raises(nas.AddressSpaceError, match="strict"):
            copy.compile(TWO_ARRAYS)
    assert nas.jit(strict, strict=False).compile(TWO_ARRAYS)


def test_the_disk_cache_does_not_let_a_lax_build_through(dispatch, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    nas.jit(conditional, cache=True).compile(TWO_ARRAYS)
    assert list(tmp_path.rglob("*.nbi"))
    with pytest.raises(nas.AddressSpaceError, match="strict"):
        nas.jit(conditional, cache=True, strict=True).compile(TWO_ARRAYS)
