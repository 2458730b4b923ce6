"""The form that every kernel of the corpus is given in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """An undecorated kernel, one launch of it, and what NumPy says that it leaves behind."""

    kernel: Callable
    config: tuple  # what goes between the brackets: (grid, block) or (grid, block, 0, bytes)
    args: tuple
    expected: dict[int, np.ndarray]  # by position in `args`
    rtol: float = 0
    atol: float = 0
    mixes_spaces: bool = False

    def check(self, jit):
        """Launch `jit(kernel)` on copies of the arguments, compare with NumPy, and return it."""
        args = [_copy(arg) for arg in self.args]
        kernel = jit(self.kernel)
        kernel[self.config](*args)
        assert self.expected
        for position, expected in self.expected.items():
            self._compare(args[position], expected)
        return kernel

    def _compare(self, actual, expected):
        assert actual.shape == expected.shape
        if expected.dtype.names:
            for field in expected.dtype.names:
                self._compare(actual[field], expected[field])
        elif self.rtol or self.atol:
            np.testing.assert_allclose(actual, expected, rtol=self.rtol, atol=self.atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def _copy(arg):
    if isinstance(arg, tuple):
        items = map(_copy, arg)
        return type(arg)(*items) if hasattr(arg, "_fields") else tuple(items)
    return arg.copy(order="K") if isinstance(arg, np.ndarray) else arg


CASES: dict[str, Callable[[], Case]] = {}


def case(build):
    """Register `build(rng) -> Case` under its name, less the suffix `_case`."""
    CASES[build.__name__.removesuffix("_case")] = lambda: build(np.random.default_rng(0))
    return build
