"""What plans take, what they refuse, and when they repeat a call without checking it again."""

import dataclasses
import functools
import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.compiler.dispatch.streams import LEGACY_STREAM
from numba_addrspace.emulator.memory import Allocation
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import capsules
from numba_addrspace.runtime.backend.devices import EMULATED
from numba_addrspace.runtime.backend.emulated import Emulated
from numba_addrspace.runtime.launch import replays
from tests.algorithms.support import Placed, assert_same, fetched
from tests.device.test_collectives import compose, composed, maps
from tests.support import launches, python
from tests.tiers import full

X = maps(12)
SCANNED = np.uint32(composed(X))
scanning = functools.partial(algorithms.make_inclusive_scan, X.dtype, compose)


class Lender:
    """An array that has DLPack alone."""

    def __init__(self, array, device_type=capsules.CUDA):
        self.array, self.device_type, self.streams = array, device_type, []

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        array = self.array
        view = View(array.device_ctypes_pointer.value, array.shape, array.strides, array.dtype)
        return capsules.lend(view, 0, array, **options)


class UnversionedLender(Lender):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class OddLender(Lender):
    """Its capsule has other fields in its header."""

    def __init__(self, array, **header):
        super().__init__(array)
        self.header = header

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        header = capsules._Versioned.from_address(
            capsules._contents(capsule, b"dltensor_versioned")
        )
        for name, value in self.header.items():
            setattr(header, name, value)
        return capsule


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_a_capsule_of_a_copy_takes_no_results_and_one_of_a_later_version_is_not_read():
    with nas.emulate():
        with pytest.raises(ValueError, match="`out` is read-only"):
            scanning()(X, out=OddLender(cuda.to_device(X), flags=2))
        with pytest.raises(TypeError, match="gave version 2, and not 1"):
            scanning()(OddLender(cuda.to_device(X), major=2))


@launches
def test_numpy_gives_numpy_and_the_protocols_give_numbas_arrays():
    assert_same(scanning()(X), SCANNED)
    on_device = cuda.to_device(X)
    for x in on_device, Placed(X), Lender(on_device), UnversionedLender(on_device):
        assert_same(fetched(scanning()(x)), SCANNED)
    assert set(x.streams) == {LEGACY_STREAM}
    out = np.zeros(24, X.dtype)
    scanning()(on_device, out=out[::-2])
    assert (out[::-2].tolist(), out[::2].any()) == (SCANNED.tolist(), False)
    assert_same(fetched(scanning()(on_device.reshape(3, 4), out=on_device)), SCANNED)


def test_a_producers_stream_and_the_calls_wait_for_each_other(monkeypatch):
    events = []
    monkeypatch.setattr(Emulated, "order", lambda _, *streams: events.append(streams))
    monkeypatch.setattr(Emulated, "launch", lambda _, *launch: events.append(launch[3]))
    with nas.emulate():
        scanning()(Placed(X, stream=50), out=Placed(X, stream=50))
        scanning()(Placed(X, stream=50), out=(out := Lender(cuda.to_device(X))), stream=60)
    assert events == [50, (50, 60), 60, (60, 50)]
    assert out.streams == [60]


def shifted(placed, nbytes):
    pointer, is_read_only = placed.__cuda_array_interface__["data"]
    placed.__cuda_array_interface__["data"] = pointer + nbytes, is_read_only
    return placed


def read_only(placed):
    placed.__cuda_array_interface__["data"] = placed.__cuda_array_interface__["data"][0], True
    return placed


REFUSALS = {
    "`x` must be a NumPy array, or have DLPack": lambda d: ([1, 2], None),
    "`x` must be a NumPy array.* NoneType": lambda d: (None, d),
    "`x` must have the dtype uint32, and has int32": lambda d: (d.view("i4"), None),
    "`out` must have the dtype uint32": lambda d: (d, np.zeros(12)),
    "`out` must have 12 elements, and has 11": lambda d: (X, d[:11]),
    "`out` is read-only": lambda d: (d, read_only(Placed(X))),
    "is read-only": lambda d: (d, np.broadcast_to(X, 12)),
    "`out` overlaps `x`: they must be the very same": lambda d: (d[:11], d[1:]),
    "`out` may overlap itself": lambda d: (d, Placed(X, strides=(0,))),
    "not aligned to 4 bytes": lambda d: (shifted(Placed(X[:2]), 1), None),
    "cannot be flattened without a copy": lambda d: (d.reshape(3, 4)[:, :2], None),
    "`x` has a mask": lambda d: (Placed(X, mask=d), None),
    "masked arrays are not supported": lambda d: (np.ma.array(X), None),
    "`x` gives the stream 0": lambda d: (Placed(X, stream=0), None),
    "`x` is on DLPack's device type 1": lambda d: (Lender(d, 1), None),
    "no GPU can reach|not in the emulator's": lambda d: (Placed(X, data=(4096, False)), None),
}


@launches
@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(message):
    x, out = REFUSALS[message](on_device := cuda.to_device(X))
    with pytest.raises((TypeError, ValueError), match=message):
        scanning()(x, out=out)
    assert_same(fetched(on_device), X)


@launches
def test_a_plan_is_immutable_and_a_stream_must_be_one():
    with pytest.raises(dataclasses.FrozenInstanceError):
        scanning().dtype = np.dtype("f4")
    with pytest.raises(TypeError, match="a stream must have __cuda_stream__"):
        scanning()(X, stream="default")


@full
def test_with_no_gpu_the_error_names_the_emulator():
    program = "import numpy, numba_addrspace.algorithms as a; a.reduce(numpy.ones(3))"
    error = python("-c", program, CUDA_VISIBLE_DEVICES="").stderr.splitlines()[-1]
    assert error.startswith("RuntimeError: there is no NVIDIA GPU")
    assert "nas.emulate()" in error


@launches
def test_a_repeated_call_is_replayed_on_the_new_contents(checked):
    plan, x, out = scanning(), cuda.to_device(X), cuda.to_device(X)
    plan(x, out=out)
    x.copy_to_device(X[::-1].copy())
    assert plan(x, out=out) is out
    assert (fetched(out).tolist(), len(checked)) == (composed(X[::-1]), 1)

    # The same addresses, as something else
    plan(x[:6], out=out[:6])
    plan(x[::2], out=out[:6])
    assert (fetched(out)[:6].tolist(), len(checked)) == (composed(X[::-2]), 3)
    with pytest.raises(TypeError, match="must have the dtype"):
        plan(x.view("i4"), out=out)


@launches
def test_replays_tell_values_apart():
    fill, dst = algorithms.make_fill("f8"), cuda.to_device(np.ones(2))
    assert [np.signbit(fetched(fill(dst, v))[1]) for v in (0.0, -0.0, 0.0)] == [False, True, False]


@pytest.fixture
def pool(monkeypatch):
    """Emulate, with scratch memory that comes back at the same address, as a GPU's mostly does."""
    memory = functools.cache(lambda nbytes, rank: Allocation(nbytes))
    lent = []

    def allocate(device, nbytes, stream):
        lent.append(memory(nbytes, len(lent)))
        return lent[-1].pointer

    monkeypatch.setattr(Emulated, "allocate", allocate)
    monkeypatch.setattr(Emulated, "free", lambda *_: lent.pop())
    with nas.emulate():
        yield memory


def test_a_call_with_scratch_is_replayed_until_that_moves(pool, checked):
    plan, x = scanning(), maps(9000)
    src, out = cuda.to_device(x), cuda.to_device(x)
    for values, long_ways in (x, 1), (x[::-1].copy(), 1), (x, 2):
        if long_ways == 2:
            pool.cache_clear()
        src.copy_to_device(values)
        assert (fetched(plan(src, out=out)).tolist(), len(checked)) == (composed(values), long_ways)


@pytest.fixture
def pooling(monkeypatch):
    """What a call uses of CuPy, over the emulator's memory: an array that dies leaves its place."""
    spare = []

    class Array:
        def __init__(self, shape, dtype):
            self.held = spare.pop() if spare else cuda.device_array(shape, dtype)
            self.shape, self.strides, self.dtype = shape, self.held.strides, dtype
            pointer = self.held.device_ctypes_pointer.value
            self.data = SimpleNamespace(ptr=pointer, device_id=EMULATED)
            weakref.finalize(self, spare.append, self.held)

    streams = SimpleNamespace(get_current_stream=lambda *_: SimpleNamespace(ptr=0))
    library = SimpleNamespace(ndarray=Array, empty=Array, cuda=streams)
    monkeypatch.setitem(sys.modules, "cupy", library)
    with nas.emulate():
        yield library


def test_a_call_that_makes_its_output_is_replayed_and_never_reuses_a_live_one(pooling, checked):
    plan, x, results = scanning(), pooling.empty(X.shape, X.dtype), []
    for values in [X, X[::-1].copy()] * 5:
        x.held.copy_to_device(values)
        results = [*results[-1:], plan(x)]
    assert [fetched(r.held).tolist() for r in results] == [composed(X), composed(X[::-1])]
    assert len(checked) == 4  # the first call, and one for each of three addresses


def test_a_later_array_of_another_kind_gets_its_own_refusal(pooling):
    with pytest.raises(TypeError, match="`out` must have the dtype uint32, and has datetime64"):
        scanning()(pooling.empty(X.shape, X.dtype), out=np.zeros(12, "M8[s]"))


def test_nothing_is_replayed_in_another_context(pooling, checked, monkeypatch):
    plan, x = scanning(), pooling.empty(X.shape, X.dtype)
    x.held.copy_to_device(X)
    for context, long_ways in (1, 1), (1, 1), (2, 2):
        monkeypatch.setattr(Emulated, "context", lambda _, context=context: context)
        plan(x, out=x)
        assert len(checked) == long_ways
    outputs = replays.Outputs(Emulated(), [lambda: "new"])
    assert outputs.complete([x, None]) == [x, "new"]
    monkeypatch.setattr(Emulated, "context", lambda _: 3)
    assert outputs.complete([x, None]) is None


@full
@launches
def test_a_function_remembers_its_plan_for_as_long_as_its_arguments_mean_the_same(checked):
    x, out, step = cuda.to_device(X), cuda.to_device(X), np.ones(1, X.dtype)
    for step[0], long_ways in (1, 1), (1, 1), (2, 2), (1, 2):
        algorithms.transform(lambda v: v ^ step[0], x, out=out)
        assert (fetched(out).tolist(), len(checked)) == ((X ^ step).tolist(), long_ways)
    bounds = [0, 2]
    for bounds[1], counts in (2, [1, 1]), (4, [2, 0]):
        assert algorithms.histogram_even(np.arange(2), 2, bounds).tolist() == counts


def test_a_call_that_copies_a_managed_array_is_not_replayed(pool):
    plan, x = scanning(), cuda.to_device(X)
    out = np.zeros_like(X).view(cuda.cudadrv.devicearray.ManagedNDArray)
    out.device_setup((alias := cuda.to_device(X)).gpu_data)
    plan(x, out=alias)  # the same memory, in a call that is replayed
    for values in X, X[::-1].copy():
        x.copy_to_device(values)
        assert plan(x, out=out).tolist() == composed(values)


@launches
def test_replays_are_few_and_keep_no_array_alive(monkeypatch):
    monkeypatch.setattr(replays, "MOST_REPLAYS", 3)
    plan, x = scanning(), cuda.to_device(X)
    for length in range(1, 9):
        plan(x[:length], out=x[:length])
    plan(x, out=x)
    alive, x = weakref.ref(x), None
    gc.collect()
    assert (len(plan._replays), alive()) == (3, None)
