"""A number to a small constant power, as a product."""

import functools
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

EXPONENTS = range(1, 65)


def multiplied_out(multiply: Callable[[T, T], T], base: T, exponent: int) -> T:
    """Return `base` to one of the `EXPONENTS`, in stock's order and so with its rounding."""
    square, factors = base, []
    for bit in reversed(f"{exponent:b}"):
        factors += [square] * int(bit)
        square = multiply(square, square)
    return functools.reduce(multiply, factors)
