"""`python -m benchmarks` prints the tables of docs/performance.md."""

import sys
from importlib.metadata import version

from numba import cuda

from benchmarks import bandwidth, pipelines, speed

if not cuda.is_available():
    sys.exit("The benchmarks need an NVIDIA GPU and its driver.")

toolkit = ".".join(map(str, cuda.runtime.get_version()))
print(f"{cuda.get_current_device().name}, CUDA {toolkit}, numba-cuda {version('numba-cuda')}\n")
speed.main()
print()
bandwidth.main()
print()
pipelines.main()
