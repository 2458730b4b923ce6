import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from tests.support import fp64, launches


def powers(out, bases, exponents):
    i = cuda.grid(1)
    out[i, 0], out[i, 1] = bases[i] ** exponents[i], pow(bases[i], 2)


@launches
@pytest.mark.parametrize(
    ("dtype", "options", "largest"),
    [(np.int64, {}, 39), (np.uint64, {}, 40), (np.int32, {"int32": True}, 19)],
)
def test_an_integers_power_has_all_its_digits_and_needs_no_float(dtype, options, largest):
    pairs = [(3, largest), (0, 0), (0, 5), (7, 1), (1, 100_000)]
    pairs += [(-3, 5), (-1, 100_001), (-1, -3), (1, -2), (2, -1)] * (dtype != np.uint64)
    kernel, out = nas.jit(powers, **options), np.zeros((len(pairs), 2), dtype)
    kernel[1, len(pairs)](out, *np.array(pairs, dtype).T.copy())
    assert out.tolist() == [[int(x**n), x * x] for x, n in pairs]
    assert not fp64(nas.compile(kernel, kernel.signatures[0], cc=(9, 0)))


def test_a_debug_build_raises_for_a_negative_power_of_zero():
    kernel = nas.jit(powers, debug=True, opt=False)
    with nas.emulate(), pytest.raises(ZeroDivisionError, match="negative power"):
        kernel[1, 1](np.zeros((1, 2), int), np.array([0]), np.array([-1]))
