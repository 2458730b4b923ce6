"""`python -m benchmarks.overhead`: the time that a first launch and a later variant compile for."""

import functools
import statistics
import time
import warnings

import numpy as np
from numba import cuda, float32, typeof

import numba_addrspace as nas
from benchmarks.workloads import WORKLOADS

SIZES = {"heat": 2, "gemm": 128, "block_sort": 2, "saxpy": 256, "tiled_matmul": 16}
ROUNDS = 7


def many_spaces(n):
    """Return a kernel whose new helpers each see several spaces: the worst case for compiling."""

    @cuda.jit(device=True)
    def dot(a, b):
        return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

    @cuda.jit(device=True)
    def subtract(a, b, out):
        for k in range(3):
            out[k] = a[k] - b[k]

    def kernel(points, out):
        i = cuda.grid(1)
        tile, mine = cuda.shared.array((32, 3), float32), cuda.local.array(3, float32)
        subtract(points[i], points[0], tile[i % 32])
        cuda.syncthreads()
        subtract(tile[0], points[i], mine)
        subtract(mine, tile[1], mine)
        out[i] = dot(mine, mine) + dot(mine, tile[2]) + dot(points[i], tile[3])

    return kernel, (n, 32), (np.zeros((32 * n, 3), np.float32), np.zeros(32 * n, np.float32))


def workload(make, n):
    work = make(np.random.default_rng(0), n * SIZES[make.__name__])
    out = np.zeros(work.expected.shape, work.inputs[0].dtype)
    return work.kernel, (work.grid, work.block), (*work.inputs, out, *work.scalars)


def ms_of(function, *args, **options):
    start = time.perf_counter()
    function(*args, **options)
    return 1e3 * (time.perf_counter() - start)


def compile_for_launch(kernel, shape, arguments):
    """Assemble all that a launch on a GPU would."""
    kernel[shape](*arguments)
    (general,) = kernel.overloads.values()
    general.library.get_cubin()
    kernel.variants[-1].library.get_cubin()


def one_round(make):
    """Return the times of stock, the general code, a first launch, and one on a new size."""
    times = []
    for typed in False, True:
        function, _, arguments = make(1)
        times.append(ms_of(nas.compile, function, tuple(map(typeof, arguments)), typed=typed))
    kernel = nas.jit(make(1)[0])
    for _, shape, arguments in make(1), make(2):
        on_device = [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
        with nas.Context(backend="graph"):  # so that the emulator runs only after the timing
            times.append(ms_of(compile_for_launch, kernel, shape, on_device))
    assert len(kernel.variants) == 2
    return times


def main():
    print("| first launch of | stock, ms | `specialize=False`, ms | typed, ms ", end="")
    print("| a later variant, ms | typed / stock | later / typed |\n|---|--:|--:|--:|--:|--:|--:|")
    makers = {make.__name__: functools.partial(workload, make) for make in WORKLOADS}
    for name, make in (makers | {"many_spaces": many_spaces}).items():
        with nas.emulate():
            rounds = [one_round(make) for _ in range(ROUNDS + 1)][1:]
        stock, _, typed, later = times = list(map(statistics.median, zip(*rounds)))
        cells = [*(f"{ms:.0f}" for ms in times), f"{typed / stock:.2f}", f"{later / typed:.2f}"]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*Grid size")
    main()
