"""Assigning to a record's array acts as assigning to a slice does."""

import numpy as np
import pytest

import numba_addrspace as nas
from tests.compiler.arrays.programs import function_of, kernel_of, local_bytes, numbers
from tests.support import launches
from tests.tiers import covering

FIELDS = [("tag", "u1"), ("pos", "f4", 3), ("spin", "f4", (2, 2)), ("past", "f8", 300)]


def bodies():
    found = np.zeros(2, np.dtype(FIELDS, align=True))
    for name, _, _ in FIELDS[1:]:
        found[name] = numbers(*found[name].shape)
    return found


@launches
@covering(most=4)
@pytest.mark.parametrize(
    "body",
    [
        "r[0].pos = m[:, 0]; r[1]['pos'] = m[::-1, 1]; r[1][2] = m[1:, 1:]",
        "r[0].spin = (r[1].spin @ r[1].spin).T; b = r[1]; b.spin = b.spin.T; b.pos = b.pos[::-1]",
        "r[0].pos = (1, 2.5, m[0, 0]); r[0].spin = np.eye(2); r[1].pos = 0; r[1].spin = m[0, :2]",
        "r[0].pos = m[0] + m[1]; r[1].pos += m[2]; r[1]['spin'] *= 2; r[0].tag = 3",
        "r[0].spin = (1, 2), (3, m[0, 0]); r[1].spin = 5, 6; r[1][-2] = m[:1, :2]; r[0][-1] = 7",
        "r[0].past = r[0].past[::-1]; r[1].past = r[0].past * 2",
        "for b in r:\n    t = b.pos * 2\n    t += 1\n    b.pos = t",
    ],
)
def test_a_field_gets_what_numpys_does(body):
    found, wanted, m = bodies(), bodies(), numbers(3, 3)
    function_of(body, "rm")(wanted.view(np.recarray), m)
    kernel_of(body, "rm", False)[1, 1](found, m)
    for name, *_ in FIELDS:
        np.testing.assert_array_equal(found[name], wanted[name])


def test_a_small_field_is_copied_through_registers():
    kernel = kernel_of("r[i].pos = r[0].pos; r[i].spin = r[1].spin.T", "ri", False)
    with nas.emulate():
        kernel[1, 1](bodies(), 1)
    assert not local_bytes(kernel)


@pytest.mark.parametrize("value", ["r[1].spin[0] * 2", "1, 2"])
def test_a_static_shape_that_does_not_fit_is_refused(value):
    with nas.emulate(), pytest.raises(nas.AddressSpaceError, match=r"shape \(2,\) into `r\["):
        kernel_of(f"r[0].pos = {value}", "r", False)[1, 1](bodies())
