"""One random kernel, as Python runs it and as it is compiled."""

import contextlib
import inspect
import warnings
from types import SimpleNamespace

import numpy as np
from numba import cuda, int32

import numba_addrspace as nas
from tests.random_kernels import generator
from tests.random_kernels.generator import LENGTH, MOST_MEMORIES, THREADS

MODES = {
    "default": {},
    "int32": {"int32": True},
    "no wraparound": {"wraparound": False},
    "both": {"int32": True, "wraparound": False},
}
BUILDS = {"lto": {}, "no lto": {"lto": False}, "debug": {"debug": True, "opt": False}}

_CONSTANTS = {name: value for name, value in vars(generator).items() if name.isupper()}
_CONSTANTS["TABLE"] = np.array([7, -3, 0, 41, -99], np.int32)


def _arguments(seed):
    g, h = np.random.default_rng(seed).integers(generator.MODULUS, size=(2, THREADS * LENGTH))
    out = np.zeros((THREADS, MOST_MEMORIES + 1, LENGTH))
    return [a.astype(np.int32) for a in (g.reshape(THREADS, -1), h.reshape(-1, THREADS), out)]


def _in_python(text, arguments):
    """No thread reads what another wrote, so each can have shared memory of its own."""
    memory = SimpleNamespace(array=lambda shape, _: np.zeros(shape or THREADS * LENGTH, np.int64))
    for thread in range(THREADS):
        stand_in = SimpleNamespace(threadIdx=SimpleNamespace(x=thread), shared=memory, local=memory)
        names = _CONSTANTS | {"cuda": stand_in, "int32": int}
        exec(text, names)
        names["kernel"](*arguments)


def _compiled(text, seed, options):
    names = _CONSTANTS | {"cuda": cuda, "int32": int32, "__name__": __name__}
    exec(compile(text, f"<random kernel {seed}>", "exec"), names)
    kernel = names.pop("kernel")
    for name in [name for name, value in names.items() if inspect.isfunction(value)]:
        # Numba cannot type an iterator over a variable whose layout changes, as inlining gives.
        inline = "always" if seed % 2 and name != "weigh" else "never"
        names[name] = cuda.jit(names[name], device=True, inline=inline)
    return nas.jit(kernel, **options)


def check(seed, mode, build="lto"):
    """Assert that the kernel of this seed leaves all its arrays as Python does."""
    options = MODES[mode] | BUILDS[build]
    text = generator.source(seed, options.get("wraparound", True))
    expected, found = _arguments(seed), _arguments(seed)
    _in_python(text, expected)
    _compiled(text, seed, options)[1, THREADS, 0, 4 * THREADS * LENGTH](*found)
    for pair in zip(found, expected):
        np.testing.assert_array_equal(*pair, err_msg=f"seed {seed}, {mode}, {build}:\n{text}")


def failures(seed, build):
    """Return a line for each mode that is wrong, on a GPU or else in the emulator."""
    warnings.filterwarnings("ignore", ".*(Grid size|Host array used)")
    found = []
    for mode in MODES:
        try:
            with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
                check(seed, mode, build)
        except Exception as error:
            found.append(f"seed {seed}, {mode}: {type(error).__name__}: {str(error)[:200]}")
    return found
