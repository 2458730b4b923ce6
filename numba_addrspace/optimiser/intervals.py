"""What one instruction does to intervals: forwards to its result, and backwards to its operands.

An interval holds signed values, but for an `i1`, which is 0 or 1. Arithmetic wraps around, so a
result that might overflow may be anything.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from numba_addrspace.optimiser.ir.ssa import WIDTHS, Node


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    def __or__(self, other: Interval | None) -> Interval:
        if other is None:
            return self
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def __and__(self, other: Interval) -> Interval | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else None

    def within(self, other: Interval) -> bool:
        """Tell whether all its values are the other's too."""
        return other.low <= self.low and self.high <= other.high

    @property
    def is_exact(self) -> bool:
        """Whether it has just one value."""
        return self.low == self.high


def exactly(value: int) -> Interval:
    """Return the interval of one value."""
    return Interval(value, value)


def hull(intervals: Iterable[Interval]) -> Interval:
    """Return the least interval that holds all these."""
    return functools.reduce(operator.or_, intervals)


FALSE, TRUE, EITHER = exactly(0), exactly(1), Interval(0, 1)
ANY = {t: Interval(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for t, n in WIDTHS.items()} | {"i1": EITHER}
_NEGATIVE, _NATURAL = Interval(-(2**64), -1), Interval(0, 2**64)
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}

Case = Sequence[tuple[Node, Interval]]  # all of which hold
Lookup = Callable[[Node], Interval]


def unsigned(x: Interval, type: str) -> Interval:
    """Return the values that the same bits have without a sign."""
    size = 1 << WIDTHS[type]
    if x.low >= 0:
        return x
    return Interval(x.low + size, x.high + size) if x.high < 0 else Interval(0, size - 1)


def wrapped(x: Interval, type: str) -> Interval:
    """Return what is left of exact results in that type."""
    if x.within(whole := ANY[type]):
        return x
    size = 1 << WIDTHS[type]
    shift = (x.low - whole.low) // size * size
    return Interval(x.low - shift, x.high - shift) if x.high - shift <= whole.high else whole


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x in a for y in b]
    return Interval(min(results), max(results))


def _truncating(x: int, y: int) -> int:
    return x // y if (x < 0) == (y < 0) else -(-x // y)


def _bitwise(opcode: str, a: Interval, b: Interval) -> Interval:
    if a.is_exact and b.is_exact:
        return exactly(getattr(operator, f"__{opcode}__")(a.low, b.low))
    if opcode == "xor" and b == exactly(-1):
        return Interval(~a.high, ~a.low)
    top = 1 << max((~x if x < 0 else x).bit_length() for x in (*a, *b))

    def of_one_sign_each(a: Interval, b: Interval) -> Interval:
        negatives = (a.low < 0) + (b.low < 0)
        if opcode == "and":
            least = min(x.high for x in (a, b) if x.low >= 0 or negatives == 2)
            return Interval(-top if negatives == 2 else 0, least)
        if opcode == "or":
            most = max(x.low for x in (a, b) if x.low < 0 or not negatives)
            return Interval(most, -1 if negatives else min(top - 1, a.high + b.high))
        return Interval(-top, -1) if negatives == 1 else Interval(0, top - 1)

    return hull(of_one_sign_each(x, y) for x in _by_sign(a) for y in _by_sign(b))


def _by_sign(x: Interval) -> list[Interval]:
    return [part for sign in (_NEGATIVE, _NATURAL) if (part := x & sign)]


def exact_result(opcode: str, type: str, a: Interval, b: Interval) -> Interval | None:
    """Return an operator's results before they wrap around, unless some are undefined."""
    match opcode:
        case "add":
            return Interval(a.low + b.low, a.high + b.high)
        case "sub":
            return difference(a, b)
        case "mul":
            return _corners(operator.mul, a, b)
        case "and" | "or" | "xor":
            return _bitwise(opcode, a, b)
        case "shl" | "lshr" | "ashr" if b.within(Interval(0, WIDTHS[type] - 1)):
            shift = operator.lshift if opcode == "shl" else operator.rshift
            return _corners(shift, unsigned(a, type) if opcode == "lshr" else a, b)
        case "sdiv" | "srem" | "udiv" | "urem" if not b.low <= 0 <= b.high:
            a, b = (a, b) if opcode[0] == "s" else (unsigned(a, type), unsigned(b, type))
            quotient = _corners(_truncating, a, b)
            if opcode.endswith("div"):
                return quotient
            if quotient.is_exact and (b.is_exact or not quotient.low):
                return Interval(a.low - quotient.low * b.low, a.high - quotient.low * b.low)
            most = max(map(abs, b)) - 1
            return Interval(max(min(a.low, 0), -most), min(max(a.high, 0), most))
    return None


def result(value: Node, operands: Sequence[Interval]) -> Interval:
    """Return the interval of an operator, a comparison or a cast, given those of its operands."""
    opcode, type, source = value.opcode, value.type, value.operands[0].type
    if opcode == "icmp":
        may = [t for t in (0, 1) if _compared(value.detail, t, source, *operands)]
        return Interval(may[0], may[-1])
    if opcode == "sext" and source == "i1":
        return Interval(-operands[0].high, -operands[0].low)
    if opcode in ("sext", "zext", "trunc"):
        return wrapped(unsigned(operands[0], source) if opcode == "zext" else operands[0], type)
    exact = exact_result(opcode, type, *operands)
    return wrapped(exact, type) if exact else ANY[type]


def _compared(
    predicate: str, truth: int, type: str, a: Interval, b: Interval
) -> tuple[Interval, Interval] | None:
    """Return what is left of two operands if a comparison has that result, unless it cannot."""
    sign, relation = predicate[:-2], predicate[-2:] if truth else _NEGATED[predicate[-2:]]
    if sign == "s" and type == "i1":
        return a, b
    p, q = (unsigned(a, type), unsigned(b, type)) if sign == "u" else (a, b)
    gap = relation in ("lt", "gt")
    if relation == "eq":
        x = y = a & b
    elif relation == "ne":
        x, y = _without(a, b), _without(b, a)
    elif relation[0] == "l":
        x, y = p & Interval(p.low, q.high - gap), q & Interval(p.low + gap, q.high)
    else:
        x, y = p & Interval(q.low + gap, p.high), q & Interval(q.low, p.high - gap)
    x, y = x and a & wrapped(x, type), y and b & wrapped(y, type)
    return (x, y) if x and y else None


def _without(x: Interval, other: Interval) -> Interval | None:
    if not other.is_exact:
        return x
    return x & Interval(x.low + (x.low == other.low), x.high - (x.high == other.low))


def causes(value: Node, known: Interval, operands: Sequence[Interval]) -> Sequence[Case] | None:
    """Return the cases in which `value` lies in `known`, or None if that tells nothing."""
    opcode, type, (x, y, z, *_) = value.opcode, value.type, value.operands * 3
    match opcode, operands:
        case "icmp", (a, b):
            left = _compared(value.detail, known.low, x.type, a, b)
            return [[(x, left[0]), (y, left[1])]] if left else []
        case "select", _:
            return [[(x, TRUE), (y, known)], [(x, FALSE), (z, known)]]
        case "and" | "or", _ if type == "i1":
            both = [(x, known), (y, known)]
            return [both] if (opcode == "and") == (known == TRUE) else [both[:1], both[1:]]
        case "xor", (_, b) if type == "i1" and b.is_exact:
            return [[(x, exactly(known.low ^ b.low))]]
        case "xor", _ if known.high < 0 or known.low >= 0:  # as in Python's `//` and `%`
            signs = _NEGATIVE, _NATURAL
            pairs = zip(signs, signs[::-1] if known.high < 0 else signs, strict=True)
            return [[(x, mine), (y, other)] for mine, other in pairs]
        case "sext", _ if x.type != "i1":
            return [[(x, known)]]
        case "zext", _:
            return [[(x, wrapped(known, x.type))]]
        case "trunc", (a,) if a.within(ANY[type]):
            return [[(x, known)]]
        case "add" | "sub", (a, b) if cannot_overflow(opcode, type, a, b):
            if opcode == "add":
                return [[(x, difference(known, b)), (y, difference(known, a))]]
            return [
                [(x, Interval(known.low + b.low, known.high + b.high)), (y, difference(a, known))]
            ]
    return None


def difference(a: Interval, b: Interval) -> Interval:
    """Return the exact values of `a - b`."""
    return Interval(a.low - b.high, a.high - b.low)


def cannot_overflow(opcode: str, type: str, a: Interval, b: Interval) -> bool:
    """Tell whether every result is defined, and fits the type."""
    exact = exact_result(opcode, type, a, b)
    return exact is not None and exact.within(ANY[type])
