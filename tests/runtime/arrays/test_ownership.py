"""What we owe another library for its arrays: their lifetime, immutability, dtypes and history."""

import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.arrays import interface
from numba_addrspace.runtime.backend.emulated import Emulated
from tests.algorithms.support import noise
from tests.runtime.arrays.test_libraries import fill_late
from tests.runtime.launch.test_calls import Lender
from tests.runtime.test_loaded import reloaded
from tests.support import python
from tests.tiers import full

X = noise(100_000, np.int32)
on_a_gpu = pytest.mark.gpu


def keep_busy(stream=0):
    fill_late[1, 1, stream](cuda.device_array(1), 1)


def test_a_producers_memory_is_handed_to_the_device_to_hold(monkeypatch):
    held = []
    monkeypatch.setattr(Emulated, "hold", lambda _, owners, stream: held.append(owners))
    with nas.emulate():
        alive = weakref.ref(x := cuda.to_device(X[:9]))
        algorithms.make_reduce(X.dtype)(Lender(x))
        del x
        assert alive() is not None
        held.clear()
        assert alive() is None


def test_a_library_that_would_cut_a_result_is_refused_unless_it_is_a_count(monkeypatch):
    info = SimpleNamespace(dtypes=lambda: {"int32", "float32"})
    namespace = SimpleNamespace(
        __array_namespace_info__=lambda: info, from_dlpack=lambda _: "theirs"
    )
    monkeypatch.setattr(interface, "_namespace", lambda call: namespace)
    with nas.emulate():
        x = Lender(cuda.to_device(X[:9]))
        with pytest.raises(TypeError, match=r"`out` would have the dtype int64.* turn on x64"):
            algorithms.reduce(x)
        assert algorithms.reduce(x, out=np.zeros((), "i8")) == X[:9].sum()
        assert algorithms.lower_bound(x, x) == "theirs"


@on_a_gpu
@pytest.mark.parametrize("protocol", ["DLPack", "CuPy"])
def test_a_temporary_lives_until_our_work_is_done_and_no_longer(protocol, cupy):
    plan, stream = algorithms.make_reduce(X.dtype), cupy.cuda.Stream(non_blocking=True)
    out = cupy.zeros((), "i8")
    for _ in range(3):  # of which the last runs a binder
        x = cuda.to_device(X) if protocol == "DLPack" else cupy.asarray(X)
        keep_busy(cuda.external_stream(stream.ptr))
        plan(Lender(x) if protocol == "DLPack" else x, out=out, stream=stream)
        alive = weakref.ref(x)
        del x
        time.sleep(0.05)
        assert alive() is not None or stream.done
        stream.synchronize()
        deadline = time.monotonic() + 10
        while alive() is not None and time.monotonic() < deadline:
            time.sleep(0.01)
        assert alive() is None
        assert out.get() == X.sum()


def using_jax():
    import jax
    import jax.numpy as jnp

    big = jnp.full(4, 1 << 30, jnp.int32)
    with pytest.raises(TypeError, match="x64"):
        algorithms.reduce(big)
    with pytest.raises(TypeError, match="x64"), nas.Context(backend="graph"):
        algorithms.inclusive_scan(big)
    assert algorithms.histogram_even(big, 2, (0, 2**31 - 1)).tolist() == [0, 4]
    with pytest.raises(ValueError, match="`dst` is read-only"):
        algorithms.fill(big, 3)

    kernel = reloaded(nas.jit("void(i4[::1], i4[::1])")(take_first))
    kernel[1, 1](out := np.zeros(1, "i4"), big)
    assert out == 1 << 30
    with pytest.raises(ValueError, match="`out` is read-only"):
        kernel[1, 1](big, out)

    ones, largest = jnp.ones(1 << 24), algorithms.make_reduce(np.float32, max)
    for _ in range(3):
        temporary = (ones * 2).block_until_ready()
        keep_busy()
        result = largest(temporary)
        del temporary
        _reusing_it = ones * 7
        assert float(result) == 2

    jax.config.update("jax_enable_x64", True)
    assert int(algorithms.reduce(big)) == 1 << 32


def in_a_process_of_its_own(test, **environment):
    result = python(
        "-c", f"import {test.__module__} as tests; tests.{test.__name__}()", **environment
    )
    assert result.returncode == 0, result.stderr


@on_a_gpu
def test_jax():
    pytest.importorskip("jax")
    in_a_process_of_its_own(using_jax)


def take_first(out, x):
    out[0] = x[0]


@on_a_gpu
def test_a_tensor_that_its_memory_does_not_describe_is_refused(torch):
    from torch.testing._internal.two_tensor import TwoTensor

    kernel = reloaded(nas.jit("void(c8[::1], c8[::1])")(take_first))
    x = torch.tensor([1 + 2j], device="cuda")
    with pytest.raises(ValueError, match=r"pass `x.resolve_conj\(\)`"):
        kernel[1, 1](torch.zeros_like(x), x.conj())
    ones = torch.ones(1000, device="cuda")
    for hollow in TwoTensor(ones, ones), TwoTensor(ones, ones)[5:], ones.to_sparse():
        with pytest.raises(ValueError, match="no strided memory of its own"):
            algorithms.reduce(hollow)


@on_a_gpu
def test_autograd_hears_of_each_write_and_of_no_read(torch):
    weights = torch.nn.Parameter(torch.ones(3, device="cuda"))
    x, out = (torch.ones(3, device="cuda") for _ in range(2))
    scan = algorithms.make_inclusive_scan(x.dtype)
    kernel = reloaded(nas.jit("void(f4[::1], f4[::1])")(take_first))
    with nas.Context(backend="graph") as context:
        scan(x, out=out)
    for write in [lambda: scan(x, out=out)] * 3 + [lambda: kernel[1, 1](out, x), context.replay]:
        stale, fresh = (weights * out).sum(), (weights * x).sum()
        write()
        fresh.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()
    with torch.no_grad():
        assert algorithms.reduce(weights) == 3


def using_per_thread_default_streams():
    import cupy

    plan, x = algorithms.make_reduce(X.dtype), cupy.zeros(len(X), X.dtype)
    plan(x)
    for stream in None, 0:
        interface = x.__cuda_array_interface__ | {"stream": None}
        x.fill(0)
        cuda.synchronize()
        own = cupy.cuda.Stream(non_blocking=True)
        fill_late[1, 256, cuda.external_stream(own.ptr)](
            cuda.from_cuda_array_interface(interface), 1
        )
        cupy.cuda.Stream.null.wait_event(own.record())
        total = plan(x, stream=stream)
        cuda.synchronize()
        assert total.get() == len(X)


@on_a_gpu
def test_per_thread_default_streams(cupy):
    variable = {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": "1"}
    in_a_process_of_its_own(using_per_thread_default_streams, **variable)


@full
@pytest.mark.parametrize(("setting", "names"), [("0", "0 0 2 1"), ("1", "1 1 0 2")])
def test_the_legacy_stream_is_our_default_only_unless_that_is_per_thread(setting, names):
    program = """if True:
        from numba_addrspace.compiler.dispatch.streams import exported, imported
        print(imported(0), imported(1), imported(2), exported(0))
    """
    result = python("-c", program, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting)
    assert result.stdout.strip() == names, result.stderr


def test_a_result_is_ordered_for_its_consumer_on_its_own_gpu():
    steps = []
    device = SimpleNamespace(
        ordinal=1,
        enter=lambda: steps.append("enter") or True,
        order=lambda *_: steps.append("order"),
        leave=lambda: steps.append("leave"),
    )
    with nas.emulate():
        interface._Export(
            cuda.to_device(X[:9]), SimpleNamespace(device=device, stream=0)
        ).__dlpack__(stream=7)
    assert steps == ["enter", "order", "leave"]
