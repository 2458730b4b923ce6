"""CuPy, PyTorch and JAX, and streams that really are busy."""

import operator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from tests.algorithms.support import assert_same, fetched, noise
from tests.algorithms.test_select import is_negative
from tests.support import python

pytestmark = pytest.mark.gpu
X = noise(100_000, np.float32)


@cuda.jit
def fill_late(x, value):
    for _ in range(300):
        cuda.nanosleep(1_000_000)
    for i in range(cuda.threadIdx.x, len(x), cuda.blockDim.x):
        x[i] = value


def start_filling(x, stream):
    """Queue a third of a second's work that ends with ones in `x`."""
    interface = x.__cuda_array_interface__ | {"stream": None}
    fill_late[1, 256, cuda.external_stream(stream.ptr)](
        cuda.from_cuda_array_interface(interface), 1
    )


def test_cupy_gives_cupy(cupy):
    x = cupy.asarray(X)
    results = algorithms.reduce(x), algorithms.select(x.reshape(100, -1).T, is_negative)
    assert {type(result) for result in results} == {cupy.ndarray}
    assert_same(results[0].get(), X.sum())
    assert_same(results[1].get(), X.reshape(100, -1).T[X.reshape(100, -1).T < 0])
    with nas.emulate(), pytest.raises(ValueError, match="on GPU 0, and this call runs on the emu"):
        algorithms.copy(x, x)


def test_torch_gives_torch_on_its_current_stream(torch):
    x = torch.from_numpy(X).cuda()
    plan = algorithms.make_inclusive_scan(x.dtype)
    assert_same(algorithms.select(x[1::3], is_negative).cpu().numpy(), X[1::3][X[1::3] < 0])
    out = plan(x, out=torch.empty_like(x))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        plan(x.neg_(), out=out)
        assert_same(out.cpu().numpy(), -X.cumsum())
    refusals = {
        "is on the device cpu": x.cpu(),
        "float8_e5m2, which NumPy lacks": x.to(torch.float8_e5m2),
        r"pass `x.detach\(\)`": x.detach().requires_grad_(),
    }
    for message, bad in refusals.items():
        with pytest.raises((TypeError, ValueError), match=message):
            plan(bad, out=out)


@pytest.mark.parametrize("is_aside", [False, True])
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_call_that_makes_its_outputs_gets_a_binder(library, is_aside, cupy, in_python, request):
    convert = request.getfixturevalue(library).from_dlpack
    plan, values = algorithms.make_select(X.dtype, is_negative), cupy.asarray(X)
    x, stream = convert(values), cupy.cuda.Stream() if is_aside else None
    for repeat in range(60):
        values *= -1
        kept, count = plan(x, stream=stream)
        right = X[X < 0] if repeat % 2 else -X[X > 0]
        assert_same(cupy.from_dlpack(kept)[: int(count)].get(), right)
    assert type(kept) is type(x)
    assert len(in_python) == 2


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_new_output_is_allocated_for_the_calls_stream(library, cupy, request):
    """Both pools keep freed memory for the stream that it was allocated on."""
    convert = request.getfixturevalue(library).from_dlpack
    plan, x = algorithms.make_inclusive_scan(X.dtype), convert(cupy.asarray(X))
    streams = None, cupy.cuda.Stream(non_blocking=True)
    here, aside = (
        {cupy.from_dlpack(plan(x, stream=stream)).data.ptr for _ in range(3)} for stream in streams
    )
    cuda.synchronize()
    assert not here & aside


def test_jax_gives_jax():
    pytest.importorskip("jax")
    program = """if True:
        import jax, numba_addrspace.algorithms as a
        x = jax.numpy.arange(5.0)
        results = a.inclusive_scan(x), a.reduce(x), a.select(x, lambda v: v > 2)
        print([r.tolist() for r in results if isinstance(r, jax.Array)])
    """
    result = python("-c", program)
    assert result.stdout == "[[0.0, 1.0, 3.0, 6.0, 10.0], 10.0, [3.0, 4.0]]\n", result.stderr


@pytest.mark.parametrize("protocol", ["CuPy", "interface", "DLPack"])
def test_a_call_waits_for_the_producers_stream_and_the_host_for_nothing(protocol, cupy):
    class Lender:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    theirs, ours = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    plan, x = algorithms.make_reduce(X.dtype), cupy.zeros(len(X), X.dtype)
    out = cuda.device_array((), X.dtype)
    cuda.synchronize()
    with theirs:
        interface = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
        given = {"CuPy": x, "interface": interface, "DLPack": Lender()}[protocol]
        start_filling(x, theirs)
        plan(given, out=out, stream=ours)
    assert not ours.done
    ours.synchronize()
    assert fetched(out) == len(X)


def test_threads_share_one_plan(cupy):
    plan = algorithms.make_inclusive_scan(X.dtype)

    def work(factor):
        with cupy.cuda.Stream(non_blocking=True):
            x, out = cupy.asarray(X * factor), cupy.empty(len(X), X.dtype)
            right = X.cumsum() * factor
            return all(
                (plan(x, out=plan(cupy.flip(x), out=out)).get() == right).all() for _ in range(50)
            )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1, 9)))
    with ThreadPoolExecutor(1) as pool:  # whose thread has no context yet
        assert_same(pool.submit(plan, X).result(), X.cumsum())


def test_calls_can_be_captured_in_a_graph(cupy):
    scan, add = (
        algorithms.make_inclusive_scan("f4"),
        algorithms.make_transform(operator.add, "f4", "f4"),
    )
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, out = cupy.zeros(len(X), X.dtype), cupy.empty(len(X), X.dtype)
        add(scan(x, out=out), x, out=out)
        stream.begin_capture()
        add(scan(x, out=out), x, out=out)
        graph = stream.end_capture()
        for values in X, -X:
            x.set(values)
            graph.launch()
            assert_same(out.get(), values.cumsum() + values)


def test_a_plan_for_another_gpu_says_so():
    other = (8, 0) if cuda.get_current_device().compute_capability[0] != 8 else (9, 0)
    with pytest.raises(ValueError, match=f"made for compute capability {other[0]}.0"):
        algorithms.make_fill("f8", cc=other)(cuda.device_array(4), 1.5)
