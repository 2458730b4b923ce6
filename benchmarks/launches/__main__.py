"""`python -m benchmarks.launches [part ...]` prints the launch tables of docs/performance.md."""

import importlib
import sys
from importlib.metadata import version

from numba import cuda

if not cuda.is_available():
    sys.exit("The benchmarks need an NVIDIA GPU and its driver.")

peers = ", ".join(f"{name} {version(name)}" for name in ("numba-cuda", "torch", "triton"))
print(f"{cuda.get_current_device().name}, {peers}\n")
for part in sys.argv[1:] or ["user_kernels", "plans", "steps", "matrix_profile", "asserts"]:
    print(importlib.import_module(f"benchmarks.launches.{part}").table(), end="\n\n", flush=True)
