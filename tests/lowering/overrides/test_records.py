import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from tests.support import build, launches, spaces
from tests.tiers import covering

POINT = np.dtype([("x", "f4"), ("y", "f4")], align=True)
BODY = np.dtype([("mass", "f8"), ("at", POINT), ("spin", "f4", (2,))], align=True)


@cuda.jit(device=True)
def heavier(p, q):
    return p if p.mass > q["mass"] else q


def fields(a, b, n):
    a[0].mass = b[0].mass + b[n].at.y
    a[0]["at"].x = b[0].spin[n]
    a[n].spin[0] = heavier(b[0], b[n]).at["x"]


def whole_members(a, b, n):
    a[0] = b[0]
    a[n].at = b[0].at
    a[n].spin = b[0].spin
    a[2]["at"] = b[n]["at"]
    a[3:] = b[2]


def field_views(a, b, n):
    a.mass[n] = b["mass"][0]
    a["spin"][n, 1] = b.at.x[2]


def iteration(a, b, n):
    for i, (p, q) in enumerate(zip(a, b)):
        p.mass += i * q.at.x
    for q in b.flat:
        a.flat[0].mass += q.spin[n]
    for q in (b[0], b[n]):
        a[n].mass += q.mass


def make_kernel(body):
    body = cuda.jit(body, device=True)

    def kernel(x, y, n):
        a, b = cuda.shared.array(4, BODY), cuda.shared.array(4, BODY)
        for _ in range(2 * n):
            a, b, x, y = b, a, y, x
        for i in range(4 * n):
            a[i] = x[i]
        body(a, y, n)  # global to shared
        body(x, a, n)  # shared to global

    return kernel


def bodies():
    numbers = np.random.default_rng(0).permutation(48).astype(np.float32)
    x, y = numbers.view(BODY).reshape(2, 4).copy()
    x["mass"], y["mass"] = [1, 5, 2, 7], [3, 4, 9, 8]
    return x, y


every_body = pytest.mark.parametrize("body", [fields, whole_members, field_views, iteration])


@covering("records")
@every_body
def test_records_keep_the_space(body):
    assert spaces(build(make_kernel(body), (*bodies(), 1))) == {nas.SHARED, nas.GLOBAL}


def test_records_from_two_spaces_widen():
    def kernel(x, n):
        tile = cuda.shared.array(4, BODY)
        tile[n] = x[n]
        cuda.syncthreads()
        (tile[0], x[0])[n].mass = heavier(tile[1], x[1]).at.x
        x[2] = tile[n]

    assert nas.GENERIC in spaces(build(kernel, (bodies()[0], 1)))


@covering("records")
@launches
@every_body
def test_records_match_stock(body):
    """NumPy's records have no attributes, so the reference is stock numba-cuda."""
    typed, stock = bodies(), bodies()
    nas.jit(make_kernel(body))[1, 1](*typed, 1)
    cuda.jit(make_kernel(body))[1, 1](*stock, 1)
    assert typed[0].tobytes() == stock[0].tobytes() != bodies()[0].tobytes()
