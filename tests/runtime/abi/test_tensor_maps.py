"""Which arrays and boxes a tensor map takes, and what it says of the others."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import cuda, float32, int32, types

import numba_addrspace as nas
from numba_addrspace.runtime.abi.parameters import Parameter, check_parameter
from numba_addrspace.runtime.abi.tensor_maps import check_mappable, is_mappable
from numba_addrspace.runtime.abi.views import View

F4 = np.dtype("f4")
MAP = nas.TensorMap[float32, (8, 32)]


def test_a_map_tells_what_it_was_made_of():
    made = nas.TensorMap(array := np.zeros((3, 8), F4), [8, 8])
    assert (made.array, made.shape, made.box, made.dtype) == (array, (3, 8), (8, 8), F4)
    assert nas.TensorMap(array[0], 4, swizzle=False).box == (4,)
    assert nas.TensorMap[np.float32, [8, 32], True] == MAP != nas.TensorMap[F4, (8, 32), False]


@pytest.mark.parametrize(
    ("pointer", "shape", "strides", "message"),
    [
        (0, (), (), "it has 0 axes: reshape it"),
        (0, (2, 0), (16, 4), "it is empty, with the shape (2, 0): skip the launch"),
        (0, (2**31,), (4,), "TMA takes extents below 2**31: split that axis"),
        (0, (4, 4), (4, 16), "(4, 16) bytes, and TMA needs the last axis packed: map its transp"),
        (0, (4, 4), (-16, 4), "(-16, 4) bytes, and TMA takes no negative one: map it unreversed"),
        (0, (4, 5), (20, 4), "needs multiples of 16 for all but the last: use a copy whose rows"),
        (0, (2, 4), (2**40, 4), "TMA takes those below 2**40: map a contiguous copy"),
        (24, (4, 4), (16, 4), "it starts 8 bytes past a multiple of 16: map the whole array"),
    ],
)
def test_an_array_is_refused_with_the_reason(pointer, shape, strides, message):
    with pytest.raises(ValueError, match=f"`a` cannot be a tensor map, .*{re.escape(message)}"):
        check_mappable("a", View(pointer, shape, strides, F4))


EXTENTS = st.sampled_from([0, 1, 1, 2, 5, 2**31 - 1, 2**31])
STRIDES = st.sampled_from([4, 4, 0, 16, 48, 8, -16, 2**40 - 16, 2**40])


@given(st.sampled_from([32, 32, 8]), st.lists(st.tuples(EXTENTS, STRIDES), min_size=1, max_size=3))
def test_the_test_without_branches_is_the_plain_one(pointer, axes):
    *outer, (last, step) = axes
    expected = (
        pointer % 16 == 0
        and all(0 < n < 2**31 for n, _ in axes)
        and all(n == 1 or (s % 16 == 0 and 0 <= s < 2**40) for n, s in outer)
        and (last == 1 or step == 4)
    )
    assert is_mappable(View(pointer, *zip(*axes, strict=True), F4)) == expected


@pytest.mark.parametrize(
    ("parts", "kind", "message"),
    [
        (float32, TypeError, "write TensorMap[dtype, box]"),
        ((np.complex128, (8, 8)), TypeError, "1, 2, 4 or 8 bytes, not complex128: view the array"),
        ((F4, (8, 0)), TypeError, "a tuple of positive integers, not (8, 0)"),
        ((F4, (8, 32), 128), TypeError, "True or False, not 128: the box decides its width"),
        ((F4, (8,) * 6), ValueError, "it has 6 axes: give it and its array from 1 to 5"),
        ((F4, 32), ValueError, "a swizzled tile has rows and columns: pass swizzle=False"),
        ((F4, (8, 12)), ValueError, "no multiple of 32: make its last extent a multiple of 8, or"),
        ((F4, (8, 6), False), ValueError, "24 bytes, which is no multiple of 16: make its last"),
        ((F4, (12, 8)), ValueError, "every 8 rows, and it has 12: give it a multiple of 8 rows"),
        ((F4, (264, 8)), ValueError, "at most 256 elements along an axis, not 264: use a smaller"),
        ((F4, (2, 512), False), ValueError, "at most 256 elements along an axis, not 512"),
        ((F4, (256, 512)), ValueError, "it takes 524288 bytes, and a block's shared memory has"),
    ],
)
def test_a_box_is_refused_with_the_reason(parts, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        nas.TensorMap[parts]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ndim": 1, "box": (8, 8)}, "the rank 1 and the box"),
        ({"box": ()}, "the rank None and the box"),
        ({"ndim": 2, "swizzle": True}, "the rank 2 and the box None"),
        ({"ndim": 1, "box": (3,)}, "no multiple of 16"),
        ({"ndim": 1, "box": (2,), "dtype": np.dtype("c16")}, "not complex128"),
    ],
)
def test_a_stored_map_is_checked(fields, message):
    with pytest.raises(ValueError, match=message):
        check_parameter(Parameter("m", F4)._replace(**fields))


def idle(m):
    pass


def test_a_launch_names_the_argument_that_it_refuses():
    lazy, a = nas.jit(idle), np.zeros((8, 32), F4)
    with nas.emulate():
        declared, of_array = nas.jit((MAP,))(idle), nas.jit((float32[:, :],))(idle)
        for kernel, argument, kind, message in [
            (
                lazy,
                nas.TensorMap(a, (1, 8, 8)),
                ValueError,
                "`m` has the shape (8, 32) and the box",
            ),
            (lazy, nas.TensorMap(a, (8, 9)), ValueError, "for `m`, a tensor map cannot have the"),
            (lazy, nas.TensorMap([1], 8), TypeError, "`m` must be a NumPy array, or have DLPack"),
            (declared, nas.TensorMap(a.T, (8, 32)), ValueError, "`m` cannot be a tensor map"),
            (declared, a, TypeError, "(array, (8, 32), swizzle=True), and is no tensor map"),
            (declared, nas.TensorMap(a, (8, 8)), TypeError, "and is nas.TensorMap(array, (8, 8),"),
            (declared, nas.TensorMap(a.view("i4"), (8, 32)), TypeError, "dtype float32, and has"),
            (of_array, nas.TensorMap(a, (8, 32)), TypeError, "`m` must be no tensor map, and is"),
        ]:
            with pytest.raises(kind, match=re.escape(message)):
                kernel[1, 1](argument)


def test_a_kernel_that_cannot_take_a_map_says_so():
    argument = nas.TensorMap(np.zeros((8, 32), F4), (8, 32))
    with pytest.raises(nas.AddressSpaceError, match=r"(?s)not sm_80.*def idle.*Fix: on this GPU"):
        nas.compile(idle, (types.Tuple([int32, MAP]),), cc=(8, 0))
    with nas.emulate():
        with pytest.raises(nas.AddressSpaceError, match=r"(?s)`m` is a tensor map.*with `nas.jit`"):
            cuda.jit(idle)[1, 1](argument)
        with pytest.raises(TypeError, match="a tensor map, which numba-cuda cannot pass, and a"):
            nas.jit((MAP, types.CPointer(int32)))(lambda m, pointer: None)[1, 1](argument, 0)
