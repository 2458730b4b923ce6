"""`python -m benchmarks.everyday [--float32] [names...]`: each kernel's time over its C++ twin's.

With `--float32`, the kernels on `float32` data get `float32=True`, and the C++ has no `double`.
"""

import itertools
import multiprocessing
import statistics
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

from numba import cuda

from benchmarks.everyday import GROUPS, ON_FLOAT64, WORKS
from benchmarks.everyday.measuring import CONTENDERS, CXX, FLOAT32, measure_by_name


def results_of(names, float32):
    """Yield each name with its result, or with None if it raised.

    A bad access spoils a process's CUDA context for good, so a failure gets a new worker.
    """
    pending = list(names)
    while pending:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            while pending:
                name = pending.pop(0)
                future = worker.submit(measure_by_name, name, float32)
                if error := future.exception():
                    traceback.print_exception(error)
                    yield name, None
                    break
                yield name, future.result()


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(title, results, contenders):
    """Print each row as it comes, so that a run which is cut short has shown something."""
    print_row(title, "C++, ms", *contenders, "stock's bits")
    print(f"|---|{'--:|' * (1 + len(contenders))}---|")
    rows, faults = [], []
    for name, result in results:
        if result is None:
            print_row(f"`{name}`", "failed", *[""] * (len(contenders) + 1))
            faults.append(f"{name}: it raised, or its process died")
            continue
        rows.append([result.ms[contender] / result.ms[CXX] for contender in contenders])
        bits = (
            "WRONG" if result.faults else {True: "yes", False: "no"}.get(result.has_stocks_bits, "")
        )
        print_row(f"`{name}`", f"{result.ms[CXX]:.3f}", *(f"{r:.2f}" for r in rows[-1]), bits)
        faults += [f"{name}: {fault}" for fault in result.faults]
    for label, summary in ("geometric mean", statistics.geometric_mean), ("worst", max):
        if rows:
            print_row(label, "", *(f"{summary(column):.2f}" for column in zip(*rows)), "")
    print()
    return faults


def main(arguments):
    float32, names = "--float32" in arguments, [each for each in arguments if each != "--float32"]
    if unknown := [name for name in names if name not in WORKS]:
        sys.exit(f"No kernel is called {', '.join(unknown)}. Choose from {', '.join(WORKS)}.")
    if not cuda.is_available():
        sys.exit("The benchmarks need an NVIDIA GPU and its driver.")
    print(f"{cuda.get_current_device().name}\n")
    chosen = [name for name in WORKS if name in names or not names]
    chosen = [name for name in chosen if not (float32 and name in ON_FLOAT64)]
    results, faults = results_of(chosen, float32), []
    for title, group in GROUPS.items():
        if count := len(group.keys() & chosen):
            rows = itertools.islice(results, count)
            faults += print_table(title, rows, FLOAT32 if float32 else CONTENDERS)
    results.close()
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(sys.argv[1:])
