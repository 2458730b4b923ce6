"""What a process of the pool runs. A spawned process cannot import a package's `__main__`."""

import contextlib
import gc
import traceback

from numba import cuda

import numba_addrspace as nas
from tests.random_variants.comparison import check


def _outcome(seed):
    on_gpu = cuda.is_available()
    try:
        with contextlib.nullcontext() if on_gpu else nas.emulate():
            notes = check(seed, on_gpu)
    except AssertionError as error:
        return "wrong", str(error) or traceback.format_exc(-6)
    except Exception:
        return "failed", traceback.format_exc(-6)[-3000:]
    return ("stock is wrong", notes[0]) if notes else ("right", "")


def serve(pipe):
    """Answer each seed that arrives with a verdict and its details."""
    gc.set_threshold(50_000)
    while True:
        pipe.send(_outcome(pipe.recv()))
        # Numba keeps all that it has compiled, so collections would grow ever slower.
        gc.collect()
        gc.freeze()
