"""The boundary with Numba, numba-cuda and llvmlite. No other package touches their private names.

`imports` lists what we import from their internals, and it is all available from here. `seams`
lists the functions that we wrap. The other modules are adapters for their objects' private
attributes. A release that lacks any of these is refused at import, and the error names it.
"""

import importlib
import os
from typing import Any

import numpy as np
from numba import cuda

from numba_addrspace._numba.imports import NAMES, find

SIMULATOR: bool = bool(cuda.config.ENABLE_CUDASIM)
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def __getattr__(name: str) -> Any:
    """Names are looked up on demand, because the simulator has no compiler to take them from."""
    if name not in NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return find(NAMES[name])


def _import_array_lowering() -> None:
    """Let numba-cuda compile on NumPy 2.5, where it still asks for `np.row_stack`.

    Delete this when the oldest numba-cuda that we support no longer does.
    """

    def row_stack() -> None: ...

    if "row_stack" not in vars(np):
        vars(np)["row_stack"] = row_stack
        try:
            importlib.import_module(NAMES["array_lowering"])
        finally:
            del vars(np)["row_stack"]


if not SIMULATOR:
    _import_array_lowering()
