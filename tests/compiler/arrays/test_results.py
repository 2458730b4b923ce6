"""New arrays act as NumPy's do, wherever they are kept."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numba_addrspace as nas
from tests.compiler.arrays.programs import check, kernel_of, local_bytes, numbers
from tests.support import launches
from tests.tiers import covering, full

HELPERS = """
    import collections
    Ray = collections.namedtuple("Ray", "start step")

    @device
    def bent(start, step):
        return Ray(start + 1, step * 2)

    @device
    def gap_if_ahead(a, b):
        if a[0] < b[0]:
            return None
        return a - b

    @device
    def unit(a):
        return a / np.linalg.norm(a)

    @device
    def step(x, v):
        return x + v, v - x / 4, 1

    @device
    def bump(a):
        a[0] += 1

    @device
    def same_or_new(a, is_new):
        return a + 1 if is_new else a

    @device
    def tail(a):
        return a[1:]

    @device
    def row_and_sum(m):
        return m[1], m[0] + m[1]

    @device
    def column(m):
        return (m * 2)[:, 1]

    @device
    def nested(a):
        return unit(unit(a) + 1)
"""
GIVEN = {"u": numbers(3), "m": numbers(4, 3), "n": 3}

IN_REGISTERS = [
    "x = u.copy()\nfor i in range(n): x = x + m[i]\nu[:] = x",
    "x = np.zeros(3, np.float32)\nfor row in m: x += row\nu[:] = x",
    "x = u * 1\nwhile n:\n    x = unit(x) * 2\n    x += 1\n    n -= 1\nu[:] = x",
    "x, old = u + 0, u * 2\nfor i in range(n): old, x = x, 2 * x - old\nu[:] = x + old",
    "x, old = u + 0, u * 2\nfor i in range(n): x, old = unit(x) - old, x\nu[:] = x + old",
    "x, v = u + 0, u * 2\nfor i in range(n): x, v, _ = step(x, v)\nm[0], m[1] = x, v",
    "top = u * 0\nfor i in range(n):\n    d = m[i] - u\n    if d[0] > top[0]: top = d\nu[:] = top",
    "x = u * 2 if n else u + 1\nbump(x)\nu[:] = nested(x)",
    "r, s = row_and_sum(m)\nr[0] = 50\nu[:] = s\nm[:, 0] = column(m)",
    "for row in m:\n    d = gap_if_ahead(row, u)\n    if d is not None: row[:] = d * 2",
    "r = bent(u, m[0])\nu[:] = r.start - r.step",
    "r = Ray(u.copy(), m[0] * 1)\nfor i in range(n): r = bent(r.step, r.start)\nu[:] = r.start",
    "p = (u * 1, u * 2, 0)\nfor i in range(n): p = (m[i] + p[1], p[0], i)\nu[:] = p[0] - p[2]",
]
ALIASED = [
    "x = u * 2\ny = x if n else u + 1\ny[0] = 50\nu[:] = x",
    "x = y = u * 2\nfor i in range(n):\n    bump(y)\n    m[i] = x\n    y = y + 1",
    "t = tail(u * 1)\nfor i in range(n):\n    x = m[i] * 2\n    m[i, 1:] = t\n    t = tail(x)",
    "x = u\nfor i in range(n):\n    x[0] += 1\n    x = x[::-1] + m[i]\nm[0] = x",
    "x = same_or_new(u, n > 5)\nx[0] = 50\ny = same_or_new(u, n)\ny[1] = 60\nm[0] = y",
    "a = b = c = u * 1\nfor r in m:\n    a, b, c = b, c, r * 2\n    bump(b)\nu[:] = a + b + c",
    "x = u * 1\nfor r in m: x = x + r\ny = x if n else u * 2\np = x, y\nbump(p[0])\nu[:] = p[1]",
    "p = (u * 1, u * 2)\nfor r in m:\n    t = r * 2\n    p = t, t\nbump(p[0])\nu[:] = p[1]",
    "p = (u * 1, u * 2)\nfor i in range(n): p = (m[i] + 1, p[0])\nu[:] = p[0] - p[1]",
    "r = bent(u, m[0])\nfor i in range(n): r = bent(r.step, r.start)\nu[:] = r.start - r.step",
]


@launches
@covering(most=6)
@pytest.mark.parametrize("body", IN_REGISTERS)
def test_arrays_that_a_loop_or_a_branch_passes_on_stay_in_registers(body):
    assert not local_bytes(check(body, helpers=HELPERS, options={"strict": True}, **GIVEN))


@launches
@covering(most=4)
@pytest.mark.parametrize("body", ALIASED)
def test_two_names_for_one_array_stay_so(body):
    check(body, helpers=HELPERS, **GIVEN)


@full
@launches
@pytest.mark.parametrize("body", [IN_REGISTERS[5], ALIASED[2], ALIASED[4]])
def test_a_debug_build_agrees(body):
    check(body, helpers=HELPERS, options={"debug": True, "opt": False}, **GIVEN)


NAMES = st.sampled_from("xyz")
STATEMENTS = st.one_of(
    st.builds(template.format, NAMES, NAMES, NAMES)
    for template in [
        "{} = {}",
        "{} = {} + {}[::-1] / 2",
        "{} += {}",
        "bump({})",
        "{0}, {1} = {1}, {0}",
        "{}, {}, _ = step({}, x)",
        "{} = same_or_new({}, i % 2)",
        "{} = {} if i % 2 else m[i] * 2",
        "m[i] += {}",
        "if i == 1: {} = {}",
        "p = {}, {}",
        "p = p[1], {} * 2",
        "p = step(p[1], {})[:2] if i % 2 else p",
        "{}, {} = p",
        "bump(p[0])",
    ]
)


@full
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(STATEMENTS, min_size=2, max_size=6))
def test_any_loop_of_assignments_and_updates_matches_numpy(statements):
    loop = "\n    ".join(["for i in range(n):", *statements])
    body = f"x, y, z = u + 1, u * 2, u * 3\np = u * 4, u * 5\n{loop}\n"
    body += "u[:] = x + 3 * y + 7 * z + p[0] - 2 * p[1]"
    with nas.emulate():
        check(body, helpers=HELPERS, u=numbers(3, dtype="f8"), m=numbers(4, 3, dtype="f8"), n=4)


@launches
def test_a_local_array_is_returned_by_value():
    helpers = """
        @device
        def signs(a):
            own = cuda.local.array(3, np.bool_)
            for i in range(3):
                own[i] = a[i] > 4
            return own
    """
    m = numbers(2, 3)
    kernel = kernel_of("a, b = signs(m[0]), signs(m[1]); m[0], m[1] = a, b", "m", False, helpers)
    kernel[1, 1](found := m.copy())
    np.testing.assert_array_equal(found, m > 4)


@pytest.mark.parametrize(
    "result", ["(u * 2)[:n]", "np.zeros(1000)", "np.zeros(3)[:n] + 1", "u * 2, (u * 3)[:n]"]
)
def test_what_cannot_be_copied_cannot_outlive_its_function(result):
    helpers = f"@device\ndef make(u, n):\n    return {result}"
    with nas.emulate(), pytest.raises(nas.AddressSpaceError, match="ends with its function"):
        check("make(u, n)", helpers=helpers, **GIVEN)


TWO_RESULTS = """
    @device
    def bump(a):
        a[0] += 1

    @device
    def twice(a):
        t = a * 2
        return t, t

    @device
    def make(u, n):
        s, t = u + 1, u * 2
        {}
"""
OVERLAPPING = [
    "return t, t",
    "return t[:2], t[1:]",
    "return t, (s if n > 5 else t)",
    "for i in range(n): s = t\n        return s, t",
    "if n > 5: return s, t\n        return s, s",
    "return twice(u)",
    "return t, (u if n > 5 else t)",
]
APART = [
    "return t, t.copy()",
    "if n: s, t = t, s\n        return s, t",
    "for i in range(n): s, t = t, 2 * t - s\n        return s, t",
    "if n > 5: return s, t\n        return t, s",
    "return (u, u) if n else (s, t)",
    "return twice(u)[0], twice(u)[1]",
]


@covering(most=4)
@pytest.mark.parametrize("write", ["a[1] = 50", "a += 1", "bump(a[1:])"])
@pytest.mark.parametrize("ending", OVERLAPPING)
def test_a_write_that_only_one_copy_of_a_result_would_get_is_refused(ending, write):
    body = f"a, b = make(u, n)\n{write}\nu[0] = b[0] + b[1]"
    with nas.emulate(), pytest.raises(nas.AddressSpaceError, match="its local array twice"):
        check(body, helpers=TWO_RESULTS.format(ending), **GIVEN)


@launches
@covering(most=2)
@pytest.mark.parametrize("ending", OVERLAPPING)
def test_one_array_may_be_returned_twice_if_no_write_can_tell(ending):
    body = "a, b = make(u, n)\nm[0, 0] = a[1] * b[0]\nbump(a)\nm[1, 0] = a[0]"
    check(body, helpers=TWO_RESULTS.format(ending), **GIVEN)


@launches
@covering(most=3)
@pytest.mark.parametrize("ending", APART)
def test_results_that_were_apart_may_be_written(ending):
    body = "a, b = make(u, n)\nbump(a)\nm[0], m[1] = a, b"
    check(body, helpers=TWO_RESULTS.format(ending), **GIVEN)
