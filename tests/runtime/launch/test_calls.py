"""What plans take, and what they refuse."""

import dataclasses
import functools

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.compiler.dispatch.streams import LEGACY_STREAM
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import capsules
from numba_addrspace.runtime.backend.emulated import Emulated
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
        scanning()(Placed(X, stream=50), out=cuda.to_device(X))  # whose stream is the default one
    assert events == [50, (50, 60), 60, (60, 50), (0, 50), 50, (50, 0)]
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
