"""A binder written from one pair of integers gives Python's answer for any other, or gives up."""

import math
import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from numba_addrspace.runtime.stub.bytecode import Bytecode, UnboundError
from numba_addrspace.runtime.stub.interpreter import dispatcher_of
from numba_addrspace.runtime.stub.symbolic_int import SymbolicInt

EDGES = [-(2**63), -(2**62), -(2**32), 2**31, 2**32, 2**62, 2**63 - 1]
INTEGERS = st.integers(-9, 9) | st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1)
PAIRS = st.tuples(INTEGERS, INTEGERS)

BINARY = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "lt", "le", "gt", "ge", "eq", "ne"]
FUNCTIONS = {
    **{name: getattr(operator, name) for name in BINARY},
    "constants": lambda a, b: (7 - a) * 1 + 0 - 100 // (b | 1) + np.int64(3) * (9 % (a | 1)),
    "masks and shifts": lambda a, b: (a % 16 << 3) + (b >> 2) + a % -4 + (1 << (b & 3)),
    "signs": lambda a, b: abs(a) + -b,
    "branches": lambda a, b: min(a, b) or max(a, 5),
    "bit_length": lambda a, b: a.bit_length() + b,
    "indices": lambda a, b: [a, b, 4][a & 1] + {0: 5, 1: 6}[b & 1],
    "floats": lambda a, b: int(a / 4) + (b < math.inf) + (b == 2.0) + int(a * 0.5),
}


def traced(function, pair):
    code = Bytecode()
    result = function(*map(SymbolicInt, code.argument(0).integers(2), pair))
    return dispatcher_of([(code.finish(result),), lambda _: None])


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@settings(max_examples=60)
@given(PAIRS, st.lists(PAIRS, max_size=8))
def test_it_is_right_or_gives_up(function, seen, others):
    try:
        run = traced(function, seen)
    except (UnboundError, ZeroDivisionError):
        assume(False)
    assert run(seen) is not None
    for pair in seen, *others, (seen[0], seen[1] ^ 1), (seen[0] ^ 1, seen[1]):
        if (found := run(pair)) is not None:
            with np.errstate(over="ignore"):
                expected = int(function(*pair))
            assert found == expected or (-(2**63) <= expected < 0 and found == expected + 2**64)


@pytest.mark.parametrize(
    ("function", "served", "declined"),
    [
        (lambda n, per: -(-n // per), {(0, 7): 0, (2**40 + 1, 2): 2**39 + 1}, [(5, 0), (5, -1)]),
        (operator.mul, {(2**31, 2**31): 2**62}, [(2**32, 2**31), (2**32, 2**32)]),
        (max, {(9, 8): 9, (4, 4): 4}, [(4, 5)]),
        (lambda a, b: a.bit_length(), {(64, 0): 7, (127, 9): 7}, [(63, 0), (128, 0)]),
        (lambda a, b: len(range(b)) + a, {(5, 3): 8}, [(100, 4)]),
    ],
    ids=["arithmetic", "overflow", "branch", "bit_length", "index"],
)
def test_only_what_was_decided_is_guarded(function, served, declined):
    run = traced(function, (100, 3))
    assert {pair: run(pair) for pair in served} == served
    assert [run(pair) for pair in declined] == [None] * len(declined)


@pytest.mark.parametrize(
    "function", [operator.mul, lambda a, b: a < 2**63, lambda a, b: a == 2**64]
)
def test_what_64_bits_cannot_hold_gets_no_binder(function):
    with pytest.raises(UnboundError):
        traced(function, (2**40, 2**40))
