"""Compile a double-buffered kernel as stock and as typed, and compare the two."""

import argparse
import functools
from typing import Any

import numpy as np
from numba import cuda, float32, int32
from rich.console import Console

import numba_addrspace as nas
from numba_addrspace.cli.failures import fail
from numba_addrspace.inspection import median_ms, terminal
from numba_addrspace.inspection.report import layout

CELLS, RINGS, STEPS = 256, 65536, 64
EMULATED_RINGS = 128


def diffuse(rings: Any, out: Any, steps: int) -> None:
    """Spread heat round a ring of cells, with a block for each ring."""
    old = cuda.shared.array(CELLS, float32)
    new = cuda.shared.array(CELLS, float32)
    i, ring = cuda.threadIdx.x, cuda.blockIdx.x
    old[i] = rings[ring, i]
    for _ in range(steps):
        cuda.syncthreads()
        around = old[i - 1] + old[(i + 1) % CELLS]
        new[i] = (around + old[i]) * float32(1 / 3)
        old, new = new, old
    out[ring, i] = old[i]


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo takes no arguments."""


def main(arguments: argparse.Namespace) -> int:
    signature = (float32[:, ::1], float32[:, ::1], int32)
    try:
        reports = [nas.compile(diffuse, signature, typed=typed).report() for typed in (False, True)]
    except FileNotFoundError as error:
        return fail(str(error))

    console = Console(highlight=False, markup=False)
    console.print("A kernel that swaps two shared buffers, under @cuda.jit and under @nas.jit.")
    console.print("A loop that is unrolled repeats its instructions.\n")
    terminal.ReportTable(layout(reports)).show()
    console.print()
    if not cuda.is_available():
        return _emulate(console)
    return _race(console)


def _problem(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return some rings, and what NumPy makes of them."""
    rings = np.random.default_rng(0).random((count, CELLS), np.float32)
    # STEPS rounds of averaging are one product with a power of the averaging matrix.
    step = sum(np.roll(np.eye(CELLS), shift, axis=1) for shift in (-1, 0, 1)) / 3
    return rings, rings @ np.linalg.matrix_power(step, STEPS)


def _emulate(console: Console) -> int:
    console.print("No GPU was found, so the typed kernel runs in the emulator and is not timed.")
    rings, expected = _problem(EMULATED_RINGS)
    out = np.full_like(rings, np.nan)
    with nas.emulate() as run:
        nas.jit(diffuse)[EMULATED_RINGS, CELLS](rings, out, np.int32(STEPS))
    if not np.allclose(out, expected, rtol=1e-4):
        console.print("@nas.jit does not match NumPy")
        return 1
    console.print(
        f"@nas.jit matches NumPy, with no race and {run.report().conflicts} bank conflicts."
    )
    return 0


def _race(console: Console) -> int:
    rings, expected = _problem(RINGS)
    console.print(f"{RINGS} rings, {STEPS} steps, on {cuda.get_current_device().name}")
    device_rings, times = cuda.to_device(rings), []
    for name, jit in {"@cuda.jit": cuda.jit, "@nas.jit": nas.jit}.items():
        out = cuda.to_device(np.full_like(rings, np.nan))
        launch = functools.partial(jit(diffuse)[RINGS, CELLS], device_rings, out, np.int32(STEPS))
        times.append(median_ms(launch))
        if not np.allclose(out.copy_to_host(), expected, rtol=1e-4):
            console.print(f"{name} does not match NumPy")
            return 1
        console.print(f"{name:>10} {times[-1]:7.3f} ms, matches NumPy")
    console.print(f"Typed runs at {times[0] / times[1]:.2f} times the speed of stock.")
    return 0
