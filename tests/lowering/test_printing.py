import ctypes

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

from tests.compiler.arrays.programs import kernel_of
from tests.support import launches
from tests.tiers import covering

GIVEN = {
    "k": np.arange(6).reshape(2, 3),
    "z": np.complex64([1 - 2.5j]),
    "h": np.array([0.5], ml_dtypes.bfloat16),
    "r": np.array([(b"abc",), (b"vwxyz",)], [("name", "S5")]),
    "long": np.arange(40),
}


@launches
@covering
@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("'k is', k, k[1] * 2 > 6", "k is [[0 1 2] [3 4 5]] [False True True]"),
        ("z[0], h, (z, 1)", "(1.000000-2.500000j) [0.500000] ([(1.000000-2.500000j)], 1)"),
        ("b'100%', r[0].name, r[1].name", "b'100%' b'abc' b'vwxyz'"),
        ("cuda.int32x2(1, 2), (3,), k[:0, 0]", "(1, 2) (3,) []"),
        ("long", f"[{' '.join(map(str, range(40)))}]"),
    ],
)
def test_print(arguments, text, is_static, capfd):
    kernel_of(f"print({arguments})", GIVEN, is_static)[1, 1](*GIVEN.values())
    cuda.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"{text}\n"
