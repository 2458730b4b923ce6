"""A device function compiled for several spaces still has one copy of its arrays."""

import functools

import numpy as np
import pytest
from numba import cuda, extending, float32
from numba.cuda import extending as cuda_extending

import numba_addrspace as nas
from tests.support import BUILDS, launches, shared_bytes
from tests.tiers import covering

SIGNATURE = (float32[::1],)


def make_exchange():
    def exchange(a):
        """Return what the previous call left in the buffer. The first call passes negatives."""
        buffer, t = cuda.shared.array(1024, float32), cuda.threadIdx.x
        previous = buffer[t] if a[t] >= 0 else a[t]
        buffer[t] = a[t]
        cuda.syncthreads()
        return previous

    return exchange


def overloaded(module):
    def exchange(a):
        raise NotImplementedError

    module.overload(exchange, target="cuda")(lambda a: make_exchange())
    return exchange


def overloaded_with_a_helper():
    def exchange(a):
        raise NotImplementedError

    @cuda_extending.overload(exchange, target="cuda")
    def _(a):
        helper = cuda.jit(make_exchange(), device=True)
        return lambda a: helper(a)

    return exchange


HELPERS = {
    "helper-in-overload": overloaded_with_a_helper,
    "device": lambda: cuda.jit(make_exchange(), device=True),
    "typed-device": lambda: nas.jit(make_exchange(), device=True),
    "overload": lambda: overloaded(extending),
    "cuda-overload": lambda: overloaded(cuda_extending),
}


def make_kernel(exchange, api):
    def kernel(a):
        t = cuda.threadIdx.x
        small, large = api.shared.array(32, float32), api.shared.array(64, float32)
        small[t], large[t] = -1 - a[t], a[t] + 2
        exchange(small)
        small[t] = 0
        first = exchange(a)
        second = exchange(large)
        a[t] = first + 100 * second + 10000 * exchange(small[:])

    return kernel


@functools.cache
def shared_bytes_in_stock(build):
    stock = make_kernel(HELPERS["device"](), cuda)
    return shared_bytes(nas.compile(stock, SIGNATURE, typed=False, **BUILDS[build]))


@covering
@launches
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("helper", HELPERS)
@pytest.mark.parametrize(("jit", "api"), [(nas.jit, cuda), (cuda.jit, nas)], ids=["typed", "plain"])
def test_the_calls_share_a_buffer_and_take_no_more_memory_than_stock(jit, api, helper, build):
    a = np.arange(32, dtype=np.float32)
    expected = (-1 - a) + 100 * a + 10000 * (a + 2)
    kernel = jit(make_kernel(HELPERS[helper](), api), **BUILDS[build])
    kernel[1, 32](a)
    np.testing.assert_array_equal(a, expected)
    assert shared_bytes(kernel) == shared_bytes_in_stock(build) > 4096


def make_chain(**helper_options):
    """Return a kernel whose helpers each own a buffer and call on down."""
    device = cuda.jit(device=True, **helper_options)
    double = device(lambda x: 2 * x)

    @device
    def rotate(a):
        buffer, t = cuda.shared.array(32, float32), cuda.threadIdx.x
        cuda.syncthreads()
        buffer[t] = double(a[t])
        cuda.syncthreads()
        return buffer[t - 1]

    @device
    def reverse(a):
        buffer, t = cuda.shared.array(32, float32), cuda.threadIdx.x
        buffer[t] = rotate(a)
        cuda.syncthreads()
        return rotate(buffer[::-1])

    def kernel(a):
        a[cuda.threadIdx.x] = reverse(a)

    return kernel


chains = pytest.mark.parametrize(
    ("options", "helper_options"),
    [
        *(pytest.param(options, {}, id=name) for name, options in BUILDS.items()),
        pytest.param(BUILDS["debug"], BUILDS["debug"], id="debug-throughout"),
        pytest.param({}, {"lineinfo": True}, id="lineinfo-helpers"),
    ],
)


@covering(most=2)
@chains
def test_a_helper_with_a_buffer_keeps_its_callees(options, helper_options):
    typed, stock = (
        nas.compile(make_chain(**helper_options), SIGNATURE, typed=typed, **options)
        for typed in (True, False)
    )
    assert 2 * 128 <= shared_bytes(typed) <= shared_bytes(stock)


@launches
@chains
def test_a_chain_of_helpers_with_buffers_matches(options, helper_options):
    a = np.arange(32, dtype=np.float32)
    expected = 4 * np.roll(np.roll(a, 1)[::-1], 1)
    nas.jit(make_chain(**helper_options), **options)[1, 32](a)
    np.testing.assert_array_equal(a, expected)


def make_diamond(api):
    """Return a kernel that reaches one stock function and its buffer through specialisations."""

    @cuda.jit("float32(float32)", device=True)
    def neighbour(x):
        buffer, t = cuda.shared.array(32, float32), cuda.threadIdx.x
        cuda.syncthreads()
        buffer[t] = x
        cuda.syncthreads()
        return buffer[t ^ 1]

    @cuda.jit(device=True)
    def fetch(a):
        return neighbour(a[cuda.threadIdx.x])

    def kernel(a):
        t, tile = cuda.threadIdx.x, api.shared.array(32, float32)
        tile[t] = fetch(a)
        cuda.syncthreads()  # or the tile could be kept in a register
        a[t] = 100 * tile[t] + fetch(tile)

    return kernel


@covering
@pytest.mark.usefixtures("dispatch")
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("typed", [True, False], ids=["typed", "plain-with-typed-arrays"])
def test_a_function_that_several_specialisations_call_is_linked_once(typed, build):
    ours = nas.compile(
        make_diamond(cuda if typed else nas), SIGNATURE, typed=typed, **BUILDS[build]
    )
    stock = nas.compile(make_diamond(cuda), SIGNATURE, typed=False, **BUILDS[build])
    assert shared_bytes(ours) == shared_bytes(stock) >= 2 * 128


@covering
@launches
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("jit", "api"), [(nas.jit, cuda), (cuda.jit, nas)], ids=["typed", "plain"])
def test_a_function_that_several_specialisations_call_matches(jit, api, build):
    a = np.arange(32, dtype=np.float32)
    expected = 100 * a[np.arange(32) ^ 1] + a
    jit(make_diamond(api), **BUILDS[build])[1, 32](a)
    np.testing.assert_array_equal(a, expected)


def test_buffers_that_stock_keeps_apart_stay_apart():
    function = make_exchange()
    first, second = cuda.jit(function, device=True), cuda.jit(function, device=True)
    inlined = cuda.jit(function, device=True, inline="always")

    def kernel(a):
        a[0] = first(a) + second(a) + first(a[::2]) + inlined(a) + inlined(a)

    typed, stock = (nas.compile(kernel, SIGNATURE, typed=typed) for typed in (True, False))
    assert shared_bytes(typed) == shared_bytes(stock) >= 5 * 4096
