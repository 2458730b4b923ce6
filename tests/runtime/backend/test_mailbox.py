"""An exception in a kernel that is no debug build.

PYTEST_DONT_REWRITE, since kernels here have asserts.
"""

import contextlib
import math
import operator
import re
import time

import numpy as np
import pytest
from numba import cuda, float32, int64

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.compiler.cubin import variables
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.lowering.ptx.raises import SITE
from tests.algorithms.support import fetched
from tests.runtime.test_loaded import reloaded
from tests.support import launches, python
from tests.tiers import covering, full


@cuda.jit(device=True)
def checked_root(x):
    if x < 0:
        raise ValueError("no real root")
    return math.sqrt(x)


def roots(x):
    i = cuda.grid(1)
    assert x[i] == x[i]
    x[i] = checked_root(x[i])


LINE = checked_root.py_func.__code__.co_firstlineno + 3
MESSAGE = rf"test_mailbox\.py:{LINE}: in checked_root: ValueError: no real root"
typed = nas.jit("void(f8[::1])")(roots)


def as_on_a_gpu():
    return nas.emulate(checks=False) if is_emulating() else contextlib.nullcontext()


def run_out():
    """Wait, by a way that looks for no exception."""
    cuda.to_device(np.zeros(1)).copy_to_host()


def within_a_context():
    with nas.Context():
        pass


NEXT = {
    "synchronize": cuda.synchronize,
    "a stream's synchronize": lambda: cuda.default_stream().synchronize(),
    "a launch": lambda: typed[1, 1](cuda.to_device(np.ones(1))),
    "a function": lambda: algorithms.fill(cuda.device_array(2), 1),
    "a context": within_a_context,
}


@launches
@pytest.mark.parametrize("what", NEXT)
def test_it_is_raised_once_by_what_comes_next(what):
    for _ in range(3):  # so that there are binders
        NEXT[what]()
    x = cuda.to_device(np.array([4.0, -1, 9]))
    typed[1, 3](x)
    run_out()
    with pytest.raises(nas.KernelError, match=MESSAGE):
        NEXT[what]()
    NEXT[what]()
    cuda.synchronize()
    assert fetched(x).tolist() == [2, -1, 3]


@launches
def test_a_launch_that_waits_for_its_results_raises_each_exception_itself():
    with pytest.raises(nas.KernelError) as error:
        typed[1, 3](x := np.array([np.nan, -1, 9]))
    assert re.search(MESSAGE, str(error.value))
    assert re.search(r":\d+: in roots: AssertionError$", str(error.value), re.M)
    assert x[2] == 3
    assert isinstance(error.value, RuntimeError)


def bad_step(x):
    for _ in range(0, 5, int(x[0]) + 1):
        x[0] = 0


def bad_index(x):
    x[0] = (1.0, 2.0)[int(x[0]) + 5]


def in_numbas_python(x):
    x[0] = x[: int(x[0]) + 1].max()


def in_a_collectives_operator(x):
    x[0] = nas.warp.reduce(x[0], add_positive, count=2)


@cuda.jit(device=True)
def add_positive(a, b):
    assert a > 0, "not positive"
    return a + b


SOURCES = {
    bad_step: r"in bad_step: ValueError: range\(\) arg 3 must not be zero",
    bad_index: "in bad_index: IndexError: tuple index out of range",
    in_numbas_python: "in in_numbas_python: ValueError: zero-size array",
}


@covering(most=2)
@launches
@pytest.mark.parametrize("kernel", SOURCES)
def test_numbas_own_exceptions_have_the_users_line(kernel):
    line = kernel.__code__.co_firstlineno + 1
    with pytest.raises(nas.KernelError, match=rf"test_mailbox\.py:{line}: {SOURCES[kernel]}"):
        nas.jit(kernel)[1, 1](np.array([-1.0]))


@launches
def test_a_function_with_a_signature_is_named_by_its_call():
    helper = cuda.jit("f8(f8)", device=True)(checked_root.py_func)

    @nas.jit
    def call(x):
        x[0] = helper(x[0])

    with pytest.raises(nas.KernelError, match="in call: ValueError: no real root"):
        call[1, 1](np.array([-1.0]))


@full
@launches
def test_a_collectives_operator_raises():
    with pytest.raises(nas.KernelError, match="in add_positive: AssertionError: not positive"):
        nas.jit(in_a_collectives_operator)[1, 32](np.array([-1.0]))


@launches
@pytest.mark.parametrize("way", ["blob", "no LTO", "extensions", "graph", "cache"])
def test_each_way_to_launch_reports(way, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda.config, "CACHE_DIR", str(tmp_path))
    unchanged = type("Extension", (), {"prepare_args": lambda _, ty, val, **kw: (ty, val)})()
    options = {"no LTO": {"lto": False}, "extensions": {"extensions": [unchanged]}}
    if way == "cache":
        nas.jit(roots, cache=True)[1, 1](np.ones(1))
    kernel = (
        reloaded(typed)
        if way == "blob"
        else nas.jit(roots, cache=way == "cache", **options.get(way, {}))
    )
    x = cuda.to_device(np.array([-1.0]))
    with pytest.raises(nas.KernelError, match=MESSAGE):  # noqa: SIM117
        with nas.Context(backend="graph" if way == "graph" else "stream"):
            kernel[1, 1](x)


@launches
def test_a_debug_build_raises_only_as_stock_does_and_a_plain_kernel_not_at_all():
    helper = nas.jit(device=True)(checked_root.py_func)

    def call(x):
        x[0] = helper(x[0])

    with pytest.raises((ValueError, SystemError), match="tid="):
        nas.jit(call, debug=True, opt=False)[1, 1](x := np.array([-1.0]))
    with as_on_a_gpu():
        cuda.jit(call)[1, 1](x)
        cuda.synchronize()
    assert x == -1


@launches
def test_under_install_it_is_a_warning(installed):
    x = cuda.to_device(np.array([4.0, -1]))
    with as_on_a_gpu():
        cuda.jit(roots)[1, 2](x)
        with pytest.warns(nas.AddressSpaceWarning, match=MESSAGE):
            cuda.synchronize()
    assert fetched(x).tolist() == [2, -1]


@pytest.mark.parametrize("build", ["plain", "installed", "typed", "blob"])
def test_the_emulator_names_the_line_and_the_thread_in_any_build(build, request):
    if build == "installed":
        request.getfixturevalue(build)
    kernel = {"typed": typed, "blob": reloaded(typed)}.get(build) or cuda.jit(roots)
    message = r"(?s)no real root.*in thread \(1, 0, 0\)"
    with nas.emulate(), pytest.raises(RuntimeError, match=message) as caught:
        kernel[2, 2](np.array([4.0, 1, 9, -1]))
    error = caught.value
    assert (error.kind, error.line, error.block) == ("exception", LINE, (1, 0, 0))


def test_the_emulator_raises_it_at_the_end_of_its_block_or_notes_it_on_another():
    def launch_and(*errors):
        with nas.emulate():
            typed[1, 1](cuda.to_device(np.array([-1.0])))
            for error in errors:
                raise error

    with pytest.raises(nas.KernelError, match=MESSAGE):
        launch_and()
    with pytest.raises(KeyError, match=MESSAGE):
        launch_and(KeyError())


def test_the_emulator_blames_the_exception_for_a_barrier_that_is_missed():
    @nas.jit
    def kernel(x):
        assert cuda.threadIdx.x
        cuda.syncthreads()

    with nas.emulate(), pytest.raises(nas.KernelError, match="in kernel: AssertionError"):
        kernel[1, 2](cuda.device_array(1))


def test_a_kernel_that_cannot_raise_has_no_site_and_none_has_a_folder():
    def double(x):
        for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
            x[i] = operator.mul(x[i], (1, 2)[1])

    assert not variables(nas.compile(double, (float32[::1],)).cubin, SITE)
    sites = variables(nas.compile(roots, (int64[::1],)).cubin, SITE)
    assert [b"/" in text for text in sites.values()] == [False]


def raise_late():
    @nas.jit
    def late():
        for _ in range(200):
            cuda.nanosleep(1_000_000)
        raise KeyError("too late")

    late[1, 1]()


@pytest.mark.gpu
def test_what_nobody_has_asked_for_is_printed_at_exit():
    result = python("-c", f"import {__name__} as tests; tests.raise_late()")
    assert re.search(r"KernelError: .*\n.*: in late: KeyError: too late", result.stderr)


def reset_in_between():
    loaded = reloaded(typed)  # a reset unloads what numba-cuda has loaded
    for _ in range(2):
        with pytest.raises(nas.KernelError, match=MESSAGE):
            loaded[1, 1](np.array([-1.0]))
        x = cuda.to_device(np.ones(1))
        for _ in range(3):
            loaded[1, 1](x)
        del x
        cuda.close()


@pytest.mark.gpu
def test_it_arrives_after_a_reset():
    result = python("-c", f"import {__name__} as tests; tests.reset_in_between()")
    assert result.returncode == 0, result.stderr


@pytest.mark.gpu
def test_a_launch_does_not_wait_to_find_out():
    @nas.jit
    def slow(x):
        for _ in range(300):
            cuda.nanosleep(1_000_000)
        assert x[0]

    x, stream = cuda.to_device(np.zeros(1)), cuda.stream()
    slow[1, 1, stream](x)
    done = cuda.event()
    done.record(stream)
    assert not done.query()
    while not done.query():
        time.sleep(0.01)
    with pytest.raises(nas.KernelError, match="in slow: AssertionError"):
        slow[1, 1, stream](x)


def test_workers_that_are_forked_before_cuda_starts_share_no_mailbox():
    program = """
import os, numba_addrspace
from numba_addrspace.runtime.backend import mailbox
if not os.fork():
    mailbox._mapping()[0][0] = 1
    os._exit(0)
os.wait()
print(mailbox._mapping()[0][0])
"""
    assert python("-c", program).stdout == "0\n"
