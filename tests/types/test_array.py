import pickle

import pytest
from numba import float32, int64, types

import numba_addrspace as nas


def test_spaces_have_nvvm_numbers():
    spaces = [nas.GENERIC, nas.GLOBAL, nas.SHARED, nas.CONSTANT, nas.LOCAL, nas.CLUSTER]
    assert spaces == list(nas.AddressSpace) == [0, 1, 3, 4, 5, 7]


def test_names():
    assert str(nas.CUDAArray(int64, 1, "C", addrspace=3)) == "array(int64, 1d, C, SHARED)"
    tile = nas.CUDAArray(float32, 2, "F", True, addrspace=nas.LOCAL, shape=[4, 8], alignment=16)
    assert str(tile) == "readonly array(float32, 2d, F, LOCAL, shape=(4, 8), alignment=16)"


def test_a_space_makes_a_type_for_signatures():
    assert nas.SHARED(float32[::1]) is nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED)
    assert isinstance(nas.SHARED(float32[::1]), types.Array)
    assert not nas.CONSTANT(float32[::1]).mutable


@pytest.mark.parametrize("other", [float32, types.NestedArray(float32, (2,)), "float32[::1]"])
def test_a_space_takes_only_an_array_type(other):
    with pytest.raises(TypeError, match=r"SHARED\(\) takes an array type"):
        nas.SHARED(other)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"addrspace": 2}, ValueError, r"2 is not an address space; choose from GENERIC \(0\)"),
        ({"addrspace": "shared"}, ValueError, "not an address space"),
        ({"shape": (4,)}, ValueError, r"shape \(4,\) does not fit an array of 2 dimensions"),
        ({"shape": (4, -1)}, ValueError, "negative extent"),
        ({"shape": (4, 2.0)}, TypeError, "tuple of integers"),
        ({"shape": 4}, TypeError, "tuple of integers"),
        ({"alignment": 12}, ValueError, "power of two, not 12"),
        ({"alignment": 0}, ValueError, "power of two, not 0"),
        ({"alignment": 16.0}, TypeError, "must be an integer"),
    ],
)
def test_bad_fields(fields, error, message):
    with pytest.raises(error, match=message):
        nas.CUDAArray(float32, 2, "C", **fields)


def test_a_view_keeps_the_space_alone_and_an_allocation_nothing():
    tile = nas.CUDAArray(float32, 2, "C", addrspace=nas.SHARED, shape=(4, 8), alignment=16)
    assert tile.copy(ndim=1) == nas.SHARED(float32[::1])
    assert tile.copy(readonly=True).addrspace is nas.SHARED
    assert tile.copy(readonly=False) == float32[:, ::1]


def test_pickling_gives_the_interned_type():
    tile = nas.CUDAArray(float32, 2, "C", addrspace=nas.SHARED, shape=(4, 8), alignment=16)
    assert pickle.loads(pickle.dumps(tile)) is tile


def test_the_error_is_both_of_numbas_typing_errors():
    from numba.core.errors import TypingError as CoreTypingError
    from numba.cuda.core.errors import TypingError

    assert issubclass(nas.AddressSpaceError, TypingError)
    assert issubclass(nas.AddressSpaceError, CoreTypingError)
