"""Kernel time: stock, the general code, typed, typed with both integer options, and CUDA C++."""

import functools
from pathlib import Path

import numpy as np
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from numba import cuda

import numba_addrspace as nas
from benchmarks.timing import in_turn
from benchmarks.workloads import WORKLOADS


def cpp_launcher():
    device = Device()
    device.set_current()
    source = Path(__file__).with_name("twins.cu").read_text()
    module = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")

    def launcher(workload, args):
        kernel = module.get_kernel(workload.kernel.__name__)
        config = LaunchConfig(grid=workload.grid, block=workload.block)
        pointers = [getattr(a, "__cuda_array_interface__", {"data": [a]})["data"][0] for a in args]
        return functools.partial(launch, device.default_stream, config, kernel, *pointers)

    return launcher


def python_launcher(jit):
    def launcher(workload, args):
        return functools.partial(jit(workload.kernel)[workload.grid, workload.block], *args)

    return launcher


def measure(workload, launchers):
    inputs = [cuda.to_device(a) for a in workload.inputs]
    dtype = workload.inputs[0].dtype
    outputs = [cuda.to_device(np.full(workload.expected.shape, -1, dtype)) for _ in launchers]
    launches = [
        launcher(workload, (*inputs, out, *workload.scalars))
        for launcher, out in zip(launchers, outputs)
    ]
    times = in_turn(launches)
    for out in outputs:
        tolerance = 2e-5 if dtype.kind == "f" else 0
        np.testing.assert_allclose(out.copy_to_host(), workload.expected, rtol=tolerance)
    return times


def main():
    jits = [cuda.jit, nas.jit(specialize=False), nas.jit, nas.jit(wraparound=False, int32=True)]
    launchers = [cpp_launcher(), *map(python_launcher, jits)]
    print("| kernel | C++, ms | stock | `specialize=False` | typed | with the options |")
    print("|---|--:|--:|--:|--:|--:|")
    for build in WORKLOADS:
        cpp, *times = measure(build(np.random.default_rng(0)), launchers)
        cells = [f"{cpp:.3f}", *(f"{ms / cpp:.2f}" for ms in times)]
        print(f"| `{build.__name__}` | {' | '.join(cells)} |")
