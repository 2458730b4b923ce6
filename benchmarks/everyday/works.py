"""A kernel with its C++ twin and its inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# WIDE is the type of arithmetic with a Python float: Numba's, or that under `float32=True`.
PRELUDE = "#define R __restrict__\ntypedef {} WIDE;\n"

# The (scale, pad) of the launches that come first when a kernel is to have seen many shapes.
OTHER_SHAPES = [(8, 1), (4, 2), (8, 3), (4, 5), (8, 6), (4, 11)]


class Work(NamedTuple):
    """`make(scale, pad)` returns a grid, a block and the arguments, with NumPy arrays.

    The timed problem is `make(1, 0)`. A `scale` of up to 32 shrinks it. A `pad` of up to 12 moves
    every extent that is a size of the problem. It leaves those that are part of the method, such as
    three coordinates or a 7 x 7 mask.
    """

    kernel: Callable
    cxx: str  # the twin's parameters and body: an array is a pointer followed by its extents
    make: Callable
    outputs: tuple[int, ...]  # every argument that the kernel may write
    helpers: str = ""  # the C++ that precedes the twin
    signature: str | None = None
    wide: str = "double"

    @property
    def name(self):
        return self.kernel.__name__

    @property
    def source(self):
        prelude = PRELUDE.format(self.wide)
        return f'{prelude}{self.helpers}\nextern "C" __global__ void {self.name}{self.cxx}\n'

    def dispatcher(self, jit):
        return jit(self.signature)(self.kernel) if self.signature else jit(self.kernel)


class Works(dict):
    def add(self, cxx, make, *outputs, **details):
        def register(kernel):
            self[kernel.__name__] = Work(kernel, cxx, make, outputs, **details)
            return kernel

        return register


def rand(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, dtype)


def integers(low, high, *shape, dtype=np.int32):
    return np.random.default_rng([high, *shape]).integers(low, high, shape, dtype)


def cover(block, *extents):
    return tuple(-(-n // b) for n, b in zip(extents, block)), block
