"""Load blobs where no compiler can be loaded, check each against its case, and print the times.

    python -m benchmarks.shipping.bare DIRECTORY/CASE.blob ...

With no GPU, they run in the emulator.
"""

import contextlib
import json
import re
import sys
import time
from pathlib import Path

from cuda import pathfinder

COMPILERS = re.compile("nvvm|nvrtc|nvjitlink", re.IGNORECASE)


def hide_the_compilers():
    """This has to come before numba-cuda is imported."""
    load = pathfinder.load_nvidia_dynamic_lib

    def load_others(name):
        if COMPILERS.search(name):
            raise pathfinder.DynamicLibNotFoundError(f"{name} is hidden")
        return load(name)

    pathfinder.load_nvidia_dynamic_lib = load_others


def main(paths):
    from numba import cuda

    import numba_addrspace as nas
    from benchmarks.shipping.catalogue import CASES
    from numba_addrspace.compiler.target import has_gpu

    milliseconds = {}
    with contextlib.nullcontext() if has_gpu() else nas.emulate():
        for path in map(Path, paths):
            case = CASES[path.stem]
            inputs = case.on_device()  # which starts CUDA
            cuda.synchronize()
            start = time.perf_counter()
            loaded = nas.deserialize(path.read_bytes())
            between = time.perf_counter()
            results = case.call(loaded, *inputs)
            cuda.synchronize()
            milliseconds[path.stem] = 1e3 * (between - start), 1e3 * (time.perf_counter() - between)
            case.check(results)

    libraries = set(re.findall(r"/(lib[^/\s]+\.so)", Path("/proc/self/maps").read_text()))
    assert not list(filter(COMPILERS.search, libraries)), libraries
    print(json.dumps(milliseconds))


if __name__ == "__main__":
    hide_the_compilers()
    main(sys.argv[1:])
