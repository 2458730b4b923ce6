"""Gravity among n bodies, in NumPy's words. With a promised last axis of 3, it is all registers."""

import contextlib

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas

Vectors = nas.CUDAArray(float32, 2, "C", shape=(None, 3))
SOFTENING = 0.01


@nas.jit((Vectors, float32[::1], Vectors), float32=True)
def gravity(pos, mass, acc):
    i = cuda.grid(1)
    if i < len(pos):
        total = np.zeros(3)
        for j in range(len(pos)):
            d = pos[j] - pos[i]
            r2 = np.dot(d, d) + SOFTENING
            total += mass[j] / (r2 * np.sqrt(r2)) * d
        acc[i] = total


if __name__ == "__main__":
    random = np.random.default_rng(0)
    pos, mass = random.random((500, 3), np.float32), random.random(500, np.float32)
    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        acc = cuda.device_array_like(pos)
        gravity[4, 128](cuda.to_device(pos), cuda.to_device(mass), acc)
        found = acc.copy_to_host()

    d = pos[None].astype(float) - pos[:, None]
    expected = (mass[:, None] * d / ((d * d).sum(2, keepdims=True) + SOFTENING) ** 1.5).sum(1)
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
    print("Spaces:", *sorted({access.space.name for access in nas.report(gravity).accesses}))
    print("The result matches NumPy.")
