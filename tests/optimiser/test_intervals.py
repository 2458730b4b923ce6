"""Each rule holds every result that an instruction can have, checked over all 8-bit operands."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numba_addrspace.optimiser.intervals import Interval, causes, result
from numba_addrspace.optimiser.ir.ssa import Node

ENDS = st.integers(-128, 127) | st.sampled_from([-128, -2, -1, 0, 1, 2, 7, 8, 127])
INTERVALS = st.tuples(ENDS, ENDS).map(lambda ends: Interval(*sorted(ends)))
RELATIONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
PREDICATES = ["eq", "ne", *(sign + relation for sign in "su" for relation in RELATIONS)]


def truncating(x, y):
    return np.trunc(x / y).astype(int)


OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "ashr": np.right_shift,
    "lshr": lambda x, y: x % 256 >> y,
    "sdiv": truncating,
    "srem": lambda x, y: x - truncating(x, y) * y,
    "udiv": lambda x, y: x % 256 // (y % 256),
    "urem": lambda x, y: x % 256 % (y % 256),
}


def evaluated(name, a, b):
    """Return an instruction, each pair of operands for which it is defined, and its results."""
    x, y = (grid.ravel() for grid in np.mgrid[a.low : a.high + 1, b.low : b.high + 1])
    operands = [Node("argument", "i8"), Node("argument", "i8")]
    if name in PREDICATES:
        compare = (RELATIONS | {"eq": np.equal, "ne": np.not_equal})[name[-2:]]
        results = compare(x % 256, y % 256) if name[0] == "u" else compare(x, y)
        return Node("icmp", "i1", operands, name), x, y, results.astype(int)
    is_defined = (y >= 0) & (y < 8) if "sh" in name else (y != 0) | (len(name) < 4)
    x, y = x[is_defined], y[is_defined]
    return Node(name, "i8", operands), x, y, OPERATORS[name](x, y).astype(np.int8).astype(int)


def inside(values, interval):
    return (interval.low <= values) & (values <= interval.high)


@pytest.mark.parametrize("name", [*OPERATORS, *PREDICATES])
@settings(max_examples=60)
@given(INTERVALS, INTERVALS)
def test_a_result_is_in_its_interval(name, a, b):
    node, _, _, results = evaluated(name, a, b)
    assert inside(results, result(node, [a, b])).all()


@pytest.mark.parametrize("name", ["add", "sub", "xor", *PREDICATES])
@settings(max_examples=60)
@given(INTERVALS, INTERVALS, INTERVALS)
def test_each_pair_that_gives_a_result_is_in_one_of_its_causes(name, a, b, wanted):
    node, x, y, results = evaluated(name, a, b)
    wanted = Interval(*[wanted.low & 1] * 2) if name in PREDICATES else wanted
    cases = causes(node, wanted, [a, b])
    covered = np.full(len(x), cases is None)
    for (_, left), (_, right) in cases or ():
        covered |= inside(x, left) & inside(y, right)
    assert covered[inside(results, wanted)].all()


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("add", (0, 100), (1, 27), (1, 127)),
        ("add", (0, 100), (1, 28), (-128, 127)),
        ("and", (-128, 127), (0, 15), (0, 15)),
        ("srem", (-9, 100), (1, 8), (-7, 7)),
        ("ult", (0, 9), (10, 20), (1, 1)),
    ],
)
def test_a_result_is_no_wider_than_it_has_to_be(name, a, b, expected):
    a, b = Interval(*a), Interval(*b)
    assert result(evaluated(name, a, b)[0], [a, b]) == expected
