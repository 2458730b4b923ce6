"""The copy and the transpose of examples/, against cudaMemcpy on 1 GiB."""

import functools

import numpy as np
from cuda.bindings import driver
from numba import cuda

from benchmarks.timing import in_turn
from examples import transpose, vector_copy

SIDE = 16384


def memcpy(dst, src):
    pointers = (array.__cuda_array_interface__["data"][0] for array in (dst, src))
    (status,) = driver.cuMemcpyDtoDAsync(*pointers, src.nbytes, 0)
    assert status == driver.CUresult.CUDA_SUCCESS, status


def main():
    values = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    src = cuda.to_device(values)
    cases = {
        "cudaMemcpy": (memcpy, src, values),
        "`vector_copy.py`": (vector_copy.launch, src.ravel(), values.ravel()),
        "`transpose.py`": (transpose.launch, src, values.T),
    }
    outputs = [cuda.to_device(np.zeros(given.shape, np.float32)) for _, given, _ in cases.values()]
    runs = [functools.partial(f, out, given) for (f, given, _), out in zip(cases.values(), outputs)]
    times = in_turn(runs)
    for (*_, expected), out in zip(cases.values(), outputs):
        assert np.array_equal(out.copy_to_host(), expected)

    print("| 1 GiB of float32 | ms | GB/s, read and written | of cudaMemcpy |")
    print("|---|--:|--:|--:|")
    for name, ms in zip(cases, times):
        print(f"| {name} | {ms:.3f} | {2 * values.nbytes / ms / 1e6:.0f} | {times[0] / ms:.1%} |")
