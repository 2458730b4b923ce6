"""What a typed dispatcher adds to a launch: promises, any stream, and what only stock can bind."""

import gc
import weakref

import numpy as np
import pytest
from numba import cuda, float32, types

import numba_addrspace as nas
from numba_addrspace.runtime.backend.emulated import Emulated
from tests.support import accesses, launches, python

ALIGNED = nas.CUDAArray(float32, 1, "C", alignment=16)
ROWS = nas.CUDAArray(float32, 2, "A", alignment=16, aligned_rows=True)
SQUARE = nas.CUDAArray(float32, 2, "C", shape=(2, 2))


def gather(a, pair):
    rows, square = pair
    if len(a):
        nas.store(a, 0, nas.load(rows, (len(rows) - 1, 0), 4))
    square[1, 1] = square.size


@launches
def test_a_launch_checks_what_the_signature_promises():
    kernel = nas.jit((ALIGNED, types.Tuple([ROWS, SQUARE])))(gather)[1, 1]
    line = cuda.to_device(np.zeros(12, np.float32))
    grid = cuda.to_device(np.arange(48, dtype=np.float32).reshape(4, 12))
    square = np.zeros((2, 2), np.float32)

    kernel(line[4:], (grid[1::2, 4:9], square))
    assert (line.copy_to_host()[4:8].tolist(), square[1, 1]) == ([40, 41, 42, 43], 4)
    kernel(line[1:1], (grid, square))
    breaches = {
        "`a` is aligned to 16 bytes, and it starts 4 past": (line[1:], (grid, square)),
        r"`pair\[0\]` is aligned to 16 bytes": (line, (grid[:, 2:], square)),
        r"`pair\[0\]` has packed rows .* strides are \(48, 8\)": (line, (grid[:, ::2], square)),
        r"has packed rows .* strides are \(24, 4\)": (line, (grid.reshape(8, 6), square)),
        r"`pair\[1\]` has the shape \(2, 2\), and it has \(4, 12\)": (line, (grid, grid)),
    }
    for pattern, args in breaches.items():
        with pytest.raises(ValueError, match=f"cannot launch gather: .*{pattern}"):
            kernel(*args)


def test_a_promise_makes_vectors_and_needs_no_test_inside():
    code = nas.compile(gather, (ALIGNED, types.Tuple([ROWS, SQUARE])), cc=(9, 0))
    assert accesses(code) == {"LDG.128", "STG.128", "STG"}
    assert "assertfail" not in code.ptx


def test_signatures_cannot_differ_in_promises_alone(dispatch):
    with pytest.raises(TypeError, match="differ only in shape or alignment"):
        nas.jit([(ALIGNED,), (float32[::1],)])(lambda a: None)


class Foreign:
    __hash__ = None

    def __init__(self, answer):
        self.answer = answer

    def __cuda_stream__(self):
        return self.answer


def add_one(a):
    a[cuda.grid(1)] += 1


def test_the_launch_gets_the_handle_and_keeps_the_stream_alive(monkeypatch):
    kernel, seen, stream = nas.jit(add_one), [], Foreign((0, 1234))
    monkeypatch.setattr(Emulated, "launch", lambda _, *launch: seen.append(launch[3]))
    with nas.emulate():
        kernel[1, 1, stream](np.zeros(1))
        stream.answer = (0, 99)
        kernel.forall(1, stream=stream)(np.zeros(1))
        configured, alive = kernel[1, 1, stream], weakref.ref(stream)
    assert seen == [1234, 99]
    del stream
    gc.collect()  # a compile can leave its callers' frames in a cycle
    assert alive()
    del configured
    assert not alive()


@pytest.mark.parametrize("answer", [(1, 5), (0, "5"), (0, -1), 5], ids=str)
def test_a_bad_answer_is_refused(answer):
    with pytest.raises(TypeError, match="Foreign.__cuda_stream__ must give version 0 and a handle"):  # noqa: RUF043
        nas.jit(add_one)[1, 1, Foreign(answer)]


def test_a_plain_kernel_is_left_to_stock():
    with pytest.raises(TypeError):
        cuda.jit(add_one)[1, 1, Foreign((0, 1))]


def test_importing_and_decorating_leave_stocks_launch_path_as_it_is():
    program = """if True:
        from numba.cuda.dispatcher import CUDADispatcher, _Kernel
        path = lambda: (CUDADispatcher.call, CUDADispatcher.configure, _Kernel.launch)
        before = path()
        import numba_addrspace as nas
        kernel = nas.jit(lambda: None)
        print(path() == before)
        try:
            kernel[128, 1]()
        except Exception as error:
            print(error)
    """
    result = python("-c", program, CUDA_VISIBLE_DEVICES="")
    assert result.stdout.startswith("True\nthere is no NVIDIA GPU"), result.stderr
    assert "nas.emulate()" in result.stdout


class Doubling:
    def prepare_args(self, ty, val, stream, retr):
        return ty, 2 * val if isinstance(val, int) else val


def store(a, value):
    a[0] = value


@launches
def test_what_only_stock_can_bind_goes_through_it_and_is_still_checked():
    a = cuda.to_device(np.zeros(8, np.float32))
    extended = nas.jit((ALIGNED, types.int64), extensions=[Doubling()])(store)
    for _ in range(3):
        extended[1, 1](a, 21)
    with pytest.raises(ValueError, match="`a` is aligned to 16 bytes"):
        extended[1, 1](a[1:], 21)

    @nas.jit((float32[::1], types.CPointer(float32)))
    def through(a, pointer):
        pointer[1] = a[0] + 1

    through[1, 1](a, a.device_ctypes_pointer.value)
    with pytest.raises(TypeError, match="`a` must have the dtype float32, and has int32"):
        through[1, 1](a.view("i4"), a.device_ctypes_pointer.value)
    assert a.copy_to_host()[:2].tolist() == [42, 43]


@nas.jit
def slowly_add_one(a):
    for _ in range(200):
        cuda.nanosleep(1_000_000)
    a[0] += 1


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_the_kernel_runs_on_that_stream(library):
    module = pytest.importorskip(library)
    stream = module.cuda.Stream(**{"non_blocking": True} if library == "cupy" else {})
    a = cuda.to_device(np.zeros(1))
    slowly_add_one[1, 1](a)
    cuda.synchronize()

    slowly_add_one[1, 1, stream](a)
    assert not (stream.done if library == "cupy" else stream.query())
    stream.synchronize()
    assert a[0] == 2
    with stream if library == "cupy" else module.cuda.stream(stream):
        own = module.zeros(1, **{} if library == "cupy" else {"device": "cuda"})
        slowly_add_one[1, 1, stream](own)
        assert (own + 1).item() == 2
