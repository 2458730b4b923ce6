"""What it costs a kernel that does not raise to be able to report an exception."""

import contextlib
import functools
from unittest import mock

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from benchmarks.algorithms.results import markdown
from benchmarks.timing import in_turn
from numba_addrspace.lowering.ptx import raises

N, THREADS = 1 << 26, 256


def gather(out, x, places):
    i = cuda.grid(1)
    assert 0 <= places[i] < len(x)
    out[i] = x[places[i]]


def newton(out, x, places):
    i = cuda.grid(1)
    root = value = x[i]
    for _ in range(32):
        if root <= 0:
            raise ValueError("the root has to stay positive")
        root = float32(0.5) * (root + value / root)
    out[i] = root


def window(out, x, places):
    i, total = cuda.grid(1), float32(0)
    tile = cuda.shared.array(THREADS, float32)
    tile[cuda.threadIdx.x] = x[i]
    cuda.syncthreads()
    for j in range(0, THREADS, places[1] + 3):  # a step of 0 would raise
        assert tile[j] > 0
        total += tile[j]
    out[i] = total


def table():
    x = cuda.to_device(np.random.default_rng(0).random(N, np.float32) + 1)
    places, rows = cuda.to_device(np.arange(N, dtype=np.int32)), []
    silence = mock.patch.object(raises, "_site_for", return_value=None)
    for function in gather, newton, window:
        runs, outs = [], [cuda.device_array(N, np.float32) for _ in range(2)]
        for out, way in zip(outs, [silence, contextlib.nullcontext()]):
            runs.append(functools.partial(nas.jit(function)[N // THREADS, THREADS], out, x, places))
            with way:
                runs[-1]()
        silent, reporting = in_turn(runs)
        assert np.array_equal(*(out.copy_to_host() for out in outs))
        times = f"{silent:.3f}", f"{reporting:.3f}", f"{reporting / silent:.3f}"
        rows.append((f"`{function.__name__}`", *times))
    return markdown(("kernel", "silent, ms", "reporting, ms", "reporting / silent"), rows)
