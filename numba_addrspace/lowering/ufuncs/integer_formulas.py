"""Ufuncs of integers and bools. They wrap around, and a zero divisor gives 0, as in NumPy."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace.lowering.core import exact_integers
from numba_addrspace.lowering.ufuncs.traced import Traced, formula

COMPARISONS: dict[np.ufunc, str] = {
    np.less: "<",
    np.less_equal: "<=",
    np.equal: "==",
    np.not_equal: "!=",
    np.greater_equal: ">=",
    np.greater: ">",
}


def _instruction(name: str, x: Traced, *others: Traced) -> Traced:
    return x.emit(name, *others)


def define_instructions(kinds: str, names: dict[np.ufunc, str]) -> None:
    """Define ufuncs that are one instruction each."""
    for ufunc, name in names.items():
        formula(kinds, ufunc)(functools.partial(_instruction, name))


define_instructions("iu", {np.add: "add", np.subtract: "sub", np.multiply: "mul"})
define_instructions("iu", {np.negative: "neg"})
define_instructions("b", {np.add: "or_", np.multiply: "and_"})
define_instructions("biu", {np.bitwise_and: "and_", np.bitwise_or: "or_", np.bitwise_xor: "xor"})
define_instructions("biu", {np.invert: "not_"})

formula("biu", np.positive, np.floor, np.ceil, np.trunc, np.conjugate)(lambda x: x)
formula("bu", np.absolute)(lambda x: x)
formula("i", np.absolute)(lambda x: np.where(x < 0, -x, x))
formula("iu", np.sign)(lambda x: np.where(x > 0, 1, -(x < 0).astype(x.type)))
formula("iu", np.reciprocal)(lambda x: np.where(abs(x) == 1, x, 0))
formula("biu", np.isinf, np.isnan)(lambda x: x != x)
formula("biu", np.isfinite)(lambda x: x == x)
formula("iuf", np.square)(lambda x: x * x)


def _compare(ufunc: np.ufunc, x: Traced, y: Traced) -> Traced:
    if x.type != y.type:  # an int64 and a uint64
        return x.call(ufunc, y)
    compare = x.builder.icmp_signed if x.kind == "i" else x.builder.icmp_unsigned
    return x.like(compare(COMPARISONS[ufunc], x.value, y.value), types.boolean)


for _ufunc in COMPARISONS:
    formula("biu", _ufunc)(functools.partial(_compare, _ufunc))


@formula("iu", np.divmod)
def _divmod(x: Traced, y: Traced) -> tuple[Traced, ...]:
    results = exact_integers.floor_divmod(x.builder, x.kind == "i", x.value, y.value)
    return tuple(map(x.like, results))


formula("iuf", np.floor_divide)(lambda x, y: np.divmod(x, y)[0])
formula("iuf", np.remainder)(lambda x, y: np.divmod(x, y)[1])
formula("u", np.fmod)(np.remainder)


@formula("i", np.fmod)
def _truncated_remainder(x: Traced, y: Any) -> Traced:
    divisor: Any = np.where((y == 0) | (y == -1), 1, y)
    return x.emit("srem", divisor)


@formula("iu", np.power)
def _power(x: Traced, y: Traced) -> Traced:
    exponent = (y.builder.sext if y.kind == "i" else y.builder.zext)(y.value, ir.IntType(128))
    return x.like(exact_integers.integer_power(x.builder, x.kind == "i", x.value, exponent))


@formula("iu", np.gcd)
def _gcd(x: Traced, y: Traced) -> Traced:
    return x.like(exact_integers.greatest_common_divisor(x.builder, abs(x).value, abs(y).value))


@formula("iu", np.lcm)
def _lcm(x: Any, y: Any) -> Traced:
    divisor = np.gcd(x, y)
    return abs(x).emit("udiv", divisor | (divisor == 0).astype(x.type)) * abs(y)


if hasattr(np, "bitwise_count"):  # NumPy 2
    formula("iu", np.bitwise_count)(lambda x: abs(x).emit("ctpop").astype(types.uint8))
