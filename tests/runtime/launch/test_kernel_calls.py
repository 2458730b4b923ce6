"""What a typed kernel's launch takes: NumPy's arrays, records and bfloat16, and on which stream."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.compiler import target
from numba_addrspace.runtime.backend.emulated import Emulated
from tests.algorithms.support import Placed, assert_same, drawing, fetched
from tests.runtime.launch.test_calls import Lender
from tests.runtime.stored import SECOND
from tests.runtime.test_loaded import reloaded
from tests.runtime.test_serialization import skip_unless_hopper
from tests.support import launches


@nas.jit("void(i8[:], i8[:], i8[:])")
def interleave(a, b, c):
    for i in range(len(a)):
        a[i] += b[i] + 1
        b[i] = 2 * a[i] + c[i]


@launches
@drawing(60)
def test_numpy_arguments_alias_as_they_do_on_the_host(data):
    def view(memory, start, step):
        return np.lib.stride_tricks.as_strided(memory[start:], (6,), (8 * step,))

    places = [(data.draw(st.integers(15, 30)), data.draw(st.integers(-3, 3))) for _ in range(3)]
    found, expected = np.arange(50), np.arange(50)
    stream = data.draw(st.sampled_from([0, cuda.stream()]))
    interleave[1, 1, stream](*(view(found, *place) for place in places))
    interleave.py_func(*(view(expected, *place) for place in places))
    assert_same(found, expected)


def test_only_the_elements_of_a_column_are_copied_and_an_input_never_back(monkeypatch):
    moved = []
    for method, array in ("upload", 2), ("download", 1):
        copy = getattr(Emulated, method)
        spy = lambda *args, copy=copy, n=array: moved.append(args[n].nbytes) or copy(*args)  # noqa: E731
        monkeypatch.setattr(Emulated, method, spy)
    table = np.ones((4, 1000), np.int64)
    with nas.emulate():
        interleave[1, 1](table[:, 0], table[:, 1], np.broadcast_to(np.int64(5), 10**9))
    assert (table[0, :3].tolist(), moved) == ([3, 11, 1], [32, 32, 8, 32, 32])


@launches
def test_a_read_only_array_is_refused_only_where_it_is_written():
    fixed = np.broadcast_to(np.int64(1), 3)
    with pytest.raises(ValueError, match="`b` is read-only"):
        interleave[1, 1](a := np.zeros(3, "i8"), fixed, fixed)
    interleave[1, 1](a, cuda.In(np.ones(3, "i8")), fixed)
    assert a.tolist() == [2, 2, 2]


@launches
def test_a_record_aliases_its_array_on_any_stream():
    @nas.jit
    def bump(record, records):
        record.n += 1
        records[1].n *= 10

    records = np.ones(2, [("x", "f4"), ("n", "i4")])
    bump[1, 1, cuda.stream()](records[1], records)
    assert records["n"].tolist() == [1, 20]


@launches
def test_an_array_with_only_a_protocol_is_typed_by_its_strides():
    @nas.jit
    def total(out, x):
        out[0] = x.sum()

    values, out = np.arange(64, dtype="f4"), np.zeros(1)
    for x in Placed(values[::8]), Lender(cuda.to_device(values)[::8]):
        for configured in total[1, 1], total.forall(1, 1):
            configured(out, x)
            assert out == values[::8].sum()


@launches
def test_each_signature_says_why_it_does_not_fit():
    kernel = nas.jit(["void(f4[::1])", "void(f8[:, ::1])"])(lambda a: None)
    with pytest.raises(
        TypeError, match=r"(?s)No matching.*`a` must have the dtype.*`a` must be 2-D"
    ):
        kernel[1, 1](np.zeros(3))


@launches
def test_under_install_only_the_sign_of_an_integer_may_differ(installed):
    def store(a, value):
        a[0] = value

    kernel = cuda.jit("void(i4[::1], i4)")(store)[1, 1]
    for value in 1, 2, 3, 2**32 - 1:
        kernel(a := cuda.device_array(1, "u4"), value)
        assert fetched(a) == value
    with pytest.raises(TypeError, match="`a` must have the dtype int32, and has float32"):
        kernel(a.view("f4"), 1)
    with pytest.raises(ValueError, match=r"`value` is 4294967296, which .?int32 cannot hold"):
        kernel(a, 2**32)
    with pytest.raises(TypeError, match="`a` must have the dtype int32, and has uint32"):
        nas.jit("void(i4[::1], i4)")(store)[1, 1](a, 1)


@pytest.mark.gpu
def test_under_install_the_drivers_error_says_why(installed):
    with pytest.raises(Exception, match=r"(?s)CUDA_ERROR_INVALID_VALUE.*from 1 to 64, not 65"):
        cuda.jit(reverse, launch_bounds=64)[1, 65](np.ones(8), np.ones(8))


BFLOAT16 = np.arange(8, dtype=np.float32).astype(ml_dtypes.bfloat16)


def reverse(out, x):
    out[cuda.threadIdx.x] = x[7 - cuda.threadIdx.x]


@launches
def test_bfloat16_launches_copies_and_is_stored(tmp_path):
    kernel = nas.jit(reverse)
    kernel[1, 8](out := np.zeros_like(BFLOAT16), BFLOAT16)
    assert_same(out, BFLOAT16[::-1])
    reloaded(kernel)[1, 8](on_device := cuda.to_device(BFLOAT16), BFLOAT16)
    assert_same(fetched(on_device), BFLOAT16[::-1])
    assert_same(algorithms.copy(out, BFLOAT16.reshape(2, 4).T.ravel("F")), BFLOAT16)
    assert algorithms.reduce(BFLOAT16[:1]).tobytes() == BFLOAT16[:1].tobytes()


def test_version_2_opens(backend):
    skip_unless_hopper(backend)
    blobs = [(SECOND / f"{name}.blob").read_bytes() for name in ("kernel", "copy")]
    kernel, copy = map(nas.deserialize, blobs)
    kernel[1, 8](out := np.zeros_like(BFLOAT16), BFLOAT16)
    assert_same(copy(np.zeros_like(out)[::-1], out), BFLOAT16[::-1])
    assert {blob[8] for blob in (*blobs, nas.serialize(copy, emulator=False))} == {2}
    assert nas.serialize(interleave)[8] == 1


def test_a_stored_constant_weak_float_and_partial_shape_open(backend):
    skip_unless_hopper(backend)
    scale = nas.deserialize((SECOND / "constant.blob").read_bytes())
    scale[1, 4](rows := np.ones((4, 3), np.float32), 1.5)
    assert (rows == 3).all()
    with pytest.raises(ValueError, match=r"has the shape \(None, 3\)"):
        scale[1, 4](np.ones((4, 4), np.float32), 1.5)


@pytest.fixture
def events(monkeypatch):
    """What is queued: the stream of each launch, and each pair of streams that is put in order."""
    seen, bind = [], Emulated.bind

    def bind_launch(device, code, method, arguments):
        if method == "launch":
            return code.call(seen.append, arguments[3])
        return bind(device, code, method, arguments)

    monkeypatch.setattr(Emulated, "order", lambda _, *streams: seen.append(streams))
    monkeypatch.setattr(Emulated, "launch", lambda _, *launch: seen.append(launch[3]))
    monkeypatch.setattr(Emulated, "bind", bind_launch)
    return seen


class Foreign:
    def __init__(self, handle):
        self.handle = handle

    def __cuda_stream__(self):
        return 0, self.handle


AROUND = [(0, 50), 50, (50, 0)]
ORDERS = {  # the library's current stream, that of Numba's array, the one named, and what is queued
    "all on the default": (0, 0, 0, [0]),
    "the current one, in its place on the default": (50, 0, 0, AROUND),
    "that of Numba's array": (0, 50, 0, AROUND),
    "two, of which the library's leads": (50, 60, 0, [(0, 50), (60, 50), 50, (50, 0), (50, 60)]),
    "named and current": (50, 60, 50, [50]),
    "named, after the current one": (60, 70, 50, [(60, 50), 50]),
}


@pytest.mark.parametrize("case", ORDERS)
def test_a_launch_keeps_its_order(case, pooling, events):
    pooling.stream.ptr, own, named, expected = ORDERS[case]
    kernel, mine = nas.jit(lambda a, b: None), cuda.device_array(1)
    mine.stream = own and cuda.cudadrv.driver.Stream(own, external=True)
    for _ in range(4):
        kernel[1, 1, named and Foreign(named)](mine, pooling.asarray(np.zeros(1)))
    assert events == expected * 4


def test_a_binder_asks_again_whether_the_legacy_stream_is_in_order(pooling, events, monkeypatch):
    kernel, is_blocking = nas.jit(lambda a: None), [True]
    monkeypatch.setattr(Emulated, "are_in_order", lambda *_: is_blocking[0])
    for is_blocking[0] in True, True, True, False:
        kernel[1, 1, Foreign(50)](pooling.asarray(np.zeros(1)))
    assert events == [50, 50, 50, (0, 50), 50]


@launches
def test_parameters_of_any_kind_are_given_by_position():
    @nas.jit
    def by_keyword(out, *, x):
        out[0] += x

    @nas.jit
    def starred(out, *xs):
        out[0] += xs[1]

    out = cuda.to_device(np.zeros(1))
    for _ in range(3):
        by_keyword[1, 1](out, 1), starred[1, 1](out, (0, 10))
    assert fetched(out) == 33
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        nas.jit("f8[:], f8")(by_keyword.py_func)[1, 1](out)


@launches
def test_a_records_fields_may_be_listed_in_any_order():
    @nas.jit
    def kernel(rows):
        rows[0].a = rows[0].b + 1

    rows = np.ones(1, [("b", "f8"), ("a", "f8")])
    kernel[1, 1](rows[["a", "b"]])
    assert rows.tolist() == [(1, 2)]
    with pytest.raises(TypeError, match="must have the dtype"):
        nas.jit(kernel.signatures[0])(kernel.py_func)[1, 1](rows.view([("a", "f8"), ("b", "f8")]))


@launches
def test_under_install_an_integer_is_a_flag_and_a_refusal_names_the_signatures_type(installed):
    @cuda.jit("i4[:], b1, i4")
    def kernel(out, flag, x):
        out[0] = x if flag else 0

    out = cuda.device_array(1, "i4")
    for flags in 4, 4, 256, 0, -1:
        kernel[1, 1](out, flags, 7)
        assert fetched(out) == 7 * bool(flags)
    with pytest.raises(ValueError, match="which int32 cannot hold"):
        kernel[1, 1](out, True, 2**32 + 5)


@launches
def test_device_arrays_and_numpys_mix():
    x = cuda.to_device(np.arange(3))
    interleave[1, 1](x, x, np.zeros(3, "i8"))
    assert fetched(x).tolist() == [2, 6, 10]


def test_with_no_gpu_the_error_names_the_emulator(monkeypatch):
    monkeypatch.setattr(target, "has_gpu", lambda: False)
    kernel = nas.jit(lambda x: None)
    for configured in kernel[1, 1], kernel.forall(1):
        with pytest.raises(cuda.CudaSupportError, match=r"nas\.emulate"):
            configured(np.zeros(1))
